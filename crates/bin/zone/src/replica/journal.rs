//! The latest changes, for IXFR (RFC 1995). A secondary that is further behind gets the whole zone.

use std::collections::VecDeque;

use crate::zone::node::serial;
use crate::zone::{Delta, Rr};

/// Several thousand updates.
const MAX_BYTES: usize = 16 << 20;

#[derive(Default)]
pub(super) struct Journal {
    deltas: VecDeque<Delta>,
    bytes: usize,
}

impl Journal {
    pub(super) fn push(&mut self, delta: Delta) {
        self.bytes += size(&delta);
        self.deltas.push_back(delta);
        while self.bytes > MAX_BYTES
            && let Some(oldest) = self.deltas.pop_front()
        {
            self.bytes -= size(&oldest);
        }
    }

    /// The steps from the serial `known` to the present one.
    pub(super) fn since(&self, known: u32) -> Option<impl Iterator<Item = &Rr>> {
        let begins_there =
            |it: &Delta| it.removed.first().map(|soa| serial(&soa.data)) == Some(known);
        let first = self.deltas.iter().rposition(begins_there)?;
        Some(self.deltas.range(first..).flat_map(records))
    }
}

fn records(delta: &Delta) -> impl Iterator<Item = &Rr> {
    delta.removed.iter().chain(&delta.added)
}

fn size(delta: &Delta) -> usize {
    records(delta).map(Rr::size).sum()
}
