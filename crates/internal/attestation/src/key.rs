//! Ed25519 keys: a publisher's, and the one that a server keeps in memory.

use std::fmt;
use std::str::FromStr;

use rcgen::{KeyPair, PKCS_ED25519, SigningKey as _};
use ring::signature::{ED25519, UnparsedPublicKey};

use crate::codec::{hex, unhex};
use crate::error::Error;

/// A public key. It is written in hexadecimal.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct PublicKey(pub(crate) [u8; 32]);

impl PublicKey {
    pub(crate) fn as_bytes(&self) -> &[u8] {
        &self.0
    }

    pub(crate) fn has_signed(&self, label: &[u8], message: &[u8], signature: &[u8]) -> bool {
        let key = UnparsedPublicKey::new(&ED25519, self.0);
        key.verify(&[label, message].concat(), signature).is_ok()
    }
}

impl FromStr for PublicKey {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let key = unhex(text.trim()).and_then(|bytes| bytes.try_into().ok());
        key.map(Self)
            .ok_or("write the 64 hexadecimal digits that `pdns-attested publisher` prints")
    }
}

impl fmt::Display for PublicKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&hex(&self.0))
    }
}

/// A secret key.
#[derive(Debug)]
pub struct SigningKey(pub(crate) KeyPair);

impl SigningKey {
    /// A new one, from the system's randomness.
    pub fn generate() -> anyhow::Result<Self> {
        Ok(Self(KeyPair::generate_for(&PKCS_ED25519)?))
    }

    /// Reads PKCS #8 in PEM.
    pub fn from_pem(pem: &str) -> Result<Self, Error> {
        let pair = KeyPair::from_pem(pem)
            .ok()
            .filter(|pair| pair.algorithm() == &PKCS_ED25519);
        pair.map(Self).ok_or(Error::Malformed("the Ed25519 key"))
    }

    /// Writes PKCS #8 in PEM.
    pub fn to_pem(&self) -> String {
        self.0.serialize_pem()
    }

    /// Its public half.
    pub fn public(&self) -> PublicKey {
        let bytes = self.0.public_key_raw().try_into();
        PublicKey(bytes.expect("an Ed25519 key has 32 bytes"))
    }

    /// `label` keeps a signature from serving another purpose.
    pub(crate) fn sign(&self, label: &[u8], message: &[u8]) -> Vec<u8> {
        self.0
            .sign(&[label, message].concat())
            .expect("Ed25519 signs any message")
    }
}
