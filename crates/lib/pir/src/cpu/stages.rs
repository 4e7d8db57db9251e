//! Spiral's Answer, stage by stage, for a batch of queries.

use std::time::Instant;

use bytemuck::fill_zeroes;
use rayon::prelude::*;

use super::{
    expand::Expansion, fold::fold, key::Key, matrix::Matrix, memory::Mapped, pack, scan::Columns,
};
use crate::{
    Error, Kernel, Query, Shape, Stages, answer::encode_answer, params::PLANES, torus::Ciphertext,
};

/// What the stages hand each other, kept from one batch to the next.
pub(super) struct Workspace {
    expansions: Vec<Expansion>,
    columns: Columns,
    slots: Mapped<[Ciphertext; PLANES]>,
}

impl Workspace {
    pub(super) fn new(shape: Shape, most_queries: usize) -> Result<Self, Error> {
        Ok(Self {
            expansions: (0..most_queries)
                .map(|_| Expansion::new(shape))
                .collect::<Result<_, _>>()?,
            columns: Columns::new(shape, most_queries)?,
            slots: Mapped::new(most_queries)?,
        })
    }

    pub(super) fn answer(
        &mut self,
        kernel: Kernel,
        matrix: &Matrix,
        batch: &[(&Key, &Query)],
    ) -> (Vec<Vec<u8>>, Stages) {
        let mut stages = Stages::default();
        let mut start = Instant::now();
        let mut lap = || std::mem::replace(&mut start, Instant::now()).elapsed();

        let expansions = &mut self.expansions[..batch.len()];
        expansions
            .par_iter_mut()
            .zip(batch)
            .for_each(|(expansion, (key, query))| {
                expansion.expand(kernel, key, query);
            });
        stages.expand = lap();

        self.columns.scan(kernel, matrix, expansions);
        stages.scan = lap();

        let (slots, columns) = (&mut self.slots[..batch.len()], &self.columns);
        slots
            .as_flattened_mut()
            .par_iter_mut()
            .enumerate()
            .for_each(|(at, to)| {
                let (query, plane) = (at / PLANES, at % PLANES);
                if plane >= columns.planes() {
                    return fill_zeroes(to);
                }
                let load = |column, to: &mut _| columns.load(kernel, query, plane, column, to);
                let (selectors, all) = (expansions[query].selectors(), 0..matrix.shape.columns());
                fold(kernel, selectors, all, &load, to);
            });
        stages.fold = lap();

        let answers = slots.par_iter().zip(batch);
        let answers =
            answers.map(|(planes, (key, _))| encode_answer(&pack::pack(kernel, key, planes)));
        let answers = answers.collect();
        stages.pack = lap();
        (answers, stages)
    }
}
