//! The kernel for 64-bit Arm: a line is four registers.
#![allow(unsafe_code)]

use std::arch::{aarch64::*, asm, is_aarch64_feature_detected};

use bytemuck::cast;

use super::{
    simd::{Simd, first, intrinsics},
    tile::{FIELD_MASKS, FIELDS, Word},
};
use crate::ring::Line;

type Int = [int32x4_t; 4];
type Float = float64x2_t;

/// The expression for each quarter of a line.
macro_rules! quarters {
    (|$at:ident| $value:expr) => {
        quarters!(|$at| $value, 0 1 2 3)
    };
    (|$at:ident| $value:expr, $($quarter:literal)*) => {
        [$({
            let $at = $quarter;
            $value
        }),*]
    };
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Neon(());

impl Neon {
    pub(super) fn detect() -> Option<Self> {
        is_aarch64_feature_detected!("neon").then_some(Self(()))
    }

    intrinsics! {
        fn exchange_quarter(run: usize, a: int32x4_t, b: int32x4_t) -> [int32x4_t; 2] {
            match run {
                2 => cast([vtrn1q_s64(cast(a), cast(b)), vtrn2q_s64(cast(a), cast(b))]),
                _ => [vtrn1q_s32(a, b), vtrn2q_s32(a, b)],
            }
        }
        fn field(points: int64x2_t, mask: i64) -> Float {
            vcvtq_f64_s64(vandq_s64(points, vdupq_n_s64(mask)))
        }
    }
}

impl Simd for Neon {
    type Int = Int;
    type Float = Float;

    const REGISTERS: usize = 32;

    /// Every system for 64-bit Arm is compiled with these instructions.
    fn enter(self, work: impl FnOnce()) {
        work();
    }

    #[inline(always)]
    fn load(self, line: &Line) -> Int {
        cast(*line)
    }

    #[inline(always)]
    fn store(self, a: Int) -> Line {
        cast(a)
    }

    #[inline(always)]
    fn exchange<const RUN: usize>(self, [a, b]: [Int; 2]) -> [Int; 2] {
        match RUN {
            8 => [[a[0], a[1], b[0], b[1]], [a[2], a[3], b[2], b[3]]],
            4 => [[a[0], b[0], a[2], b[2]], [a[1], b[1], a[3], b[3]]],
            _ => {
                let pairs = quarters!(|at| self.exchange_quarter(RUN, a[at], b[at]));
                [quarters!(|at| pairs[at][0]), quarters!(|at| pairs[at][1])]
            }
        }
    }

    #[inline(always)]
    fn fields(self, points: &[i64]) -> [Float; FIELDS] {
        quarters!(|at| self.field(first(points), FIELD_MASKS[at]), 0 1 2)
    }

    #[inline(always)]
    fn prefetch(self, at: *const Word) {
        // SAFETY: a prefetch changes nothing that a program can see, and never faults.
        unsafe {
            asm!("prfm pldl2keep, [{}]", in(reg) at, options(nostack, readonly, preserves_flags))
        }
    }

    intrinsics! {
        fn add(a: Int, b: Int) -> Int { quarters!(|at| vaddq_s32(a[at], b[at])) }
        fn sub(a: Int, b: Int) -> Int { quarters!(|at| vsubq_s32(a[at], b[at])) }
        fn mul(a: Int, b: Int) -> Int { quarters!(|at| vmulq_s32(a[at], b[at])) }
        fn estimate(a: Int, ratio: Int) -> Int {
            quarters!(|at| vcvtnq_s32_f32(vmulq_f32(vcvtq_f32_s32(a[at]), cast(ratio[at]))))
        }

        fn plus(a: Float, b: Float) -> Float { vaddq_f64(a, b) }
        fn minus(a: Float, b: Float) -> Float { vsubq_f64(a, b) }
        fn times(a: Float, b: Float) -> Float { vmulq_f64(a, b) }
        fn mul_add(a: Float, b: Float, c: Float) -> Float { vfmaq_f64(c, a, b) }
        fn mul_sub(a: Float, b: Float, c: Float) -> Float { vfmaq_f64(vnegq_f64(c), a, b) }
        fn neg_mul_add(a: Float, b: Float, c: Float) -> Float { vfmsq_f64(c, a, b) }
        fn wrap(a: Float) -> Float { vsubq_f64(a, vrndnq_f64(a)) }
        fn exchange_floats(_run: usize, a: Float, b: Float) -> [Float; 2] {
            [vtrn1q_f64(a, b), vtrn2q_f64(a, b)]
        }
    }
}
