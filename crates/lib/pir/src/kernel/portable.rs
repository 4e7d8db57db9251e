//! The kernel in plain Rust, which is also the reference for the others.

use std::array::from_fn;

use super::{
    fractions::{ROUNDER, wrap},
    simd::Simd,
    tile::{FIELD_MASKS, FIELDS, Word},
};
use crate::ring::Line;

/// A processor that needs this kernel may have to emulate a fused product, at many times the cost,
/// so it ships without. With `FUSED` it rounds as the others do, and they must match each bit.
#[derive(Clone, Copy)]
pub(super) struct Portable<const FUSED: bool>;

impl<const FUSED: bool> Portable<FUSED> {
    #[inline(always)]
    fn scalar(a: f64, b: f64, c: f64) -> f64 {
        match FUSED {
            true => a.mul_add(b, c),
            false => a * b + c,
        }
    }
}

#[inline(always)]
fn exchange<T: Copy, const N: usize>(run: usize, a: [T; N], b: [T; N]) -> [[T; N]; 2] {
    [
        from_fn(|i| if i & run == 0 { a[i] } else { b[i ^ run] }),
        from_fn(|i| if i & run == 0 { a[i ^ run] } else { b[i] }),
    ]
}

/// Writes methods of [`Simd`] that are inlined like the other kernels'.
macro_rules! plain {
    ($(fn $name:ident($($arg:ident: $type:ty),*) -> $result:ty $body:block)*) => {$(
        #[inline(always)]
        fn $name(self, $($arg: $type),*) -> $result $body
    )*};
}

impl<const FUSED: bool> Simd for Portable<FUSED> {
    type Int = Line;
    type Float = [f64; 4];

    const REGISTERS: usize = 8;

    fn enter(self, work: impl FnOnce()) {
        work();
    }

    #[inline(always)]
    fn exchange<const RUN: usize>(self, [a, b]: [Line; 2]) -> [Line; 2] {
        exchange(RUN, a, b)
    }

    plain! {
        fn load(line: &Line) -> Line { *line }
        fn store(a: Line) -> Line { a }
        fn add(a: Line, b: Line) -> Line { from_fn(|i| a[i].wrapping_add(b[i])) }
        fn sub(a: Line, b: Line) -> Line { from_fn(|i| a[i].wrapping_sub(b[i])) }
        fn mul(a: Line, b: Line) -> Line { from_fn(|i| a[i].wrapping_mul(b[i])) }
        fn estimate(a: Line, ratio: Line) -> Line {
            let product = |i: usize| a[i] as f32 * f32::from_bits(ratio[i] as u32);
            from_fn(|i| (f64::from(product(i)) + ROUNDER).to_bits() as i32)
        }

        fn plus(a: Self::Float, b: Self::Float) -> Self::Float { from_fn(|i| a[i] + b[i]) }
        fn minus(a: Self::Float, b: Self::Float) -> Self::Float { from_fn(|i| a[i] - b[i]) }
        fn times(a: Self::Float, b: Self::Float) -> Self::Float { from_fn(|i| a[i] * b[i]) }
        fn mul_add(a: Self::Float, b: Self::Float, c: Self::Float) -> Self::Float {
            from_fn(|i| Self::scalar(a[i], b[i], c[i]))
        }
        fn mul_sub(a: Self::Float, b: Self::Float, c: Self::Float) -> Self::Float {
            from_fn(|i| Self::scalar(a[i], b[i], -c[i]))
        }
        fn neg_mul_add(a: Self::Float, b: Self::Float, c: Self::Float) -> Self::Float {
            from_fn(|i| Self::scalar(-a[i], b[i], c[i]))
        }
        fn wrap(a: Self::Float) -> Self::Float { from_fn(|i| wrap(a[i])) }
        fn exchange_floats(run: usize, a: Self::Float, b: Self::Float) -> [Self::Float; 2] {
            exchange(run, a, b)
        }
        fn fields(points: &[i64]) -> [Self::Float; FIELDS] {
            let field = |mask: i64| from_fn(|i| (points[i] & mask) as f64);
            [field(FIELD_MASKS[0]), field(FIELD_MASKS[1]), field(FIELD_MASKS[2])]
        }
        fn prefetch(_at: *const Word) -> () {}
    }
}
