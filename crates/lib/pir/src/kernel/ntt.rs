//! The negacyclic number-theoretic transform.
//!
//! Seven of its eleven layers pair whole lines. The other four pair lanes, which one exchange
//! before each turns into a pair of lines again. The forward transform leaves that shuffle in place.
//!
//! A pass over the polynomial holds at most four lines at a time, which AVX2's registers just fit.

use super::simd::Simd;
use crate::ring::{Factor, LANES, LINES, Prime, Residues, Twiddles};

/// Evaluates reduced coefficients, and reduces the result. Meanwhile values stay below 25p.
#[inline(always)]
pub(super) fn forward<S: Simd>(simd: S, prime: &Prime, values: &mut Residues) {
    let layers = Layers::<S, true>::new(simd, prime, &prime.forward);
    let (low, high) = values.0.split_at_mut(LINES / 2);
    for (low, high) in low.iter_mut().zip(high) {
        let pair = [simd.load(low), simd.load(high)];
        let [x, y] = layers.butterfly(pair, layers.twiddle::<LANES>(1));
        (*low, *high) = (simd.store(x), simd.store(y));
    }
    layers.two::<16>(values);
    layers.two::<4>(values);
    layers.two::<1>(values);
    layers.within::<8, 4>(values);
    layers.within::<2, 1>(values);
    for line in &mut values.0 {
        *line = simd.store(layers.scale(simd.load(line), prime.one));
    }
}

/// Interpolates reduced evaluations, and scales by [`Prime::unscale`]. The result is not reduced.
///
/// Sums double in each layer, and 2048 · 0.501p just fits an `i32`.
#[inline(always)]
pub(super) fn inverse<S: Simd>(simd: S, prime: &Prime, values: &mut Residues) {
    let layers = Layers::<S, false>::new(simd, prime, &prime.backward);
    layers.within::<1, 2>(values);
    layers.within::<4, 8>(values);
    layers.two::<1>(values);
    layers.two::<4>(values);
    layers.two::<16>(values);
    let (low, high) = values.0.split_at_mut(LINES / 2);
    for (low, high) in low.iter_mut().zip(high) {
        let (x, y) = (simd.load(low), simd.load(high));
        *low = simd.store(layers.scale(simd.add(x, y), prime.unscale[0]));
        *high = simd.store(layers.scale(simd.sub(x, y), prime.unscale[1]));
    }
}

/// Butterflies in one direction. The twiddles form a binary tree, in which the children of `node`
/// are `2 * node` and `2 * node + 1`.
#[derive(Clone, Copy)]
struct Layers<'a, S: Simd, const FORWARD: bool> {
    simd: S,
    p: S::Int,
    twiddles: &'a Twiddles,
}

impl<'a, S: Simd, const FORWARD: bool> Layers<'a, S, FORWARD> {
    #[inline(always)]
    fn new(simd: S, prime: &Prime, twiddles: &'a Twiddles) -> Self {
        let p = simd.splat(prime.value);
        Self { simd, p, twiddles }
    }

    /// The layers that pair lines `2 * GAP` and `GAP` apart.
    #[inline(always)]
    fn two<const GAP: usize>(self, values: &mut Residues) {
        let simd = self.simd;
        for (block, lines) in values.0.chunks_exact_mut(4 * GAP).enumerate() {
            let node = LINES / (4 * GAP) + block;
            let parent = self.twiddle::<LANES>(node);
            let left = self.twiddle::<LANES>(2 * node);
            let right = self.twiddle::<LANES>(2 * node + 1);
            for at in 0..GAP {
                let (mut a, mut b) = (simd.load(&lines[at]), simd.load(&lines[at + GAP]));
                let mut c = simd.load(&lines[at + 2 * GAP]);
                let mut d = simd.load(&lines[at + 3 * GAP]);
                if !FORWARD {
                    [a, b] = self.butterfly([a, b], left);
                    [c, d] = self.butterfly([c, d], right);
                }
                [a, c] = self.butterfly([a, c], parent);
                [b, d] = self.butterfly([b, d], parent);
                if FORWARD {
                    [a, b] = self.butterfly([a, b], left);
                    [c, d] = self.butterfly([c, d], right);
                }
                (lines[at], lines[at + GAP]) = (simd.store(a), simd.store(b));
                (lines[at + 2 * GAP], lines[at + 3 * GAP]) = (simd.store(c), simd.store(d));
            }
        }
    }

    /// Two layers that pair lanes, `A` and then `B` apart.
    #[inline(always)]
    fn within<const A: usize, const B: usize>(self, values: &mut Residues) {
        let simd = self.simd;
        for (node, pair) in (LINES / 2..).zip(values.0.as_chunks_mut::<2>().0) {
            let lines = [simd.load(&pair[0]), simd.load(&pair[1])];
            let lines = self.lanes::<A>(lines, node);
            let [x, y] = self.lanes::<B>(lines, node);
            *pair = [simd.store(x), simd.store(y)];
        }
    }

    #[inline(always)]
    fn lanes<const GAP: usize>(self, lines: [S::Int; 2], node: usize) -> [S::Int; 2] {
        let (simd, twiddle) = (self.simd, self.twiddle::<GAP>(node));
        match FORWARD {
            true => self.butterfly(simd.exchange::<GAP>(lines), twiddle),
            false => simd.exchange::<GAP>(self.butterfly(lines, twiddle)),
        }
    }

    /// The descendants of `node` that fill a line if each takes `RUN` lanes.
    #[inline(always)]
    fn twiddle<const RUN: usize>(self, node: usize) -> [S::Int; 2] {
        let (simd, count) = (self.simd, LANES / RUN);
        let Twiddles { values, ratios } = self.twiddles;
        [
            simd.spread::<RUN>(&values.values()[node * count..][..count]),
            simd.spread::<RUN>(&ratios.values()[node * count..][..count]),
        ]
    }

    #[inline(always)]
    fn butterfly(self, [x, y]: [S::Int; 2], twiddle: [S::Int; 2]) -> [S::Int; 2] {
        let simd = self.simd;
        if FORWARD {
            let turned = self.mul(y, twiddle);
            return [simd.add(x, turned), simd.sub(x, turned)];
        }
        [simd.add(x, y), self.mul(simd.sub(x, y), twiddle)]
    }

    /// The product with the halves of a [`Factor`]. The estimate of its quotient has 24 bits, so
    /// the result is within p/2 + |a|/5 of zero, and reduced if the factor is one.
    #[inline(always)]
    fn mul(self, a: S::Int, [value, ratio]: [S::Int; 2]) -> S::Int {
        let Self { simd, p, .. } = self;
        simd.sub(simd.mul(a, value), simd.mul(simd.estimate(a, ratio), p))
    }

    #[inline(always)]
    fn scale(self, a: S::Int, by: Factor) -> S::Int {
        self.mul(a, [self.simd.splat(by.value), self.simd.splat(by.ratio)])
    }
}
