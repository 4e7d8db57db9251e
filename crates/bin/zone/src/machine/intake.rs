//! Updates on their way in: the keys in force, the memory against replay, and the queue.

use std::collections::{BTreeMap, BTreeSet};

use pdns_dns::message;
use serde::{Deserialize, Serialize};

use super::charter::{Charter, MemberId};
use crate::update::{self, Grant, Refusal, UpdateId, Verdict};
use crate::zone::Zone;

/// Updates that wait for the draft before them to be signed.
const MAX_QUEUED: usize = 256;
/// Over 300 updates a second, at the five minutes that `nsupdate` signs for.
const MAX_REMEMBERED: usize = 100_000;

#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct Intake {
    /// The last list for which a quorum voted at one time.
    grants: Vec<Grant>,
    votes: BTreeMap<MemberId, Vec<Grant>>,
    seen: BTreeSet<UpdateId>,
    queue: Vec<(UpdateId, Vec<u8>)>,
    /// The verdicts on the updates in the draft, held back until it is published.
    pub(super) verdicts: Vec<(UpdateId, Verdict)>,
}

impl Intake {
    pub(crate) fn grants(&self) -> &[Grant] {
        &self.grants
    }

    pub(crate) fn vote_of(&self, member: MemberId) -> Option<&[Grant]> {
        self.votes.get(&member).map(Vec::as_slice)
    }

    pub(super) fn vote(&mut self, charter: &Charter, from: MemberId, grants: Vec<Grant>) {
        self.votes.insert(from, grants.clone());
        if self.votes.values().filter(|&it| *it == grants).count() >= charter.quorum() {
            self.grants = grants;
        }
    }

    /// Whether the queue would take this update.
    pub(crate) fn has_place_for(&self, id: UpdateId) -> Verdict {
        if self.seen.contains(&id) {
            return Err(Refusal::Replayed);
        }
        let has_room = self.queue.len() < MAX_QUEUED && self.seen.len() < MAX_REMEMBERED;
        has_room.then_some(()).ok_or(Refusal::Busy)
    }

    /// Whether its verdict is still to come.
    pub(crate) fn is_pending(&self, id: UpdateId) -> bool {
        self.queue.iter().any(|it| it.0 == id) || self.verdicts.iter().any(|it| it.0 == id)
    }

    pub(super) fn enqueue(&mut self, id: UpdateId, bytes: &[u8]) -> Verdict {
        self.has_place_for(id)?;
        self.seen.insert(id);
        self.queue.push((id, bytes.into()));
        Ok(())
    }

    pub(super) fn forget_expired(&mut self, now: u32) {
        while self.seen.first().is_some_and(|id| id.expiry < now) {
            self.seen.pop_first();
        }
    }

    /// Applies the queue to the draft, in order.
    pub(super) fn drain_into(&mut self, zone: &mut Zone) {
        for (id, bytes) in self.queue.drain(..) {
            let update = message::decode(&bytes).map_err(|_| Refusal::Malformed);
            let verdict = update.and_then(|update| update::apply(&update, zone));
            self.verdicts.push((id, verdict));
        }
    }
}
