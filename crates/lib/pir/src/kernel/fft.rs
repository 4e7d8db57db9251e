//! The negacyclic Fourier transform in five passes of radix four, and products of its results.
//!
//! A point's index has seven bits for its bin and three for its lane. Three passes use up all of
//! the former but the lowest. Then the lane's bits change places with the three above that one, so
//! that the last two passes join whole bins too.

use bytemuck::Zeroable;

use super::simd::{Simd, first, set_first};
use crate::torus::{BINS, Bin, PASSES, Row, Spectrum, Twiddle, WIDTH};

/// From coefficients to the values at the roots.
#[inline(always)]
pub(super) fn analyse<S: Simd>(simd: S, values: &mut Spectrum) {
    let passes = &**PASSES;
    pass::<S, true, 64, 32>(simd, &passes.0, 1, values);
    pass::<S, true, 16, 8>(simd, &passes.1, 1, values);
    pass::<S, true, 4, 2>(simd, &passes.2, 1, values);
    transpose(simd, values);
    pass::<S, true, 1, 8>(simd, &passes.3, 1, values);
    pass::<S, true, 4, 2>(simd, &passes.4, 2, values);
}

/// Undoes [`analyse`] but for a factor of 1024.
#[inline(always)]
pub(super) fn synthesise<S: Simd>(simd: S, values: &mut Spectrum) {
    let passes = &**PASSES;
    pass::<S, false, 4, 2>(simd, &passes.4, 2, values);
    pass::<S, false, 1, 8>(simd, &passes.3, 1, values);
    transpose(simd, values);
    pass::<S, false, 4, 2>(simd, &passes.2, 1, values);
    pass::<S, false, 16, 8>(simd, &passes.1, 1, values);
    pass::<S, false, 64, 32>(simd, &passes.0, 1, values);
}

/// Lays spectra out as [`dot`] reads them.
#[inline(always)]
pub(super) fn interleave<S: Simd, const N: usize>(_: S, spectra: &[Spectrum; N], to: &mut Row<N>) {
    for (at, bins) in to.iter_mut().enumerate() {
        for (bin, spectrum) in bins.iter_mut().zip(spectra) {
            *bin = spectrum.0[at];
        }
    }
}

/// Sums each digit times its row.
#[inline(always)]
pub(super) fn dot<S: Simd, const N: usize>(
    simd: S,
    digits: &[Spectrum],
    rows: &[Row<N>],
    to: &mut [Spectrum; N],
) {
    for bin in 0..BINS {
        for at in (0..WIDTH).step_by(S::FLOATS) {
            let mut sums = [Complex::load(simd, &Bin::zeroed(), at); N];
            for (digit, row) in digits.iter().zip(rows) {
                let digit = Complex::load(simd, &digit.0[bin], at);
                for (sum, factor) in sums.iter_mut().zip(&row[bin]) {
                    *sum = sum.add_product(digit, Complex::load(simd, factor, at));
                }
            }
            for (sum, to) in sums.iter().zip(&mut *to) {
                sum.store(&mut to.0[bin], at);
            }
        }
    }
}

/// Joins the four bins whose indices differ in the bits `HALF`, which tells the halves of a factor
/// apart, and `QUARTER`. Each block of bins cycles through `period` twiddles.
#[inline(always)]
fn pass<S: Simd, const FORWARD: bool, const HALF: usize, const QUARTER: usize>(
    simd: S,
    twiddles: &[Twiddle],
    period: usize,
    values: &mut Spectrum,
) {
    let (low, length) = (HALF.min(QUARTER), 2 * HALF.max(QUARTER));
    let blocks = values.0.chunks_exact_mut(length);
    for (bins, twiddles) in blocks.zip(twiddles.chunks_exact(period)) {
        for index in 0..length / 4 {
            let bin = index / low * 2 * low + index % low;
            let places = [bin, bin + QUARTER, bin + HALF, bin + HALF + QUARTER];
            for at in (0..WIDTH).step_by(S::FLOATS) {
                let mut four = [Complex::load(simd, &bins[bin], at); 4];
                let mut powers = [four[0]; 3];
                for k in 1..4 {
                    four[k] = Complex::load(simd, &bins[places[k]], at);
                    powers[k - 1] = Complex::load(simd, &twiddles[index % period][k - 1], at);
                }
                let four = match FORWARD {
                    true => split(four, powers),
                    false => join(four, powers),
                };
                for k in 0..4 {
                    four[k].store(&mut bins[places[k]], at);
                }
            }
        }
    }
}

/// The remainders by four factors, from the quarters of a polynomial.
#[inline(always)]
fn split<S: Simd>([a, b, c, d]: [Complex<S>; 4], powers: [Complex<S>; 3]) -> [Complex<S>; 4] {
    let [even, even_difference] = a.add_and_sub_product(c, powers[1]);
    let [odd, odd_difference] = b.mul(powers[0]).add_and_sub_product(d, powers[2]);
    let [plus, minus] = even_difference.add_and_sub_turned(odd_difference);
    [even.add(odd), plus, even.sub(odd), minus]
}

/// Undoes [`split`] but for a factor of four.
#[inline(always)]
fn join<S: Simd>([a, b, c, d]: [Complex<S>; 4], powers: [Complex<S>; 3]) -> [Complex<S>; 4] {
    let (even, odd) = (a.add(c), b.add(d));
    let [plus, minus] = a.sub(c).add_and_sub_turned(b.sub(d));
    [
        even.add(odd),
        minus.mul_conjugate(powers[0]),
        even.sub(odd).mul_conjugate(powers[1]),
        plus.mul_conjugate(powers[2]),
    ]
}

/// Transposes the even bins of every sixteen, and the odd ones, in squares of a vector's width.
#[inline(always)]
fn transpose<S: Simd>(simd: S, values: &mut Spectrum) {
    for bins in values.0.as_chunks_mut::<{ 2 * WIDTH }>().0 {
        // Each row holds the real and the imaginary parts of an even and an odd bin.
        let rows: &mut [[[f64; WIDTH]; 4]; WIDTH] = bytemuck::cast_mut(bins);
        for part in 0..4 {
            for row in (0..WIDTH).step_by(S::FLOATS) {
                for column in (0..WIDTH).step_by(S::FLOATS) {
                    if column >= row {
                        let above = transposed(simd, &rows[row..], part, column);
                        let below = transposed(simd, &rows[column..], part, row);
                        for k in 0..S::FLOATS {
                            set_first(&mut rows[column + k][part][row..], above[k]);
                            set_first(&mut rows[row + k][part][column..], below[k]);
                        }
                    }
                }
            }
        }
    }
}

/// The columns of the square that starts at a lane of the first row.
#[inline(always)]
fn transposed<S: Simd>(
    simd: S,
    rows: &[[[f64; WIDTH]; 4]],
    part: usize,
    lane: usize,
) -> [S::Float; WIDTH] {
    let mut square = [simd.constant(0.0); WIDTH];
    for k in 0..S::FLOATS {
        square[k] = first(&rows[k][part][lane..]);
    }
    let square = exchange::<S, 1>(simd, square);
    let square = exchange::<S, 2>(simd, square);
    exchange::<S, 4>(simd, square)
}

/// Swaps the bit `RUN` of the row's index with that of the lane's, if a vector has it.
#[inline(always)]
fn exchange<S: Simd, const RUN: usize>(simd: S, mut rows: [S::Float; WIDTH]) -> [S::Float; WIDTH] {
    if RUN < S::FLOATS {
        for pair in 0..S::FLOATS / 2 {
            let k = pair / RUN * 2 * RUN + pair % RUN;
            [rows[k], rows[k + RUN]] = simd.exchange_floats(RUN, rows[k], rows[k + RUN]);
        }
    }
    rows
}

#[derive(Clone, Copy)]
struct Complex<S: Simd> {
    simd: S,
    re: S::Float,
    im: S::Float,
}

impl<S: Simd> Complex<S> {
    #[inline(always)]
    fn load(simd: S, Bin([re, im]): &Bin, at: usize) -> Self {
        let (re, im) = (first(&re[at..]), first(&im[at..]));
        Self { simd, re, im }
    }

    #[inline(always)]
    fn store(self, Bin([re, im]): &mut Bin, at: usize) {
        set_first(&mut re[at..], self.re);
        set_first(&mut im[at..], self.im);
    }

    #[inline(always)]
    fn add(self, Self { simd, re, im }: Self) -> Self {
        let (re, im) = (simd.plus(self.re, re), simd.plus(self.im, im));
        Self { simd, re, im }
    }

    #[inline(always)]
    fn sub(self, Self { simd, re, im }: Self) -> Self {
        let (re, im) = (simd.minus(self.re, re), simd.minus(self.im, im));
        Self { simd, re, im }
    }

    /// This plus and minus i times the other.
    #[inline(always)]
    fn add_and_sub_turned(self, Self { simd, re, im }: Self) -> [Self; 2] {
        let sum = (simd.minus(self.re, im), simd.plus(self.im, re));
        let (re, im) = (simd.plus(self.re, im), simd.minus(self.im, re));
        [
            Self {
                simd,
                re: sum.0,
                im: sum.1,
            },
            Self { simd, re, im },
        ]
    }

    #[inline(always)]
    fn mul(self, Self { simd, re, im }: Self) -> Self {
        Self {
            simd,
            re: simd.neg_mul_add(self.im, im, simd.times(self.re, re)),
            im: simd.mul_add(self.re, im, simd.times(self.im, re)),
        }
    }

    #[inline(always)]
    fn mul_conjugate(self, Self { simd, re, im }: Self) -> Self {
        Self {
            simd,
            re: simd.mul_add(self.im, im, simd.times(self.re, re)),
            im: simd.neg_mul_add(self.re, im, simd.times(self.im, re)),
        }
    }

    #[inline(always)]
    fn add_product(self, a: Self, Self { simd, re, im }: Self) -> Self {
        Self {
            simd,
            re: simd.neg_mul_add(a.im, im, simd.mul_add(a.re, re, self.re)),
            im: simd.mul_add(a.re, im, simd.mul_add(a.im, re, self.im)),
        }
    }

    /// This plus and minus a product. The difference is twice this less the sum.
    #[inline(always)]
    fn add_and_sub_product(self, a: Self, b: Self) -> [Self; 2] {
        let (simd, sum, two) = (self.simd, self.add_product(a, b), self.simd.constant(2.0));
        let re = simd.mul_sub(two, self.re, sum.re);
        let im = simd.mul_sub(two, self.im, sum.im);
        [sum, Self { simd, re, im }]
    }
}
