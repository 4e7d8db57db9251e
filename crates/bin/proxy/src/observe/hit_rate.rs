//! Notices a resolver that has stopped having the names: each miss leaks one.

/// Enough lookups that one unusual site does not decide.
const WINDOW: u32 = 100;
/// A resolver whose best window had fewer hits has no rate to collapse from.
const GOOD_HITS: u32 = 30;
/// A collapse is a fall below this fraction of the best window.
const COLLAPSE_DIVISOR: u32 = 5;

#[derive(Default)]
pub(super) struct HitRate {
    lookups: u32,
    hits: u32,
    best: u32,
    pub(super) collapsed: bool,
}

impl HitRate {
    pub(super) fn record(&mut self, is_hit: bool) {
        self.lookups += 1;
        self.hits += u32::from(is_hit);
        if self.lookups < WINDOW {
            return;
        }
        let (hits, best) = (self.hits, self.best.max(self.hits));
        let collapsed = best >= GOOD_HITS && hits < best / COLLAPSE_DIVISOR;
        if collapsed && !self.collapsed {
            tracing::warn!(
                "the hit rate has collapsed: {hits} of the last {WINDOW} lookups, from {best}; the resolver may be forcing misses"
            );
        }
        (self.lookups, self.hits, self.best, self.collapsed) = (0, 0, best, collapsed);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_fall_from_a_good_rate_is_a_collapse() {
        let mut rate = HitRate::default();
        let after = |hits| {
            (0..WINDOW).for_each(|lookup| rate.record(lookup < hits));
            rate.collapsed
        };
        assert_eq!(
            [0, 10, 0, 80, 40, 5, 50].map(after),
            [false, false, false, false, false, true, false]
        );
    }
}
