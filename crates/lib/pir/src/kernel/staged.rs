//! The scan for a processor with few registers, which hold the sums of only one query.
//!
//! The first query unpacks a block of rows as it goes, and the others read what it has unpacked.

use bytemuck::Zeroable;

use super::{
    simd::{Simd, first, set_first},
    stream::Straight,
    tile::{BLOCK_ROWS, FIELDS, POINTS, Pair, Selection, TileRow, Totals, WORDS},
};
use crate::params::TILE_COLUMNS;

/// Columns whose sums, for mask and body, fit the registers when nothing is unpacked.
const SUMMED_COLUMNS: usize = 6;

#[inline(always)]
pub(super) fn add<S: Simd>(
    simd: S,
    tile: &[TileRow],
    queries: &[Selection],
    totals: &mut [Totals],
) {
    let groups = TILE_COLUMNS / SUMMED_COLUMNS;
    let visits = (WORDS + (totals.len() - 1) * groups) * POINTS / S::FLOATS;
    let mut ahead = Straight::new(tile, visits);
    let (leader, followers) = queries.split_at(tile.len());
    let [Totals(lead), rest @ ..] = totals else {
        return;
    };
    let mut block = [[S::Float::zeroed(); TILE_COLUMNS]; BLOCK_ROWS];
    for (index, rows) in tile.chunks(BLOCK_ROWS).enumerate() {
        let leader = &leader[index * BLOCK_ROWS..][..rows.len()];
        for at in (0..POINTS).step_by(S::FLOATS) {
            for (word, totals) in lead.as_chunks_mut::<FIELDS>().0.iter_mut().enumerate() {
                let mut sums = Registers::load(simd, totals, at);
                for ((row, selection), kept) in rows.iter().zip(leader).zip(&mut block) {
                    ahead.step(simd);
                    let columns = simd.fields(&row[word][at..]);
                    if !rest.is_empty() {
                        kept.as_chunks_mut().0[word] = columns;
                    }
                    sums.add(&columns, selection);
                }
                sums.store(totals);
            }
            for (query, Totals(totals)) in followers.chunks_exact(tile.len()).zip(&mut *rest) {
                let query = &query[index * BLOCK_ROWS..][..rows.len()];
                let groups = totals.as_chunks_mut::<SUMMED_COLUMNS>().0;
                for (group, totals) in groups.iter_mut().enumerate() {
                    let mut sums = Registers::load(simd, totals, at);
                    for (columns, selection) in block.iter().zip(query) {
                        ahead.step(simd);
                        sums.add(&columns.as_chunks().0[group], selection);
                    }
                    sums.store(totals);
                }
            }
        }
    }
}

/// The running sums of `N` columns, for one vector of points from `at` on.
struct Registers<S: Simd, const N: usize> {
    simd: S,
    at: usize,
    sums: [[S::Float; 2]; N],
}

impl<S: Simd, const N: usize> Registers<S, N> {
    #[inline(always)]
    fn load(simd: S, totals: &[Pair; N], at: usize) -> Self {
        let mut sums = [[S::Float::zeroed(); 2]; N];
        for (sum, [mask, body]) in sums.iter_mut().zip(totals) {
            *sum = [first(&mask[at..]), first(&body[at..])];
        }
        Self { simd, at, sums }
    }

    #[inline(always)]
    fn add(&mut self, columns: &[S::Float; N], Selection([mask, body]): &Selection) {
        let (mask, body) = (first(&mask[self.at..]), first(&body[self.at..]));
        for (sum, &column) in self.sums.iter_mut().zip(columns) {
            sum[0] = self.simd.mul_add(column, mask, sum[0]);
            sum[1] = self.simd.mul_add(column, body, sum[1]);
        }
    }

    #[inline(always)]
    fn store(self, totals: &mut [Pair; N]) {
        for (sum, [mask, body]) in self.sums.iter().zip(totals) {
            set_first(&mut mask[self.at..], sum[0]);
            set_first(&mut body[self.at..], sum[1]);
        }
    }
}
