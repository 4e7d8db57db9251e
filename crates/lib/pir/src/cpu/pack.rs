//! The answer itself: four planes as a 2 × 2 matrix whose columns share a mask, cut to few bits.

use bytemuck::Zeroable;

use super::{gadget::add_product, key::Key};
use crate::{
    Kernel, bits,
    params::{ANSWER_BYTES, BODY_BITS, MASK_BITS, MASK_MODULUS, PACKING, PLANES},
    torus::{Ciphertext, Torus},
};

/// One column of the matrix: a mask, and a body for each row.
pub(super) type Packed = [Torus; 3];

pub(super) fn pack(
    kernel: Kernel,
    key: &Key,
    planes: &[Ciphertext; PLANES],
    column: usize,
) -> Packed {
    let mut packed = Packed::zeroed();
    for (row, rows) in key.packing().enumerate() {
        let [mask, body] = &planes[2 * row + column];
        add_product(kernel, &[(mask, PACKING)], rows, &mut packed);
        kernel.add(&mut packed[1 + row], 1.0, body);
    }
    packed
}

/// The answer's bytes, which are those of spiral-rs's response.
pub(super) fn encode(columns: [&Packed; 2]) -> Vec<u8> {
    let mut bytes = Vec::with_capacity(ANSWER_BYTES);
    let body = (1 << BODY_BITS, BODY_BITS);
    let rows = [(MASK_MODULUS, MASK_BITS), body, body];
    for (row, (modulus, width)) in rows.into_iter().enumerate() {
        for column in columns {
            bits::pack(rescale(&column[row], modulus), width, &mut bytes);
        }
    }
    bytes
}

/// Each coefficient as the nearest fraction of `modulus`.
pub(super) fn rescale(poly: &Torus, modulus: u64) -> impl Iterator<Item = u64> {
    // With one modulus more the value is positive, so the cast rounds down.
    let scale = move |value: &f64| ((value + 1.0) * modulus as f64 + 0.5) as u64 % modulus;
    poly.0.iter().map(scale)
}
