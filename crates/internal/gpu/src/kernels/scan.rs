//! What reads a slab: words by point, row and column, each word for three columns of one plane.

use cubecl::prelude::*;

use super::points::{FIELD_BITS, reduce};
use super::{FIELDS, Four, LENGTH, POINTS, Two, UNITS, read};

/// Rows whose words a unit asks for at once. A slab's rows are a multiple of it.
pub(crate) const ROWS_AT_ONCE: usize = 4;
/// The rows of the largest parameter set.
pub(super) const MOST_ROWS: usize = 256;

/// Sums each column over its rows times the rows' ciphertexts, which is exact in an `f64`.
///
/// A unit takes the six polynomials of two words for `each` queries, and a cube has `groups` lines
/// of units. The grid is queries, words and points, so that cubes which run together read the same
/// words. The sums are written by query, point and column.
#[cube(launch)]
pub(crate) fn scan(
    slab: &Array<Two<u64>>,
    selections: &Array<Two<i32>>,
    to: &mut Array<Four<i32>>,
    words: usize,
    queries: usize,
    #[comptime] each: usize,
    #[comptime] groups: usize,
) {
    let (point, rows) = (CUBE_POS_Z as usize, slab.len() / POINTS / words);
    let first = CUBE_POS_X as usize * each * groups;
    let mut shared = SharedMemory::<Two<f64>>::new(comptime!(each * groups * MOST_ROWS));
    for at in range_stepped(UNIT_POS as usize, each * groups * rows, CUBE_DIM as usize) {
        let last = (point + 1) * queries * rows - 1;
        let selection = selections[((point * queries + first) * rows + at).min(last)];
        shared[at] = Two::<f64>::cast_from(selection);
    }
    sync_cube();

    let word = (CUBE_POS_Y * CUBE_DIM_X + UNIT_POS_X) as usize;
    let group = UNIT_POS_Y as usize * each;
    if word < words && first + group < queries {
        let mut sums = Array::<Two<f64>>::new(comptime!(each * FIELDS * 2));
        #[unroll]
        for at in 0..each * FIELDS * 2 {
            sums[at] = Two::<f64>::new(0.0f64);
        }
        for block in range_stepped(0usize, rows, ROWS_AT_ONCE) {
            let mut both = Array::<Two<u64>>::new(ROWS_AT_ONCE);
            #[unroll]
            for row in 0..ROWS_AT_ONCE {
                both[row] = read(slab, (point * rows + block + row) * words + word);
            }
            #[unroll]
            for row in 0..ROWS_AT_ONCE {
                let residues = unpack(both[row]);
                #[unroll]
                for query in 0..each {
                    let selection = shared[(group + query) * rows + block + row];
                    #[unroll]
                    for at in 0..FIELDS * 2 {
                        sums[query * FIELDS * 2 + at] += Two::<f64>::new(residues[at]) * selection;
                    }
                }
            }
        }
        #[unroll]
        for at in 0..each * FIELDS {
            let (query, mut column) = (first + group + at / FIELDS, Four::<i32>::new(0i32));
            #[unroll]
            for plane in 0..2usize {
                let ciphertext = reduce(sums[2 * at + plane], point / LENGTH);
                column[2 * plane] = ciphertext[0];
                column[2 * plane + 1] = ciphertext[1];
            }
            if query < queries {
                to[((query * POINTS + point) * FIELDS + at % FIELDS) * words + word] = column;
            }
        }
    }
}

/// The residues of both planes' words, by field and plane.
#[cube]
fn unpack(words: Two<u64>) -> Array<f64> {
    let mut residues = Array::<f64>::new(comptime!(FIELDS * 2));
    #[unroll]
    for at in 0..FIELDS * 2 {
        residues[at] = f64::cast_from(residue(words[at % 2], comptime!(at / 2)));
    }
    residues
}

#[cube]
pub(super) fn residue(word: u64, #[comptime] field: usize) -> i32 {
    let low = (word >> comptime!(field as u64 * u64::from(FIELD_BITS))) as u32;
    let spare = comptime!(32 - FIELD_BITS);
    (low << spare) as i32 >> spare as i32
}

/// Empties a slab. The grid is points.
#[cube(launch)]
pub(crate) fn clear(slab: &mut Array<Two<u64>>) {
    let (point, length) = (CUBE_POS_X as usize, slab.len() / POINTS);
    for at in range_stepped(UNIT_POS as usize, length, UNITS) {
        slab[point * length + at] = Two::<u64>::new(0u64);
    }
}

/// Reads a slab, and does nothing with it. The grid is points.
#[cube(launch)]
pub(crate) fn touch(slab: &Array<Two<u64>>, sink: &mut Array<Four<i32>>) {
    let (point, length) = (CUBE_POS_X as usize, slab.len() / POINTS);
    let mut all = Two::<u64>::new(0u64);
    for at in range_stepped(UNIT_POS as usize, length, UNITS) {
        all |= slab[point * length + at];
    }
    // No word has its top bit set, which the compiler cannot know.
    if (all[0] | all[1]) >> 63 != 0 {
        sink[0] = Four::<i32>::new(0i32);
    }
}
