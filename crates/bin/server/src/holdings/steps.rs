//! Notices a clock that is set.

use std::time::Instant;

use pdns_wire::Timestamp;

/// Clocks that differ by no more than this many seconds agree.
const TOLERANCE: u32 = 5;

/// By how many seconds a clock that showed `shown` was ahead of `now`, if it was.
pub(crate) fn lead(shown: Timestamp, now: Timestamp) -> Option<u32> {
    Some(shown.since(now)).filter(|&lead| lead > TOLERANCE)
}

#[derive(Debug, PartialEq)]
pub(super) enum Step {
    Back(u32),
    /// Or the machine has slept.
    Forward(u32),
}

/// Compares the system's clock with one that nobody sets.
pub(super) struct Watch(pub(super) Timestamp, pub(super) Instant);

impl Watch {
    /// The step since the last one, or since the start. Small ones add up.
    pub(super) fn look(&mut self, now: Timestamp, steady: Instant) -> Option<Step> {
        let passed = steady.saturating_duration_since(self.1).as_secs();
        let expected = self.0.plus(passed.try_into().unwrap_or(u32::MAX));
        let back = lead(expected, now).map(Step::Back);
        let step = back.or(lead(now, expected).map(Step::Forward))?;
        *self = Self(now, steady);
        Some(step)
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    #[test]
    fn a_step_either_way_is_noticed_once_and_passing_time_is_not() {
        let start = Instant::now();
        let mut watch = Watch(Timestamp::from_secs(1000), start);
        let mut look = |shown, passed| {
            watch.look(
                Timestamp::from_secs(shown),
                start + Duration::from_secs(passed),
            )
        };
        assert_eq!(look(1601, 600), None);
        assert_eq!(look(8900, 700), Some(Step::Forward(7200)));
        assert_eq!(look(1800, 800), Some(Step::Back(7200)));
        assert_eq!(look(1900, 900), None);
    }
}
