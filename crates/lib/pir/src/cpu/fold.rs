//! The other dimensions: each bit of the column keeps one of every two ciphertexts.

use std::ops::Range;

use bytemuck::Zeroable;

use super::{expand::Selector, gadget::add_product};
use crate::{
    Kernel,
    params::{FOLD_BODY, FOLD_MASK},
    torus::Ciphertext,
};

/// Writes the one of `columns` that `selectors` name. The first must be a multiple of
/// 2^`selectors.len()`, and there may be fewer than that many.
pub(super) fn fold(
    kernel: Kernel,
    selectors: &[Selector],
    columns: Range<usize>,
    load: &(dyn Fn(usize, &mut Ciphertext) + Sync),
    to: &mut Ciphertext,
) {
    let Some((selector, lower)) = selectors.split_last() else {
        return load(columns.start, to);
    };
    let middle = columns.start + (1 << lower.len());
    if middle >= columns.end {
        return fold(kernel, lower, columns, load, to);
    }
    let mut other = Ciphertext::zeroed();
    rayon::join(
        || fold(kernel, lower, columns.start..middle, load, to),
        || fold(kernel, lower, middle..columns.end, load, &mut other),
    );
    // first + bit · (second − first)
    for (other, to) in other.iter_mut().zip(&*to) {
        kernel.add(other, -1.0, to);
    }
    let difference = [(&other[0], FOLD_MASK), (&other[1], FOLD_BODY)];
    add_product(kernel, &difference, selector, to);
}
