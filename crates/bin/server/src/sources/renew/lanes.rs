//! Names that wait for a crowded name server. They are only numbers here, so any count may wait.

use std::cmp::Reverse;
use std::collections::{BinaryHeap, VecDeque};
use std::sync::Arc;

use crate::sources::gate::{Claim, Gate};

/// In the order of their turns. None is empty.
#[derive(Default)]
pub(super) struct Lanes(VecDeque<Lane>);

struct Lane {
    gate: Arc<Gate>,
    /// First lookups and renewals alternate, so that neither can starve the other.
    untried: BinaryHeap<Reverse<u32>>,
    tried: BinaryHeap<Reverse<u32>>,
    untried_next: bool,
}

impl Lanes {
    pub(super) fn join(&mut self, gate: Arc<Gate>, id: u32, is_tried: bool) {
        let found = self.0.iter().position(|it| it.gate.server == gate.server);
        let index = found.unwrap_or_else(|| {
            self.0.push_back(Lane {
                gate,
                untried: BinaryHeap::new(),
                tried: BinaryHeap::new(),
                untried_next: false,
            });
            self.0.len() - 1
        });
        match is_tried {
            true => self.0[index].tried.push(Reverse(id)),
            false => self.0[index].untried.push(Reverse(id)),
        }
    }

    /// A name whose server no longer has such a `crowd`, and its place there.
    pub(super) fn leave(&mut self, crowd: usize) -> Option<(u32, Claim)> {
        let is_open = |lane: &Lane| !lane.gate.is_crowded(crowd);
        let mut lane = self.0.remove(self.0.iter().position(is_open)?)?;
        lane.untried_next ^= true;
        let Reverse(id) = match lane.untried_next {
            true => lane.untried.pop().or_else(|| lane.tried.pop()),
            false => lane.tried.pop().or_else(|| lane.untried.pop()),
        }?;
        let claim = lane.gate.claim();
        if lane.len() > 0 {
            self.0.push_back(lane);
        }
        Some((id, claim))
    }

    pub(super) fn len(&self) -> usize {
        self.0.iter().map(Lane::len).sum()
    }

    /// How many names wait for their first lookup at a slow server.
    pub(super) fn untried_at_slow_servers(&self) -> usize {
        let slow = self.0.iter().filter(|lane| lane.gate.is_slow());
        slow.map(|lane| lane.untried.len()).sum()
    }
}

impl Lane {
    fn len(&self) -> usize {
        self.untried.len() + self.tried.len()
    }
}
