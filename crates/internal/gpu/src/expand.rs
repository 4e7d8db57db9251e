//! From each query to a ciphertext for each row, and a selector for each bit of the column.
//!
//! All nodes of a round, for all queries, go in one launch.

use cubecl::prelude::*;
use pdns_pir::Query;
use pdns_pir::engine::scheme::{
    CONVERSION, DEGREE, SELECTOR_DIGITS, THIN_ROUNDS, Torus, power, round_exponent,
};

use crate::Fault;
use crate::batch::Batch;
use crate::card::{Buffer, Card, cube, grid};
use crate::kernels::digits::{SELECTOR_WIDTH, analyse};
use crate::kernels::expand::{CIPHERTEXT, NodesLaunch, convert, keep, multiply, split};
use crate::kernels::fold::SelectorsLaunch;
use crate::kernels::points::select_rows;
use crate::kernels::{PARTS, UNITS};
use crate::plan::{BUSY_CUBES, Plan};

pub(crate) struct Expansion {
    /// Rounds write to each in turn.
    trees: [Buffer<f64>; 2],
    /// For what is switched twice, and then for the selectors' rows.
    spare: Buffer<f64>,
    products: Buffer<f64>,
    selectors: Buffer<[f64; 2]>,
    pub(crate) selections: Buffer<[i32; 2]>,
}

/// Some of each query's nodes.
#[derive(Clone, Copy)]
struct Nodes<'a> {
    tree: &'a Buffer<f64>,
    stride: usize,
    first: usize,
    count: usize,
}

impl Expansion {
    pub(crate) fn new<R: Runtime>(card: &Card<R>, plan: &Plan) -> Result<Self, Fault> {
        Ok(Self {
            trees: [card.reserve(plan.tree())?, card.reserve(plan.tree())?],
            spare: card.reserve(plan.tree())?,
            products: card.reserve(plan.products())?,
            selectors: card.reserve(plan.selectors() / 2)?,
            selections: card.reserve(plan.selections())?,
        })
    }

    pub(crate) fn expand<'a, R: Runtime>(
        &self,
        batch: &Batch<'_, R>,
        queries: impl Iterator<Item = &'a Query>,
    ) {
        let (client, plan) = (&batch.card.client, batch.plan);
        let roots = Vec::from_iter(queries.map(|query| query.ciphertext().map(Torus::new)));
        let roots = batch.card.upload(bytemuck::cast_slice(&roots));
        let mut nodes = Nodes {
            tree: &roots,
            stride: 1,
            first: 0,
            count: 1,
        };
        for round in 0..THIN_ROUNDS {
            nodes = self.part(batch, round, nodes);
        }

        select_rows::launch(
            client,
            grid(plan.rows(), PARTS, batch.queries),
            cube(),
            nodes.tree.all(),
            batch.tables.modular_roots.all(),
            self.selections.all(),
            nodes.stride,
        );

        let set = plan.shape.parameters();
        (nodes.first, nodes.count) = (1 << set.row_bits, plan.selector_rows());
        let leaves = self.switch(
            batch,
            nodes,
            1,
            set.rows_before(THIN_ROUNDS),
            CONVERSION.digits,
        );
        let (products, rows) = (self.products.all(), self.spare.all());
        convert::launch(
            client,
            numbers(batch, nodes),
            cube(),
            leaves,
            products,
            rows,
        );
        let polys = grid(batch.queries * nodes.count * SELECTOR_WIDTH, 1, 1);
        let (rows, fourier) = (self.spare.all(), batch.tables.fourier());
        analyse::launch(
            client,
            polys,
            cube(),
            rows,
            fourier,
            self.selectors.all(),
            0,
        );
    }

    /// Each query's selector for one bit of the column.
    pub(crate) fn selectors<R: Runtime>(&self, plan: &Plan, bit: usize) -> SelectorsLaunch<R> {
        let (first, window) = (bit * SELECTOR_DIGITS, plan.shape.parameters().key_rows());
        SelectorsLaunch::new(self.selectors.all(), plan.selector_rows(), first, window)
    }

    /// One round, which parts each node in two.
    fn part<R: Runtime>(
        &self,
        batch: &Batch<'_, R>,
        round: usize,
        parents: Nodes<'_>,
    ) -> Nodes<'_> {
        let (client, set) = (&batch.card.client, batch.plan.shape.parameters());
        let substitute = |round, nodes| {
            let (first_row, digits) = (set.rows_before(round), set.rounds[round].digits);
            self.switch(batch, nodes, round_exponent(round), first_row, digits)
        };
        let images = match set.rounds[round].digits {
            // A round with no key applies the next one's twice.
            0 => {
                let (halfway, tree) = (substitute(round + 1, parents), &self.spare);
                let products = self.products.all();
                keep::launch(
                    client,
                    numbers(batch, parents),
                    cube(),
                    halfway,
                    products,
                    tree.all(),
                );
                substitute(round + 1, Nodes { tree, ..parents })
            }
            _ => substitute(round, parents),
        };
        let children = Nodes {
            tree: &self.trees[round % 2],
            stride: batch.plan.leaves(),
            first: 0,
            count: set.thin_values().div_ceil(DEGREE >> (round + 1)),
        };
        split::launch(
            client,
            numbers(batch, parents),
            cube(),
            images,
            self.products.all(),
            parents.tree.all(),
            children.tree.all(),
            children.stride,
            1 << round,
        );
        children
    }

    /// Replaces x by x^`exponent`, and multiplies the masks by rows of their keys. It returns what
    /// the kernel that adds the products up needs.
    fn switch<R: Runtime>(
        &self,
        batch: &Batch<'_, R>,
        nodes: Nodes<'_>,
        exponent: usize,
        first_row: usize,
        digits: usize,
    ) -> NodesLaunch<R> {
        let inverse = power(exponent as i64, DEGREE as i64 - 1, 2 * DEGREE as i64) as usize;
        let shares = (BUSY_CUBES / (batch.queries * nodes.count)).clamp(1, digits);
        let launched =
            || NodesLaunch::new(nodes.tree.all(), nodes.stride, nodes.first, inverse, shares);
        multiply::launch(
            &batch.card.client,
            grid(shares, nodes.count, batch.queries),
            cube(),
            launched(),
            batch.keys.all(),
            batch.tables.fourier(),
            self.products.all(),
            first_row,
            digits,
        );
        launched()
    }
}

/// A unit for every number of every node.
fn numbers<R: Runtime>(batch: &Batch<'_, R>, nodes: Nodes<'_>) -> CubeCount {
    grid(CIPHERTEXT / UNITS, nodes.count, batch.queries)
}
