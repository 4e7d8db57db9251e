//! Ciphertexts as they travel: one seed that stands for all masks, then the bodies.

use rand_chacha::{
    ChaCha20Rng,
    rand_core::{RngCore, SeedableRng},
};

use crate::{
    Error, Protocol, bits,
    params::{BODY_BYTES, DEGREE, MODULUS, MODULUS_BITS, SEED_BYTES},
};

pub(crate) type Seed = [u8; SEED_BYTES];

/// The mask with that index among those of the seed. No coefficient exceeds the modulus.
pub(crate) fn mask(protocol: Protocol, seed: &Seed, index: usize) -> Vec<u64> {
    let mut stream = ChaCha20Rng::from_seed(*seed);
    let mut words = vec![0u64; DEGREE];
    match protocol {
        // As spiral-rs draws it.
        Protocol::V1 => {
            stream.set_word_pos((2 * DEGREE * index) as u128);
            stream.fill_bytes(bytemuck::cast_slice_mut(&mut words));
            for word in &mut words {
                *word = MODULUS - *word % MODULUS;
            }
        }
        // Exactly uniform: a draw that is too large is replaced from the rest of the stream.
        Protocol::V2 => {
            const LOW: u64 = (1 << MODULUS_BITS) - 1;
            stream.set_stream(index as u64);
            stream.fill_bytes(bytemuck::cast_slice_mut(&mut words));
            for word in &mut words {
                *word &= LOW;
                while *word >= MODULUS {
                    *word = stream.next_u64() & LOW;
                }
            }
        }
    }
    words
}

/// The coefficients of a body, which must be below the modulus.
pub(crate) fn read_body(bytes: &[u8; BODY_BYTES]) -> Result<Vec<u64>, Error> {
    /// Four coefficients fill a whole number of bytes, so their shifts are constants.
    const FOUR: usize = 4 * MODULUS_BITS as usize / 8;
    let (mut values, mut largest) = (vec![0; DEGREE], 0);
    let fours = values.as_chunks_mut::<4>().0.iter_mut();
    for (values, bytes) in fours.zip(bytes.as_chunks::<FOUR>().0) {
        for (index, value) in values.iter_mut().enumerate() {
            *value = bits::read(bytes, MODULUS_BITS, index);
            largest = largest.max(*value);
        }
    }
    match largest < MODULUS {
        true => Ok(values),
        false => Err(Error::CoefficientOutOfRange),
    }
}

pub(crate) fn push_body(coefficients: impl Iterator<Item = u64>, out: &mut Vec<u8>) {
    bits::pack(coefficients, MODULUS_BITS, out);
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The example of docs/protocol.md, computed with OpenSSL. Some of its draws are rejected.
    #[test]
    fn a_mask_of_protocol_2_is_as_the_protocol_says() {
        let mask = mask(Protocol::V2, &[7; SEED_BYTES], 3);
        let sum = mask.iter().fold(0, |sum, value| (sum + value) % MODULUS);
        assert_eq!((mask[0], sum), (3451414166185615, 5591954967186807));
    }
}
