//! The product of the database with a query's rows: the one loop that reads all of memory.
//!
//! 256 products of residues add up exactly in an `f64`, where a fused instruction multiplies and
//! adds at once.

use bytemuck::fill_zeroes;

use super::{
    fractions::Divisor,
    fused,
    simd::Simd,
    staged,
    tile::{FIELDS, POINTS, Selection, TileRow, Totals},
};
use crate::{
    params::TILE_COLUMNS,
    ring::{Evaluated, NARROW_BITS, Prime},
};

/// Neighbouring columns that [`gather`] asks for together, since their sums are neighbours too.
const GATHERED_COLUMNS: usize = 4;
/// How early [`widen`] asks for a row, each of which is far from the last.
const ROWS_AHEAD: usize = 12;

/// The mask and body of each of a tile's columns, at eight points.
pub(crate) type Sums = [[[i32; POINTS]; 2]; TILE_COLUMNS];

/// Turns one line of each row's ciphertext into the selections for its two runs of points.
#[inline(always)]
pub(super) fn widen<S: Simd>(
    simd: S,
    rows: &[&Evaluated],
    (limb, line): (usize, usize),
    to: [&mut [Selection]; 2],
) {
    let [first, second] = to;
    for (row, (first, second)) in first.iter_mut().zip(second).enumerate() {
        for part in 0..2 {
            if let Some(later) = rows.get(row + ROWS_AHEAD) {
                simd.prefetch(later[part][limb].0[line].as_ptr().cast());
            }
            let values = rows[row][part][limb].0[line];
            for point in 0..POINTS {
                first.0[part][point] = f64::from(values[point]);
                second.0[part][point] = f64::from(values[POINTS + point]);
            }
        }
    }
}

/// Sums each column of `tile` times each query, over the rows. `queries` holds all rows of the
/// first query, then of the next. Meanwhile it fetches the memory that follows the tile.
#[inline(always)]
pub(super) fn scan<S: Simd>(
    simd: S,
    prime: &Prime,
    tile: &[TileRow],
    queries: &[Selection],
    totals: &mut [Totals],
    to: &mut [Sums],
) {
    fill_zeroes(totals);
    match S::REGISTERS >= fused::LEAST_REGISTERS {
        true => fused::add(simd, tile, queries, totals),
        false => staged::add(simd, tile, queries, totals),
    }
    for field in 0..FIELDS {
        let unshift = 1.0 / (1u64 << (field as u32 * NARROW_BITS)) as f64;
        let divisor = Divisor::new(simd, prime, unshift);
        for (residues, Totals(totals)) in to.iter_mut().zip(&*totals) {
            for column in (field..TILE_COLUMNS).step_by(FIELDS) {
                let [mask, body] = &totals[column];
                residues[column] = [divisor.remainders(mask), divisor.remainders(body)];
            }
        }
    }
}

/// Collects one column from every `stride`th of `sums`, which are its runs of points.
#[inline(always)]
pub(super) fn gather<S: Simd>(
    simd: S,
    sums: &[Sums],
    stride: usize,
    column: usize,
    [mask, body]: &mut Evaluated,
) {
    if column.is_multiple_of(GATHERED_COLUMNS) {
        for sums in sums.iter().step_by(stride) {
            for later in &sums[column..][..GATHERED_COLUMNS] {
                simd.prefetch(later.as_ptr().cast());
            }
        }
    }
    let mut sums = sums.iter().step_by(stride);
    for (mask, body) in mask.iter_mut().zip(body) {
        let mask = mask.values_mut().as_chunks_mut().0;
        let body = body.values_mut().as_chunks_mut().0;
        for ((mask, body), sums) in mask.iter_mut().zip(body).zip(&mut sums) {
            [*mask, *body] = sums[column];
        }
    }
}
