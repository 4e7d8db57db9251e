//! A key switch in two launches: [`multiply`], and one of the others, which add up.
//!
//! A ciphertext is a mask and a body in `f64` fractions of the modulus. The grid's second axis is
//! the node of the tree, and its third is the query.

use cubecl::prelude::*;
use pdns_pir::engine::scheme::{DEGREE, FOLD_MASK, SELECTOR_DIGITS, TOP_UNIT};

use super::digits::{Fourier, KEY_WIDTH, Keys, Sums};
use super::{HELD, LENGTH, UNITS, own, two, wrap};

pub(crate) const CIPHERTEXT: usize = 2 * DEGREE;
const MASK_DIGITS: usize = FOLD_MASK.digits;
const TOP_SCALE: f64 = 1.0 / TOP_UNIT;

/// Ciphertexts that are switched, after x is replaced by a power of it.
#[derive(CubeLaunch, CubeType)]
pub(crate) struct Nodes {
    pub(crate) tree: Array<f64>,
    /// Nodes from one query's to the next, and the first that is meant.
    pub(crate) stride: usize,
    pub(crate) first: usize,
    /// The power's inverse modulo 4,096.
    pub(crate) inverse: usize,
    /// Cubes that share a node's digits. A lone query's first rounds would leave the card idle.
    pub(crate) shares: usize,
}

#[cube]
impl Nodes {
    /// Where this cube's node starts.
    fn start(&self, node: usize) -> usize {
        (CUBE_POS_Z as usize * self.stride + self.first + node) * CIPHERTEXT
    }

    /// One number of this cube's node, after the substitution.
    fn substituted(&self, at: usize) -> f64 {
        let power = at % DEGREE * self.inverse;
        let value =
            self.tree[self.start(CUBE_POS_Y as usize) + at / DEGREE * DEGREE + power % DEGREE];
        select((power & DEGREE) == 0, value, -value)
    }

    /// Where one share of this cube's product starts.
    fn share(&self, share: usize) -> usize {
        ((CUBE_POS_Z * CUBE_COUNT_Y + CUBE_POS_Y) as usize * self.shares + share) * CIPHERTEXT
    }

    /// One number of the whole product, to which the node's body is added at `body`.
    fn switched(&self, products: &Array<f64>, at: usize, #[comptime] body: usize) -> f64 {
        let mut sum = 0.0f64;
        if at / DEGREE == body {
            sum = self.substituted(DEGREE + at % DEGREE);
        }
        for share in 0..self.shares {
            sum = wrap(sum + products[self.share(share) + at]);
        }
        sum
    }
}

/// Multiplies each mask's digits by so many rows of its key. The grid's first axis is the share.
#[cube(launch)]
pub(crate) fn multiply(
    nodes: &Nodes,
    keys: &Keys,
    fourier: &Fourier,
    products: &mut Array<f64>,
    first_row: usize,
    digits: usize,
) {
    let (share, key) = (
        CUBE_POS_X as usize,
        keys.starts[CUBE_POS_Z as usize] as usize,
    );
    let mut sums = Sums::new(KEY_WIDTH);
    #[unroll]
    for held in 0..HELD {
        let at = own(held);
        sums.poly[held] = two::<f64>(nodes.substituted(at), nodes.substituted(at + LENGTH));
    }
    for row in range_stepped(first_row + share, first_row + digits, nodes.shares) {
        sums.add(fourier, row, &keys.spectra, key + row);
    }
    let top = sums.take(fourier, 0usize);
    let rest = sums.take(fourier, 1usize);
    let body = sums.take(fourier, 2usize);
    #[unroll]
    for at in 0..2 * HELD {
        let (held, half) = (comptime!(at % HELD), comptime!(at / HELD));
        let exact = wrap((top[held][half] * TOP_SCALE).round() * TOP_UNIT);
        products[nodes.share(share) + own(at)] = wrap(exact + rest[held][half]);
        products[nodes.share(share) + DEGREE + own(at)] = wrap(body[held][half]);
    }
}

/// The number that this unit adds up.
#[cube]
fn number() -> usize {
    CUBE_POS_X as usize * UNITS + UNIT_POS as usize
}

/// Writes the switched nodes.
#[cube(launch)]
pub(crate) fn keep(nodes: &Nodes, products: &Array<f64>, to: &mut Array<f64>) {
    let at = number();
    to[nodes.start(CUBE_POS_Y as usize) + at] = nodes.switched(products, at, 1usize);
}

/// Parts each of `parents` in two: its sum with its switched image, and their difference divided
/// by x^`power`.
#[cube(launch)]
pub(crate) fn split(
    nodes: &Nodes,
    products: &Array<f64>,
    parents: &Array<f64>,
    to: &mut Array<f64>,
    stride: usize,
    power: usize,
) {
    let (at, node) = (number(), CUBE_POS_Y as usize);
    let (parent, image) = (
        parents[nodes.start(node) + at],
        nodes.switched(products, at, 1usize),
    );
    let even = (CUBE_POS_Z as usize * stride + 2 * node) * CIPHERTEXT;
    to[even + at] = wrap(parent + image);
    let (difference, lowered) = (
        wrap(parent - image),
        at / DEGREE * DEGREE + (at + DEGREE - power) % DEGREE,
    );
    to[even + CIPHERTEXT + lowered] = select(at % DEGREE < power, -difference, difference);
}

/// Writes the selectors' rows, with no gap between queries. Those for a mask's digits are the leaf
/// times the secret s, which is mask · s² + body · s.
#[cube(launch)]
pub(crate) fn convert(leaves: &Nodes, products: &Array<f64>, to: &mut Array<f64>) {
    let (at, row) = (number(), CUBE_POS_Y as usize);
    let place = (CUBE_POS_Z * CUBE_COUNT_Y + CUBE_POS_Y) as usize * CIPHERTEXT + at;
    if row % SELECTOR_DIGITS < MASK_DIGITS {
        to[place] = leaves.switched(products, at, 0usize);
    } else {
        to[place] = leaves.substituted(at);
    }
}
