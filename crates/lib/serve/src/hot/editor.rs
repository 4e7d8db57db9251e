//! Decides what each version of the hot list holds. It takes the time, and does no I/O.

use std::collections::HashMap;
use std::str::FromStr;
use std::sync::Arc;

use pdns_wire::{Digest, Entry, HotList, Salt, Timestamp};

use super::steady::{Steady, exception};
use crate::list::{List, Rank};

/// A shorter list is a private or a trial one, whose clients should not pay for a hot list.
const LEAST_FOR_AUTO: usize = 1_000;
/// About as many as [`HotList::new`] has room for.
const MOST_FOR_AUTO: usize = 50_000;
const MOST: u32 = 100_000;

/// A proxy's default budget is 100 MB a day. Its 8,640 requests take 3.5 MB, and 12 MB are left for
/// whole lists. The changes get 80 MB at an even rate, and 4 MB for a burst.
const BYTES_PER_VERSION: i64 = 80_000_000 / 8_640;
const BURST_BYTES: i64 = 4_000_000;
/// While the budget is overdrawn, each version drops the names that cause this share of the traffic.
const SHARE_TO_DROP: f32 = 0.05;
/// Seconds until a dropped name is tried again.
const REST: u32 = 6 * 3600;
/// A name's cost fades by this at each version, and so reflects about an hour.
const FADE: f32 = 1.0 - HotList::INTERVAL as f32 / 3600.0;

/// How many of the listed names are hot.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum HotSize {
    /// As many as fit a proxy's default budget.
    Auto,
    /// So many, whatever they cost.
    Names(u32),
}

impl HotSize {
    /// The most hot names from a list of `listed`.
    pub fn of(self, listed: usize) -> u32 {
        match self {
            Self::Auto if listed < LEAST_FOR_AUTO => 0,
            Self::Auto => MOST_FOR_AUTO as u32,
            Self::Names(count) => count,
        }
    }
}

impl FromStr for HotSize {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        match text.parse() {
            Ok(count @ ..=MOST) => Ok(Self::Names(count)),
            _ if text.eq_ignore_ascii_case("auto") => Ok(Self::Auto),
            _ => Err(format!("write auto, or a number from 0 to {MOST}")),
        }
    }
}

/// Makes each version from the one before, with as little change as it can.
pub struct HotEditor {
    size: HotSize,
    salt: Salt,
    list: Arc<List>,
    /// In the order in which they get room: a pattern must not go out without its exceptions.
    places: Vec<Place>,
    /// Bytes that the changes may still take at once.
    credit: i64,
}

/// A name that may be in the hot list.
struct Place {
    digest: Digest,
    rank: Rank,
    is_hot: bool,
    /// What stands for a name below a pattern while it has no entry here.
    exception: Option<Entry>,
    steady: Option<Steady>,
    /// Bytes that its changes have taken lately.
    cost: f32,
    rests_until: Timestamp,
}

impl HotEditor {
    /// An editor that has published nothing.
    pub fn new(size: HotSize, salt: Salt) -> Self {
        Self {
            size,
            salt,
            list: Arc::default(),
            places: Vec::new(),
            credit: BURST_BYTES,
        }
    }

    /// The version for `now`, from the entries that are `held` for the names of `list`.
    pub fn edit(
        &mut self,
        list: &Arc<List>,
        held: impl Fn(&Digest) -> Option<Entry>,
        now: Timestamp,
    ) -> HotList {
        if !Arc::ptr_eq(list, &self.list) {
            self.choose(list);
        }
        for place in &mut self.places {
            let wanted = place.is_hot && place.rests_until <= now;
            let source = wanted.then(|| held(&place.digest)).flatten();
            place.follow(source, list, &self.salt, now);
        }
        let entries = self.places.iter().filter_map(Place::entry);
        HotList::new(now, self.salt, entries.cloned())
    }

    /// Notes that the latest change took `bytes`, and rests the dearest names if that is too many.
    pub fn spent(&mut self, bytes: usize, now: Timestamp) {
        let left = BYTES_PER_VERSION - bytes as i64;
        self.credit = (self.credit + left).min(BURST_BYTES);
        // The margin is what pays the debt back.
        if self.size != HotSize::Auto || self.credit >= 0 || left >= BYTES_PER_VERSION / 20 {
            return;
        }
        let costly = self.places.iter_mut().filter(|place| place.cost > 0.0);
        let mut costly: Vec<_> = costly.collect();
        costly.sort_by(|a, b| b.cost_per_use().total_cmp(&a.cost_per_use()));
        let mut excess = SHARE_TO_DROP * costly.iter().map(|place| place.cost).sum::<f32>();
        for place in costly {
            excess -= std::mem::take(&mut place.cost);
            place.rests_until = now.plus(REST);
            if excess <= 0.0 {
                break;
            }
        }
    }

    fn choose(&mut self, list: &Arc<List>) {
        let count = self.size.of(list.len());
        let known = self.places.drain(..).map(|place| (place.digest, place));
        let mut known: HashMap<_, _> = known.collect();
        let (patterns, exceptions) = list.patterns();
        let is_special = |rank: &Rank| {
            patterns.binary_search(rank).is_ok() || exceptions.binary_search(rank).is_ok()
        };
        let others = (0..count.min(list.len() as u32))
            .map(Rank)
            .filter(|rank| !is_special(rank));
        let special = exceptions.iter().chain(&patterns).copied();
        for rank in special.filter(|_| count > 0).chain(others) {
            let name = list.name(rank);
            let digest = self.salt.digest(&name);
            let (steady, cost, rests_until) = known
                .remove(&digest)
                .map(|place| (place.steady, place.cost, place.rests_until))
                .unwrap_or_default();
            let is_exception = exceptions.binary_search(&rank).is_ok();
            self.places.push(Place {
                digest,
                rank,
                is_hot: rank.0 < count || name.is_wildcard(),
                exception: is_exception.then(|| exception(&name, &self.salt)),
                steady,
                cost,
                rests_until,
            });
        }
        self.list = Arc::clone(list);
    }
}

impl Place {
    fn entry(&self) -> Option<&Entry> {
        let steady = self.steady.as_ref().map(|steady| &steady.entry);
        steady.or(self.exception.as_ref())
    }

    fn follow(&mut self, source: Option<Entry>, list: &List, salt: &Salt, now: Timestamp) {
        self.cost *= FADE;
        let earlier = self.steady.take();
        let Some(source) = source else { return };
        if earlier.as_ref().is_some_and(|it| it.follows(&source, now)) {
            self.steady = earlier;
            return;
        }
        let earlier = earlier.map(|steady| steady.entry);
        self.steady = Steady::new(&list.name(self.rank), source, earlier.as_ref(), salt, now);
        if let Some(earlier) = earlier {
            let later = self.steady.as_ref().map(|steady| steady.entry.as_bytes());
            self.cost += change_bytes(earlier.as_bytes(), later) as f32;
        }
    }

    /// By Zipf's law a name's use falls as its rank grows.
    fn cost_per_use(&self) -> f32 {
        self.cost * (self.rank.0 + 1) as f32
    }
}

/// Roughly what it takes to send `new` to a client that has `old`, now or when the name returns.
fn change_bytes(old: &[u8], new: Option<&[u8]>) -> usize {
    match new {
        Some(new) if new.len() == old.len() => old.iter().zip(new).filter(|(a, b)| a != b).count(),
        new => new.unwrap_or(old).len(),
    }
}
