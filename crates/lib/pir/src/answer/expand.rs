//! From one query to a ciphertext for each row, and a selector for each bit of the column.
//!
//! Each round parts a ciphertext into two by one more bit of the coefficient's index, from the
//! lowest on. So the leaves of that tree are the plaintext's coefficients, in bit-reversed order.
//!
//! In protocol 1 the rows' values lie in the even coefficients and the column's in the odd ones.
//! In protocol 2 they are the first leaves of all 2,048, so its first rounds keep only one half.

use bytemuck::Zeroable;
use rayon::prelude::*;

use crate::{
    Error, Kernel, Protocol, PublicKey, Query, Shape,
    gadget::{add_switched, to_row},
    memory::Mapped,
    params::{SELECTOR_DIGITS, SELECTOR_ROWS, SELECTOR_SPACING, round_exponent},
    ring::{Evaluated, reverse},
    torus::{Ciphertext, Row, Torus},
};

/// A GSW encryption of one bit: rows for the digits of a mask, then for those of a body.
pub(super) type Selector = [Row<2>; SELECTOR_DIGITS];

/// An expanded query.
pub(super) struct Expansion {
    shape: Shape,
    protocol: Protocol,
    rows: Mapped<Evaluated>,
    column: Mapped<Ciphertext>,
    selectors: Mapped<Selector>,
}

impl Expansion {
    pub(super) fn new(shape: Shape) -> Result<Self, Error> {
        Ok(Self {
            shape,
            protocol: Protocol::V1,
            rows: Mapped::new(1 << shape.set.row_bits)?,
            column: Mapped::new(1 << shape.set.row_bits)?,
            selectors: Mapped::new(shape.columns().next_power_of_two().ilog2() as usize)?,
        })
    }

    /// An encryption of one if the query is for this row, else of zero.
    pub(super) fn row(&self, row: usize) -> &Evaluated {
        &self.rows[reorder(self.protocol, row, self.rows.len())]
    }

    /// The column's bits, lowest first.
    pub(super) fn selectors(&self) -> &[Selector] {
        &self.selectors
    }

    pub(super) fn expand(&mut self, kernel: Kernel, key: &PublicKey, query: &Query) {
        self.protocol = key.protocol();
        let (expander, shape) = (Expander { kernel, key }, self.shape);
        let (mut even, mut odd) = (query.ciphertext(), Ciphertext::zeroed());
        let shared_rounds = key.gadgets().rounds.len() - shape.set.row_bits as usize;
        for round in 0..shared_rounds {
            expander.part(round, &mut even, &mut odd);
        }

        let count = self.rows.len();
        let leaves = Leaves::<Evaluated> {
            wanted: &|leaf| reorder(key.protocol(), leaf, count) < shape.rows(),
            finish: &|leaf, to| {
                for (poly, to) in leaf.iter().zip(to) {
                    kernel.evaluate(poly, to);
                }
            },
        };
        let column = match key.protocol() {
            Protocol::V1 => &mut self.column[..1 << shape.set.selector_rounds()],
            Protocol::V2 => &mut self.column[..],
        };
        rayon::join(
            || expander.descend(shared_rounds, 0, &mut even, &mut self.rows, &leaves),
            || expander.selectors(shared_rounds, &mut odd, column, &mut self.selectors),
        );
    }
}

/// Which of a tree's leaves holds the value with that index, and the other way round.
fn reorder(protocol: Protocol, index: usize, leaves: usize) -> usize {
    match protocol {
        Protocol::V1 => reverse(index, leaves.ilog2()),
        Protocol::V2 => index,
    }
}

/// Which of a tree's leaves are needed, and what becomes of each.
struct Leaves<'a, T> {
    wanted: &'a (dyn Fn(usize) -> bool + Sync),
    finish: &'a (dyn Fn(&Ciphertext, &mut T) + Sync),
}

#[derive(Clone, Copy)]
struct Expander<'a> {
    kernel: Kernel,
    key: &'a PublicKey,
}

impl Expander<'_> {
    /// Expands `node` into the leaves from `start` on.
    fn descend<T: Send>(
        self,
        round: usize,
        start: usize,
        node: &mut Ciphertext,
        to: &mut [T],
        leaves: &Leaves<'_, T>,
    ) {
        if !(start..start + to.len()).any(leaves.wanted) {
            return;
        }
        if let [leaf] = to {
            return (leaves.finish)(node, leaf);
        }
        let half = to.len() / 2;
        let (mut odd, (first, second)) = (Ciphertext::zeroed(), to.split_at_mut(half));
        self.part(round, node, &mut odd);
        rayon::join(
            || self.descend(round + 1, start, node, first, leaves),
            || self.descend(round + 1, start + half, &mut odd, second, leaves),
        );
    }

    /// Leaves half of the coefficients in `even` and moves the others to `odd`, both doubled.
    ///
    /// They are the sum and the difference of the ciphertext and its image, so one key switch
    /// serves both.
    #[inline(never)] // or its ciphertext would sit in every frame of the recursion
    fn part(self, round: usize, even: &mut Ciphertext, odd: &mut Ciphertext) {
        let mut image = Ciphertext::zeroed();
        self.substitute(round, even, &mut image, &mut odd[0]);
        for ((even, image), odd) in even.iter_mut().zip(&image).zip(odd) {
            self.kernel.split(even, image, 1 << round, odd);
        }
    }

    /// Applies a round's automorphism to the plaintext. `to` must be zero.
    fn substitute(self, round: usize, from: &Ciphertext, to: &mut Ciphertext, mask: &mut Torus) {
        let (Self { kernel, key }, exponent) = (self, round_exponent(round));
        let (gadget, rows) = (key.gadgets().rounds[round], key.expansion(round));
        if rows.is_empty() {
            let mut halfway = Ciphertext::zeroed();
            self.substitute(round + 1, from, &mut halfway, mask);
            return self.substitute(round + 1, &halfway, to, mask);
        }
        kernel.substitute(exponent, &from[0], mask);
        kernel.substitute(exponent, &from[1], &mut to[1]);
        add_switched(kernel, (mask, gadget), rows, to);
    }

    fn selectors(
        self,
        round: usize,
        root: &mut Ciphertext,
        tree: &mut [Ciphertext],
        selectors: &mut [Selector],
    ) {
        let (Self { kernel, key }, gadgets) = (self, self.key.gadgets());
        // The digit of weight 2^w for a bit is the leaf that encrypts that bit times 2^w.
        let mut sources = Vec::new();
        for bit in 0..selectors.len() {
            for (digit, position) in gadgets.selector_positions().enumerate() {
                let value = match key.protocol() {
                    Protocol::V1 => bit * SELECTOR_ROWS + position as usize / SELECTOR_SPACING,
                    Protocol::V2 => bit * SELECTOR_DIGITS + digit,
                };
                sources.push(reorder(key.protocol(), value, tree.len()));
            }
        }
        let leaves = Leaves {
            wanted: &|leaf| sources.contains(&leaf),
            finish: &|leaf, to| *to = *leaf,
        };
        self.descend(round, 0, root, tree, &leaves);

        let rows = selectors.as_flattened_mut().par_iter_mut().enumerate();
        rows.for_each(|(at, row)| {
            let leaf = &tree[sources[at]];
            if at % SELECTOR_DIGITS >= gadgets.fold_mask.digits {
                return to_row(kernel, leaf, row);
            }
            // The secret s times the plaintext is mask · s² + body · s.
            let (mask, mut product) = ((&leaf[0], gadgets.conversion), [leaf[1], Torus::zeroed()]);
            add_switched(kernel, mask, key.conversion(), &mut product);
            to_row(kernel, &product, row);
        });
    }
}
