//! One query in its box, and the way to open the reply.

use crypto_box::aead::Aead;
use crypto_box::{ChaChaBox, PublicKey, SalsaBox, SecretKey};
use rand::{CryptoRng, RngExt};

use super::certificate::{Certificate, Cipher};

const REPLY_MAGIC: &[u8] = b"r6fnvWj8";
/// The client draws the first half of a nonce, and the server the second.
const HALF_NONCE: usize = 12;
const PADDING_MARK: u8 = 0x80;
const BLOCK: usize = 64;

enum SharedKey {
    XSalsa20(SalsaBox),
    XChaCha20(ChaChaBox),
}

/// Opens the reply to one query. Its key is wiped when it is dropped.
pub(super) struct Opener {
    key: SharedKey,
    nonce: [u8; HALF_NONCE],
}

/// Pads `query` to at least `bytes`, and seals it. The key is new, or the server could link queries
/// by it.
pub(super) fn seal(
    certificate: &Certificate,
    query: &[u8],
    bytes: usize,
    rng: &mut impl CryptoRng,
) -> (Vec<u8>, Opener) {
    let secret = SecretKey::from_bytes(rng.random());
    let (own, server) = (secret.public_key(), PublicKey::from(certificate.key));
    let key = match certificate.cipher {
        Cipher::XSalsa20 => SharedKey::XSalsa20(SalsaBox::new(&server, &secret)),
        Cipher::XChaCha20 => SharedKey::XChaCha20(ChaChaBox::new(&server, &secret)),
    };
    let mut padded = [query, &[PADDING_MARK]].concat();
    padded.resize(bytes.max(padded.len()).next_multiple_of(BLOCK), 0);
    let (nonce, mut whole) = (rng.random::<[u8; HALF_NONCE]>(), [0; 2 * HALF_NONCE]);
    whole[..HALF_NONCE].copy_from_slice(&nonce);
    let sealed = match &key {
        SharedKey::XSalsa20(key) => key.encrypt(&whole.into(), &padded[..]),
        SharedKey::XChaCha20(key) => key.encrypt(&whole.into(), &padded[..]),
    };
    let sealed = sealed.expect("a box fails only on associated data");
    let packet = [&certificate.magic[..], own.as_bytes(), &nonce, &sealed].concat();
    (packet, Opener { key, nonce })
}

impl Opener {
    /// `None` unless the server has sealed `reply` for this very query.
    pub(super) fn open(&self, reply: &[u8]) -> Option<Vec<u8>> {
        let rest = reply.strip_prefix(REPLY_MAGIC)?;
        let (&nonce, sealed) = rest.split_first_chunk::<{ 2 * HALF_NONCE }>()?;
        let opened = match &self.key {
            _ if !nonce.starts_with(&self.nonce) => return None,
            SharedKey::XSalsa20(key) => key.decrypt(&nonce.into(), sealed),
            SharedKey::XChaCha20(key) => key.decrypt(&nonce.into(), sealed),
        };
        unpadded(opened.ok()?)
    }
}

pub(super) fn unpadded(mut padded: Vec<u8>) -> Option<Vec<u8>> {
    let mark = padded.iter().rposition(|&byte| byte != 0)?;
    let is_marked = padded[mark] == PADDING_MARK;
    padded.truncate(mark);
    is_marked.then_some(padded)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn queries_have_one_size_and_no_key_in_common_and_only_their_own_reply_opens() {
        let server = SecretKey::from_bytes([1; 32]);
        let bytes = [
            &b"DNSC\0\x01\0\0"[..],
            &[0; 64],
            server.public_key().as_bytes(),
            &[0; 20],
        ]
        .concat();
        let (certificate, ..) = Certificate::parse(&bytes).unwrap();
        let [(short, opener), (long, other)] =
            [20, 250].map(|length| seal(&certificate, &vec![7; length], 256, &mut rand::rng()));
        assert_eq!(short.len(), long.len());
        assert_ne!(short[8..40], long[8..40]);

        let key = SalsaBox::new(&PublicKey::from_slice(&short[8..40]).unwrap(), &server);
        let nonce = [&short[40..52], &[5; HALF_NONCE]].concat();
        let sealed = key
            .encrypt(nonce[..].into(), &b"reply\0\x80\0\0"[..])
            .unwrap();
        let reply = [REPLY_MAGIC, &nonce, &sealed].concat();
        assert_eq!(opener.open(&reply).unwrap(), b"reply\0");
        assert_eq!(other.open(&reply), None);
        for at in 0..reply.len() {
            let mut altered = reply.clone();
            altered[at] ^= 1;
            assert_eq!(
                [opener.open(&altered), opener.open(&reply[..at])],
                [None, None]
            );
        }
    }
}
