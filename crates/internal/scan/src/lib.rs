//! A table that is read whole at every lookup. This crate is internal to PDNS: its API may change in
//! any release.
//!
//! The host of a confidential VM cannot read the VM's memory, but it can tell which pages and cache
//! lines are used. So no branch and no address here depends on a key, a value or an expiry, nor on
//! whether a lookup hits. `scripts/constant-time` checks that in the compiled code, and this is a
//! crate of its own so that the check is quick to build.

use subtle::{ConditionallySelectable, ConstantTimeEq, ConstantTimeGreater};

/// The size of every value.
pub const VALUE_BYTES: usize = 1024;
const WORDS: usize = VALUE_BYTES / 8;

/// What a value is filed under.
pub type Key = [u64; 2];

/// A fixed number of rows, of which the oldest gives way.
pub struct Table {
    rows: Box<[Row]>,
    /// Rows are written in turn, so a row's place says when it was written and nothing else.
    next: usize,
}

#[derive(Clone)]
struct Row {
    key: Key,
    expires: u32,
    value: [u64; WORDS],
}

/// What a lookup gives. After a miss it is all zeros.
pub struct Found {
    /// When the value expires.
    pub expires: u32,
    /// The value.
    pub value: [u8; VALUE_BYTES],
}

impl Row {
    const EMPTY: Self = Self {
        key: [0; 2],
        expires: 0,
        value: [0; WORDS],
    };
}

impl Table {
    /// A table of so many empty rows, and at least one.
    pub fn new(rows: usize) -> Self {
        let rows = vec![Row::EMPTY; rows.max(1)].into();
        Self { rows, next: 0 }
    }

    /// Writes over the oldest row.
    pub fn insert(&mut self, key: Key, value: &[u8; VALUE_BYTES], expires: u32) {
        let (words, _) = value.as_chunks();
        let value = std::array::from_fn(|at| u64::from_ne_bytes(words[at]));
        self.rows[self.next] = Row {
            key,
            expires,
            value,
        };
        self.next = (self.next + 1) % self.rows.len();
    }

    /// A value of `key` that expires after `now`.
    pub fn get(&self, key: Key, now: u32) -> Found {
        let mut found = Row::EMPTY;
        for row in &self.rows {
            let differences = (row.key[0] ^ key[0]) | (row.key[1] ^ key[1]);
            let is_wanted = differences.ct_eq(&0) & row.expires.ct_gt(&now);
            found.expires.conditional_assign(&row.expires, is_wanted);
            for (kept, word) in found.value.iter_mut().zip(&row.value) {
                kept.conditional_assign(word, is_wanted);
            }
        }
        let mut value = [0; VALUE_BYTES];
        value.copy_from_slice(found.value.map(u64::to_ne_bytes).as_flattened());
        Found {
            expires: found.expires,
            value,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn get(table: &Table, key: Key, now: u32) -> (u32, [u8; VALUE_BYTES]) {
        let found = table.get(key, now);
        (found.expires, found.value)
    }

    const MISS: (u32, [u8; VALUE_BYTES]) = (0, [0; VALUE_BYTES]);

    #[test]
    fn a_value_is_found_under_its_whole_key_until_it_expires() {
        let (mut table, value) = (Table::new(8), std::array::from_fn(|at| (at % 251) as u8));
        table.insert([1, 2], &value, 10);
        assert_eq!(get(&table, [1, 2], 9), (10, value));
        for (key, now) in [([1, 2], 10), ([1, 3], 0), ([0, 2], 0), ([0, 0], 0)] {
            assert_eq!(get(&table, key, now), MISS);
        }
    }

    #[test]
    fn two_values_of_one_key_are_never_mixed_and_the_oldest_row_gives_way() {
        let mut table = Table::new(2);
        table.insert([1, 1], &[1; VALUE_BYTES], 20);
        table.insert([1, 1], &[2; VALUE_BYTES], 10);
        assert_eq!(get(&table, [1, 1], 5), (10, [2; VALUE_BYTES]));
        assert_eq!(get(&table, [1, 1], 15), (20, [1; VALUE_BYTES]));
        table.insert([2, 2], &[3; VALUE_BYTES], 20);
        assert_eq!(get(&table, [1, 1], 15), MISS);
    }
}
