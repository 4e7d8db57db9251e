//! Notices that the machine has changed network, or has slept and so may have.

use std::net::IpAddr;
use std::time::{Duration, Instant, SystemTime};

use pdns_net::{default_sources, source_toward};

/// The system's clock runs on in sleep, and the monotonic one stops. NTP never parts them so far
/// unless the clock was wrong, which also calls for a fresh start.
const MAX_DRIFT: Duration = Duration::from_secs(10);

pub(super) struct Surroundings {
    destinations: Vec<IpAddr>,
    last: Sample,
}

struct Sample {
    /// Our own address on the default routes, and toward each destination.
    sources: Vec<Option<IpAddr>>,
    monotonic: Instant,
    system: SystemTime,
}

impl Surroundings {
    pub(super) fn new(servers: impl IntoIterator<Item = IpAddr>) -> Self {
        let destinations = Vec::from_iter(servers);
        let last = Sample::take(&destinations);
        Self { destinations, last }
    }

    /// Looks, at the cost of a few system calls.
    pub(super) fn have_changed(&mut self) -> bool {
        let earlier = std::mem::replace(&mut self.last, Sample::take(&self.destinations));
        self.last.differs_from(&earlier)
    }
}

impl Sample {
    fn take(destinations: &[IpAddr]) -> Self {
        let others = destinations.iter().copied().map(source_toward);
        Self {
            sources: default_sources().into_iter().chain(others).collect(),
            monotonic: Instant::now(),
            system: SystemTime::now(),
        }
    }

    fn differs_from(&self, earlier: &Self) -> bool {
        let expected = earlier.system + (self.monotonic - earlier.monotonic);
        let drift = self.system.duration_since(expected);
        let drift = drift.unwrap_or_else(|behind| behind.duration());
        drift > MAX_DRIFT || self.sources != earlier.sources
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_new_address_sleep_and_a_stepped_clock_are_changes_but_time_is_not() {
        let own = Some(IpAddr::from([192, 0, 2, 1]));
        let start = Sample {
            sources: vec![own],
            monotonic: Instant::now(),
            system: SystemTime::now(),
        };
        let hour = Duration::from_secs(3600);
        let later = |monotonic, system, source| {
            Sample {
                sources: vec![source],
                monotonic: start.monotonic + monotonic,
                system,
            }
            .differs_from(&start)
        };
        assert!(!later(hour, start.system + hour, own));
        assert!(later(hour, start.system + hour, None));
        assert!(later(Duration::ZERO, start.system + hour, own));
        assert!(later(Duration::ZERO, start.system - hour, own));
    }
}
