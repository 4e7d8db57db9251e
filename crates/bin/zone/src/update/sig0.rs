//! Signatures on whole messages (RFC 2931), with Ed25519.

use std::ops::RangeInclusive;

use hickory_proto::op::Message;
use pdns_dns::message::HEADER_BYTES;
use ring::signature::{ED25519 as VERIFIER, Ed25519KeyPair, UnparsedPublicKey};

use super::refusal::Refusal;
use crate::zone::dnssec::{ED25519, key_tag};
use crate::zone::{Owner, Rr, kind};

/// The root as the owner, type SIG, class ANY and a TTL of zero.
const RECORD_HEAD: [u8; 9] = [0, 0, kind::SIG as u8, 0, 255, 0, 0, 0, 0];
/// From the type that is covered to the key's tag.
const FIELDS_BYTES: usize = 18;
const SIGNATURE_BYTES: usize = 64;
/// A KEY record's flags, protocol and algorithm.
pub(crate) const KEY_HEAD_BYTES: usize = 4;

/// A message's signature, not yet checked.
pub(super) struct Sig0 {
    pub(super) validity: RangeInclusive<u32>,
    /// All that the signature covers.
    pub(super) covered: Vec<u8>,
    tag: u16,
    signer: Vec<u8>,
    signature: [u8; SIGNATURE_BYTES],
}

impl Sig0 {
    /// Finds it at the end of `bytes`, which `message` was read from.
    pub(super) fn read(bytes: &[u8], message: &Message) -> Result<Self, Refusal> {
        let last = message.additionals.last();
        let last = last.filter(|record| u16::from(record.record_type()) == kind::SIG);
        let length = Rr::from(last.ok_or(Refusal::Unsigned)?).data.len();
        let start = bytes.len().checked_sub(length).ok_or(Refusal::Malformed)?;
        let (rest, data) = bytes.split_at(start);
        let rest = rest.strip_suffix(&(length as u16).to_be_bytes());
        let unsigned = rest.and_then(|rest| rest.strip_suffix(&RECORD_HEAD));
        let mut unsigned = unsigned.ok_or(Refusal::Malformed)?.to_vec();
        count_additionals(&mut unsigned, -1).ok_or(Refusal::Malformed)?;

        let (preamble, &signature) = data.split_last_chunk().ok_or(Refusal::UnknownKey)?;
        let (fields, signer) = preamble
            .split_first_chunk::<FIELDS_BYTES>()
            .filter(|(fields, _)| fields.starts_with(&[0, 0, ED25519]))
            .ok_or(Refusal::UnknownKey)?;
        let time = |at: usize| u32::from_be_bytes([0, 1, 2, 3].map(|byte| fields[at + byte]));
        Ok(Self {
            validity: time(12)..=time(8),
            covered: [preamble, &unsigned].concat(),
            tag: u16::from_be_bytes([fields[16], fields[17]]),
            signer: signer.to_ascii_lowercase(),
            signature,
        })
    }

    /// Whether it claims to be by the KEY record with this name and data.
    pub(super) fn names(&self, name: &Owner, key: &[u8]) -> bool {
        self.tag == key_tag(key) && self.signer == name.wire()
    }

    pub(super) fn is_by(&self, key: &[u8]) -> bool {
        let key = UnparsedPublicKey::new(&VERIFIER, key.get(KEY_HEAD_BYTES..).unwrap_or_default());
        key.verify(&self.covered, &self.signature).is_ok()
    }
}

/// An updater's key, with the name and data of its KEY record.
pub(crate) struct SigningKey {
    pub(crate) name: Owner,
    pub(crate) record: Vec<u8>,
    pub(crate) pair: Ed25519KeyPair,
}

impl SigningKey {
    /// Appends a signature. The same arguments always give the same bytes.
    pub(crate) fn sign(&self, message: &[u8], validity: RangeInclusive<u32>) -> Option<Vec<u8>> {
        let preamble = [
            &[0, 0, ED25519, 0, 0, 0, 0, 0][..],
            &validity.end().to_be_bytes(),
            &validity.start().to_be_bytes(),
            &key_tag(&self.record).to_be_bytes(),
            &self.name.wire(),
        ]
        .concat();
        let signature = self.pair.sign(&[&preamble, message].concat());
        let data = [&preamble, signature.as_ref()].concat();
        let length = (data.len() as u16).to_be_bytes();
        let mut signed = [message, &RECORD_HEAD, &length, &data].concat();
        count_additionals(&mut signed, 1).map(|()| signed)
    }
}

fn count_additionals(message: &mut [u8], change: i16) -> Option<()> {
    let count = message.get_mut(..HEADER_BYTES)?.last_chunk_mut()?;
    let changed = u16::from_be_bytes(*count).checked_add_signed(change)?;
    *count = changed.to_be_bytes();
    Some(())
}
