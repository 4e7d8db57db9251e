//! A server's short-lived key, signed by the key in its stamp.

use std::time::{Duration, SystemTime, UNIX_EPOCH};

use hickory_proto::op::Message;
use hickory_proto::rr::RData;
use ring::signature::{ED25519, UnparsedPublicKey};

/// The constructions that we know. A later one is preferred.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Cipher {
    XSalsa20,
    XChaCha20,
}

/// All that is needed to seal a query for one server.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Certificate {
    pub(super) cipher: Cipher,
    pub(super) key: [u8; 32],
    /// Begins each query, and tells the server which key is meant.
    pub(super) magic: [u8; 8],
    serial: u32,
    begins: SystemTime,
    ends: SystemTime,
}

impl Certificate {
    /// The best of a reply's certificates that `signer` has signed. One that has not begun will do
    /// if there is no other, since our clock may be behind.
    pub(super) fn best_in(reply: &[u8], signer: &[u8; 32], now: SystemTime) -> Option<Self> {
        // A reply that had no room for a post-quantum certificate is truncated, and holds the rest.
        let records = Message::from_vec(reply).ok()?.answers;
        let certificates = records.iter().filter_map(|record| {
            let RData::TXT(text) = &record.data else {
                return None;
            };
            let bytes = text.txt_data.concat();
            let (certificate, signed, signature) = Self::parse(&bytes)?;
            let verified = UnparsedPublicKey::new(&ED25519, signer).verify(signed, signature);
            (verified.is_ok() && now <= certificate.ends).then_some(certificate)
        });
        certificates.max_by_key(|it| (it.begins <= now, it.serial, it.cipher))
    }

    /// The certificate, its signed part and its signature.
    pub(super) fn parse(bytes: &[u8]) -> Option<(Self, &[u8], &[u8; 64])> {
        let (cipher, rest) = match bytes.strip_prefix(b"DNSC")? {
            [0, 1, _, _, rest @ ..] => (Cipher::XSalsa20, rest),
            [0, 2, _, _, rest @ ..] => (Cipher::XChaCha20, rest),
            _ => return None,
        };
        let (signature, signed) = rest.split_first_chunk()?;
        let (&key, rest) = signed.split_first_chunk()?;
        let (&magic, rest) = rest.split_first_chunk()?;
        // Extensions may follow.
        let &[serial, begins, ends] = rest.as_chunks().0.first_chunk()?;
        let time = |seconds| UNIX_EPOCH + Duration::from_secs(u32::from_be_bytes(seconds).into());
        let certificate = Self {
            cipher,
            key,
            magic,
            serial: u32::from_be_bytes(serial),
            begins: time(begins),
            ends: time(ends),
        };
        Some((certificate, signed, signature))
    }
}

#[cfg(test)]
mod tests {
    use hickory_proto::op::OpCode;
    use hickory_proto::rr::rdata::TXT;
    use hickory_proto::rr::{Name, Record};
    use ring::signature::{Ed25519KeyPair, KeyPair};

    use super::*;

    /// The serial that is chosen at second 100, from those of each signer, version, and validity.
    fn chosen(offered: &[(u8, u8, [u32; 3])]) -> Option<u32> {
        let signer = |seed| Ed25519KeyPair::from_seed_unchecked(&[seed; 32]).unwrap();
        let mut reply = Message::response(0, OpCode::Query);
        reply.metadata.truncation = true;
        for &(seed, version, numbers) in offered {
            let signed = [&[9; 40], numbers.map(u32::to_be_bytes).as_flattened()].concat();
            let signature = signer(seed).sign(&signed);
            let bytes = [b"DNSC", &[0, version, 0, 0], signature.as_ref(), &signed].concat();
            let text = TXT::try_new(bytes.chunks(100)).unwrap();
            reply.add_answer(Record::from_rdata(Name::root(), 1, RData::TXT(text)));
        }
        let key = signer(1).public_key().as_ref().try_into().unwrap();
        let now = UNIX_EPOCH + Duration::from_secs(100);
        Some(Certificate::best_in(&reply.to_vec().unwrap(), &key, now)?.serial)
    }

    #[test]
    fn the_latest_certificate_is_taken_that_is_signed_current_and_of_a_known_kind() {
        let (old, good, early) = (
            (1, 2, [1, 0, 200]),
            (1, 1, [2, 0, 200]),
            (1, 2, [3, 150, 200]),
        );
        let unusable = [(2, 2, [4, 0, 200]), (1, 3, [5, 0, 200]), (1, 2, [6, 0, 99])];
        assert_eq!(
            chosen(&[&[old, good, early], &unusable[..]].concat()),
            Some(2)
        );
        assert_eq!(chosen(&unusable), None);
        assert_eq!(chosen(&[early]), Some(3));
    }
}
