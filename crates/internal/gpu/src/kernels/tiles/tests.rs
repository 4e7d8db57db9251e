//! The scan by tiles beside the plain one. A device without tensor cores imitates them.

use pdns_pir::Shape;
use pdns_pir::engine::scheme::NARROW_PRIMES;
use rand::{RngExt, SeedableRng, rngs::StdRng};

use super::*;
use crate::card::{Card, grid};
use crate::device::with_card;
use crate::kernels::points::FIELD_BITS;
use crate::tables::Tables;

#[derive(CubeType)]
struct Imitation {
    lefts: SharedMemory<Four<u32>>,
    rights: SharedMemory<Two<u32>>,
}

#[cube]
impl Cores for Imitation {
    fn is_unrolled() -> comptime_type!(bool) {
        false
    }

    fn new() -> Self {
        Imitation {
            lefts: SharedMemory::new(UNITS),
            rights: SharedMemory::new(UNITS),
        }
    }

    fn add(&mut self, left: Four<u32>, right: Two<u32>, sum: Four<i32>) -> Four<i32> {
        let (unit, mut sum) = (UNIT_POS as usize, sum);
        sync_cube();
        self.lefts[unit] = left;
        self.rights[unit] = right;
        sync_cube();
        let column = unit / LANES * LANES + unit % MEMBERS * 2 * MEMBERS;
        for at in 0..MEMBERS * BYTES {
            let (member, shift) = (at % MEMBERS, 8 * (at / MEMBERS) as u32);
            let left = self.lefts[unit / MEMBERS * MEMBERS + member];
            #[unroll]
            for out in 0..4usize {
                let right = self.rights[column + out % 2 * MEMBERS + member];
                let upper = (left[out / 2] >> shift & 255) * (right[0] >> shift & 255);
                let lower = (left[2 + out / 2] >> shift & 255) * (right[1] >> shift & 255);
                sum[out] += (upper + lower) as i32;
            }
        }
        sum
    }
}

/// At the first point, with rows, words and queries that each leave their last tile part empty.
fn assert_sums<C: Cores, R: Runtime>(card: &Card<R>, rows: usize) {
    let (words, queries, prime) = (35, QUERIES + 3, i64::from(NARROW_PRIMES[0]));
    let mut rng = StdRng::seed_from_u64(1);
    let mut draw = || rng.random_range(-prime / 2..=prime / 2);
    let residues = Vec::from_iter((0..rows * words * 2).map(|_| [(); FIELDS].map(|()| draw())));
    let selections = Vec::from_iter((0..queries * rows * 2).map(|_| draw() as i32));
    let field =
        |word: u64, &residue: &i64| (word << FIELD_BITS) + residue as u64 % (1 << FIELD_BITS);
    let slab = Vec::from_iter(residues.iter().map(|it| it.iter().rev().fold(0, field)));

    let length = queries * POINTS * FIELDS * words;
    let work = || {
        let tables = Tables::new(card, Shape::for_capacity(1).unwrap().parameters());
        let to = card.reserve::<[i32; 4]>(length)?;
        scan_tiles::launch::<C, R>(
            &card.client,
            grid(queries.div_ceil(QUERIES), 1, 1),
            CubeDim::new_1d(UNITS as u32),
            card.upload(&slab).all(),
            card.upload(&selections).all(),
            tables.byte_weights.all(),
            to.all(),
            words,
            queries,
            rows,
        );
        card.download::<_, [i32; 4]>(&to, length)
    };
    let sums = card.run(work).unwrap();
    for (query, sums) in sums.chunks(POINTS * FIELDS * words).enumerate() {
        for (at, &sum) in sums[..FIELDS * words].as_flattened().iter().enumerate() {
            let (field, word, plane) = (at / 4 / words, at / 4 % words, at / 2 % 2);
            let product = |row: usize| {
                let selection = selections[(query * rows + row) * 2 + at % 2];
                residues[(row * words + word) * 2 + plane][field] * i64::from(selection)
            };
            let (sum, wanted) = (i64::from(sum), (0..rows).map(product).sum::<i64>());
            assert!(
                (sum - wanted) % prime == 0 && sum.abs() < prime * 5 / 8,
                "{query} {at}"
            );
        }
    }
}

#[test]
fn tiles_of_bytes_give_the_sums_of_the_residues() {
    with_card!(|card| match TensorCores::are_on(&card.client) {
        true => assert_sums::<TensorCores, _>(card, MOST_ROWS - 4),
        false => assert_sums::<Imitation, _>(card, 44),
    });
}
