//! The model of a user's lookups.
//!
//! | assumption | source |
//! |---|---|
//! | A user makes 3,724 lookups a day, evenly over 16 hours. | The number is the paper's, from Schomp, Rabinovich and Allman (2016). The spread is ours. |
//! | There are 2 million names. | The paper reports as many in a week at one university. |
//! | Every resolver holds the top 300,000, and PDNS makes the top 50,000 hot. | Its cache of 32 MiB is a little more than `auto` gives so many, and `--hot auto` takes 50,000. |
//! | A name's popularity falls as 1 / rank. | Jung, Sit, Balakrishnan and Morris (2002) found a heavy tail. The exponent is ours. |
//! | Half of the names live for a minute, a quarter for five minutes and a quarter for an hour. | Reports of Frank Denis's measurement, in which half live at most a minute, and three quarters at most five. |
//!
//! One modelled local cache serves all clients alike, and its answers count as taking no time. Of
//! the day's other lookups 200 are replayed, spread evenly over the ranks. Filler takes the place
//! of the names that are neither replayed nor hot, so every PIR query reads a full cache.
//!
//! Our target for a hit is 1.5 times DoH's time, and 1.6 with loss.

use std::collections::{BTreeSet, HashMap};

use anyhow::Result;
use rand::{RngExt, SeedableRng, rngs::StdRng, seq::SliceRandom};
use rand_distr::Zipf;

const NAMES: f64 = 2_000_000.0;
/// The most popular names, which every resolver holds: about what the default cache takes.
const HELD: u32 = 300_000;
pub(crate) const LOOKUPS_A_DAY: u32 = 3724;
const WAKING_SECONDS: f64 = 16.0 * 3600.0;
/// Held names share this many zones, each on a server of its own.
pub(crate) const SHARED_ZONES: u32 = 32;
/// Names that are asked at once: a usual page's largest wave, and a large one.
pub(crate) const WAVE: usize = 3;
pub(crate) const BURST: usize = 20;

/// A host name, known by its rank in popularity.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Site(pub(crate) u32);

impl Site {
    pub(crate) fn is_held(self) -> bool {
        self.0 <= HELD
    }

    /// The first label, which is what a capture is searched for.
    pub(crate) fn label(self) -> String {
        format!("host{}x", self.0)
    }

    /// A name that no resolver holds has a zone to itself, so its delegation is never cached.
    pub(crate) fn zone(self) -> String {
        match self.is_held() {
            true => format!("site{}.example.", self.0 % SHARED_ZONES),
            false => format!("site{}.example.", self.0),
        }
    }

    pub(crate) fn name(self) -> String {
        format!("{}.{}", self.label(), self.zone())
    }

    pub(crate) fn ttl(self) -> u32 {
        [60, 300, 60, 3600][self.0 as usize % 4]
    }

    pub(crate) fn address(self) -> std::net::Ipv4Addr {
        ((11 << 24) + self.0).into()
    }
}

/// The names of those `sites` that resolvers hold, each followed by `ending`.
pub(crate) fn held_lines(sites: BTreeSet<Site>, ending: &str) -> String {
    let held = sites.into_iter().filter(|site| site.is_held());
    held.map(|site| site.name() + ending).collect()
}

pub(crate) struct Workload {
    /// How many of the most popular names are on the hot list. In a full run, as under `--hot auto`.
    pub(crate) hot: u32,
    /// The share of a day's lookups that the local cache answers, the same for every client.
    pub(crate) local_share: f64,
    /// A sample of the other lookups.
    pub(crate) lookups: Vec<Site>,
    /// The names of some pages, all held and none hot.
    pub(crate) bursts: Vec<Vec<Site>>,
}

impl Workload {
    pub(crate) fn new(exponent: f64, quick: bool) -> Result<Self> {
        let (hot, lookups, bursts) = match quick {
            true => (500, 12, 1),
            false => (50_000, 200, 9),
        };
        let (mut rng, popularity) = (StdRng::seed_from_u64(1), Zipf::new(NAMES, exponent)?);
        let mut cached_until = HashMap::new();
        let mut sent = Vec::new();
        for lookup in 0..LOOKUPS_A_DAY {
            let now = WAKING_SECONDS * f64::from(lookup) / f64::from(LOOKUPS_A_DAY);
            let site = Site(rng.sample(popularity) as u32);
            if cached_until.get(&site).is_none_or(|&until| until <= now) {
                cached_until.insert(site, now + f64::from(site.ttl()));
                sent.push(site);
            }
        }
        let local_share = 1.0 - sent.len() as f64 / f64::from(LOOKUPS_A_DAY);

        // Even steps through the ranks give each route its share of the day. The replay is faster
        // than the day, so a name that comes again gives way to its neighbour: otherwise the
        // proxy's own cache would answer what the model's does not.
        sent.sort();
        let mut used = BTreeSet::new();
        let mut unused = |site: Site| {
            let next = (site.0..).map(Site).find(|&site| used.insert(site));
            next.unwrap_or(site)
        };
        let step = |at: usize| sent[(2 * at + 1) * sent.len() / (2 * lookups)];
        let mut lookups: Vec<_> = (0..lookups).map(|at| unused(step(at))).collect();
        lookups.shuffle(&mut rng);
        let mut held = || unused(Site(rng.random_range(hot + 1..HELD / 2)));
        let mut page = || (0..WAVE + BURST).map(|_| held()).collect();
        Ok(Self {
            hot,
            local_share,
            lookups,
            bursts: (0..bursts).map(|_| page()).collect(),
        })
    }

    /// Every name that is asked for.
    pub(crate) fn asked(&self) -> BTreeSet<Site> {
        let bursts = self.bursts.iter().flatten();
        self.lookups.iter().chain(bursts).copied().collect()
    }

    /// Those and the hot ones, most popular first. No other name is really served.
    pub(crate) fn served(&self) -> BTreeSet<Site> {
        let hot = (1..=self.hot).map(Site);
        self.asked().into_iter().chain(hot).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_name_is_asked_twice_and_every_route_is_taken() {
        let workload = Workload::new(1.0, false).unwrap();
        assert_eq!(
            workload.asked().len(),
            workload.lookups.len() + workload.bursts.len() * (WAVE + BURST)
        );
        let count = |test: &dyn Fn(Site) -> bool| {
            workload.lookups.iter().filter(|&&site| test(site)).count()
        };
        assert!(count(&|site| site.0 <= workload.hot) > 0 && count(&|site| !site.is_held()) > 0);
        assert!(workload.local_share > 0.0 && workload.local_share < 0.5);
    }
}
