//! A member's one secret, and the keys that are derived from it (RFC 5869).

use hpke::kem::X25519HkdfSha256;
use hpke::{Kem, Serializable};
use ring::hkdf::{HKDF_SHA256, Salt};
use ring::signature::{Ed25519KeyPair, KeyPair};
use zeroize::Zeroizing;

use crate::machine::MemberKey;

#[derive(Clone)]
pub(crate) struct Identity(pub(crate) Zeroizing<[u8; 32]>);

/// Its number goes into the derivation.
#[derive(Clone, Copy)]
pub(crate) enum Purpose {
    Validator = 0,
    Node = 1,
    Statements = 2,
    Sealing = 3,
    Polynomial = 4,
}

impl Identity {
    pub(crate) fn public(&self) -> MemberKey {
        let public = |purpose| {
            let mut key = [0; 32];
            key.copy_from_slice(self.pair(purpose).public_key().as_ref());
            key
        };
        let sealing = X25519HkdfSha256::sk_to_pk(&self.sealing());
        MemberKey {
            validator: public(Purpose::Validator),
            node: public(Purpose::Node),
            statements: public(Purpose::Statements),
            sealing: sealing.to_bytes().into(),
        }
    }

    pub(crate) fn seed(&self, purpose: Purpose, context: &[u8]) -> Zeroizing<[u8; 32]> {
        let root = Salt::new(HKDF_SHA256, b"pdns-zone member 1").extract(&*self.0);
        let (info, mut seed) = ([&[purpose as u8], context], Zeroizing::new([0; 32]));
        let expanded = root.expand(&info, HKDF_SHA256);
        let filled = expanded.and_then(|it| it.fill(&mut *seed));
        filled.expect("the length is that of the hash");
        seed
    }

    pub(crate) fn pair(&self, purpose: Purpose) -> Ed25519KeyPair {
        Ed25519KeyPair::from_seed_unchecked(&*self.seed(purpose, &[])).expect("any seed will do")
    }

    pub(super) fn sealing(&self) -> <X25519HkdfSha256 as Kem>::PrivateKey {
        X25519HkdfSha256::derive_keypair(&*self.seed(Purpose::Sealing, &[])).0
    }
}
