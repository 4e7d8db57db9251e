//! Counts names, not queries. A name that stays private a hundred times and gets out once is known
//! outside, however many types it was asked for.

use std::collections::{HashMap, VecDeque};
use std::hash::{BuildHasher, RandomState};
use std::iter::Sum;
use std::time::Duration;

use hickory_proto::rr::Name;

use crate::outcome::{Detour, Exposure, Outcome, Route};

pub(crate) const PERIOD: Duration = Duration::from_secs(60);
const PERIODS_A_DAY: u64 = 86_400 / PERIOD.as_secs();
/// Several times a household's day, in 2 MB. Beyond it, names are counted anew.
const MAX_NAMES: usize = 100_000;

/// What can happen to a name. Several of these may.
#[derive(Clone, Copy)]
enum Fate {
    Outward,
    /// Some party has learned it.
    Left,
    /// With the user's address.
    Exposed,
    Blocked,
    Local,
    Forwarded,
}

/// How many names met each fate.
#[derive(Clone, Copy, Default)]
pub(crate) struct Counts([u64; 6]);

impl Counts {
    /// Those that no rule answered, and that could therefore have left the house.
    pub(crate) fn outward(self) -> u64 {
        self.0[Fate::Outward as usize]
    }

    /// Those of the outward names that nobody learned.
    pub(crate) fn private(self) -> u64 {
        self.outward() - self.0[Fate::Left as usize]
    }

    /// Those that left only by a route of two hops.
    pub(crate) fn relayed(self) -> u64 {
        self.0[Fate::Left as usize] - self.exposed()
    }

    /// Those that some party saw together with the user's address.
    pub(crate) fn exposed(self) -> u64 {
        self.0[Fate::Exposed as usize]
    }

    pub(crate) fn blocked(self) -> u64 {
        self.0[Fate::Blocked as usize]
    }

    pub(crate) fn local(self) -> u64 {
        self.0[Fate::Local as usize]
    }

    pub(crate) fn forwarded(self) -> u64 {
        self.0[Fate::Forwarded as usize]
    }
}

impl Sum for Counts {
    fn sum<I: Iterator<Item = Self>>(all: I) -> Self {
        let add = |a: Self, b: Self| Self(std::array::from_fn(|it| a.0[it] + b.0[it]));
        all.fold(Self::default(), add)
    }
}

#[derive(Default)]
struct Tally {
    /// A name's keyed hash, and a bit for each fate that it has been counted for.
    seen: HashMap<u64, u8>,
    counts: Counts,
}

impl Tally {
    fn count(&mut self, name: u64, fates: &[Fate]) {
        if self.seen.len() == MAX_NAMES {
            self.seen.clear();
        }
        let seen = self.seen.entry(name).or_default();
        for &fate in fates {
            self.counts.0[fate as usize] += u64::from(*seen & 1 << fate as u8 == 0);
            *seen |= 1 << fate as u8;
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
        let is_blocked = outcome.verdict.block().is_some();
        let mut fates = match (outcome.route, outcome.detour) {
            (Route::Local, _) if is_blocked => vec![],
            (Route::Local, _) => vec![Fate::Local],
            (Route::Forward, Some(Detour::Forwarded)) => vec![Fate::Forwarded],
            (route, _) => match route.exposure() {
                Exposure::Private => vec![Fate::Outward],
                Exposure::Relayed => vec![Fate::Outward, Fate::Left],
                Exposure::WithAddress => vec![Fate::Outward, Fate::Left, Fate::Exposed],
            },
        };
        fates.extend(is_blocked.then_some(Fate::Blocked));
        self.advance(now);
        let name = self.key.hash_one(name);
        self.total.count(name, &fates);
        self.current.count(name, &fates);
    }

    pub(super) fn total(&self) -> Counts {
        self.total.counts
    }

    pub(super) fn history(&mut self, now: Duration) -> Vec<Counts> {
        self.advance(now);
        self.past
            .iter()
            .copied()
            .chain([self.current.counts])
            .collect()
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
        (counts.private(), counts.outward())
    }

    #[test]
    fn a_name_counts_once_a_day_and_is_not_private_if_any_lookup_let_it_out() {
        let mut census = Census::default();
        for route in [Route::Hot, Route::Pir, Route::Hot] {
            count(&mut census, "a.example", route, 0);
            count(&mut census, "b.example", route, 0);
            count(&mut census, "nas.lan", Route::Local, 0);
        }
        assert_eq!((share(census.total()), census.total().local()), ((2, 2), 1));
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
            [total.private(), total.relayed(), total.exposed()],
            [0, 1, 1]
        );
    }

    #[test]
    fn a_name_that_is_blocked_only_after_it_has_left_counts_as_both() {
        let mut census = Census::default();
        for (name, route) in [("a.example", Route::Local), ("b.example", Route::Doh)] {
            let name = parse_name(name).unwrap();
            let outcome = Outcome::blocked(route, &name, Block::own(String::new()));
            census.count(&name, &outcome, Duration::ZERO);
        }
        let total = census.total();
        assert_eq!(
            (share(total), total.blocked(), total.local()),
            ((0, 1), 2, 0)
        );
    }
}
