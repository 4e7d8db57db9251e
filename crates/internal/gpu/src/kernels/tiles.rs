//! The scan of a batch on tensor cores, which multiply tiles of bytes.
//!
//! A residue goes in as the four bytes of its `i32`. Each byte meets the row's ciphertext times
//! that byte's weight, modulo the prime, in three limbs. So three sums of bytes make up a product,
//! and the slab is the one that [`scan`](super::scan) reads.

#[cfg(test)]
mod tests;

use cubecl::cmma::MmaDefinition;
use cubecl::ir::features::MmaConfig;
use cubecl::prelude::*;

use super::scan::{MOST_ROWS, residue};
use super::transform::{Number, low_product};
use super::{FIELDS, Four, LENGTH, POINTS, Two, read, two};

/// The units that multiply a tile together: [`WORDS`] groups of [`MEMBERS`].
const LANES: usize = WORDS * MEMBERS;
/// A product takes so many words and rows of the slab, for [`MEMBERS`] queries.
const WORDS: usize = 8;
const MEMBERS: usize = 4;
const ROWS: usize = 2 * MEMBERS;
const BYTES: usize = size_of::<i32>();
const LIMBS: usize = 3;
/// As many as leave a unit's sums in its registers.
const QUADS: usize = 4;
pub(crate) const QUERIES: usize = QUADS * MEMBERS;
const WARPS: usize = 4;
pub(crate) const UNITS: usize = WARPS * LANES;
/// Steps of [`ROWS`] whose words are asked for ahead of their use.
const AHEAD: usize = 4;

/// Whatever multiplies tiles, laid out as for PTX's `mma.m16n8k32`.
#[cube]
pub(crate) trait Cores: CubeType + Send + Sync + 'static {
    /// Whether it needs each product written out, so that all sums stay in registers.
    fn is_unrolled() -> comptime_type!(bool);
    fn new() -> Self;
    fn add(&mut self, left: Four<u32>, right: Two<u32>, sum: Four<i32>) -> Four<i32>;
}

#[derive(CubeType)]
pub(crate) struct TensorCores {
    product: MmaDefinition<u8, u8, i32>,
}

impl TensorCores {
    /// Whether the card has them, and the shared memory that feeds them.
    pub(crate) fn are_on<R: Runtime>(client: &ComputeClient<R>) -> bool {
        let (byte, card) = (u8::as_type_native_unchecked(), client.properties());
        let product = MmaConfig {
            a_type: byte.storage_type(),
            b_type: byte.storage_type(),
            cd_type: i32::as_type_native_unchecked().storage_type(),
            m: 16,
            n: 8,
            k: 32,
        };
        let shared = steps(MOST_ROWS) * QUADS * LIMBS * LANES * size_of::<[u32; 2]>();
        card.features.matmul.mma.contains(&product)
            && card.hardware.max_shared_memory_size >= shared
    }
}

#[cube]
impl Cores for TensorCores {
    fn is_unrolled() -> comptime_type!(bool) {
        true
    }

    fn new() -> Self {
        let product = MmaDefinition::<u8, u8, i32>::new(16usize, 8usize, 32usize);
        TensorCores { product }
    }

    fn add(&mut self, left: Four<u32>, right: Two<u32>, sum: Four<i32>) -> Four<i32> {
        let (mut a, mut b) = (
            Array::<Four<u8>>::new(4usize),
            Array::<Four<u8>>::new(2usize),
        );
        let mut c = Array::<Four<i32>>::new(1usize);
        #[unroll]
        for at in 0..4usize {
            a[at] = Four::<u8>::reinterpret(left[at]);
            b[at % 2] = Four::<u8>::reinterpret(right[at % 2]);
        }
        c[0] = sum;
        self.product.execute_inplace(&a, &b, &mut c);
        c[0]
    }
}

/// The steps that cover so many rows.
pub(crate) fn steps(rows: usize) -> usize {
    rows.div_ceil(ROWS).next_multiple_of(AHEAD)
}

/// What [`scan`](super::scan::scan) does, for [`QUERIES`] at once. The grid is those, and points.
///
/// `weights` has a factor for each part and byte. A group reads one word, and each of its members
/// ends up with one query's sums.
#[cube(launch)]
pub(crate) fn scan_tiles<C: Cores>(
    slab: &Array<Two<u64>>,
    selections: &Array<Four<i32>>,
    weights: &Array<Four<i32>>,
    to: &mut Array<Four<i32>>,
    words: usize,
    queries: usize,
    #[comptime] rows: usize,
) {
    let (point, first) = (CUBE_POS_Y as usize, CUBE_POS_X as usize * QUERIES);
    let (unit, steps) = (UNIT_POS as usize, comptime!(steps(rows)));
    let is_unrolled = C::is_unrolled();
    let (lane, member) = (unit % LANES, unit % MEMBERS);
    let corner = (point * rows + 2 * member) * words + unit / MEMBERS;
    let mut ahead = Array::<Two<u64>>::new(comptime!(2 * AHEAD));
    #[unroll]
    for at in 0..2 * AHEAD {
        ahead[at] = read(slab, corner + (at / 2 * ROWS + at % 2) * words);
    }
    let (mut cores, limbs) = (C::new(), limbs(selections, weights, queries, rows));

    for turn in range_stepped(0usize, words, WARPS * WORDS) {
        let mut sums = Array::<Four<i32>>::new(comptime!(QUADS * LIMBS * FIELDS));
        #[unroll]
        for at in 0..QUADS * LIMBS * FIELDS {
            sums[at] = Four::<i32>::new(0i32);
        }
        for block in range_stepped(0usize, steps, AHEAD) {
            let is_last = block + AHEAD == steps;
            let next =
                corner + turn + select(is_last, WARPS * WORDS, (block + AHEAD) * ROWS * words);
            #[unroll(is_unrolled)]
            for step in 0..AHEAD {
                let tiles = tiles(ahead[2 * step], ahead[2 * step + 1]);
                ahead[2 * step] = read(slab, next + step * ROWS * words);
                ahead[2 * step + 1] = read(slab, next + (step * ROWS + 1) * words);
                #[unroll(is_unrolled)]
                for limb in 0..QUADS * LIMBS {
                    let right = limbs[((block + step) * QUADS * LIMBS + limb) * LANES + lane];
                    #[unroll(is_unrolled)]
                    for field in 0..FIELDS {
                        let at = field * QUADS * LIMBS + limb;
                        sums[at] = cores.add(tiles[field], right, sums[at]);
                    }
                }
            }
        }
        let (word, top) = (turn + unit / MEMBERS, weights[point / LENGTH * BYTES + 2]);
        #[unroll]
        for at in 0..FIELDS * QUADS {
            let query = first + at % QUADS * MEMBERS + member;
            let sum = join(
                sums[at * LIMBS],
                sums[at * LIMBS + 1],
                sums[at * LIMBS + 2],
                top,
            );
            if query < queries && word < words {
                to[((query * POINTS + point) * FIELDS + at / QUADS) * words + word] = sum;
            }
        }
    }
}

/// This cube's right tiles, by step, quad and limb. Rows beyond the slab's are zero.
#[cube]
fn limbs(
    selections: &Array<Four<i32>>,
    weights: &Array<Four<i32>>,
    queries: usize,
    #[comptime] rows: usize,
) -> SharedMemory<Two<u32>> {
    let (point, tiles) = (CUBE_POS_Y as usize, comptime!(steps(rows) * QUADS));
    let mut limbs = SharedMemory::<Two<u32>>::new(comptime!(tiles * LIMBS * LANES));
    let (member, own) = (UNIT_POS as usize % MEMBERS, UNIT_POS as usize / MEMBERS);
    #[unroll]
    for turn in 0..comptime!(tiles * MEMBERS * MEMBERS / UNITS) {
        let tile = turn * (UNITS / MEMBERS / MEMBERS) + own / MEMBERS;
        let query = CUBE_POS_X as usize * QUERIES + tile % QUADS * MEMBERS + own % MEMBERS;
        let row = tile / QUADS * ROWS + 2 * member;
        let two_rows = read(selections, ((point * queries + query) * rows + row) / 2);
        let two_rows = two_rows * Four::<i32>::new(i32::cast_from(row < rows));
        let mut weighted = Array::<Four<u32>>::new(BYTES);
        #[unroll]
        for byte in 0..BYTES {
            let weight = weights[point / LENGTH * BYTES + byte];
            let positive = i32::times(two_rows, weight) + Four::<i32>::new(weight[2]);
            weighted[byte] = Four::<u32>::cast_from(positive);
        }
        #[unroll]
        for limb in 0..LIMBS {
            let mut bytes = Four::<u32>::new(0u32);
            #[unroll]
            for byte in 0..BYTES {
                let its = weighted[byte] >> Four::<u32>::new(comptime!(8 * limb as u32));
                bytes |= (its & Four::<u32>::new(255u32))
                    << Four::<u32>::new(comptime!(8 * byte as u32));
            }
            let at = (tile * LIMBS + limb) * LANES + own % MEMBERS * 2 * MEMBERS + member;
            limbs[at] = two::<u32>(bytes[0], bytes[2]);
            limbs[at + MEMBERS] = two::<u32>(bytes[1], bytes[3]);
        }
    }
    sync_cube();
    limbs
}

/// A left tile for each field, from a word of each of two rows.
#[cube]
fn tiles(upper: Two<u64>, lower: Two<u64>) -> Array<Four<u32>> {
    let mut tiles = Array::<Four<u32>>::new(FIELDS);
    #[unroll]
    for field in 0..FIELDS {
        let mut tile = Four::<u32>::new(0u32);
        #[unroll]
        for plane in 0..2usize {
            tile[plane] = residue(upper[plane], field) as u32;
            tile[2 + plane] = residue(lower[plane], field) as u32;
        }
        tiles[field] = tile;
    }
    tiles
}

/// The residues near zero of what three limbs' sums stand for. `top` is the factor 2^16.
#[cube]
fn join(low: Four<i32>, middle: Four<i32>, high: Four<i32>, top: Four<i32>) -> Four<i32> {
    let (byte, half) = (Four::<i32>::new(8i32), Four::<i32>::new(top[2] >> 17));
    let leading = high + ((middle + (low >> byte)) >> byte) + half;
    let multiple = low_product(leading.mul_hi(Four::<i32>::new(top[1])), top[2]);
    let whole = low_product(low, 1i32) + low_product(middle, 256i32) + low_product(high, top[0]);
    Four::<i32>::cast_from(whole - multiple)
}
