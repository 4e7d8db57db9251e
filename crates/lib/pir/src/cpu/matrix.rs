//! The slots, evaluated and laid out in the order in which the scan reads them.

use rayon::prelude::*;

use super::memory::Mapped;
use crate::{
    Error, Kernel, Shape,
    kernel::{FIELDS, POINTS, TileRow, WORDS},
    params::{DEGREE, PLANES, TILE_COLUMNS},
    plaintext::Plane,
    ring::{NARROW, Poly},
};

/// Runs of points in a polynomial, for one prime and for both.
const LIMB_RUNS: usize = DEGREE / POINTS;
pub(super) const RUNS: usize = 2 * LIMB_RUNS;
/// Slots that are evaluated before they are stored together: 2 MiB, which stays in cache.
const WRITE_BATCH: usize = 32;
/// Runs of a slot whose cache lines are fetched together.
const STORED_RUNS: usize = 64;

pub(super) struct Matrix {
    pub(super) shape: Shape,
    /// Each is indexed by run, tile and row.
    planes: Vec<Mapped<TileRow>>,
    /// How many planes each slot reaches.
    depths: Vec<u8>,
    /// How many slots reach each number of planes.
    slots_by_depth: [u32; PLANES + 1],
    evaluated: Mapped<[Poly; PLANES]>,
}

impl Matrix {
    pub(super) fn new(shape: Shape) -> Result<Self, Error> {
        let length = RUNS * shape.columns() / TILE_COLUMNS * shape.rows();
        let mut slots_by_depth = [0; PLANES + 1];
        slots_by_depth[0] = shape.slots();
        Ok(Self {
            shape,
            planes: (0..PLANES)
                .map(|_| Mapped::new(length))
                .collect::<Result<_, _>>()?,
            depths: vec![0; shape.slots() as usize],
            slots_by_depth,
            evaluated: Mapped::new(WRITE_BATCH)?,
        })
    }

    /// The planes that some slot reaches. The others are zero throughout.
    pub(super) fn depth(&self) -> usize {
        let deepest = self.slots_by_depth.iter().rposition(|&slots| slots > 0);
        deepest.unwrap_or(0)
    }

    /// One run of points of one plane, tile by tile.
    pub(super) fn tiles(&self, plane: usize, run: usize) -> impl Iterator<Item = &[TileRow]> {
        let length = self.planes[plane].len() / RUNS;
        self.planes[plane][run * length..][..length].chunks_exact(self.shape.rows())
    }

    /// Reads one number from every cache line of the planes in use.
    pub(super) fn touch(&self, kernel: Kernel) {
        let planes = self.planes[..self.depth()].par_iter();
        let parts = planes.flat_map(|plane| plane.par_chunks(1 << 14));
        parts.for_each(|rows| kernel.touch(rows.as_flattened()));
    }

    /// Replaces distinct slots, which must exist.
    pub(super) fn write(&mut self, kernel: Kernel, slots: &[(u32, Vec<Plane>)]) {
        for batch in slots.chunks(WRITE_BATCH) {
            let evaluated = self.evaluated.par_iter_mut().zip(batch);
            evaluated.for_each(|(polys, (_, planes))| evaluate(kernel, planes, polys));

            let places = batch.iter().map(|(slot, planes)| {
                let (slot, depth) = (*slot, planes.len());
                let before = std::mem::replace(&mut self.depths[slot as usize], depth as u8);
                self.slots_by_depth[usize::from(before)] -= 1;
                self.slots_by_depth[depth] += 1;
                Place::new(self.shape, slot, depth.max(before.into()))
            });
            let places: Vec<_> = places.collect();
            self.store(kernel, &places);
        }
    }

    fn store(&mut self, kernel: Kernel, places: &[Place]) {
        let evaluated = &self.evaluated[..];
        let depth = places.iter().map(|place| place.depth).max().unwrap_or(0);
        self.planes[..depth]
            .par_iter_mut()
            .enumerate()
            .for_each(|(plane, memory)| {
                let words = memory.as_flattened_mut();
                let stride = words.len() / RUNS;
                let parts = words.par_chunks_mut(STORED_RUNS * stride).enumerate();
                parts.for_each(|(part, words)| {
                    let limb = part * STORED_RUNS / LIMB_RUNS;
                    let first = part * STORED_RUNS % LIMB_RUNS;
                    for (place, polys) in places.iter().zip(evaluated) {
                        if plane < place.depth {
                            let runs = polys[plane][limb].values().as_chunks().0;
                            let runs = &runs[first..][..STORED_RUNS];
                            let words = &mut words[place.word..];
                            kernel.store(&NARROW[limb], runs, place.field, stride, words);
                        }
                    }
                });
            });
    }
}

fn evaluate(kernel: Kernel, planes: &[Plane], polys: &mut [Poly; PLANES]) {
    for (plane, poly) in planes.iter().zip(&mut *polys) {
        kernel.plain(plane, &mut poly[0]);
        poly[1] = poly[0];
        for (prime, limb) in NARROW.iter().zip(poly) {
            kernel.forward(prime, limb);
        }
    }
    bytemuck::fill_zeroes(&mut polys[planes.len()..]);
}

/// Where a slot lies within each run.
struct Place {
    word: usize,
    field: usize,
    /// The planes that must be stored: those that it reaches now, or did before.
    depth: usize,
}

impl Place {
    fn new(shape: Shape, slot: u32, depth: usize) -> Self {
        let (row, column) = shape.locate(slot).expect("checked when it was queued");
        Self {
            word: (column / TILE_COLUMNS * shape.rows() + row) * WORDS + column / FIELDS % WORDS,
            field: column % FIELDS,
            depth,
        }
    }
}
