//! Work on single coefficients. The compiler vectorises those loops that visit no [`Spectrum`].

use super::simd::{Simd, first, set_first};
use crate::{
    params::{DEGREE, Gadget, MODULUS},
    ring::{NARROW, NARROW_MODULUS, Poly, Prime},
    torus::{Spectrum, TOP_BITS, TOP_UNIT, Torus, WIDTH, centre},
};

/// Adding this to a number below 2^51 rounds it to an integer, held in the mantissa's low bits.
pub(super) const ROUNDER: f64 = (3u64 << 51) as f64;

/// The distance from the nearest integer.
#[inline(always)]
pub(super) fn wrap(value: f64) -> f64 {
    value - (value + ROUNDER - ROUNDER)
}

/// Rounds to a multiple of `unit`, or not at all if that is zero.
#[inline(always)]
fn round<S: Simd>(simd: S, values: S::Float, unit: f64) -> S::Float {
    let rounder = simd.constant(ROUNDER * unit);
    simd.minus(simd.plus(values, rounder), rounder)
}

/// Coefficients that do not exceed the modulus, as fractions of it.
#[inline(always)]
pub(super) fn divide<S: Simd>(_: S, from: &[u64], to: &mut Torus) {
    for (fraction, &value) in to.0.iter_mut().zip(from) {
        *fraction = centre(value) as f64 / MODULUS as f64;
    }
}

/// As [`divide`], in more precision: multiples of [`TOP_UNIT`], and what remains.
#[inline(always)]
pub(super) fn divide_in_two<S: Simd>(_: S, from: &[u64], top: &mut Torus, rest: &mut Torus) {
    for ((top, rest), &value) in top.0.iter_mut().zip(&mut rest.0).zip(from) {
        let centred = centre(value);
        let rounded = centred as f64 * (1.0 / TOP_UNIT / MODULUS as f64) + ROUNDER;
        let units = i64::from(rounded.to_bits() as i32);
        // The difference is below the modulus, so the overflows of its two terms cancel.
        let remainder = (centred << TOP_BITS).wrapping_sub(units.wrapping_mul(MODULUS as i64));
        *top = (rounded - ROUNDER) * TOP_UNIT;
        *rest = remainder as f64 * (TOP_UNIT / MODULUS as f64);
    }
}

/// The coefficients over the transform's length, ready to be transformed.
#[inline(always)]
pub(super) fn arrange<S: Simd>(simd: S, from: &Torus, to: &mut Spectrum) {
    let scale = simd.constant(2.0 / DEGREE as f64);
    for (part, half) in from.0.chunks_exact(DEGREE / 2).enumerate() {
        for (bin, values) in to.0.iter_mut().zip(half.as_chunks::<WIDTH>().0) {
            for at in (0..WIDTH).step_by(S::FLOATS) {
                set_first(
                    &mut bin.0[part][at..],
                    simd.times(first(&values[at..]), scale),
                );
            }
        }
    }
}

/// Digit number `at` of every coefficient, ready to be transformed.
#[inline(always)]
pub(super) fn digit<S: Simd>(simd: S, gadget: Gadget, at: usize, from: &Torus, to: &mut Spectrum) {
    let [scale, base] = gadget.window(at);
    let (scale, base) = (simd.constant(scale), simd.constant(base));
    let rounder = simd.constant(ROUNDER);
    for (part, half) in from.0.chunks_exact(DEGREE / 2).enumerate() {
        for (bin, values) in to.0.iter_mut().zip(half.as_chunks::<WIDTH>().0) {
            for at in (0..WIDTH).step_by(S::FLOATS) {
                let below = simd.wrap(simd.times(first(&values[at..]), scale));
                let digit = simd.minus(simd.mul_add(below, base, rounder), rounder);
                set_first(&mut bin.0[part][at..], digit);
            }
        }
    }
}

/// Adds an inverse transform, each value rounded to a multiple of `unit` unless that is zero.
#[inline(always)]
pub(super) fn accumulate<S: Simd>(simd: S, from: &Spectrum, unit: f64, to: &mut Torus) {
    for (part, half) in to.0.chunks_exact_mut(DEGREE / 2).enumerate() {
        for (bin, values) in from.0.iter().zip(half.as_chunks_mut::<WIDTH>().0) {
            for at in (0..WIDTH).step_by(S::FLOATS) {
                let term = simd.wrap(round(simd, first(&bin.0[part][at..]), unit));
                let sum = simd.wrap(simd.plus(first(&values[at..]), term));
                set_first(&mut values[at..], sum);
            }
        }
    }
}

/// Adds `sign` times `other`.
#[inline(always)]
pub(super) fn add<S: Simd>(_: S, to: &mut Torus, sign: f64, other: &Torus) {
    for (value, other) in to.0.iter_mut().zip(&other.0) {
        *value = wrap(*value + sign * other);
    }
}

/// Adds `other` to `sum`, and writes their difference divided by x^`power`.
#[inline(always)]
pub(super) fn split<S: Simd>(_: S, sum: &mut Torus, other: &Torus, power: usize, to: &mut Torus) {
    let (shifted, wrapped) = to.0.split_at_mut(DEGREE - power);
    for (start, sign, to) in [(0, -1.0, wrapped), (power, 1.0, shifted)] {
        for ((to, sum), other) in to
            .iter_mut()
            .zip(&mut sum.0[start..])
            .zip(&other.0[start..])
        {
            (*sum, *to) = (wrap(*sum + other), sign * wrap(*sum - other));
        }
    }
}

/// Replaces x by x^`exponent`, which must be odd.
#[inline(always)]
pub(super) fn substitute<S: Simd>(_: S, exponent: usize, from: &Torus, to: &mut Torus) {
    for (power, value) in from.0.iter().enumerate() {
        let power = power * exponent;
        let sign = ((power / DEGREE) as u64) << 63;
        to.0[power % DEGREE] = f64::from_bits(value.to_bits() ^ sign);
    }
}

/// The nearest fractions of the narrow modulus, as reduced coefficients.
#[inline(always)]
pub(super) fn narrow<S: Simd>(simd: S, from: &Torus, to: &mut Poly) {
    let modulus = simd.constant(NARROW_MODULUS as f64);
    for (prime, limb) in NARROW.iter().zip(to) {
        let divisor = Divisor::new(simd, prime, 1.0);
        let residues = limb.values_mut().as_chunks_mut().0;
        for (residues, values) in residues.iter_mut().zip(from.0.as_chunks::<WIDTH>().0) {
            let mut whole = [0.0; WIDTH];
            for at in (0..WIDTH).step_by(S::FLOATS) {
                let scaled = simd.times(first(&values[at..]), modulus);
                set_first(&mut whole[at..], round(simd, scaled, 1.0));
            }
            *residues = divisor.remainders(&whole);
        }
    }
}

/// Joins the inverse transforms modulo both primes.
#[inline(always)]
pub(super) fn lift<S: Simd>(_: S, [first, second]: &Poly, to: &mut Torus) {
    let units = [&NARROW[0], &NARROW[1]].map(|prime| f64::from(prime.value).recip());
    for ((value, &a), &b) in to.0.iter_mut().zip(first.values()).zip(second.values()) {
        *value = wrap(f64::from(a) * units[0] + f64::from(b) * units[1]);
    }
}

/// Exact division of whole floating-point numbers by a prime.
#[derive(Clone, Copy)]
pub(super) struct Divisor<S: Simd> {
    simd: S,
    prime: S::Float,
    scale: S::Float,
    scale_over_prime: S::Float,
}

impl<S: Simd> Divisor<S> {
    /// For numbers that are first multiplied by `scale`, a power of two.
    #[inline(always)]
    pub(super) fn new(simd: S, prime: &Prime, scale: f64) -> Self {
        Self {
            simd,
            prime: simd.constant(prime.value.into()),
            scale: simd.constant(scale),
            scale_over_prime: simd.constant(scale / f64::from(prime.value)),
        }
    }

    /// The reduced remainders of numbers that are whole and below 2^50 once scaled.
    #[inline(always)]
    pub(super) fn remainders(self, numbers: &[f64; WIDTH]) -> [i32; WIDTH] {
        let (simd, rounder) = (self.simd, self.simd.constant(ROUNDER));
        let mut bits = [0i64; WIDTH];
        for at in (0..WIDTH).step_by(S::FLOATS) {
            let number = first(&numbers[at..]);
            let quotient = simd.mul_add(number, self.scale_over_prime, rounder);
            let whole = simd.mul_add(number, self.scale, rounder);
            let rest = simd.neg_mul_add(simd.minus(quotient, rounder), self.prime, whole);
            set_first(&mut bits[at..], rest);
        }
        let mut remainders = [0; WIDTH];
        for (remainder, bits) in remainders.iter_mut().zip(bits) {
            *remainder = bits as i32;
        }
        remainders
    }
}
