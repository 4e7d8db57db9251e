//! Counts names, not queries. A name that stays private a hundred times and gets out once is known
//! outside, however many types it was asked for.

use std::collections::HashMap;
use std::hash::{BuildHasher, RandomState};

use derive_more::{Add, Sub, Sum};
use hickory_proto::rr::Name;
use serde::{Deserialize, Serialize};

use crate::outcome::{Detour, Exposure, Outcome, Route};

/// Several times a household's day, in 2 MB. Beyond it, names are counted anew.
const MAX_NAMES: usize = 100_000;
/// No sum of counts up to this overflows.
const MAX_COUNT: u64 = 1 << 40;

/// How many names met each fate. One may meet several.
#[derive(Clone, Copy, Default, Add, Sub, Sum, Serialize, Deserialize)]
pub(crate) struct Counts {
    pub(crate) outward: Outward,
    /// Those of the outward names that never got an answer.
    pub(crate) failed: u64,
    /// Those of these that nobody saw, and which therefore count as private too.
    pub(crate) refused: u64,
    pub(crate) blocked: u64,
    pub(crate) local: u64,
    pub(crate) forwarded: u64,
}

/// The names that no rule answered, and that could therefore have left the house.
#[derive(Clone, Copy, Default, Add, Sub, Sum, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Outward {
    pub(crate) names: u64,
    /// Seen by nobody.
    pub(crate) private: u64,
    /// Seen, but only without the user's address.
    pub(crate) relayed: u64,
    /// Seen with it.
    pub(crate) exposed: u64,
}

impl Counts {
    /// The outward names without those that were refused, which are no credit to privacy.
    pub(crate) fn answered(&self) -> Outward {
        Outward {
            names: self.outward.names - self.refused,
            private: self.outward.private - self.refused,
            ..self.outward
        }
    }

    /// Whether lookups can have led to them.
    pub(super) fn are_possible(&self) -> bool {
        let it = self.outward;
        let parts = [it.private, it.relayed, it.exposed];
        let mut all = parts
            .into_iter()
            .chain([self.blocked, self.local, self.forwarded]);
        all.all(|count| count <= MAX_COUNT)
            && it.names == parts.into_iter().sum::<u64>()
            && self.refused <= it.private
            && (self.refused..=it.names).contains(&self.failed)
    }
}

/// What has happened to a name, in any of its lookups.
#[derive(Clone, Copy, Default)]
struct Fate {
    /// The most that it revealed, if no rule answered it.
    outward: Option<Exposure>,
    answered: bool,
    blocked: bool,
    local: bool,
    forwarded: bool,
}

impl Fate {
    fn meet(&mut self, outcome: &Outcome) {
        let is_blocked = outcome.verdict.block().is_some();
        self.blocked |= is_blocked;
        match (outcome.route, outcome.detour) {
            (Route::Local, _) => self.local |= !is_blocked,
            (Route::Forward, Some(Detour::Forwarded)) => self.forwarded = true,
            (route, _) => {
                self.outward = self.outward.max(Some(route.exposure()));
                self.answered |= !outcome.verdict.is_failure();
            }
        }
    }

    fn counts(self) -> Counts {
        let is = |exposure| self.outward == Some(exposure);
        Counts {
            outward: Outward {
                names: self.outward.is_some().into(),
                private: is(Exposure::Private).into(),
                relayed: is(Exposure::Relayed).into(),
                exposed: is(Exposure::WithAddress).into(),
            },
            failed: (self.outward.is_some() && !self.answered).into(),
            refused: (is(Exposure::Private) && !self.answered).into(),
            blocked: self.blocked.into(),
            local: self.local.into(),
            forwarded: self.forwarded.into(),
        }
    }
}

/// The names of one period, by a keyed hash. It is only ever in memory.
#[derive(Default)]
pub(super) struct Fates {
    key: RandomState,
    /// Each with the hour of its first lookup.
    names: HashMap<u64, (Fate, i8)>,
}

/// What one lookup changes in the counts of each period that holds its name.
pub(super) struct Shift {
    before: Fate,
    after: Fate,
    /// Of the name's first lookup.
    pub(super) hour: i8,
}

impl Fates {
    pub(super) fn meet(&mut self, name: &Name, outcome: &Outcome, hour: i8) -> Shift {
        if self.names.len() == MAX_NAMES {
            self.names.clear();
        }
        let entry = self.names.entry(self.key.hash_one(name));
        let (fate, hour) = entry.or_insert((Fate::default(), hour));
        let before = *fate;
        fate.meet(outcome);
        Shift {
            before,
            after: *fate,
            hour: *hour,
        }
    }
}

impl Shift {
    pub(super) fn apply(&self, counts: &mut Counts) {
        *counts = *counts + self.after.counts() - self.before.counts();
    }
}
