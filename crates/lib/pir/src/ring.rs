//! Polynomials modulo x^2048 + 1 and two 21-bit primes, in which the scan multiplies exactly.
//!
//! Queries arrive under a 54-bit modulus. Once they are expanded the low 12 bits are noise, so
//! they are switched to this narrow one: a third less memory to read for each answer.

use std::sync::LazyLock;

use bytemuck::{Pod, Zeroable};

use crate::{bits::reverse, params::DEGREE};

/// Residues in one cache line, and in one vector of every kernel.
pub(crate) const LANES: usize = 16;
pub(crate) const LINES: usize = DEGREE / LANES;
pub(crate) type Line = [i32; LANES];

/// The two largest primes below 2^21 that have a 4096th root of unity.
pub const NARROW_PRIMES: [i32; 2] = [2_056_193, 2_052_097];
pub(crate) const NARROW_BITS: u32 = 21;
pub(crate) const NARROW_MODULUS: u64 = NARROW_PRIMES[0] as u64 * NARROW_PRIMES[1] as u64;

pub(crate) static NARROW: LazyLock<[Prime; 2]> = LazyLock::new(|| {
    let [first, second] = NARROW_PRIMES;
    [Prime::new(first, second), Prime::new(second, first)]
});

/// A polynomial modulo one prime p. It is *reduced* if no value is further than 0.501p from zero.
///
/// The spare line keeps equal points of neighbouring polynomials out of one set of the cache.
#[derive(Clone, Copy, Debug, PartialEq, Pod, Zeroable)]
#[repr(C, align(64))]
pub(crate) struct Residues(pub(crate) [Line; LINES], Line);

impl Residues {
    #[inline(always)]
    pub(crate) fn values(&self) -> &[i32] {
        self.0.as_flattened()
    }

    #[inline(always)]
    pub(crate) fn values_mut(&mut self) -> &mut [i32] {
        self.0.as_flattened_mut()
    }
}

/// A polynomial modulo both primes: evaluated at the roots of unity and reduced, unless said.
pub(crate) type Poly = [Residues; 2];
/// A ciphertext's mask and body.
pub(crate) type Evaluated = [Poly; 2];

/// A constant, centred around zero, with what estimates a product's quotient by the prime.
#[derive(Clone, Copy)]
pub(crate) struct Factor {
    pub(crate) value: i32,
    /// The bits of the `f32` nearest to value / p.
    pub(crate) ratio: i32,
}

impl Factor {
    fn new(value: i64, prime: i64) -> Self {
        let value = (value + prime / 2) % prime - prime / 2;
        Self {
            value: value as i32,
            ratio: (value as f32 / prime as f32).to_bits() as i32,
        }
    }
}

/// The powers of a root of unity in bit-reversed order, as the halves of each [`Factor`].
pub(crate) struct Twiddles {
    pub(crate) values: Residues,
    pub(crate) ratios: Residues,
}

impl Twiddles {
    fn new(root: i64, prime: i64) -> Box<Self> {
        let mut table = Box::new(Self {
            values: Residues::zeroed(),
            ratios: Residues::zeroed(),
        });
        let mut power = 1;
        for exponent in 0..DEGREE {
            let (at, factor) = (reverse(exponent, DEGREE.ilog2()), Factor::new(power, prime));
            table.values.values_mut()[at] = factor.value;
            table.ratios.values_mut()[at] = factor.ratio;
            power = power * root % prime;
        }
        table
    }
}

pub(crate) struct Prime {
    pub(crate) value: i32,
    pub(crate) one: Factor,
    /// 1 / (2048 · the other prime). The inverse transform ends with it, so that a coefficient is
    /// the fraction y₀/p₀ + y₁/p₁ of the modulus. The second also has the last layer's twiddle.
    pub(crate) unscale: [Factor; 2],
    pub(crate) forward: Box<Twiddles>,
    pub(crate) backward: Box<Twiddles>,
}

impl Prime {
    fn new(value: i32, other: i32) -> Self {
        let p = i64::from(value);
        let invert = |x| power(x, p - 2, p);
        let root = modular_root(p);
        let unscale = invert(DEGREE as i64 * i64::from(other) % p);
        let last_twiddle = invert(power(root, DEGREE as i64 / 2, p));
        Self {
            value,
            one: Factor::new(1, p),
            unscale: [unscale, unscale * last_twiddle % p].map(|factor| Factor::new(factor, p)),
            forward: Twiddles::new(root, p),
            backward: Twiddles::new(invert(root), p),
        }
    }
}

/// A primitive 4096th root of unity modulo one of the [`NARROW_PRIMES`].
pub fn modular_root(prime: i64) -> i64 {
    (2..prime)
        .map(|base| power(base, (prime - 1) / (2 * DEGREE as i64), prime))
        .find(|&root| power(root, DEGREE as i64, prime) == prime - 1)
        .expect("the prime is 1 modulo twice the degree")
}

/// Raises `base` to `exponent`. All three numbers are below 2^31.
pub fn power(base: i64, exponent: i64, modulus: i64) -> i64 {
    (0..32).rev().fold(1, |result, bit| {
        let square = result * result % modulus;
        match exponent >> bit & 1 {
            1 => square * base % modulus,
            _ => square,
        }
    })
}
