//! Counts names, not queries. A name that stays private a hundred times and gets out once is known
//! outside, however many types it was asked for.

use std::collections::{HashMap, VecDeque};
use std::hash::{BuildHasher, RandomState};
use std::time::Duration;

use derive_more::{Add, Sum};
use hickory_proto::rr::Name;
use serde::{Deserialize, Serialize};

use crate::outcome::{Detour, Exposure, Outcome, Route};

pub(crate) const PERIOD: Duration = Duration::from_secs(60);
const PERIODS_A_DAY: u64 = 86_400 / PERIOD.as_secs();
/// Several times a household's day, in 2 MB. Beyond it, names are counted anew.
const MAX_NAMES: usize = 100_000;

/// What has happened to a name, in any of its lookups.
#[derive(Clone, Copy, Default)]
struct Fate {
    /// The most that it revealed, if no rule answered it.
    outward: Option<Exposure>,
    blocked: bool,
    local: bool,
    forwarded: bool,
}

/// How many names met each fate. One may meet several.
#[derive(Clone, Copy, Default, Add, Sum)]
pub(crate) struct Counts {
    pub(crate) outward: Outward,
    pub(super) blocked: u64,
    pub(super) local: u64,
    pub(super) forwarded: u64,
}

/// The names that no rule answered, and that could therefore have left the house.
#[derive(Clone, Copy, Default, Add, Sum, Serialize, Deserialize)]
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

impl Outward {
    fn of(&mut self, exposure: Exposure) -> &mut u64 {
        match exposure {
            Exposure::Private => &mut self.private,
            Exposure::Relayed => &mut self.relayed,
            Exposure::WithAddress => &mut self.exposed,
        }
    }
}

#[derive(Default)]
struct Tally {
    /// By a name's keyed hash.
    seen: HashMap<u64, Fate>,
    counts: Counts,
}

impl Tally {
    fn count(&mut self, name: u64, outcome: &Outcome) {
        if self.seen.len() == MAX_NAMES {
            self.seen.clear();
        }
        let (fate, counts) = (self.seen.entry(name).or_default(), &mut self.counts);
        let first = |seen: &mut bool| u64::from(!std::mem::replace(seen, true));
        let is_blocked = outcome.verdict.block().is_some();
        if is_blocked {
            counts.blocked += first(&mut fate.blocked);
        }
        match (outcome.route, outcome.detour) {
            (Route::Local, _) if is_blocked => {}
            (Route::Local, _) => counts.local += first(&mut fate.local),
            (Route::Forward, Some(Detour::Forwarded)) => {
                counts.forwarded += first(&mut fate.forwarded)
            }
            (route, _) if Some(route.exposure()) > fate.outward => {
                match fate.outward.replace(route.exposure()) {
                    Some(less) => *counts.outward.of(less) -= 1,
                    None => counts.outward.names += 1,
                }
                *counts.outward.of(route.exposure()) += 1;
            }
            _ => {}
        }
    }
}

/// Times are measured from the start.
#[derive(Default)]
pub(super) struct Census {
    key: RandomState,
    /// It counts a name once a day.
    total: Tally,
    current: Tally,
    /// The number of the current period.
    period: u64,
    past: VecDeque<Counts>,
}

impl Census {
    pub(super) fn count(&mut self, name: &Name, outcome: &Outcome, now: Duration) {
        self.advance(now);
        let name = self.key.hash_one(name);
        self.total.count(name, outcome);
        self.current.count(name, outcome);
    }

    pub(super) fn total(&self) -> Counts {
        self.total.counts
    }

    pub(super) fn history(&mut self, now: Duration) -> Vec<Counts> {
        self.advance(now);
        let past = self.past.iter().copied();
        past.chain([self.current.counts]).collect()
    }

    fn advance(&mut self, now: Duration) {
        let period = self.period.max(now.as_secs() / PERIOD.as_secs());
        if period / PERIODS_A_DAY != self.period / PERIODS_A_DAY {
            self.total.seen.clear();
        }
        for _ in 0..PERIODS_A_DAY.min(period - self.period) {
            self.past
                .push_back(std::mem::take(&mut self.current).counts);
        }
        let excess = self.past.len().saturating_sub(PERIODS_A_DAY as usize - 1);
        self.past.drain(..excess);
        self.period = period;
    }
}

#[cfg(test)]
mod tests {
    use pdns_dns::text::parse_name;

    use super::*;
    use crate::outcome::{Block, note};

    fn count(census: &mut Census, name: &str, route: Route, minutes: u32) {
        let outcome = Outcome::failure(route, note::LATE);
        census.count(&parse_name(name).unwrap(), &outcome, PERIOD * minutes);
    }

    fn share(counts: Counts) -> (u64, u64) {
        (counts.outward.private, counts.outward.names)
    }

    #[test]
    fn a_name_counts_once_a_day_and_is_not_private_if_any_lookup_let_it_out() {
        let mut census = Census::default();
        for route in [Route::Hot, Route::Pir, Route::Hot] {
            count(&mut census, "a.example", route, 0);
            count(&mut census, "b.example", route, 0);
            count(&mut census, "nas.lan", Route::Local, 0);
        }
        assert_eq!((share(census.total()), census.total().local), ((2, 2), 1));
        count(&mut census, "a.example", Route::Iterative, 2);
        count(&mut census, "a.example", Route::Pir, 2);
        assert_eq!(share(census.total()), (1, 2));
        let history = Vec::from_iter(census.history(PERIOD * 3).into_iter().map(share));
        assert_eq!(history, [(2, 2), (0, 0), (0, 1), (0, 0)]);

        count(&mut census, "b.example", Route::Pir, 5000);
        assert_eq!(share(census.total()), (2, 3));
        let history = census.history(PERIOD * 5000);
        assert_eq!(
            (history.len(), share(history.into_iter().sum())),
            (1440, (1, 1))
        );
    }

    #[test]
    fn a_name_counts_as_relayed_only_if_no_lookup_showed_it_with_the_address() {
        let mut census = Census::default();
        for route in [Route::Pir, Route::Relayed, Route::Odoh, Route::Tor] {
            count(&mut census, "a.example", route, 0);
            count(&mut census, "b.example", route, 0);
        }
        count(&mut census, "b.example", Route::Doh, 0);
        let total = census.total();
        assert_eq!(
            [
                total.outward.private,
                total.outward.relayed,
                total.outward.exposed
            ],
            [0, 1, 1]
        );
    }

    #[test]
    fn a_name_that_is_blocked_only_after_it_has_left_counts_as_both() {
        let mut census = Census::default();
        for (name, route) in [("a.example", Route::Local), ("b.example", Route::Doh)] {
            let name = parse_name(name).unwrap();
            let block = Block::new(String::new(), String::new(), None);
            let outcome = Outcome::blocked(route, &name, block);
            census.count(&name, &outcome, Duration::ZERO);
        }
        let total = census.total();
        assert_eq!((share(total), total.blocked, total.local), ((0, 1), 2, 0));
    }
}
