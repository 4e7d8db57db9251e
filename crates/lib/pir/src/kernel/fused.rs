//! The scan for a processor whose registers hold the sums of several queries.

use super::{
    simd::{Simd, first, set_first},
    stream::Ahead,
    tile::{BLOCK_ROWS, FIELDS, POINTS, Selection, TileRow, Totals, WORDS},
};

/// With sixteen, the sums of two queries leave too few for unpacking, and spill.
pub(super) const LEAST_REGISTERS: usize = 32;

#[inline(always)]
pub(super) fn add<S: Simd>(
    simd: S,
    tile: &[TileRow],
    queries: &[Selection],
    totals: &mut [Totals],
) {
    // Each query takes six registers for its sums, and four are needed to feed them.
    let fused = (S::REGISTERS - 4) / (2 * FIELDS);
    let visits = totals.len().div_ceil(fused) * POINTS / S::FLOATS;
    let mut ahead = Ahead::new(tile.as_flattened(), visits);
    for (index, rows) in tile.chunks(BLOCK_ROWS).enumerate() {
        let groups = queries
            .chunks(fused * tile.len())
            .zip(totals.chunks_mut(fused));
        for (queries, totals) in groups {
            let block = Block {
                simd,
                rows,
                queries: &queries[index * BLOCK_ROWS..],
                stride: tile.len(),
            };
            match totals.len().min(fused) {
                1 => block.add::<1>(totals, &mut ahead),
                2 => block.add::<2>(totals, &mut ahead),
                3 => block.add::<3>(totals, &mut ahead),
                _ => block.add::<4>(totals, &mut ahead),
            }
        }
    }
}

/// Some rows of a tile, and the selections for them, which lie `stride` apart from query to query.
struct Block<'a, S> {
    simd: S,
    rows: &'a [TileRow],
    queries: &'a [Selection],
    stride: usize,
}

impl<S: Simd> Block<'_, S> {
    /// Unpacks each word once for `N` queries, whose running sums all stay in registers.
    #[inline(always)]
    #[expect(
        clippy::needless_range_loop,
        reason = "one index serves several arrays"
    )]
    fn add<const N: usize>(self, totals: &mut [Totals], ahead: &mut Ahead) {
        let (simd, rows, totals) = (self.simd, self.rows, &mut totals[..N]);
        let mut queries = [self.queries; N];
        for query in 0..N {
            queries[query] = &self.queries[query * self.stride..][..rows.len()];
        }
        for word in 0..WORDS {
            for at in (0..POINTS).step_by(S::FLOATS) {
                let mut sums = [[[simd.constant(0.0); FIELDS]; 2]; N];
                for row in 0..rows.len() {
                    ahead.step(simd);
                    let columns = simd.fields(&rows[row][word][at..]);
                    for query in 0..N {
                        for part in 0..2 {
                            let factor = first(&queries[query][row].0[part][at..]);
                            for (sum, column) in sums[query][part].iter_mut().zip(columns) {
                                *sum = simd.mul_add(column, factor, *sum);
                            }
                        }
                    }
                }
                for query in 0..N {
                    for part in 0..2 {
                        for field in 0..FIELDS {
                            let total = &mut totals[query].0[word * FIELDS + field][part][at..];
                            set_first(total, simd.plus(first(total), sums[query][part][field]));
                        }
                    }
                }
            }
        }
    }
}
