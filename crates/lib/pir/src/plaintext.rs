//! A slot's bytes as polynomials: a nonce, then the length and content under a keystream.
//!
//! An answer's noise grows with the size of the coefficients, and whoever chooses a slot's bytes
//! could make all of them extreme. The keystream makes them uniform whatever the content. It hides
//! nothing: its key is the nonce.

use std::num::NonZeroU64;

use rand_chacha::{
    ChaCha8Rng,
    rand_core::{RngCore, SeedableRng},
};
use subtle::{ConditionallySelectable, ConstantTimeEq};
use zeroize::Zeroizing;

use crate::{
    Error,
    params::{PLANE_BYTES, PLANES},
};

const NONCE_BYTES: usize = 8;
const HEADER_BYTES: usize = NONCE_BYTES + 2;
pub(crate) const CONTENT_BYTES: usize = PLANES * PLANE_BYTES - HEADER_BYTES;

/// A polynomial of a slot: its coefficients, packed from the least significant bit on.
pub type Plane = [u8; PLANE_BYTES];

/// The planes that `content` reaches. The slot's other planes are zero.
pub(crate) fn encode(content: &[u8], nonce: NonZeroU64) -> Vec<Plane> {
    if content.is_empty() {
        return Vec::new();
    }
    let end = HEADER_BYTES + content.len();
    let mut planes = vec![[0; PLANE_BYTES]; end.div_ceil(PLANE_BYTES)];
    let bytes = planes.as_flattened_mut();
    bytes[..NONCE_BYTES].copy_from_slice(&nonce.get().to_le_bytes());
    bytes[NONCE_BYTES..HEADER_BYTES].copy_from_slice(&(content.len() as u16).to_le_bytes());
    bytes[HEADER_BYTES..end].copy_from_slice(content);
    whiten(bytes);
    planes
}

/// The content of a decrypted slot, which is all its planes. Its time does not depend on them.
pub(crate) fn decode(bytes: Vec<u8>) -> Result<Vec<u8>, Error> {
    let mut bytes = Zeroizing::new(bytes);
    bytes.resize(PLANES * PLANE_BYTES, 0);
    let empty = bytes[..NONCE_BYTES].ct_eq(&[0; NONCE_BYTES]);
    whiten(&mut bytes);
    let length = u16::from_le_bytes([bytes[NONCE_BYTES], bytes[NONCE_BYTES + 1]]);
    let length = u16::conditional_select(&length, &0, empty);

    // What follows the content is keystream, which would tell the slot to whoever found it.
    let mut content = Zeroizing::new(bytes[HEADER_BYTES..].to_vec());
    for (at, byte) in (0..).zip(content.iter_mut()) {
        *byte &= ((at - i32::from(length)) >> 31) as u8;
    }
    cut(&mut content, length.into())
}

/// The caller learns the length. `scripts/constant-time` allows this one branch by name.
#[inline(never)]
fn cut(content: &mut Vec<u8>, length: usize) -> Result<Vec<u8>, Error> {
    if length > content.len() {
        return Err(Error::MalformedSlot);
    }
    content.truncate(length);
    Ok(std::mem::take(content))
}

/// Adds the keystream of the nonce at the start of `bytes` to all that follows it.
fn whiten(bytes: &mut [u8]) {
    let (nonce, rest) = bytes.split_at_mut(NONCE_BYTES);
    let mut key = [0; 32];
    key[..NONCE_BYTES].copy_from_slice(nonce);
    let mut stream = Zeroizing::new(vec![0; rest.len()]);
    ChaCha8Rng::from_seed(key).fill_bytes(&mut stream);
    for (byte, mask) in rest.iter_mut().zip(stream.iter()) {
        *byte ^= mask;
    }
}

/// Content that would make every coefficient the most negative, but for the keystream.
#[cfg(feature = "suite")]
pub(crate) fn extreme() -> Vec<u8> {
    use crate::params::{DEGREE, PLAIN_BITS};

    let mut bytes = Vec::new();
    let coefficients = std::iter::repeat_n(1 << (PLAIN_BITS - 1), PLANES * DEGREE);
    crate::bits::pack(coefficients, PLAIN_BITS, &mut bytes);
    bytes.split_off(HEADER_BYTES)
}

#[cfg(test)]
mod tests {
    use bytemuck::Zeroable;

    use super::*;
    use crate::{Kernel, ring::Residues};

    #[test]
    fn content_takes_only_the_planes_that_it_reaches() {
        for (length, planes) in [(0, 0), (1, 1), (2806, 1), (2807, 2), (CONTENT_BYTES, 2)] {
            let content = vec![0xa5; length];
            let encoded = encode(&content, NonZeroU64::MIN);
            assert_eq!(encoded.len(), planes);
            assert_eq!(decode(encoded.into_flattened()).unwrap(), content);
        }
    }

    #[test]
    fn extreme_content_gives_uniform_coefficients() {
        let mut poly = Residues::zeroed();
        for plane in encode(&extreme(), NonZeroU64::MIN) {
            Kernel::best().plain(&plane, &mut poly);
            let squares = poly.values().iter().map(|&c| f64::from(c).powi(2));
            let variance = squares.sum::<f64>() / 2048.0;
            assert!((variance / (2048.0 * 2048.0 / 12.0) - 1.0).abs() < 0.1);
        }
    }

    #[test]
    fn a_length_beyond_the_slot_is_malformed() {
        let mut bytes = encode(b"x", NonZeroU64::MIN).into_flattened();
        bytes[NONCE_BYTES + 1] ^= 0x80;
        assert!(matches!(decode(bytes), Err(Error::MalformedSlot)));
    }
}
