//! An answer as it travels: the top bits of its mask, then those of each plane's body.

use crate::{
    bits,
    params::{ANSWER_BYTES, BODY_BITS, MASK_BITS, PLANES},
    torus::Torus,
};

/// An answer before it is rounded: a mask, and a body for each plane.
pub type Packed = [Torus; 1 + PLANES];

/// The bytes that a client is sent.
pub fn encode_answer([mask, bodies @ ..]: &Packed) -> Vec<u8> {
    let mut bytes = Vec::with_capacity(ANSWER_BYTES);
    bits::pack(top_bits(mask, MASK_BITS), MASK_BITS, &mut bytes);
    for body in bodies {
        bits::pack(top_bits(body, BODY_BITS), BODY_BITS, &mut bytes);
    }
    bytes
}

/// Each coefficient as the nearest fraction of 2^`width`.
pub(crate) fn top_bits(poly: &Torus, width: u32) -> impl Iterator<Item = u64> {
    let modulus = 1u64 << width;
    // With one modulus more the value is positive, so the cast rounds down.
    let scale = move |value: &f64| ((value + 1.0) * modulus as f64 + 0.5) as u64 % modulus;
    poly.0.iter().map(scale)
}
