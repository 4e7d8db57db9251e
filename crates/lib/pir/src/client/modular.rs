//! Exact products of polynomials modulo x^2048 + 1 and q, in constant time.
//!
//! Numbers are signed, so Montgomery's reduction needs no final comparison.

use std::sync::LazyLock;

use zeroize::{Zeroize, Zeroizing};

use crate::{
    bits::reverse,
    params::{DEGREE, MODULUS},
};

const Q: i64 = MODULUS as i64;
/// The least number whose 2048th power is −1.
const ROOT: i64 = 22_524_502_229;
/// 1 / q modulo 2^64. Each of Newton's steps doubles the 12 bits that are right in one.
const Q_INVERSE: i64 = newton(newton(newton(1)));
/// The Montgomery forms of one and of 2^64.
const R: i64 = (1i128 << 64).rem_euclid(Q as i128) as i64;
const R_SQUARED: i64 = (R as i128 * R as i128).rem_euclid(Q as i128) as i64;

/// The powers of the root in Montgomery form, in bit-reversed order.
static TWIDDLES: LazyLock<Vec<i64>> = LazyLock::new(|| {
    let (mut twiddles, mut power) = (vec![0; DEGREE], R);
    for exponent in 0..DEGREE {
        twiddles[reverse(exponent, DEGREE.ilog2())] = power;
        power = multiply(power, multiply(ROOT, R_SQUARED));
    }
    twiddles
});

pub(super) type Polynomial = Zeroizing<Vec<i64>>;

/// Collects into one allocation, since a vector that grows leaves copies behind.
pub(super) fn collect<T: Zeroize>(values: impl ExactSizeIterator<Item = T>) -> Zeroizing<Vec<T>> {
    let mut all = Vec::with_capacity(values.len());
    all.extend(values);
    all.into()
}

/// A polynomial at the roots of x^2048 + 1. Its values are below 8q.
pub(super) struct Evaluations(Polynomial);

impl Evaluations {
    /// From coefficients that are no further than q from zero.
    pub(super) fn new(mut values: Polynomial) -> Self {
        for layer in 0..DEGREE.ilog2() {
            let blocks = values.chunks_exact_mut(DEGREE >> layer);
            for (block, &twiddle) in blocks.zip(&TWIDDLES[1 << layer..]) {
                let (low, high) = block.split_at_mut(block.len() >> 1);
                for (x, y) in low.iter_mut().zip(high) {
                    let turned = multiply(*y, twiddle);
                    (*x, *y) = (*x + turned, *x - turned);
                }
            }
        }
        Self(values)
    }

    /// The product's coefficients, within 0.52q of zero. So one that is far smaller is exact.
    pub(super) fn times(&self, other: &Self) -> Polynomial {
        let mut values = collect(self.0.iter().zip(&*other.0).map(|(&a, &b)| multiply(a, b)));
        for layer in (0..DEGREE.ilog2()).rev() {
            // A layer's twiddles, backwards, are the negated inverses of themselves.
            let twiddles = TWIDDLES[1 << layer..2 << layer].iter().rev();
            for (block, &twiddle) in values.chunks_exact_mut(DEGREE >> layer).zip(twiddles) {
                let (low, high) = block.split_at_mut(block.len() >> 1);
                for (x, y) in low.iter_mut().zip(high) {
                    (*x, *y) = (*x + *y, multiply(*y - *x, twiddle));
                }
            }
            // Sums double in each layer, and an `i64` has room for nine.
            if layer == 5 {
                scale(&mut values, R);
            }
        }
        scale(&mut values, halve(R_SQUARED as u64, DEGREE.ilog2()) as i64);
        values
    }
}

/// `base` + `weight` · `message`, each coefficient below q. The base must be within q of zero.
pub(super) fn sum_with_multiple(
    base: &[i64],
    message: &[i64],
    weight: u64,
) -> impl Iterator<Item = u64> {
    let weight = multiply(weight as i64, R_SQUARED);
    let sum = move |(&base, &message)| reduce(multiply(base + multiply(message, weight), R));
    base.iter().zip(message).map(sum)
}

/// The residue from 0 to q − 1 of a number from −q to q − 1.
pub(super) fn reduce(value: i64) -> u64 {
    // The barrier keeps the compiler from seeing a comparison here, and branching on it.
    (value + (Q & std::hint::black_box(value >> 63))) as u64
}

/// A public number below q, divided by 2^`times` modulo q.
pub(super) fn halve(value: u64, times: u32) -> u64 {
    (0..times).fold(value, |value, _| (value + (value & 1) * MODULUS) >> 1)
}

fn scale(values: &mut [i64], factor: i64) {
    for value in values {
        *value = multiply(*value, factor);
    }
}

/// a · b / 2^64 modulo q, within q/2 + |a · b| / 2^64 of zero.
fn multiply(a: i64, b: i64) -> i64 {
    let product = i128::from(a) * i128::from(b);
    let multiple = i128::from((product as i64).wrapping_mul(Q_INVERSE)) * i128::from(Q);
    (product >> 64) as i64 - (multiple >> 64) as i64
}

const fn newton(inverse: i64) -> i64 {
    inverse.wrapping_mul(2i64.wrapping_sub(Q.wrapping_mul(inverse)))
}

#[cfg(test)]
mod tests {
    use rand::{RngExt, SeedableRng, rngs::StdRng};

    use super::*;

    #[test]
    fn products_are_those_of_schoolbook_arithmetic() {
        let mut rng = StdRng::seed_from_u64(1);
        let mut random = || Vec::from_iter((0..DEGREE).map(|_| rng.random_range(-Q..=Q)));
        for (a, b) in [(random(), random()), (vec![Q - 1; DEGREE], random())] {
            let [x, y] = [&a, &b].map(|values| Evaluations::new(values.clone().into()));
            for (power, &value) in x.times(&y).iter().enumerate() {
                let term = |at: usize| {
                    let other = b[power.wrapping_sub(at) & (DEGREE - 1)];
                    i128::from(a[at]) * i128::from(if at <= power { other } else { -other })
                };
                let expected = (0..DEGREE).map(term).sum::<i128>().rem_euclid(Q.into());
                assert_eq!(i128::from(reduce(value)), expected);
                assert!((value.abs() as f64) < 0.52 * Q as f64);
            }
        }
    }
}
