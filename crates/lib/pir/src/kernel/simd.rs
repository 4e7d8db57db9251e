use bytemuck::Pod;

use super::tile::{FIELDS, Word};
use crate::{
    ring::{LANES, Line},
    torus::WIDTH,
};

/// The vector operations that a kernel provides. A value proves that the processor has them.
///
/// Everything generic over this trait is `#[inline(always)]` and free of closures: only code that
/// ends up inside [`Simd::enter`] is compiled with the instructions enabled.
pub(super) trait Simd: Copy {
    /// Sixteen `i32`, on which arithmetic wraps.
    type Int: Copy;
    /// Up to eight `f64`: one register.
    type Float: Pod;

    /// How many `Float`s the processor holds at once.
    const REGISTERS: usize;
    const FLOATS: usize = size_of::<Self::Float>() / size_of::<f64>();

    fn enter(self, work: impl FnOnce());

    fn load(self, line: &Line) -> Self::Int;
    fn store(self, a: Self::Int) -> Line;
    fn add(self, a: Self::Int, b: Self::Int) -> Self::Int;
    fn sub(self, a: Self::Int, b: Self::Int) -> Self::Int;
    fn mul(self, a: Self::Int, b: Self::Int) -> Self::Int;
    /// Cuts both into runs of `RUN` lanes, and swaps the first's odd runs with the second's even ones.
    fn exchange<const RUN: usize>(self, pair: [Self::Int; 2]) -> [Self::Int; 2];
    /// The integer nearest to the `f32` product of `a` and the number whose bits are `ratio`.
    fn estimate(self, a: Self::Int, ratio: Self::Int) -> Self::Int;

    fn plus(self, a: Self::Float, b: Self::Float) -> Self::Float;
    fn minus(self, a: Self::Float, b: Self::Float) -> Self::Float;
    fn times(self, a: Self::Float, b: Self::Float) -> Self::Float;
    /// a · b + c, rounded once, like the next two.
    fn mul_add(self, a: Self::Float, b: Self::Float, c: Self::Float) -> Self::Float;
    /// a · b − c.
    fn mul_sub(self, a: Self::Float, b: Self::Float, c: Self::Float) -> Self::Float;
    /// c − a · b.
    fn neg_mul_add(self, a: Self::Float, b: Self::Float, c: Self::Float) -> Self::Float;
    /// The distance of a number below 2^51 from the nearest integer, or from the even one of two.
    fn wrap(self, a: Self::Float) -> Self::Float;
    /// As [`Simd::exchange`], for a `run` that is shorter than a vector.
    fn exchange_floats(self, run: usize, a: Self::Float, b: Self::Float) -> [Self::Float; 2];
    /// Each field of the first of `points`, not shifted down: the second is a multiple of 2^21.
    fn fields(self, points: &[i64]) -> [Self::Float; FIELDS];
    /// Asks for a cache line, at any address.
    fn prefetch(self, at: *const Word);

    /// Each of `values` in `RUN` lanes.
    #[inline(always)]
    fn spread<const RUN: usize>(self, values: &[i32]) -> Self::Int {
        let mut line = [0; LANES];
        for (at, lane) in line.iter_mut().enumerate() {
            *lane = values[at / RUN];
        }
        self.load(&line)
    }

    #[inline(always)]
    fn splat(self, value: i32) -> Self::Int {
        self.load(&[value; LANES])
    }

    #[inline(always)]
    fn constant(self, value: f64) -> Self::Float {
        first(&[value; WIDTH])
    }
}

/// The vector at the start of `values`.
#[inline(always)]
pub(super) fn first<T: Pod, V: Pod>(values: &[T]) -> V {
    bytemuck::pod_read_unaligned(&bytemuck::cast_slice(values)[..size_of::<V>()])
}

/// Overwrites the start of `values`.
#[inline(always)]
pub(super) fn set_first<T: Pod, V: Pod>(values: &mut [T], vector: V) {
    bytemuck::cast_slice_mut(values)[..size_of::<V>()].copy_from_slice(bytemuck::bytes_of(&vector));
}

/// Writes methods of [`Simd`] whose bodies are intrinsics on values.
#[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
macro_rules! intrinsics {
    ($(fn $name:ident($($arg:ident: $type:ty),*) -> $result:ty $body:block)*) => {$(
        #[inline(always)]
        fn $name(self, $($arg: $type),*) -> $result {
            // SAFETY: `self` exists only if the processor has the instructions, and none of them
            // reads or writes through a pointer.
            unsafe { $body }
        }
    )*};
}

#[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
pub(super) use intrinsics;
