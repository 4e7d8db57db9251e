//! The time, on a machine whose clock may be behind. Setting it takes a lookup, and that takes a
//! connection.

use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};

use parking_lot::Mutex;

/// 2026-01-01, before this code was written.
const EARLIEST_TRUE_TIME: Duration = Duration::from_secs(1_767_225_600);
/// Between two clocks that are both well kept.
const TOLERANCE: Duration = Duration::from_secs(600);

/// The system's clock, but never earlier than a time that is known to have come. Its clones share
/// what they know.
#[derive(Clone, Debug, Default)]
pub struct Clock {
    /// What a resolver's clock has reached, and ours or a certificate's date too.
    pub agreed: Floor,
    /// When the latest valid certificate began. It rests on an authority's word alone, so only
    /// certificates are judged by it.
    pub certified: Floor,
}

impl Clock {
    /// The best guess at the time.
    pub fn now(&self) -> SystemTime {
        SystemTime::now().max(self.agreed.get())
    }

    pub(super) fn for_certificates(&self) -> SystemTime {
        self.now().max(self.certified.get())
    }

    /// Notes a resolver's time. Neither its clock nor ours can alone carry this one into the future.
    pub fn compare(&self, theirs: SystemTime) {
        self.agreed.advance(theirs.min(self.for_certificates()));
    }
}

/// A time that has come, carried forward by the monotonic clock.
#[derive(Clone, Debug)]
pub struct Floor(Arc<Mutex<(SystemTime, Instant)>>);

impl Default for Floor {
    fn default() -> Self {
        let earliest = SystemTime::UNIX_EPOCH + EARLIEST_TRUE_TIME;
        Self(Arc::new(Mutex::new((earliest, Instant::now()))))
    }
}

impl Floor {
    /// The time.
    pub fn get(&self) -> SystemTime {
        let (time, since) = *self.0.lock();
        time + since.elapsed()
    }

    /// Whether the system's clock is well before it.
    pub fn is_ahead(&self) -> bool {
        SystemTime::now() + TOLERANCE < self.get()
    }

    /// Notes that `time` has come.
    pub fn advance(&self, time: SystemTime) {
        let mut known = self.0.lock();
        if time > known.0 + known.1.elapsed() {
            *known = (time, Instant::now());
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_single_clock_or_certificate_moves_the_time_ahead() {
        let (clock, day) = (Clock::default(), Duration::from_secs(86_400));
        let [soon, late] = [2, 9].map(|days| SystemTime::now() + days * day);
        clock.compare(late);
        clock.certified.advance(soon);
        assert!(!clock.agreed.is_ahead() && clock.for_certificates() >= soon);
        clock.compare(late);
        clock.compare(SystemTime::UNIX_EPOCH);
        assert!((soon..soon + day).contains(&clock.now()));
    }
}
