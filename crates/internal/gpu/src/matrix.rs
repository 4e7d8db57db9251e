//! The slots on the card, evaluated and cut into slabs of whole columns.

use cubecl::prelude::*;
use pdns_pir::engine::Plane;
use pdns_pir::engine::scheme::PLANES;

use crate::Fault;
use crate::batch::Batch;
use crate::card::{Buffer, Card, cube, grid};
use crate::kernels::points::{SLOT_WORDS, store};
use crate::kernels::scan::{clear, scan, touch};
use crate::kernels::tiles::{self, TensorCores, scan_tiles};
use crate::kernels::{FIELDS, PARTS, POINTS};
use crate::plan::Plan;
use crate::tables::Tables;

/// Slots in one upload, of 5.8 MB.
const SLOTS_AT_ONCE: usize = 1024;
const SCAN_UNITS: usize = 128;

pub(crate) struct Matrix {
    pub(crate) slabs: Vec<Slab>,
    /// The scan of one slab.
    pub(crate) sums: Buffer<[i32; 4]>,
    has_tensor_cores: bool,
}

/// Its column c is field c / `words` of word c % `words`.
pub(crate) struct Slab {
    pub(crate) first_column: usize,
    words: usize,
    memory: Buffer<[u64; PLANES]>,
}

impl Slab {
    pub(crate) fn columns(&self) -> usize {
        self.words * FIELDS
    }
}

/// Where a slot lies. In this order, those that one launch stores come together.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Place {
    slab: usize,
    field: usize,
    row: usize,
    word: usize,
}

impl Matrix {
    pub(crate) fn new<R: Runtime>(card: &Card<R>, plan: &Plan) -> Result<Self, Fault> {
        let slab = |(first_column, words)| {
            let memory = card.reserve(plan.slab(words))?;
            clear::launch(&card.client, grid(POINTS, 1, 1), cube(), memory.all());
            Ok(Slab {
                first_column,
                words,
                memory,
            })
        };
        Ok(Self {
            slabs: plan.slabs().map(slab).collect::<Result<_, Fault>>()?,
            sums: card.reserve(plan.sums())?,
            has_tensor_cores: TensorCores::are_on(&card.client),
        })
    }

    /// Replaces distinct slots, which must exist.
    pub(crate) fn write<R: Runtime>(
        &self,
        card: &Card<R>,
        plan: &Plan,
        tables: &Tables,
        slots: &[(u32, Vec<Plane>)],
    ) -> Result<(), Fault> {
        let mut slots = Vec::from_iter(
            slots
                .iter()
                .map(|(slot, planes)| (self.place(plan, *slot), planes)),
        );
        slots.sort_unstable_by(|a, b| a.0.cmp(&b.0));
        for (turn, slots) in slots.chunks(SLOTS_AT_ONCE).enumerate() {
            if turn > 0 {
                card.wait()?; // or uploads would pile up
            }
            let mut words = vec![0; slots.len() * SLOT_WORDS];
            for ((place, planes), to) in slots.iter().zip(words.chunks_mut(SLOT_WORDS)) {
                let (header, content) = to.split_at_mut(2);
                header.copy_from_slice(&[place.row as u32, place.word as u32]);
                let planes = planes.as_flattened();
                bytemuck::cast_slice_mut(content)[..planes.len()].copy_from_slice(planes);
            }
            let (uploaded, mut first) = (card.upload(&words), 0);
            for together in slots.chunk_by(|(a, _), (b, _)| (a.slab, a.field) == (b.slab, b.field))
            {
                let (slab, field) = (&self.slabs[together[0].0.slab], together[0].0.field);
                store::launch(
                    &card.client,
                    grid(together.len(), PARTS, 1),
                    cube(),
                    uploaded.all(),
                    tables.modular_roots.all(),
                    slab.memory.all(),
                    first,
                    slab.words,
                    field as u32,
                );
                first += together.len();
            }
        }
        Ok(())
    }

    fn place(&self, plan: &Plan, slot: u32) -> Place {
        let (row, column) = plan.shape.locate(slot).expect("checked when it was queued");
        let slab = column / (plan.slab_words * FIELDS);
        let (column, words) = (
            column - self.slabs[slab].first_column,
            self.slabs[slab].words,
        );
        Place {
            slab,
            field: column / words,
            row,
            word: column % words,
        }
    }

    /// Multiplies a slab by the rows' ciphertexts.
    pub(crate) fn scan<R: Runtime>(
        &self,
        batch: &Batch<'_, R>,
        slab: &Slab,
        selections: &Buffer<[i32; 2]>,
    ) {
        if self.has_tensor_cores && batch.queries > 1 {
            return scan_tiles::launch::<TensorCores, R>(
                &batch.card.client,
                grid(batch.queries.div_ceil(tiles::QUERIES), POINTS, 1),
                CubeDim::new_1d(tiles::UNITS as u32),
                slab.memory.all(),
                selections.all(),
                batch.tables.byte_weights.all(),
                self.sums.all(),
                slab.words,
                batch.queries,
                batch.plan.rows(),
            );
        }
        // A lone query keeps few registers, and so many reads under way. Four share each residue.
        let (each, groups) = if batch.queries == 1 { (1, 1) } else { (4, 2) };
        let lanes = self.slabs[0].words.min(SCAN_UNITS / groups);
        scan::launch(
            &batch.card.client,
            grid(
                batch.queries.div_ceil(each * groups),
                slab.words.div_ceil(lanes),
                POINTS,
            ),
            CubeDim::new_2d(lanes as u32, groups as u32),
            slab.memory.all(),
            selections.all(),
            self.sums.all(),
            slab.words,
            batch.queries,
            each,
            groups,
        );
    }

    /// Reads every word.
    pub(crate) fn touch<R: Runtime>(&self, card: &Card<R>) {
        for slab in &self.slabs {
            touch::launch(
                &card.client,
                grid(POINTS, 1, 1),
                cube(),
                slab.memory.all(),
                self.sums.all(),
            );
        }
    }
}
