//! The first dimension: every column, summed over its rows times the rows' ciphertexts.

use std::cell::RefCell;

use bytemuck::Zeroable;
use rayon::prelude::*;

use super::{
    expand::Expansion,
    matrix::{Matrix, RUNS},
    memory::Mapped,
};
use crate::{
    Error, Kernel, Shape,
    kernel::{Selection, Sums, Totals},
    params::{PLANES, TILE_COLUMNS},
    ring::{Evaluated, LINES, NARROW},
    torus::Ciphertext,
};

/// The most work that another thread cannot take over, and so may have to wait for at the end.
const LINES_AT_ONCE: usize = 2;

thread_local! {
    /// The selections for a line's two runs of points, and each query's totals.
    static SCRATCH: RefCell<([Vec<Selection>; 2], Vec<Totals>)> = RefCell::default();
}

/// For each query of a batch, an encryption of the slot in its row of every column.
pub(super) struct Columns {
    /// Indexed by run, plane, tile and query.
    sums: Mapped<Sums>,
    queries: usize,
    planes: usize,
    tiles: usize,
}

impl Columns {
    pub(super) fn new(shape: Shape, most_queries: usize) -> Result<Self, Error> {
        let tiles = shape.columns() / TILE_COLUMNS;
        Ok(Self {
            sums: Mapped::new(RUNS * (most_queries * PLANES * tiles + 1))?,
            queries: 0,
            planes: 0,
            tiles,
        })
    }

    /// Reads the matrix once. Each tile meets every query while it is in the cache.
    pub(super) fn scan(&mut self, kernel: Kernel, matrix: &Matrix, queries: &[Expansion]) {
        (self.queries, self.planes) = (queries.len(), matrix.depth());
        let (planes, per_run, rows) = (self.planes, self.per_run(), matrix.shape.rows());
        if planes == 0 {
            return;
        }
        // A line of the queries covers two runs of points.
        let lines = self.sums[..RUNS * per_run]
            .par_chunks_mut(2 * per_run)
            .enumerate();
        let rows = |query| (0..rows).map(move |row| Expansion::row(query, row));
        let rows: Vec<_> = queries.iter().flat_map(rows).collect();
        lines.with_max_len(LINES_AT_ONCE).for_each(|(line, sums)| {
            SCRATCH.with_borrow_mut(|([first, second], totals)| {
                first.resize(rows.len(), Selection::zeroed());
                second.resize(rows.len(), Selection::zeroed());
                totals.resize(queries.len(), Totals::zeroed());
                let (limb, at) = (line / LINES, line % LINES);
                kernel.widen(&rows, (limb, at), [first, second]);
                let runs = sums.chunks_mut(per_run).zip([first, second]);
                for (run, (sums, selections)) in (2 * line..).zip(runs) {
                    let tiles = (0..planes).flat_map(|plane| matrix.tiles(plane, run));
                    for (tile, to) in tiles.zip(sums.chunks_mut(queries.len())) {
                        kernel.scan(&NARROW[limb], tile, selections, totals, to);
                    }
                }
            });
        });
    }

    /// An odd number, or all of a column's sums would fall into a few sets of the cache.
    fn per_run(&self) -> usize {
        (self.queries * self.planes * self.tiles) | 1
    }

    /// The planes that the last scan covered.
    pub(super) fn planes(&self) -> usize {
        self.planes
    }

    pub(super) fn load(
        &self,
        kernel: Kernel,
        query: usize,
        plane: usize,
        column: usize,
        to: &mut Ciphertext,
    ) {
        let first = (plane * self.tiles + column / TILE_COLUMNS) * self.queries + query;
        let (sums, mut evaluated) = (&self.sums[first..], Evaluated::zeroed());
        kernel.gather(sums, self.per_run(), column % TILE_COLUMNS, &mut evaluated);
        for (poly, to) in evaluated.iter_mut().zip(to) {
            kernel.interpolate(poly, to);
        }
    }
}
