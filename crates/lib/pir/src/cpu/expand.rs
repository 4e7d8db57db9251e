//! From one query to a ciphertext for each row, and a selector for each bit of the column.
//!
//! Each round parts a ciphertext into two by one more bit of the coefficient's index, from the
//! lowest on. So the leaves of that tree are the plaintext's coefficients, in bit-reversed order.
//!
//! A query fills only the first leaves of all 2,048, so the first rounds keep only one half.

use bytemuck::Zeroable;
use rayon::prelude::*;

use super::{
    gadget::{add_switched, to_row},
    key::Key,
    memory::Mapped,
};
use crate::{
    Error, Kernel, Query, Shape,
    params::{CONVERSION, FOLD_MASK, SELECTOR_DIGITS, THIN_ROUNDS, round_exponent},
    ring::Evaluated,
    torus::{Ciphertext, Row, Torus},
};

/// A GSW encryption of one bit: rows for the digits of a mask, then for those of a body.
pub(super) type Selector = [Row<2>; SELECTOR_DIGITS];

/// An expanded query.
pub(super) struct Expansion {
    shape: Shape,
    rows: Mapped<Evaluated>,
    column: Mapped<Ciphertext>,
    selectors: Mapped<Selector>,
}

impl Expansion {
    pub(super) fn new(shape: Shape) -> Result<Self, Error> {
        Ok(Self {
            shape,
            rows: Mapped::new(1 << shape.set.row_bits)?,
            column: Mapped::new(1 << shape.set.row_bits)?,
            selectors: Mapped::new(shape.columns().next_power_of_two().ilog2() as usize)?,
        })
    }

    /// An encryption of one if the query is for this row, else of zero.
    pub(super) fn row(&self, row: usize) -> &Evaluated {
        &self.rows[row]
    }

    /// The column's bits, lowest first.
    pub(super) fn selectors(&self) -> &[Selector] {
        &self.selectors
    }

    pub(super) fn expand(&mut self, kernel: Kernel, key: &Key, query: &Query) {
        let (expander, shape) = (Expander { kernel, key }, self.shape);
        let (mut even, mut odd) = (query.ciphertext().map(Torus::new), Ciphertext::zeroed());
        let shared_rounds = THIN_ROUNDS - shape.set.row_bits as usize;
        for round in 0..shared_rounds {
            expander.part(round, &mut even, &mut odd);
        }

        let leaves = Leaves::<Evaluated> {
            wanted: shape.rows(),
            finish: &|leaf, to| {
                for (poly, to) in leaf.iter().zip(to) {
                    kernel.evaluate(poly, to);
                }
            },
        };
        let (column, selectors) = (&mut self.column, &mut self.selectors);
        rayon::join(
            || expander.descend(shared_rounds, 0, &mut even, &mut self.rows, &leaves),
            || expander.selectors(shared_rounds, &mut odd, column, selectors),
        );
    }
}

/// How many of a tree's first leaves are needed, and what becomes of each.
struct Leaves<'a, T> {
    wanted: usize,
    finish: &'a (dyn Fn(&Ciphertext, &mut T) + Sync),
}

#[derive(Clone, Copy)]
struct Expander<'a> {
    kernel: Kernel,
    key: &'a Key,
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
        if start >= leaves.wanted {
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
        let (gadget, rows) = (key.set.rounds[round], key.expansion(round));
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
        let (Self { kernel, key }, rows) = (self, selectors.as_flattened_mut());
        // The digit of weight 2^w for a bit is the leaf that encrypts that bit times 2^w.
        let leaves = Leaves {
            wanted: rows.len(),
            finish: &|leaf, to| *to = *leaf,
        };
        self.descend(round, 0, root, tree, &leaves);

        let rows = rows.par_iter_mut().zip(&*tree).enumerate();
        rows.for_each(|(at, (row, leaf))| {
            if at % SELECTOR_DIGITS >= FOLD_MASK.digits {
                return to_row(kernel, leaf, row);
            }
            // The secret s times the plaintext is mask · s² + body · s.
            let mut product = [leaf[1], Torus::zeroed()];
            let mask = (&leaf[0], CONVERSION);
            add_switched(kernel, mask, key.conversion(), &mut product);
            to_row(kernel, &product, row);
        });
    }
}
