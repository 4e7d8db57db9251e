//! A query before its slot is known, and how the slot's index is written into it.

use subtle::{Choice, ConditionallySelectable, ConstantTimeEq};
use zeroize::Zeroizing;

use super::modular::{halve, reduce};
use crate::{
    Protocol, bits,
    params::{
        MODULUS, MODULUS_BITS, PLAIN_BITS, ParameterSet, SELECTOR_DIGITS, SELECTOR_ROWS,
        SELECTOR_SPACING, THIN_BITS, THIN_ROUNDS,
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
    pub(super) fn fill(
        mut self,
        set: &ParameterSet,
        protocol: Protocol,
        row: usize,
        column: usize,
    ) -> Vec<u8> {
        let one = row_weight(set, protocol);
        let is_row = |candidate: usize| candidate.ct_eq(&row);
        let is_set = |bit: usize| Choice::from((column >> bit & 1) as u8);
        let (rows, column_bits) = (0..1 << set.row_bits, 0..set.column_bits as usize);
        let width = match protocol {
            Protocol::V1 => {
                rows.for_each(|at| self.add_if(is_row(at), 2 * at, one));
                for digit in 0..SELECTOR_ROWS {
                    let weight = halve(1 << (digit * SELECTOR_SPACING), set.selector_rounds() + 1);
                    for bit in column_bits.clone() {
                        self.add_if(is_set(bit), 2 * (bit * SELECTOR_ROWS + digit) + 1, weight);
                    }
                }
                MODULUS_BITS
            }
            Protocol::V2 => {
                rows.clone().for_each(|at| self.add_if(is_row(at), at, one));
                for (digit, position) in set.gadgets(protocol).selector_positions().enumerate() {
                    let weight = halve(1 << position, THIN_ROUNDS as u32);
                    for bit in column_bits.clone() {
                        let at = rows.end + bit * SELECTOR_DIGITS + digit;
                        self.add_if(is_set(bit), at, weight);
                    }
                }
                THIN_BITS
            }
        };

        // The modulus is 1 modulo 2^12, so no value is rounded up to it.
        let dropped = MODULUS_BITS - width;
        let round = |value: &u64| (value + (1 << dropped >> 1)) >> dropped;
        let mut bytes = Vec::with_capacity(set.query_bytes(protocol));
        bytes.extend(self.seed);
        bits::pack(self.values.iter().map(round), width, &mut bytes);
        bytes
    }

    pub(super) fn add_if(&mut self, wanted: Choice, at: usize, weight: u64) {
        let sum = self.values[at] + u64::conditional_select(&0, &weight, wanted);
        self.values[at] = reduce(sum as i64 - MODULUS as i64);
    }
}

/// What marks the queried row. Each round of expansion doubles it.
pub(super) fn row_weight(set: &ParameterSet, protocol: Protocol) -> u64 {
    halve(ONE, set.gadgets(protocol).rounds.len() as u32)
}
