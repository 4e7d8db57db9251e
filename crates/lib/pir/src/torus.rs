//! Polynomials whose coefficients are fractions of the modulus, and their Fourier transforms.
//!
//! Outside the scan, Answer only multiplies by small digits. In floating point that takes one
//! complex transform of half the length, where exact arithmetic takes a full one for each prime.

use std::{f64::consts::TAU, sync::LazyLock};

use bytemuck::{Pod, Zeroable, zeroed_box};

use crate::params::{DEGREE, MODULUS};

/// Numbers in one cache line.
pub(crate) const WIDTH: usize = 8;
/// The length of a [`Spectrum`].
pub(crate) const BINS: usize = DEGREE / 2 / WIDTH;

/// The bits of a key's mask that are multiplied apart from the rest.
pub(crate) const TOP_BITS: u32 = 26;
/// A product with the top part of a key's mask is a multiple of this, so rounding makes it exact.
pub const TOP_UNIT: f64 = 1.0 / (1 << TOP_BITS) as f64;

/// A polynomial modulo x^2048 + 1 and modulo 1, with every coefficient in [−1/2, 1/2].
#[derive(Clone, Copy, Debug, PartialEq, Pod, Zeroable)]
#[repr(C, align(64))]
pub struct Torus(pub [f64; DEGREE]);

impl Torus {
    /// From coefficients that do not exceed the modulus.
    pub fn new(coefficients: impl IntoIterator<Item = u64>) -> Self {
        let mut poly = Self::zeroed();
        for (fraction, value) in poly.0.iter_mut().zip(coefficients) {
            *fraction = centre(value) as f64 / MODULUS as f64;
        }
        poly
    }
}

/// The residue nearest to zero.
#[inline(always)]
pub(crate) fn centre(value: u64) -> i64 {
    let excess = if value > MODULUS / 2 { MODULUS } else { 0 };
    value as i64 - excess as i64
}

/// A mask and a body, which decrypt to mask · secret + body.
pub(crate) type Ciphertext = [Torus; 2];

/// Eight complex numbers: the real parts, then the imaginary ones.
#[derive(Clone, Copy, Debug, PartialEq, Pod, Zeroable)]
#[repr(C, align(64))]
pub(crate) struct Bin(pub(crate) [[f64; WIDTH]; 2]);

/// A polynomial at the roots of x^1024 − i. Before the transform it holds the lower half of the
/// coefficients as real parts and the upper half as imaginary ones.
///
/// The spare bin keeps equal points of neighbouring spectra out of one set of the cache.
#[derive(Clone, Copy, Debug, PartialEq, Pod, Zeroable)]
#[repr(C)]
pub(crate) struct Spectrum(pub(crate) [Bin; BINS], Bin);

/// The `N` spectra that one digit multiplies, bin by bin, and divided by the transform's length.
pub(crate) type Row<const N: usize> = [[Bin; N]; BINS];

/// The first three powers of the root that splits a factor of x^1024 − i in four.
pub(crate) type Twiddle = [Bin; 3];

/// The twiddles of each pass. In the first three, a bin lies within one factor. The last two come
/// after a transposition, which gives each lane a factor of its own.
#[derive(Zeroable)]
pub(crate) struct Passes(
    pub(crate) [Twiddle; 1],
    pub(crate) [Twiddle; 4],
    pub(crate) [Twiddle; 16],
    pub(crate) [Twiddle; 8],
    pub(crate) [Twiddle; 32],
);

pub(crate) static PASSES: LazyLock<Box<Passes>> = LazyLock::new(|| {
    let mut passes = zeroed_box::<Passes>();
    fill(&mut passes.0, 0, |block, _| block);
    fill(&mut passes.1, 1, |block, _| block);
    fill(&mut passes.2, 2, |block, _| block);
    fill(&mut passes.3, 3, |at, lane| at * WIDTH + lane);
    fill(&mut passes.4, 4, |at, lane| {
        4 * (at / 4 * WIDTH + lane) + at % 2 * 2 + at / 2 % 2
    });
    passes
});

/// A quarter turn, in the steps of the finest root.
const QUARTER: usize = DEGREE / 2;

fn fill(twiddles: &mut [Twiddle], depth: u32, factor: fn(usize, usize) -> usize) {
    for (at, twiddle) in twiddles.iter_mut().enumerate() {
        for (power, Bin([re, im])) in (1..).zip(twiddle) {
            for lane in 0..WIDTH {
                (re[lane], im[lane]) = complex_root(power * angle(depth, factor(at, lane)) / 4);
            }
        }
    }
}

/// The angle of c in the `factor`th of the factors x^n − c that `depth` passes leave.
fn angle(depth: u32, factor: usize) -> usize {
    match depth {
        0 => QUARTER,
        _ => angle(depth - 1, factor / 4) / 4 + factor % 4 * QUARTER,
    }
}

/// The cosine and sine of so many 4096ths of a turn.
pub fn complex_root(angle: usize) -> (f64, f64) {
    // An angle of at most an eighth of a turn rounds least.
    let quarters = (angle + QUARTER / 2) / QUARTER;
    let rest = (angle as f64 - (quarters * QUARTER) as f64) / (4 * QUARTER) as f64;
    let (sin, cos) = (rest * TAU).sin_cos();
    (0..quarters).fold((cos, sin), |(re, im), _| (-im, re))
}
