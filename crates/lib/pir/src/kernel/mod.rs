//! The inner loops, written once over [`Simd`] and compiled for each instruction set.

#[cfg(target_arch = "x86_64")]
mod avx2;
#[cfg(target_arch = "x86_64")]
mod avx512;
mod fft;
mod fractions;
mod fused;
#[cfg(target_arch = "aarch64")]
mod neon;
mod ntt;
mod portable;
mod scan;
mod simd;
mod staged;
mod stream;
#[cfg(test)]
mod tests;
mod tile;

use std::fmt;

use self::{portable::Portable, simd::Simd};
pub(crate) use self::{
    scan::Sums,
    tile::{FIELDS, POINTS, Selection, TileRow, Totals, WORDS, Word},
};
use crate::{
    params::{Gadget, PLANE_BYTES},
    ring::{Evaluated, NARROW, Poly, Prime, Residues},
    torus::{Row, Spectrum, Torus},
};

/// An instruction set that this processor can run Answer with.
///
/// ```
/// use pdns_pir::Kernel;
///
/// assert_eq!(Kernel::available()[0], Kernel::best());
/// assert_eq!(Kernel::portable().to_string(), "portable");
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Kernel(Instructions);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Instructions {
    #[cfg(target_arch = "x86_64")]
    Avx512(avx512::Avx512),
    #[cfg(target_arch = "x86_64")]
    Avx2(avx2::Avx2),
    #[cfg(target_arch = "aarch64")]
    Neon(neon::Neon),
    Portable,
    #[cfg(test)]
    Reference,
}

impl Kernel {
    /// The fastest kernel for this processor.
    pub fn best() -> Self {
        Self::available()[0]
    }

    /// The kernel in plain Rust, which runs everywhere.
    pub fn portable() -> Self {
        Self(Instructions::Portable)
    }

    /// Every kernel that this processor runs, fastest first.
    pub fn available() -> Vec<Self> {
        let detected = [
            #[cfg(target_arch = "x86_64")]
            avx512::Avx512::detect().map(Instructions::Avx512),
            #[cfg(target_arch = "x86_64")]
            avx2::Avx2::detect().map(Instructions::Avx2),
            #[cfg(target_arch = "aarch64")]
            neon::Neon::detect().map(Instructions::Neon),
            Some(Instructions::Portable),
        ];
        detected.into_iter().flatten().map(Self).collect()
    }

    /// Rounds a polynomial to the narrow modulus, and evaluates it.
    pub(crate) fn evaluate(self, from: &Torus, to: &mut Poly) {
        self.narrow(from, to);
        for (prime, limb) in NARROW.iter().zip(to) {
            self.forward(prime, limb);
        }
    }

    /// Undoes [`Self::evaluate`], and spoils `from`.
    pub(crate) fn interpolate(self, from: &mut Poly, to: &mut Torus) {
        for (prime, limb) in NARROW.iter().zip(&mut *from) {
            self.inverse(prime, limb);
        }
        self.lift(from, to);
    }
}

/// Writes `avx512`, `avx2`, `neon` or `portable`.
impl fmt::Display for Kernel {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self.0 {
            #[cfg(target_arch = "x86_64")]
            Instructions::Avx512(_) => "avx512",
            #[cfg(target_arch = "x86_64")]
            Instructions::Avx2(_) => "avx2",
            #[cfg(target_arch = "aarch64")]
            Instructions::Neon(_) => "neon",
            Instructions::Portable => "portable",
            #[cfg(test)]
            Instructions::Reference => "reference",
        })
    }
}

/// Gives [`Kernel`] a method for each generic routine, which documents it.
macro_rules! routines {
    ($($module:ident::$name:ident $(<const $n:ident>)? ($($arg:ident: $type:ty),*);)*) => {
        impl Kernel {$(
            pub(crate) fn $name $(<const $n: usize>)? (self, $($arg: $type),*) {
                match self.0 {
                    #[cfg(target_arch = "x86_64")]
                    Instructions::Avx512(simd) => {
                        simd.enter(#[inline(always)] move || $module::$name(simd, $($arg),*))
                    }
                    #[cfg(target_arch = "x86_64")]
                    Instructions::Avx2(simd) => {
                        simd.enter(#[inline(always)] move || $module::$name(simd, $($arg),*))
                    }
                    #[cfg(target_arch = "aarch64")]
                    Instructions::Neon(simd) => simd.enter(move || $module::$name(simd, $($arg),*)),
                    Instructions::Portable => {
                        Portable::<false>.enter(move || $module::$name(Portable::<false>, $($arg),*))
                    }
                    #[cfg(test)]
                    Instructions::Reference => $module::$name(Portable::<true>, $($arg),*),
                }
            }
        )*}
    };
}

routines! {
    fft::analyse(values: &mut Spectrum);
    fft::synthesise(values: &mut Spectrum);
    fft::interleave<const N>(spectra: &[Spectrum; N], to: &mut Row<N>);
    fft::dot<const N>(digits: &[Spectrum], rows: &[Row<N>], to: &mut [Spectrum; N]);
    fractions::divide(from: &[u64], to: &mut Torus);
    fractions::divide_in_two(from: &[u64], top: &mut Torus, rest: &mut Torus);
    fractions::arrange(from: &Torus, to: &mut Spectrum);
    fractions::digit(gadget: Gadget, at: usize, from: &Torus, to: &mut Spectrum);
    fractions::accumulate(from: &Spectrum, unit: f64, to: &mut Torus);
    fractions::add(to: &mut Torus, sign: f64, other: &Torus);
    fractions::split(sum: &mut Torus, other: &Torus, power: usize, to: &mut Torus);
    fractions::substitute(exponent: usize, from: &Torus, to: &mut Torus);
    fractions::narrow(from: &Torus, to: &mut Poly);
    fractions::lift(from: &Poly, to: &mut Torus);
    ntt::forward(prime: &Prime, values: &mut Residues);
    ntt::inverse(prime: &Prime, values: &mut Residues);
    tile::plain(plane: &[u8; PLANE_BYTES], to: &mut Residues);
    tile::store(
        prime: &Prime, residues: &[[i32; POINTS]], field: usize, stride: usize, words: &mut [Word]
    );
    stream::touch(words: &[Word]);
    scan::gather(sums: &[Sums], stride: usize, column: usize, to: &mut Evaluated);
    scan::widen(rows: &[&Evaluated], line: (usize, usize), to: [&mut [Selection]; 2]);
    scan::scan(
        prime: &Prime, tile: &[TileRow], queries: &[Selection], totals: &mut [Totals], to: &mut [Sums]
    );
}
