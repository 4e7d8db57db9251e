//! When work that is repeated for ever is next due.

use std::time::Duration;

/// After each failure in a row the pause doubles.
#[derive(Clone, Copy)]
pub struct Schedule {
    interval: Duration,
    first_retry: Duration,
    longest_retry: Duration,
    failures: u32,
}

impl Schedule {
    /// Work is due after `interval`, and after a failure within `retries`.
    pub const fn new(interval: Duration, retries: [Duration; 2]) -> Self {
        Self {
            interval,
            first_retry: retries[0],
            longest_retry: retries[1],
            failures: 0,
        }
    }

    /// The pause after an attempt.
    pub fn after(&mut self, has_worked: bool) -> Duration {
        if has_worked {
            self.failures = 0;
            return self.interval;
        }
        let pause = (self.first_retry).saturating_mul(2_u32.saturating_pow(self.failures));
        self.failures = self.failures.saturating_add(1);
        pause.min(self.longest_retry)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_pause_doubles_up_to_its_limit_and_a_success_resets_it() {
        let seconds = Duration::from_secs;
        let mut schedule = Schedule::new(seconds(100), [seconds(2), seconds(5)]);
        let pauses = [false, false, false, true, false].map(|it| schedule.after(it));
        assert_eq!(pauses, [2, 4, 5, 100, 2].map(seconds));
        assert!((0..100).all(|_| schedule.after(false) <= seconds(5)));
    }
}
