//! The constants that the kernels look up.

use cubecl::prelude::*;
use pdns_pir::engine::scheme::{
    CONVERSION, DEGREE, FOLD_BODY, FOLD_MASK, Gadget, NARROW_PRIMES, PACKING, PLANES, ParameterSet,
    complex_root, modular_root, power,
};

use crate::card::{Buffer, Card};
use crate::kernels::LENGTH;
use crate::kernels::digits::FourierLaunch;

/// Angles are in steps of the finest root of unity.
const TURN: usize = 2 * DEGREE;

pub(crate) struct Tables {
    complex_roots: Buffer<[f64; 2]>,
    windows: Buffer<[f64; 2]>,
    /// For each part, a [`factor`] for each twiddle.
    pub(crate) modular_roots: Buffer<[i32; 4]>,
    /// For each part and either half of the coefficients, a [`ratio`].
    pub(crate) weights: Buffer<[i32; 2]>,
    /// For each part, a [`factor`] for each byte of a residue. The last is 255 if that is negative.
    pub(crate) byte_weights: Buffer<[i32; 4]>,
}

impl Tables {
    pub(crate) fn new<R: Runtime>(card: &Card<R>, set: &ParameterSet) -> Self {
        let complex = twiddles(TURN / 4).map(|angle| complex_root(angle).into());
        let key = [&[PACKING; PLANES][..], &set.rounds, &[CONVERSION]].concat();
        let windows = |gadget: Gadget| (0..gadget.digits).map(move |at| gadget.window(at));
        let windows = key
            .into_iter()
            .chain([FOLD_MASK, FOLD_BODY])
            .flat_map(windows);

        let (mut modular, mut weights, mut bytes) = (Vec::new(), Vec::new(), Vec::new());
        let [first, second] = NARROW_PRIMES.map(i64::from);
        for (prime, other) in [(first, second), (second, first)] {
            let finest = modular_root(prime);
            let root = |angle: usize| power(finest, angle as i64, prime);
            let unscale = power(DEGREE as i64 * other % prime, prime - 2, prime);
            let sign = prime - (1 << 24) * power(255, prime - 2, prime) % prime;
            for angle in [TURN / 4, 3 * TURN / 4] {
                bytes.extend([1, 1 << 8, 1 << 16, sign].map(|byte| factor(byte, prime)));
                modular.extend(twiddles(angle).map(|angle| factor(root(angle), prime)));
                weights.extend([1, root(TURN - angle)].map(|half| ratio(unscale * half, prime)));
            }
        }
        Self {
            complex_roots: card.upload(&Vec::from_iter(complex)),
            windows: card.upload(&Vec::from_iter(windows)),
            modular_roots: card.upload(&modular),
            weights: card.upload(&weights),
            byte_weights: card.upload(&bytes),
        }
    }

    pub(crate) fn fourier<R: Runtime>(&self) -> FourierLaunch<R> {
        FourierLaunch::new(self.complex_roots.all(), self.windows.all())
    }
}

/// The angles of the twiddles that split x^1024 − c, and then those of their inverses. Node n
/// halves its parent's angle, and node 0, which no butterfly uses, is c itself.
fn twiddles(c: usize) -> impl Iterator<Item = usize> {
    let mut angles = vec![c, c / 2];
    for node in 2..LENGTH {
        angles.push((angles[node / 2] + node % 2 * TURN / 2) / 2);
    }
    let inverses = angles.clone().into_iter().map(|angle| TURN - angle);
    angles.into_iter().chain(inverses)
}

/// The value nearest to zero, its [`ratio`]'s first half, and the prime.
fn factor(value: i64, prime: i64) -> [i32; 4] {
    [
        centre(value, prime) as i32,
        ratio(value, prime)[0],
        prime as i32,
        0,
    ]
}

/// value / prime modulo 1, in signed units of 2^−32 and of 2^−64.
fn ratio(value: i64, prime: i64) -> [i32; 2] {
    let fixed = ((i128::from(centre(value, prime)) << 64) / i128::from(prime)) as i64;
    [((fixed + (1 << 31)) >> 32) as i32, fixed as i32]
}

fn centre(value: i64, prime: i64) -> i64 {
    (value + prime / 2) % prime - prime / 2
}
