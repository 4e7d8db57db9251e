//! From the scan's sums to answers: each bit of the column keeps one of every two columns.
//!
//! A large batch's columns would not fit the card. So each slab is folded by the lowest bits as
//! soon as it is scanned, and what is left of all slabs is gathered and folded together.

use cubecl::prelude::*;
use pdns_pir::engine::scheme::{PLANES, Packed};

use crate::Fault;
use crate::batch::Batch;
use crate::card::{Buffer, Card, cube, grid};
use crate::expand::Expansion;
use crate::kernels::fold::{COLUMN, LevelLaunch, halve, pack};
use crate::kernels::points::interpolate;
use crate::matrix::{Matrix, Slab};
use crate::plan::Plan;

pub(crate) struct Fold {
    /// Levels are written to each in turn.
    scratch: [Buffer<u32>; 2],
    gathered: Buffer<u32>,
    packed: Buffer<f64>,
}

/// Some of each query's columns.
#[derive(Clone, Copy)]
pub(crate) struct Level<'a> {
    nodes: &'a Buffer<u32>,
    stride: usize,
    pub(crate) first: usize,
    pub(crate) columns: usize,
}

impl Level<'_> {
    fn all<R: Runtime>(&self) -> LevelLaunch<R> {
        LevelLaunch::new(self.nodes.all(), self.stride, self.first)
    }

    /// Folds it by a bit, into the columns of `to`.
    pub(crate) fn halve<R: Runtime>(
        &self,
        batch: &Batch<'_, R>,
        expansion: &Expansion,
        bit: usize,
        to: Level<'_>,
    ) {
        halve::launch(
            &batch.card.client,
            grid(to.columns, PLANES, batch.queries),
            cube(),
            self.all(),
            expansion.selectors(batch.plan, bit),
            batch.tables.fourier(),
            to.all(),
            self.columns,
        );
    }
}

impl Fold {
    pub(crate) fn new<R: Runtime>(card: &Card<R>, plan: &Plan) -> Result<Self, Fault> {
        let level = || card.reserve(plan.level() * COLUMN);
        Ok(Self {
            scratch: [level()?, level()?],
            gathered: level()?,
            packed: card.reserve(plan.batch * size_of::<Packed>() / size_of::<f64>())?,
        })
    }

    /// Scans every slab, and returns what is left of their columns after so many bits.
    pub(crate) fn gather<R: Runtime>(
        &self,
        batch: &Batch<'_, R>,
        expansion: &Expansion,
        matrix: &Matrix,
        bits: usize,
    ) -> Level<'_> {
        let stride = batch.plan.shape.columns().div_ceil(1 << bits);
        let gathered = |first, columns| Level {
            nodes: &self.gathered,
            stride,
            first,
            columns,
        };
        let level = |slab: &Slab, bit: usize| {
            let columns = slab.columns().div_ceil(1 << bit);
            match bit == bits {
                true => gathered(slab.first_column >> bit, columns),
                false => self.scratch(bit, columns),
            }
        };
        for slab in &matrix.slabs {
            matrix.scan(batch, slab, &expansion.selections);
            interpolate::launch(
                &batch.card.client,
                grid(slab.columns(), batch.queries, 1),
                cube(),
                matrix.sums.all(),
                batch.tables.modular_roots.all(),
                batch.tables.weights.all(),
                level(slab, 0).all(),
            );
            for bit in 0..bits {
                level(slab, bit).halve(batch, expansion, bit, level(slab, bit + 1));
            }
        }
        gathered(0, stride)
    }

    /// Folds by each bit from `bit` on, until one column is left.
    pub(crate) fn finish<'a, R: Runtime>(
        &'a self,
        batch: &Batch<'_, R>,
        expansion: &Expansion,
        mut level: Level<'a>,
        mut bit: usize,
    ) -> Level<'a> {
        while level.columns > 1 {
            let next = self.scratch(bit, level.columns.div_ceil(2));
            level.halve(batch, expansion, bit, next);
            (level, bit) = (next, bit + 1);
        }
        level
    }

    pub(crate) fn pack<R: Runtime>(
        &self,
        batch: &Batch<'_, R>,
        last: Level<'_>,
    ) -> Result<Vec<Packed>, Fault> {
        pack::launch(
            &batch.card.client,
            grid(batch.queries, 1, 1),
            cube(),
            last.all(),
            batch.keys.all(),
            batch.tables.fourier(),
            self.packed.all(),
        );
        batch.card.download(&self.packed, batch.queries)
    }

    pub(crate) fn scratch(&self, turn: usize, columns: usize) -> Level<'_> {
        Level {
            nodes: &self.scratch[turn % 2],
            stride: columns,
            first: 0,
            columns,
        }
    }
}
