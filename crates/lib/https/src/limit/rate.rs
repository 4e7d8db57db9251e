//! How often a client may do something.

use std::collections::HashMap;
use std::hash::Hash;
use std::time::{Duration, Instant};

use parking_lot::Mutex;

/// A full table is searched for idle keys no more often than this.
const PRUNE_INTERVAL: Duration = Duration::from_secs(1);

/// A steady rate, and how many events may come at once.
#[derive(Clone, Copy, Debug)]
pub struct Rate {
    interval: Duration,
    burst: u32,
}

impl Rate {
    /// `count` events in each `period`, which may all come at once. Zero allows none.
    pub fn new(count: u32, period: Duration) -> Self {
        Self {
            interval: period / count.max(1),
            burst: count,
        }
    }

    /// The same rate, with at most `burst` events at once.
    #[must_use]
    pub fn burst(self, burst: u32) -> Self {
        Self { burst, ..self }
    }
}

/// Holds each key to a [`Rate`], in bounded memory (the generic cell rate algorithm).
///
/// While the table is full of active keys, all further keys share one allowance. So a flood of keys
/// neither grows the table nor resets anyone's count.
pub struct RateLimiter<K> {
    rate: Rate,
    max_keys: usize,
    state: Mutex<State<K>>,
}

struct State<K> {
    /// When each key's allowance is whole again. `None` stands for the keys that found no room.
    rested: HashMap<Option<K>, Instant>,
    pruned: Option<Instant>,
}

impl<K: Hash + Eq> RateLimiter<K> {
    /// A limiter that tells up to `max_keys` keys apart.
    pub fn new(rate: Rate, max_keys: usize) -> Self {
        Self {
            rate,
            max_keys,
            state: Mutex::new(State {
                rested: HashMap::new(),
                pruned: None,
            }),
        }
    }

    /// Counts one event for `key`, or says how long until it would be allowed.
    pub fn check(&self, key: K, now: Instant) -> Result<(), Duration> {
        let mut state = self.state.lock();
        let mut key = Some(key);
        if state.rested.len() >= self.max_keys && !state.rested.contains_key(&key) {
            if state.pruned.is_none_or(|at| now >= at + PRUNE_INTERVAL) {
                state.rested.retain(|_, rested| *rested > now);
                state.pruned = Some(now);
            }
            key = key.filter(|_| state.rested.len() < self.max_keys);
        }
        let rested = state.rested.entry(key).or_insert(now);
        let next = now.max(*rested) + self.rate.interval;
        match next.saturating_duration_since(now + self.rate.interval * self.rate.burst) {
            Duration::ZERO => {
                *rested = next;
                Ok(())
            }
            wait => Err(wait),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const SECOND: Duration = Duration::from_secs(1);

    #[test]
    fn a_key_gets_its_burst_and_then_its_rate() {
        let limiter = RateLimiter::new(Rate::new(1, SECOND).burst(3), 10);
        let now = Instant::now();
        assert_eq!(
            (0..9).filter(|_| limiter.check('a', now).is_ok()).count(),
            3
        );
        assert_eq!(limiter.check('a', now), Err(SECOND));
        assert_eq!(limiter.check('b', now), Ok(()));
        assert_eq!(limiter.check('a', now + SECOND), Ok(()));
    }

    #[test]
    fn a_flood_of_keys_shares_one_allowance_until_others_rest() {
        let (limiter, now) = (RateLimiter::new(Rate::new(1, SECOND), 10), Instant::now());
        assert_eq!(
            (0..1000)
                .filter(|&key| limiter.check(key, now).is_ok())
                .count(),
            11
        );
        assert!(limiter.check(0, now).is_err());
        assert_eq!(
            (2000..2005)
                .filter(|&key| limiter.check(key, now + SECOND).is_ok())
                .count(),
            5
        );
    }
}
