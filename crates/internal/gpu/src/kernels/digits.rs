//! The product by digits, on which expansion, folding and packing all rest.

use cubecl::prelude::*;
use pdns_pir::engine::scheme::DEGREE;

use super::transform::{Number, transform};
use super::{Complex, HELD, LENGTH, own, read, two};

/// The spectra in a key's row, and in a selector's.
pub(crate) const KEY_WIDTH: usize = 3;
pub(crate) const SELECTOR_WIDTH: usize = 2;
const UNSCALE: f64 = 1.0 / LENGTH as f64;

#[derive(CubeLaunch, CubeType)]
pub(crate) struct Fourier {
    pub(crate) roots: Array<Complex>,
    /// The gadget's window for each row of a key, then for each of a selector.
    pub(crate) windows: Array<Complex>,
}

/// The keys of a batch.
#[derive(CubeLaunch, CubeType)]
pub(crate) struct Keys {
    pub(crate) spectra: Array<Complex>,
    /// Where each query's key starts, in rows.
    pub(crate) starts: Array<u32>,
}

/// Prepares polynomials to be multiplied by digits. They go to the spectra from `first` on.
#[cube(launch)]
pub(crate) fn analyse(
    polys: &Array<f64>,
    fourier: &Fourier,
    to: &mut Array<Complex>,
    first: usize,
) {
    let (poly, mut values) = (CUBE_POS_X as usize, Array::<Complex>::new(HELD));
    #[unroll]
    for held in 0..HELD {
        let at = poly * DEGREE + own(held);
        values[held] = two::<f64>(polys[at], polys[at + LENGTH]) * Complex::new(UNSCALE);
    }
    let mut shared = SharedMemory::new(LENGTH);
    transform(&mut values, &mut shared, &fourier.roots, 0usize, false);
    #[unroll]
    for held in 0..HELD {
        to[(first + poly) * LENGTH + own(held)] = values[held];
    }
}

/// Sums of digits times rows, for each of a row's spectra.
#[derive(CubeType)]
pub(super) struct Sums {
    /// The polynomial whose digits are added.
    pub(super) poly: Array<Complex>,
    spectra: Array<Complex>,
    shared: SharedMemory<Complex>,
    #[cube(comptime)]
    width: usize,
}

#[cube]
impl Sums {
    pub(super) fn new(#[comptime] width: usize) -> Sums {
        let mut spectra = Array::<Complex>::new(comptime!(width * HELD));
        #[unroll]
        for at in 0..width * HELD {
            spectra[at] = Complex::new(0.0f64);
        }
        Sums {
            poly: Array::new(HELD),
            spectra,
            shared: SharedMemory::new(LENGTH),
            width,
        }
    }

    /// Adds one digit of the polynomial times one of `rows`.
    pub(super) fn add(
        &mut self,
        fourier: &Fourier,
        window: usize,
        rows: &Array<Complex>,
        row: usize,
    ) {
        let (window, mut digit) = (fourier.windows[window], Array::<Complex>::new(HELD));
        let (scale, base) = (Complex::new(window[0]), Complex::new(window[1]));
        #[unroll]
        for held in 0..HELD {
            let scaled = self.poly[held] * scale;
            digit[held] = (scaled * base).round() - scaled.round() * base;
        }
        transform(&mut digit, &mut self.shared, &fourier.roots, 0usize, false);
        let width = comptime!(self.width);
        #[unroll]
        for at in 0..width * HELD {
            let factor = read(rows, row * width * LENGTH + own(at));
            self.spectra[at] += f64::times(digit[at % HELD], factor);
        }
    }

    /// The coefficients of one of the sums. They are not wrapped.
    pub(super) fn take(&mut self, fourier: &Fourier, #[comptime] sum: usize) -> Array<Complex> {
        let mut values = Array::<Complex>::new(HELD);
        #[unroll]
        for held in 0..HELD {
            values[held] = self.spectra[sum * HELD + held];
        }
        transform(&mut values, &mut self.shared, &fourier.roots, 0usize, true);
        values
    }
}
