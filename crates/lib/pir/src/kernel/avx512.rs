//! The kernel for AVX-512 F and DQ: a line is one register.
#![allow(unsafe_code)]

use std::arch::x86_64::*;

use bytemuck::cast;

use super::{
    avx2::Avx2,
    simd::{Simd, first, intrinsics},
    tile::{FIELD_MASKS, FIELDS, Word},
};
use crate::ring::{LANES, Line};

/// Where [`Simd::exchange`] takes each lane from, counting on from the first line to the second.
const fn sources(run: usize) -> [Line; 2] {
    let (mut sources, mut lane) = ([[0; LANES]; 2], 0);
    while lane < LANES {
        let low = if lane & run == 0 {
            lane
        } else {
            LANES + lane - run
        };
        (sources[0][lane], sources[1][lane]) = (low as i32, (low + run) as i32);
        lane += 1;
    }
    sources
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Avx512(());

impl Avx512 {
    pub(super) fn detect() -> Option<Self> {
        let present = is_x86_feature_detected!("avx512f") && is_x86_feature_detected!("avx512dq");
        (present && Avx2::detect().is_some()).then_some(Self(()))
    }

    intrinsics! {
        fn pick(from: [__m512i; 2], at: Line) -> __m512i {
            _mm512_permutex2var_epi32(from[0], cast(at), from[1])
        }
    }
}

#[target_feature(enable = "avx512f,avx512dq")]
fn enabled(work: impl FnOnce()) {
    work();
}

impl Simd for Avx512 {
    type Int = __m512i;
    type Float = __m512d;

    const REGISTERS: usize = 32;

    fn enter(self, work: impl FnOnce()) {
        // SAFETY: `self` exists only if the processor has both features.
        unsafe { enabled(work) }
    }

    #[inline(always)]
    fn exchange<const RUN: usize>(self, pair: [__m512i; 2]) -> [__m512i; 2] {
        let [low, high] = const { sources(RUN) };
        [self.pick(pair, low), self.pick(pair, high)]
    }

    #[inline(always)]
    fn exchange_floats(self, run: usize, a: __m512d, b: __m512d) -> [__m512d; 2] {
        let pair = cast([a, b]);
        cast(match run {
            4 => self.exchange::<8>(pair),
            2 => self.exchange::<4>(pair),
            _ => self.exchange::<2>(pair),
        })
    }

    #[inline(always)]
    fn load(self, line: &Line) -> __m512i {
        cast(*line)
    }

    #[inline(always)]
    fn store(self, a: __m512i) -> Line {
        cast(a)
    }

    intrinsics! {
        fn add(a: __m512i, b: __m512i) -> __m512i { _mm512_add_epi32(a, b) }
        fn sub(a: __m512i, b: __m512i) -> __m512i { _mm512_sub_epi32(a, b) }
        fn mul(a: __m512i, b: __m512i) -> __m512i { _mm512_mullo_epi32(a, b) }
        fn estimate(a: __m512i, ratio: __m512i) -> __m512i {
            _mm512_cvtps_epi32(_mm512_mul_ps(_mm512_cvtepi32_ps(a), cast(ratio)))
        }

        fn plus(a: __m512d, b: __m512d) -> __m512d { _mm512_add_pd(a, b) }
        fn minus(a: __m512d, b: __m512d) -> __m512d { _mm512_sub_pd(a, b) }
        fn times(a: __m512d, b: __m512d) -> __m512d { _mm512_mul_pd(a, b) }
        fn mul_add(a: __m512d, b: __m512d, c: __m512d) -> __m512d { _mm512_fmadd_pd(a, b, c) }
        fn mul_sub(a: __m512d, b: __m512d, c: __m512d) -> __m512d { _mm512_fmsub_pd(a, b, c) }
        fn neg_mul_add(a: __m512d, b: __m512d, c: __m512d) -> __m512d { _mm512_fnmadd_pd(a, b, c) }
        fn wrap(a: __m512d) -> __m512d {
            _mm512_reduce_pd::<{ _MM_FROUND_TO_NEAREST_INT | _MM_FROUND_NO_EXC }>(a)
        }
        fn fields(points: &[i64]) -> [__m512d; FIELDS] {
            let mut fields = [_mm512_setzero_pd(); FIELDS];
            for (field, mask) in fields.iter_mut().zip(FIELD_MASKS) {
                *field = _mm512_cvtepi64_pd(_mm512_and_si512(first(points), _mm512_set1_epi64(mask)));
            }
            fields
        }
        fn prefetch(at: *const Word) -> () { _mm_prefetch::<_MM_HINT_T1>(at.cast()) }
    }
}
