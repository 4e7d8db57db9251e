//! Folding and packing. After the scan, 32 bits of each fraction are enough.

use cubecl::prelude::*;
use pdns_pir::engine::scheme::{DEGREE, FOLD_MASK, PACKING, PLANES, SELECTOR_DIGITS};

use super::digits::{Fourier, KEY_WIDTH, Keys, SELECTOR_WIDTH, Sums};
use super::expand::CIPHERTEXT;
use super::{Complex, HELD, LENGTH, own, two, wrap};

/// The numbers in a column: a ciphertext for each plane.
pub(crate) const COLUMN: usize = PLANES * CIPHERTEXT;
const MASK_DIGITS: usize = FOLD_MASK.digits;
const PACKING_DIGITS: usize = PACKING.digits;
const ONE: f64 = (1u64 << 32) as f64;
const UNIT: f64 = 1.0 / ONE;

/// Columns at one level of the fold.
#[derive(CubeLaunch, CubeType)]
pub(crate) struct Level {
    pub(crate) nodes: Array<u32>,
    /// Columns from one query's to the next, and the first that is meant.
    pub(crate) stride: usize,
    pub(crate) first: usize,
}

/// The selectors for one bit of the column.
#[derive(CubeLaunch, CubeType)]
pub(crate) struct Selectors {
    pub(crate) spectra: Array<Complex>,
    /// Rows from one query's to the next, and the bit's first.
    pub(crate) stride: usize,
    pub(crate) first: usize,
    /// The first of their windows.
    pub(crate) window: usize,
}

#[cube]
fn fraction(fixed: u32) -> f64 {
    f64::cast_from(fixed as i32) * UNIT
}

/// Keeps one of every two `columns`: first + bit · (second − first). The last may have no partner.
/// The grid is pairs, planes and queries.
#[cube(launch)]
pub(crate) fn halve(
    from: &Level,
    selectors: &Selectors,
    fourier: &Fourier,
    to: &mut Level,
    columns: usize,
) {
    let (pair, plane, query) = (
        CUBE_POS_X as usize,
        CUBE_POS_Y as usize,
        CUBE_POS_Z as usize,
    );
    let first = (query * from.stride + from.first + 2 * pair) * COLUMN + plane * CIPHERTEXT;
    let second = select(2 * pair + 1 < columns, first + COLUMN, first);
    let mut sums = Sums::new(SELECTOR_WIDTH);
    for digit in 0..SELECTOR_DIGITS {
        if digit == 0 || digit == MASK_DIGITS {
            #[unroll]
            for held in 0..HELD {
                let at = select(digit == 0, 0, DEGREE) + own(held);
                let low = from.nodes[second + at] - from.nodes[first + at];
                let high = from.nodes[second + at + LENGTH] - from.nodes[first + at + LENGTH];
                sums.poly[held] = two::<f64>(fraction(low), fraction(high));
            }
        }
        let row = query * selectors.stride + selectors.first + digit;
        sums.add(fourier, selectors.window + digit, &selectors.spectra, row);
    }
    let kept = (query * to.stride + to.first + pair) * COLUMN + plane * CIPHERTEXT;
    #[unroll]
    for poly in 0..SELECTOR_WIDTH {
        let product = sums.take(fourier, poly);
        #[unroll]
        for held in 0..2 * HELD {
            let fixed = i64::cast_from(product[held % HELD][held / HELD] * ONE) as u32;
            let at = poly * DEGREE + own(held);
            to.nodes[kept + at] = from.nodes[first + at] + fixed;
        }
    }
}

/// Puts the planes of each query's last column under one mask. The grid is queries.
#[cube(launch)]
pub(crate) fn pack(from: &Level, keys: &Keys, fourier: &Fourier, to: &mut Array<f64>) {
    let query = CUBE_POS_X as usize;
    let (column, key) = (
        (query * from.stride + from.first) * COLUMN,
        keys.starts[query] as usize,
    );
    let mut sums = Sums::new(KEY_WIDTH);
    for row in 0..PLANES * PACKING_DIGITS {
        #[unroll]
        for held in 0..HELD {
            let at = column + row / PACKING_DIGITS * CIPHERTEXT + own(held);
            sums.poly[held] =
                two::<f64>(fraction(from.nodes[at]), fraction(from.nodes[at + LENGTH]));
        }
        sums.add(fourier, row, &keys.spectra, key + row);
    }
    #[unroll]
    for poly in 0..KEY_WIDTH {
        let product = sums.take(fourier, poly);
        #[unroll]
        for held in 0..2 * HELD {
            let mut value = product[held % HELD][held / HELD];
            if comptime!(poly > 0) {
                value += fraction(from.nodes[column + poly * CIPHERTEXT - DEGREE + own(held)]);
            }
            to[(query * KEY_WIDTH + poly) * DEGREE + own(held)] = wrap(value);
        }
    }
}
