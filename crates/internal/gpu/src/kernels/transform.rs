//! One transform of length 1,024, over the complex numbers or modulo a prime.

use cubecl::prelude::*;

use super::{HELD, LENGTH, read};

/// Passes of radix four.
const PASSES: usize = LENGTH.ilog2() as usize / 2;

#[cube]
pub(super) trait Number: Numeric {
    fn times<N: Size, W: Size>(value: Vector<Self, N>, factor: Vector<Self, W>) -> Vector<Self, N>;
}

/// Both vectors are complex numbers.
#[cube]
impl Number for f64 {
    fn times<N: Size, W: Size>(value: Vector<Self, N>, factor: Vector<Self, W>) -> Vector<Self, N> {
        let mut product = Vector::<f64, N>::new(value[0] * factor[0] - value[1] * factor[1]);
        product[1] = value[0] * factor[1] + value[1] * factor[0];
        product
    }
}

/// Any residues, times a factor from [`crate::tables`], by Shoup's method. The products lie between
/// −1/4 and 5/4 of the prime, so the sums of a whole transform stay below 2^31.
#[cube]
impl Number for i32 {
    fn times<N: Size, W: Size>(value: Vector<Self, N>, factor: Vector<Self, W>) -> Vector<Self, N> {
        let quotient = value.mul_hi(Vector::new(factor[1]));
        let rest = low_product(value, factor[0]) - low_product(quotient, factor[2]);
        Vector::cast_from(rest)
    }
}

/// It is unsigned because in CUDA a signed product must not overflow.
#[cube]
pub(super) fn low_product<N: Size>(values: Vector<i32, N>, factor: i32) -> Vector<u32, N> {
    Vector::<u32, N>::cast_from(values) * Vector::new(factor as u32)
}

/// From coefficients to values, or with `inverse` back to 1,024 times the coefficients.
///
/// The twiddles from `table` on are a tree, in which node n has the children 2n and 2n + 1. Those
/// of the inverse follow them.
#[cube]
pub(super) fn transform<E: Number, N: Size, W: Size>(
    values: &mut Array<Vector<E, N>>,
    shared: &mut SharedMemory<Vector<E, N>>,
    roots: &Array<Vector<E, W>>,
    table: usize,
    #[comptime] inverse: bool,
) {
    let unit = UNIT_POS as usize;
    let table = table + comptime!(usize::from(inverse) * LENGTH);
    // Others may still read what the last transform left. Later a unit writes only where it read.
    sync_cube();
    // Unrolled, a caller's loop would keep every twiddle in registers, and halve the cubes that run.
    for step in 0..PASSES {
        let pass = select(inverse, PASSES - 1 - step, step);
        let bits = 2 * (PASSES - 1 - pass);
        let (span, block) = (1usize << bits, unit >> bits);
        let first = unit + block * span * (HELD - 1);
        let node = (1usize << (2 * pass)) + block;
        let root = read(roots, table + node);
        let (left, right) = (
            read(roots, table + 2 * node),
            read(roots, table + 2 * node + 1),
        );
        if step > 0 {
            sync_cube();
            #[unroll]
            for at in 0..HELD {
                values[at] = shared[bank(first + at * span)];
            }
        }
        #[unroll]
        for layer in 0..2usize {
            if comptime!((layer == 0) != inverse) {
                butterfly::<E, N, W>(values, root, 0usize, 2usize, inverse);
                butterfly::<E, N, W>(values, root, 1usize, 3usize, inverse);
            } else {
                butterfly::<E, N, W>(values, left, 0usize, 1usize, inverse);
                butterfly::<E, N, W>(values, right, 2usize, 3usize, inverse);
            }
        }
        if step + 1 < PASSES {
            #[unroll]
            for at in 0..HELD {
                shared[bank(first + at * span)] = values[at];
            }
        }
    }
}

#[cube]
fn butterfly<E: Number, N: Size, W: Size>(
    values: &mut Array<Vector<E, N>>,
    root: Vector<E, W>,
    #[comptime] low: usize,
    #[comptime] high: usize,
    #[comptime] inverse: bool,
) {
    let (first, second) = (values[low], values[high]);
    if inverse {
        values[low] = first + second;
        values[high] = E::times::<N, W>(first - second, root);
    } else {
        let product = E::times::<N, W>(second, root);
        values[low] = first + product;
        values[high] = first - product;
    }
}

/// Places elements so that in every pass eight neighbouring units use different banks.
#[cube]
fn bank(index: usize) -> usize {
    index ^ ((index >> 3) & 3) ^ ((index >> 2) & 4)
}
