//! How a shape is laid out within a device's limits. It does no I/O.

use pdns_pir::Shape;
use pdns_pir::engine::scheme::{DEGREE, Packed, SELECTOR_DIGITS};

use crate::Fault;
use crate::kernels::digits::KEY_WIDTH;
use crate::kernels::expand::CIPHERTEXT;
use crate::kernels::fold::COLUMN;
use crate::kernels::scan::ROWS_AT_ONCE;
use crate::kernels::{FIELDS, POINTS};

/// Beyond this the scan is bound by arithmetic, and a batch would only delay its queries.
const MAX_BATCH: usize = 32;
/// Two GiB of the tallest matrix. A batch's sums for it take 768 MiB.
const MAX_SLAB_WORDS: usize = 128;
/// Kernels index with 32 bits.
const MAX_BUFFER: u64 = 16 << 30;
/// What is left to the driver, the kernels' code and the pools of uploads.
const HEADROOM: u64 = 768 << 20;
/// About as many cubes as a large card runs at once.
pub(crate) const BUSY_CUBES: usize = 128;
/// A word of each plane.
const WORD_BYTES: usize = 16;

/// In bytes.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Limits {
    pub(crate) buffer: u64,
    pub(crate) memory: u64,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Plan {
    pub(crate) shape: Shape,
    pub(crate) batch: usize,
    /// The words in a row of each slab but the last. It is a power of two, so that slabs fold alone.
    pub(crate) slab_words: usize,
    /// Keys that stay on the card.
    pub(crate) keys: usize,
}

impl Plan {
    /// The largest batch that fits, and then room for up to `key_memory` bytes of keys.
    pub(crate) fn new(shape: Shape, limits: Limits, key_memory: u64) -> Result<Self, Fault> {
        let buffer = limits.buffer.min(MAX_BUFFER);
        let mut plan = Self {
            shape,
            batch: MAX_BATCH,
            slab_words: MAX_SLAB_WORDS,
            keys: MAX_BATCH,
        };
        while plan.slab_words > 1 && (plan.slab(plan.slab_words) * WORD_BYTES) as u64 > buffer {
            plan.slab_words /= 2;
        }
        while plan.bytes() > limits.memory || plan.workspace().iter().any(|&it| it as u64 > buffer)
        {
            if plan.batch == 1 {
                let (needed, free) = (plan.bytes(), limits.memory);
                return Err(Fault::TooSmall { needed, free });
            }
            (plan.batch, plan.keys) = (plan.batch / 2, plan.keys / 2);
        }
        let spare = limits.memory - plan.bytes();
        let more = key_memory.min(buffer).min(spare) as usize / plan.key_bytes();
        plan.keys = plan.keys.max(more);
        Ok(plan)
    }

    /// All that it takes of the card.
    fn bytes(&self) -> u64 {
        let matrix = self.slab(self.shape.columns() / FIELDS) * WORD_BYTES;
        (matrix + self.workspace().iter().sum::<usize>()) as u64 + HEADROOM
    }

    /// The bytes of each buffer but the slabs.
    fn workspace(&self) -> Vec<usize> {
        let fractions = [self.tree(); 3]
            .into_iter()
            .chain([self.products(), self.selectors()]);
        let levels = [self.level() * COLUMN * size_of::<u32>(); 3];
        let others = [
            self.selections() * size_of::<[i32; 2]>(),
            self.sums() * size_of::<[i32; 4]>(),
            self.keys * self.key_bytes(),
            self.batch * size_of::<Packed>(),
        ];
        (fractions
            .map(|count| count * size_of::<f64>())
            .chain(levels)
            .chain(others))
        .collect()
    }

    pub(crate) fn rows(&self) -> usize {
        self.shape.rows().next_multiple_of(ROWS_AT_ONCE)
    }

    /// The first column of each slab, and the words in its rows.
    pub(crate) fn slabs(&self) -> impl Iterator<Item = (usize, usize)> + use<> {
        let (all, words) = (self.shape.columns() / FIELDS, self.slab_words);
        (0..all)
            .step_by(words)
            .map(move |first| (first * FIELDS, words.min(all - first)))
    }

    /// The length of a slab with so many words in a row.
    pub(crate) fn slab(&self, words: usize) -> usize {
        POINTS * self.rows() * words
    }

    fn slab_columns(&self) -> usize {
        self.shape.columns().min(self.slab_words * FIELDS)
    }

    /// The nodes that a query has room for in a tree.
    pub(crate) fn leaves(&self) -> usize {
        self.shape.parameters().thin_values().next_multiple_of(2)
    }

    pub(crate) fn selector_rows(&self) -> usize {
        SELECTOR_DIGITS * self.shape.parameters().column_bits as usize
    }

    pub(crate) fn key_bytes(&self) -> usize {
        self.shape.parameters().key_rows() * KEY_WIDTH * DEGREE * size_of::<f64>()
    }

    pub(crate) fn tree(&self) -> usize {
        self.batch * self.leaves() * CIPHERTEXT
    }

    pub(crate) fn products(&self) -> usize {
        (self.batch * self.leaves() / 2).max(BUSY_CUBES) * CIPHERTEXT
    }

    /// In `f64`, of which a spectrum has as many as its polynomial.
    pub(crate) fn selectors(&self) -> usize {
        self.batch * self.selector_rows() * CIPHERTEXT
    }

    pub(crate) fn selections(&self) -> usize {
        POINTS * self.batch * self.rows()
    }

    pub(crate) fn sums(&self) -> usize {
        self.batch * POINTS * self.slab_columns()
    }

    /// The columns that a level of the fold holds: a slab's, or what is left of all slabs.
    pub(crate) fn level(&self) -> usize {
        self.batch * self.slab_columns().max(FIELDS * self.slabs().count())
    }

    /// The bits that each slab is folded by on its own, before all that is left fits one level.
    /// Fewer are faster, because a launch with few pairs leaves the card idle.
    pub(crate) fn early_bits(&self, queries: usize) -> usize {
        let left = |bits: usize| queries * self.shape.columns().div_ceil(1 << bits);
        (0..).take_while(|&bits| left(bits) > self.level()).count()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const GIB: u64 = 1 << 30;

    /// CUDA gives a buffer a quarter of the card.
    fn on_card(cache: u64, memory: u64) -> Result<Plan, Fault> {
        let (shape, buffer) = (Shape::for_capacity(cache).unwrap(), memory / 4);
        Plan::new(shape, Limits { buffer, memory }, GIB)
    }

    #[test]
    fn each_card_of_the_guide_holds_its_cache_with_a_full_batch() {
        for (card, cache) in [(8, 1024), (16, 2560), (24, 4096), (48, 9216), (80, 16_384)] {
            // A card's label counts what its driver keeps.
            let plan = on_card(cache << 20, card * GIB * 19 / 20).unwrap();
            assert_eq!(plan.batch, MAX_BATCH, "{card}");
            assert!(plan.keys * plan.key_bytes() > 250 << 20, "{card}");
        }
    }

    #[test]
    fn a_plan_keeps_within_its_limits_and_a_card_that_is_too_small_is_told_what_would_do() {
        for mib in (1..=16_384).step_by(97) {
            let Err(Fault::TooSmall { needed, .. }) = on_card(mib << 20, GIB / 2) else {
                panic!("{mib} MiB fit");
            };
            for memory in [2 * needed, 80 * GIB] {
                let plan = on_card(mib << 20, memory).unwrap();
                assert!(plan.bytes() <= memory && plan.keys >= plan.batch);
                assert!(1 << plan.early_bits(plan.batch) <= plan.slab_words);
                let words = plan.slabs().map(|(_, words)| words).sum::<usize>();
                assert_eq!(words * FIELDS, plan.shape.columns());
            }
        }
    }
}
