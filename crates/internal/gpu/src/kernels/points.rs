//! Between coefficients and the points modulo two primes, at which the scan multiplies.

use cubecl::prelude::*;
use pdns_pir::engine::scheme::{DEGREE, NARROW_PRIMES, PLAIN_BITS, PLANES};

use super::expand::CIPHERTEXT;
use super::fold::{COLUMN, Level};
use super::transform::{Number, low_product, transform};
use super::{FIELDS, Four, HELD, LENGTH, PARTS, POINTS, Two, own, read, two};

/// A word holds three residues, each in two's complement.
pub(super) const FIELD_BITS: u32 = u64::BITS / FIELDS as u32;
const FIELD: u64 = (1 << FIELD_BITS) - 1;
const FIRST_PRIME: f64 = NARROW_PRIMES[0] as f64;
const SECOND_PRIME: f64 = NARROW_PRIMES[1] as f64;
const NARROW_MODULUS: f64 = FIRST_PRIME * SECOND_PRIME;
const FIRST_UNIT: f64 = 1.0 / FIRST_PRIME;
const SECOND_UNIT: f64 = 1.0 / SECOND_PRIME;
const PLANE_WORDS: usize = DEGREE * PLAIN_BITS as usize / 32;
/// A slot as it is uploaded: its row, its word in that row, and its planes.
pub(crate) const SLOT_WORDS: usize = 2 + PLANES * PLANE_WORDS;

/// The residues nearest to zero of whole numbers below 2^50, modulo a part's prime.
#[cube]
pub(super) fn reduce(whole: Two<f64>, part: usize) -> Two<i32> {
    let prime = Two::<f64>::new(select(part < PARTS / 2, FIRST_PRIME, SECOND_PRIME));
    let unit = Two::<f64>::new(select(part < PARTS / 2, FIRST_UNIT, SECOND_UNIT));
    Two::<i32>::cast_from(whole - (whole * unit).round() * prime)
}

/// Two polynomials, given by both halves of their coefficients, at this unit's points of a part.
#[cube]
fn evaluate(
    coefficients: &Array<Two<i32>>,
    roots: &Array<Four<i32>>,
    part: usize,
) -> Array<Two<i32>> {
    let (table, mut values) = (part * 2 * LENGTH, Array::<Two<i32>>::new(HELD));
    #[unroll]
    for held in 0..HELD {
        values[held] = coefficients[held] + i32::times(coefficients[HELD + held], roots[table]);
    }
    let mut shared = SharedMemory::new(LENGTH);
    transform(&mut values, &mut shared, roots, table, false);
    #[unroll]
    for held in 0..HELD {
        values[held] = reduce(Two::<f64>::cast_from(values[held]), part);
    }
    values
}

/// Rounds the rows' ciphertexts to the narrow modulus, and writes them by point, query and row.
/// The grid is rows, parts and queries.
#[cube(launch)]
pub(crate) fn select_rows(
    tree: &Array<f64>,
    roots: &Array<Four<i32>>,
    to: &mut Array<Two<i32>>,
    stride: usize,
) {
    let (row, part, query) = (
        CUBE_POS_X as usize,
        CUBE_POS_Y as usize,
        CUBE_POS_Z as usize,
    );
    let mut coefficients = Array::<Two<i32>>::new(comptime!(2 * HELD));
    #[unroll]
    for held in 0..2 * HELD {
        let at = (query * stride + row) * CIPHERTEXT + own(held);
        let scaled = two::<f64>(tree[at], tree[at + DEGREE]) * Two::<f64>::new(NARROW_MODULUS);
        coefficients[held] = reduce(scaled.round(), part);
    }
    let values = evaluate(&coefficients, roots, part);
    #[unroll]
    for held in 0..HELD {
        let point = part * LENGTH + own(held);
        to[(point * CUBE_COUNT_Z as usize + query) * CUBE_COUNT_X as usize + row] = values[held];
    }
}

/// Writes slots into one field of a slab, so that no two share a word. The grid is slots and parts.
#[cube(launch)]
pub(crate) fn store(
    slots: &Array<u32>,
    roots: &Array<Four<i32>>,
    slab: &mut Array<Two<u64>>,
    first: usize,
    words: usize,
    field: u32,
) {
    let (slot, part) = (
        (first + CUBE_POS_X as usize) * SLOT_WORDS,
        CUBE_POS_Y as usize,
    );
    let mut coefficients = Array::<Two<i32>>::new(comptime!(2 * HELD));
    #[unroll]
    for held in 0..2 * HELD {
        let first = plain(slots, slot + 2, own(held));
        coefficients[held] = two::<i32>(first, plain(slots, slot + 2 + PLANE_WORDS, own(held)));
    }
    let values = evaluate(&coefficients, roots, part);
    let place = slots[slot] as usize * words + slots[slot + 1] as usize;
    let shift = Two::<u64>::new((field * FIELD_BITS) as u64);
    #[unroll]
    for held in 0..HELD {
        let at = (part * LENGTH + own(held)) * (slab.len() / POINTS) + place;
        let (old, new) = (
            slab[at],
            Two::<u64>::cast_from(Two::<u32>::cast_from(values[held])),
        );
        slab[at] = old ^ ((((old >> shift) ^ new) & Two::<u64>::new(FIELD)) << shift);
    }
}

/// One signed coefficient of the plane that starts at that word.
#[cube]
fn plain(words: &Array<u32>, plane: usize, index: usize) -> i32 {
    let (low, high) = (
        index * PLAIN_BITS as usize,
        (index + 1) * PLAIN_BITS as usize - 1,
    );
    let both = ((words[plane + high / 32] as u64) << 32) | words[plane + low / 32] as u64;
    let top = ((both >> (low % 32) as u64) as u32) << (32 - PLAIN_BITS);
    top as i32 >> (32 - PLAIN_BITS) as i32
}

/// Turns the scan's sums into ciphertexts. The grid is columns and queries.
///
/// Each part adds its share of both halves, as its values times one of `weights` over its prime.
#[cube(launch)]
pub(crate) fn interpolate(
    sums: &Array<Four<i32>>,
    roots: &Array<Four<i32>>,
    weights: &Array<Two<i32>>,
    to: &mut Level,
) {
    let (column, query) = (CUBE_POS_X as usize, CUBE_POS_Y as usize);
    let (mut shared, mut values) = (SharedMemory::new(LENGTH), Array::<Four<i32>>::new(HELD));
    let mut fractions = Array::<Four<u32>>::new(comptime!(2 * HELD));
    #[unroll]
    for at in 0..2 * HELD {
        fractions[at] = Four::<u32>::new(0u32);
    }
    for part in 0..PARTS {
        #[unroll]
        for held in 0..HELD {
            let point = query * POINTS + part * LENGTH + own(held);
            values[held] = read(sums, point * CUBE_COUNT_X as usize + column);
        }
        transform(&mut values, &mut shared, roots, part * 2 * LENGTH, true);
        #[unroll]
        for at in 0..2 * HELD {
            let (value, weight) = (values[at % HELD], weights[2 * part + at / HELD]);
            let fine = Four::<u32>::cast_from(value.mul_hi(Four::<i32>::new(weight[1])));
            fractions[at] += low_product(value, weight[0]) + fine;
        }
    }
    let start = (query * to.stride + to.first + column) * COLUMN;
    #[unroll]
    for poly in 0..2 * PLANES {
        #[unroll]
        for at in 0..2 * HELD {
            to.nodes[start + poly * DEGREE + own(at)] = fractions[at][poly];
        }
    }
}
