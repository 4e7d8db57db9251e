//! The wait before a push, which keeps the resolver from matching it to the query that missed.

use std::str::FromStr;
use std::time::Duration;

use pdns_wire::Manifest;
use rand::{CryptoRng, RngExt};

/// A distribution of waits, in whole milliseconds. It parses from `uniform:MAX` or
/// `geometric:MEAN`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Delay {
    kind: Kind,
    mean: Duration,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Kind {
    Uniform,
    Geometric,
}

impl Delay {
    /// The same kind of distribution, with a mean of at least `mean`.
    pub(crate) fn at_least(self, mean: Duration) -> Self {
        Self {
            mean: self.mean.max(mean),
            ..self
        }
    }

    /// Draws one wait.
    pub fn sample(self, rng: &mut impl CryptoRng) -> Duration {
        let (mean, chance) = (self.mean.as_secs_f64() * 1000.0, rng.random::<f64>());
        let millis = match self.kind {
            Kind::Uniform => chance * 2.0 * mean,
            // The tries until the first success, at one try in `mean`.
            Kind::Geometric => 1.0 + (-chance).ln_1p() / (-mean.recip()).ln_1p(),
        };
        Duration::from_millis(millis as u64)
    }
}

impl FromStr for Delay {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        const FORM: &str = "write uniform:MAX or geometric:MEAN, such as geometric:5s";
        let (kind, time) = text.split_once(':').ok_or(FORM)?;
        let time = pdns_daemon::values::duration(time.trim())?;
        let (kind, mean) = match kind.trim().to_ascii_lowercase().as_str() {
            "uniform" => (Kind::Uniform, time / 2),
            "geometric" => (Kind::Geometric, time),
            _ => return Err(FORM),
        };
        if time < Duration::from_millis(1) || mean > Manifest::MAX_PUSH_DELAY {
            return Err("the time must be at least 1ms, and the mean at most 10m");
        }
        Ok(Self { kind, mean })
    }
}

#[cfg(test)]
mod tests {
    use rand::{SeedableRng, rngs::StdRng};

    use super::*;

    fn samples(delay: Delay) -> Vec<u128> {
        let mut rng = StdRng::seed_from_u64(1);
        (0..100_000)
            .map(|_| delay.sample(&mut rng).as_millis())
            .collect()
    }

    fn mean(delay: Delay) -> u128 {
        samples(delay).iter().sum::<u128>() / 100_000
    }

    #[test]
    fn each_kind_has_its_range_and_its_mean() {
        let uniform = "Uniform: 1s".parse().unwrap();
        assert_eq!(samples(uniform).iter().max(), Some(&999));
        assert!((495..505).contains(&mean(uniform)));
        let geometric = "geometric:1s".parse().unwrap();
        assert_eq!(samples(geometric).iter().min(), Some(&1));
        assert!((990..1010).contains(&mean(geometric)));
        assert_eq!(mean("geometric:1ms".parse().unwrap()), 1);
    }

    #[test]
    fn a_manifest_lengthens_the_delay_but_never_shortens_it() {
        let delay: Delay = "uniform:4s".parse().unwrap();
        assert_eq!(delay.at_least(Duration::from_secs(1)), delay);
        assert_eq!(
            delay.at_least(Duration::from_secs(30)),
            "uniform:1m".parse().unwrap()
        );
    }

    #[test]
    fn other_forms_are_refused() {
        for text in ["5s", "normal:5s", "uniform:5", "uniform:0s", "geometric:1h"] {
            assert!(text.parse::<Delay>().is_err(), "{text}");
        }
    }
}
