//! A query before its slot is known, and how the slot's index is written into it.

use subtle::{Choice, ConditionallySelectable, ConstantTimeEq};
use zeroize::Zeroizing;

use super::modular::{halve, reduce};
use crate::{
    bits,
    params::{
        FOLD_BODY, FOLD_MASK, MODULUS, MODULUS_BITS, PLAIN_BITS, ParameterSet, SELECTOR_DIGITS,
        THIN_BITS, THIN_ROUNDS,
    },
    seeded::Seed,
};

/// The plaintext one, as an answer's body holds it.
const ONE: u64 = MODULUS >> PLAIN_BITS;

/// An encryption of zero. With the query that it becomes, it gives the index away.
pub(super) struct Blank {
    pub(super) seed: Seed,
    /// Those coefficients of the body that are sent, in order.
    pub(super) values: Zeroizing<Vec<u64>>,
}

impl Blank {
    /// The query for a row and a column. It adds to every place, whichever they are.
    pub(super) fn fill(mut self, set: &ParameterSet, row: usize, column: usize) -> Vec<u8> {
        // Each round of expansion doubles what is added here.
        let before_expansion = |weight| halve(weight, THIN_ROUNDS as u32);
        let (rows, one) = (1 << set.row_bits, before_expansion(ONE));
        (0..rows).for_each(|at| self.add_if(at.ct_eq(&row), at, one));
        let positions = FOLD_MASK.positions().chain(FOLD_BODY.positions());
        for (digit, position) in positions.enumerate() {
            let weight = before_expansion(1 << position);
            for bit in 0..set.column_bits as usize {
                let is_set = Choice::from((column >> bit & 1) as u8);
                self.add_if(is_set, rows + bit * SELECTOR_DIGITS + digit, weight);
            }
        }

        // The modulus is 1 modulo 2^12, so no value is rounded up to it.
        const DROPPED: u32 = MODULUS_BITS - THIN_BITS;
        let round = |value: &u64| (value + (1 << DROPPED >> 1)) >> DROPPED;
        let mut bytes = Vec::with_capacity(set.query_bytes());
        bytes.extend(self.seed);
        bits::pack(self.values.iter().map(round), THIN_BITS, &mut bytes);
        bytes
    }

    fn add_if(&mut self, wanted: Choice, at: usize, weight: u64) {
        let sum = self.values[at] + u64::conditional_select(&0, &weight, wanted);
        self.values[at] = reduce(sum as i64 - MODULUS as i64);
    }
}
