//! Ciphertexts as they travel: one seed that stands for all masks, then the bodies.

use rand_chacha::{
    ChaCha20Rng,
    rand_core::{RngCore, SeedableRng},
};

use crate::{
    bits,
    params::{BODY_BYTES, DEGREE, MODULUS, MODULUS_BITS, SEED_BYTES},
};

pub(crate) type Seed = [u8; SEED_BYTES];

/// The mask with that index among those of the seed.
///
/// It is exactly uniform: a draw that is too large is replaced from the rest of the stream.
pub(crate) fn mask(seed: &Seed, index: usize) -> Vec<u64> {
    const LOW: u64 = (1 << MODULUS_BITS) - 1;
    let (mut stream, mut words) = (ChaCha20Rng::from_seed(*seed), vec![0u64; DEGREE]);
    stream.set_stream(index as u64);
    stream.fill_bytes(bytemuck::cast_slice_mut(&mut words));
    for word in &mut words {
        *word &= LOW;
        while *word >= MODULUS {
            *word = stream.next_u64() & LOW;
        }
    }
    words
}

/// The coefficients of a body.
pub(crate) fn read_body(bytes: &[u8; BODY_BYTES]) -> Vec<u64> {
    /// Four coefficients fill a whole number of bytes, so their shifts are constants.
    const FOUR: usize = 4 * MODULUS_BITS as usize / 8;
    let four =
        |bytes: &[u8; FOUR]| [0, 1, 2, 3].map(|index| bits::read(bytes, MODULUS_BITS, index));
    Vec::from_iter(bytes.as_chunks().0.iter().map(four)).into_flattened()
}

pub(crate) fn push_body(coefficients: impl Iterator<Item = u64>, out: &mut Vec<u8>) {
    bits::pack(coefficients, MODULUS_BITS, out);
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The example of docs/protocol.md, computed with OpenSSL. Some of its draws are rejected.
    #[test]
    fn a_mask_is_as_the_protocol_says() {
        let mask = mask(&[7; SEED_BYTES], 3);
        let sum = mask.iter().fold(0, |sum, value| (sum + value) % MODULUS);
        assert_eq!((mask[0], sum), (3451414166185615, 5591954967186807));
    }
}
