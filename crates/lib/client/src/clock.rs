use std::time::{Duration, Instant, SystemTime};

use pdns_wire::Timestamp;

/// Measures time through sleep, and through changes to the system's clock.
///
/// The monotonic clock stops while the machine sleeps, and the system's clock can be set back. The
/// greater of the two readings errs only toward an early expiry.
#[derive(Clone, Copy, Debug)]
pub struct Stopwatch {
    monotonic: Instant,
    system: SystemTime,
}

impl Stopwatch {
    /// Starts now.
    pub fn start() -> Self {
        Self {
            monotonic: Instant::now(),
            system: SystemTime::now(),
        }
    }

    /// The time since the start.
    pub fn elapsed(&self) -> Duration {
        self.monotonic
            .elapsed()
            .max(self.system.elapsed().unwrap_or_default())
    }
}

/// The resolver's time, carried forward from when it was last heard.
#[derive(Clone, Copy)]
pub(crate) struct ResolverClock {
    heard: Timestamp,
    since: Stopwatch,
}

impl ResolverClock {
    pub(crate) fn set(heard: Timestamp) -> Self {
        Self {
            heard,
            since: Stopwatch::start(),
        }
    }

    pub(crate) fn now(&self) -> Timestamp {
        let seconds = self.since.elapsed().as_secs();
        self.heard.plus(seconds.try_into().unwrap_or(u32::MAX))
    }
}
