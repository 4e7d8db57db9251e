//! Spiral's Answer, stage by stage, for a batch of queries.

mod expand;
mod fold;
#[cfg(test)]
mod noise;
mod pack;
mod scan;

use std::time::{Duration, Instant};

use bytemuck::fill_zeroes;
use rayon::prelude::*;

use self::{expand::Expansion, scan::Columns};
use crate::{
    Error, Kernel, PublicKey, Query, Shape, matrix::Matrix, memory::Mapped, params::PLANES,
    torus::Ciphertext,
};

/// The time that each stage of Answer took, for a whole batch.
#[derive(Clone, Copy, Debug, Default)]
#[non_exhaustive]
pub struct Stages {
    /// Unpacking each query into a ciphertext for every row and every bit of the column.
    pub expand: Duration,
    /// Reading the database, to get the queried row of every column.
    pub scan: Duration,
    /// Halving the columns until one is left.
    pub fold: Duration,
    /// Compressing the slot's ciphertexts into the answer.
    pub pack: Duration,
}

/// What the stages hand each other, kept from one batch to the next.
pub(crate) struct Workspace {
    expansions: Vec<Expansion>,
    columns: Columns,
    slots: Mapped<[Ciphertext; PLANES]>,
    pub(crate) stages: Stages,
}

impl Workspace {
    pub(crate) fn new(shape: Shape, most_queries: usize) -> Result<Self, Error> {
        Ok(Self {
            expansions: (0..most_queries)
                .map(|_| Expansion::new(shape))
                .collect::<Result<_, _>>()?,
            columns: Columns::new(shape, most_queries)?,
            slots: Mapped::new(most_queries)?,
            stages: Stages::default(),
        })
    }

    pub(crate) fn answer(
        &mut self,
        kernel: Kernel,
        matrix: &Matrix,
        batch: &[(&PublicKey, &Query)],
    ) -> Vec<Vec<u8>> {
        let mut start = Instant::now();
        let mut lap = || std::mem::replace(&mut start, Instant::now()).elapsed();

        let expansions = &mut self.expansions[..batch.len()];
        expansions
            .par_iter_mut()
            .zip(batch)
            .for_each(|(expansion, (key, query))| {
                expansion.expand(kernel, key, query);
            });
        self.stages.expand = lap();

        self.columns.scan(kernel, matrix, expansions);
        self.stages.scan = lap();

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
                let (gadgets, selectors) =
                    (batch[query].0.gadgets(), expansions[query].selectors());
                fold::fold(
                    kernel,
                    gadgets,
                    selectors,
                    0..matrix.shape.columns(),
                    &load,
                    to,
                );
            });
        self.stages.fold = lap();

        let answers = slots.par_iter().zip(batch).map(|(planes, (key, _))| {
            let column = |column| pack::pack(kernel, key, planes, column);
            pack::encode([&column(0), &column(1)])
        });
        let answers = answers.collect();
        self.stages.pack = lap();
        answers
    }
}
