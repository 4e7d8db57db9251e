//! Secrets and noise. Every bit comes straight from the system, so there is no generator to wipe.

use std::sync::LazyLock;

use rand::{TryRng, rngs::SysRng};
use zeroize::Zeroizing;

use super::modular::Polynomial;
use crate::{
    params::{DEGREE, DEVIATION},
    seeded::Seed,
};

/// A magnitude beyond this has a chance below 2^−63.
const LARGEST_NOISE: usize = 60;

/// For each number from 0 on, 2^63 times the chance that the noise's magnitude exceeds it.
static TAILS: LazyLock<[i64; LARGEST_NOISE]> = LazyLock::new(|| {
    let density = |value: usize| (-0.5 * (value as f64 / DEVIATION).powi(2)).exp();
    // From the far end, so that small terms are not lost.
    let tail = |value| (value + 1..2 * LARGEST_NOISE).rev().map(density);
    let beyond = |value| 2.0 * tail(value).sum::<f64>();
    std::array::from_fn(|value| (beyond(value) / (1.0 + beyond(0)) * 2f64.powi(63)) as i64)
});

/// A seed for masks, which is public.
pub(super) fn seed() -> Seed {
    let mut seed = Seed::default();
    fill(&mut seed);
    seed
}

/// Coefficients that are uniform on −1, 0 and 1.
pub(super) fn ternary() -> Polynomial {
    draw(DEGREE, |word| ((u128::from(word) * 3) >> 64) as i64 - 1)
}

/// Values of the discrete Gaussian.
pub(super) fn noise(count: usize) -> Polynomial {
    let tails = &*TAILS;
    draw(count, |word| gaussian(tails, word))
}

/// Takes the sign from the lowest bit, and compares the others with the whole table.
fn gaussian(tails: &[i64; LARGEST_NOISE], word: u64) -> i64 {
    let (uniform, sign) = ((word >> 1) as i64, 1 - 2 * (word & 1) as i64);
    // Behind the barrier, the compiler cannot know that it has a sign to branch on.
    let [uniform, sign] = std::hint::black_box([uniform, sign]);
    let below = |tail: &i64| ((uniform - tail) as u64 >> 63) as i64;
    sign * tails.iter().map(below).sum::<i64>()
}

fn draw(count: usize, shape: impl Fn(u64) -> i64) -> Polynomial {
    let mut values = Zeroizing::new(vec![0; count]);
    fill(bytemuck::cast_slice_mut(&mut values));
    for value in values.iter_mut() {
        *value = shape(*value as u64);
    }
    values
}

fn fill(bytes: &mut [u8]) {
    let filled = SysRng.try_fill_bytes(bytes);
    filled.expect("the system gives randomness");
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_noise_is_a_centred_gaussian_of_the_stated_deviation() {
        // Evenly spread words, each with both signs, give each value its exact share.
        let words = (0..1u64 << 20).flat_map(|step| [step << 44, step << 44 | 1]);
        let values = Vec::from_iter(words.skip(2).map(|word| gaussian(&TAILS, word) as f64));
        let moment = |power| {
            let powers = values.iter().map(|v| (v / DEVIATION).powi(power));
            powers.sum::<f64>() / values.len() as f64
        };
        for (power, expected) in [(1, 0.0), (2, 1.0), (3, 0.0), (4, 3.0)] {
            assert!((moment(power) - expected).abs() < 0.002, "moment {power}");
        }
        assert_eq!(TAILS[LARGEST_NOISE - 1], 0);
    }

    #[test]
    fn a_secret_is_uniform_on_three_values() {
        let values = Vec::from_iter((0..48).flat_map(|_| ternary().to_vec()));
        let count = |wanted| values.iter().filter(|&&value| value == wanted).count();
        let counts = [-1, 0, 1].map(count);
        assert_eq!(counts.iter().sum::<usize>(), values.len());
        // That is ten deviations.
        assert!(counts.iter().all(|n| n.abs_diff(16 * DEGREE) < 1500));
    }
}
