//! What runs on the card. CubeCL compiles it for the device at hand, when it is first launched.
//!
//! One cube of [`UNITS`] works on one polynomial, and each unit holds [`HELD`] of its elements.
//! Nothing here depends on how a product is rounded or whether it is fused, which drivers choose.

pub(crate) mod digits;
pub(crate) mod expand;
pub(crate) mod fold;
pub(crate) mod points;
pub(crate) mod scan;
pub(crate) mod tiles;
mod transform;

use cubecl::prelude::*;
use pdns_pir::engine::scheme::DEGREE;

/// Elements in a transform. Each stands for a coefficient of either half of the polynomial.
pub(crate) const LENGTH: usize = DEGREE / 2;
pub(crate) const HELD: usize = 4;
pub(crate) const UNITS: usize = LENGTH / HELD;
/// A polynomial is evaluated in four parts: modulo each prime, and modulo x^1024 ∓ √−1.
pub(crate) const PARTS: usize = 4;
pub(crate) const POINTS: usize = PARTS * LENGTH;
/// Columns whose residues share a word.
pub(crate) const FIELDS: usize = 3;

pub(crate) type Two<E> = Vector<E, Const<2>>;
pub(crate) type Four<E> = Vector<E, Const<4>>;
pub(crate) type Complex = Two<f64>;

/// The index of one of the elements that this unit holds.
#[cube]
fn own(held: usize) -> usize {
    held * UNITS + UNIT_POS as usize
}

/// An element, or the last one. Indexing would also choose between it and zero, and so wait for it.
#[cube]
#[expect(unsafe_code)]
fn read<E: CubePrimitive>(array: &Array<E>, at: usize) -> E {
    // SAFETY: the index is below the length, since no buffer is empty.
    unsafe { *array.index_unchecked(at.min(array.len() - 1)) }
}

#[cube]
fn two<E: Numeric>(first: E, second: E) -> Two<E> {
    let mut both = Two::<E>::new(first);
    both[1] = second;
    both
}

/// The distance from the nearest integer.
#[cube]
fn wrap(value: f64) -> f64 {
    value - value.round()
}
