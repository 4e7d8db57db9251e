//! What has been pushed to one resolver, so that a name is pushed once in each lifetime.

use std::collections::{BTreeSet, HashMap};
use std::time::Instant;

/// What a request for a push comes to.
#[derive(Debug, PartialEq)]
pub(crate) enum Progress<P> {
    /// Nothing is known of the name.
    Unknown,
    /// A push is waiting, or failed a moment ago.
    Busy,
    /// The resolver has promised to serve it.
    Promised(P),
}

/// Names `N` and the promises `P` made for them, each until some time.
pub(crate) struct Ledger<N, P> {
    capacity: usize,
    names: HashMap<N, (Instant, Option<P>)>,
    by_expiry: BTreeSet<(Instant, N)>,
}

impl<N: Clone + Ord + std::hash::Hash, P: Clone> Ledger<N, P> {
    pub(crate) fn new(capacity: usize) -> Self {
        Self {
            capacity,
            names: HashMap::new(),
            by_expiry: BTreeSet::new(),
        }
    }

    pub(crate) fn progress(&self, name: &N, now: Instant) -> Progress<P> {
        match self.names.get(name) {
            Some((until, promise)) if *until > now => {
                promise.clone().map_or(Progress::Busy, Progress::Promised)
            }
            _ => Progress::Unknown,
        }
    }

    /// Notes a promise, or with `None` that the name is busy. A full ledger forgets what ends first.
    pub(crate) fn record(&mut self, name: N, promise: Option<P>, until: Instant, now: Instant) {
        if let Some((before, _)) = self.names.remove(&name) {
            self.by_expiry.remove(&(before, name.clone()));
        }
        while let Some((first, oldest)) = self.by_expiry.first()
            && (*first <= now || self.names.len() >= self.capacity)
        {
            self.names.remove(oldest);
            self.by_expiry.pop_first();
        }
        self.by_expiry.insert((until, name.clone()));
        self.names.insert(name, (until, promise));
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    #[test]
    fn a_name_is_busy_then_promised_then_unknown_again() {
        let (mut ledger, start) = (Ledger::new(10), Instant::now());
        let at = |seconds| start + Duration::from_secs(seconds);
        assert_eq!(ledger.progress(&"a", at(0)), Progress::Unknown);
        ledger.record("a", None, at(900), at(0));
        assert_eq!(ledger.progress(&"a", at(1)), Progress::Busy);
        ledger.record("a", Some("signed"), at(300), at(2));
        assert_eq!(ledger.progress(&"a", at(299)), Progress::Promised("signed"));
        assert_eq!(ledger.progress(&"a", at(300)), Progress::Unknown);
    }

    #[test]
    fn a_flood_of_names_neither_grows_it_nor_displaces_a_longer_promise() {
        let (mut ledger, now) = (Ledger::new(100), Instant::now());
        ledger.record(0, Some(()), now + Duration::from_secs(3600), now);
        for name in 1..10_000 {
            ledger.record(name, None, now + Duration::from_secs(60), now);
        }
        assert_eq!((ledger.names.len(), ledger.by_expiry.len()), (100, 100));
        assert_eq!(ledger.progress(&0, now), Progress::Promised(()));
    }
}
