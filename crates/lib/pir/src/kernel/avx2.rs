//! The kernel for AVX2 with FMA: a line is two registers.
#![allow(unsafe_code)]

use std::arch::x86_64::*;

use bytemuck::cast;

use super::{
    simd::{Simd, first, intrinsics},
    tile::{FIELD_MASKS, FIELDS, Word},
};
use crate::ring::{Line, NARROW_BITS};

type Int = [__m256i; 2];

/// The expression for each half of a line.
macro_rules! halves {
    (|$half:ident| $value:expr) => {
        [
            {
                let $half = 0;
                $value
            },
            {
                let $half = 1;
                $value
            },
        ]
    };
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Avx2(());

impl Avx2 {
    pub(super) fn detect() -> Option<Self> {
        let present = is_x86_feature_detected!("avx2") && is_x86_feature_detected!("fma");
        present.then_some(Self(()))
    }

    intrinsics! {
        fn exchange_half(run: usize, a: __m256i, b: __m256i) -> Int {
            match run {
                4 => [_mm256_permute2x128_si256::<0x20>(a, b), _mm256_permute2x128_si256::<0x31>(a, b)],
                2 => [_mm256_unpacklo_epi64(a, b), _mm256_unpackhi_epi64(a, b)],
                _ => [
                    _mm256_blend_epi32::<0xaa>(a, _mm256_slli_epi64::<32>(b)),
                    _mm256_blend_epi32::<0xaa>(_mm256_srli_epi64::<32>(a), b),
                ],
            }
        }
        fn cut(points: __m256i) -> [__m256i; FIELDS] {
            [
                _mm256_and_si256(points, _mm256_set1_epi64x(FIELD_MASKS[0])),
                _mm256_and_si256(points, _mm256_set1_epi64x(FIELD_MASKS[1])),
                _mm256_srli_epi64::<{ 2 * NARROW_BITS as i32 }>(points),
            ]
        }
        // AVX2 converts no 64-bit integers. Set as the mantissa of 2^52 · unit, one below 2^52
        // makes that number larger by just so many units.
        fn convert(a: __m256i, unit: f64) -> __m256d {
            let base = _mm256_set1_pd((1u64 << 52) as f64 * unit);
            _mm256_sub_pd(_mm256_or_pd(_mm256_castsi256_pd(a), base), base)
        }
    }
}

#[target_feature(enable = "avx2,fma")]
fn enabled(work: impl FnOnce()) {
    work();
}

impl Simd for Avx2 {
    type Int = Int;
    type Float = __m256d;

    const REGISTERS: usize = 16;

    fn enter(self, work: impl FnOnce()) {
        // SAFETY: `self` exists only if the processor has both features.
        unsafe { enabled(work) }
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
        if RUN == 8 {
            return halves!(|h| [a[h], b[h]]);
        }
        let [low, high] = halves!(|h| self.exchange_half(RUN, a[h], b[h]));
        halves!(|line| [low[line], high[line]])
    }

    #[inline(always)]
    fn exchange_floats(self, run: usize, a: __m256d, b: __m256d) -> [__m256d; 2] {
        cast(self.exchange_half(2 * run, cast(a), cast(b)))
    }

    #[inline(always)]
    fn fields(self, points: &[i64]) -> [__m256d; FIELDS] {
        let [low, middle, top] = self.cut(first(points));
        let top_unit = (1u64 << (2 * NARROW_BITS)) as f64;
        [
            self.convert(low, 1.0),
            self.convert(middle, 1.0),
            self.convert(top, top_unit),
        ]
    }

    intrinsics! {
        fn add(a: Int, b: Int) -> Int { halves!(|h| _mm256_add_epi32(a[h], b[h])) }
        fn sub(a: Int, b: Int) -> Int { halves!(|h| _mm256_sub_epi32(a[h], b[h])) }
        fn mul(a: Int, b: Int) -> Int { halves!(|h| _mm256_mullo_epi32(a[h], b[h])) }
        fn estimate(a: Int, ratio: Int) -> Int {
            halves!(|h| _mm256_cvtps_epi32(_mm256_mul_ps(_mm256_cvtepi32_ps(a[h]), cast(ratio[h]))))
        }

        fn plus(a: __m256d, b: __m256d) -> __m256d { _mm256_add_pd(a, b) }
        fn minus(a: __m256d, b: __m256d) -> __m256d { _mm256_sub_pd(a, b) }
        fn times(a: __m256d, b: __m256d) -> __m256d { _mm256_mul_pd(a, b) }
        fn mul_add(a: __m256d, b: __m256d, c: __m256d) -> __m256d { _mm256_fmadd_pd(a, b, c) }
        fn mul_sub(a: __m256d, b: __m256d, c: __m256d) -> __m256d { _mm256_fmsub_pd(a, b, c) }
        fn neg_mul_add(a: __m256d, b: __m256d, c: __m256d) -> __m256d { _mm256_fnmadd_pd(a, b, c) }
        fn wrap(a: __m256d) -> __m256d {
            _mm256_sub_pd(a, _mm256_round_pd::<{ _MM_FROUND_TO_NEAREST_INT | _MM_FROUND_NO_EXC }>(a))
        }
        fn prefetch(at: *const Word) -> () { _mm_prefetch::<_MM_HINT_T1>(at.cast()) }
    }
}
