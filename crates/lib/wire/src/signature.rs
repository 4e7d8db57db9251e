use ring::digest::{SHA256, digest};
use ring::signature::{ED25519, Ed25519KeyPair, KeyPair, UnparsedPublicKey};

use crate::Error;
use crate::codec::{Reader, byte_string};

pub(crate) const SIGNATURE_BYTES: usize = 64;

/// Keeps a signature on one kind of message from passing as another kind.
#[derive(Clone, Copy)]
pub(crate) enum Kind {
    Slot,
    Acknowledgement,
    HotList,
}

impl Kind {
    /// Ed25519 hashes its input twice with SHA-512, so it is given a hash and not a whole slot.
    fn signed_bytes(self, body: &[u8]) -> Vec<u8> {
        let prefix: &[u8] = match self {
            Self::Slot => b"pdns slot\0",
            Self::Acknowledgement => b"pdns acknowledgement\0",
            Self::HotList => b"pdns hot list\0",
        };
        [prefix, digest(&SHA256, body).as_ref()].concat()
    }
}

/// The resolver's Ed25519 key.
pub struct SigningKey(Ed25519KeyPair);

impl SigningKey {
    /// The key for 32 secret, random bytes.
    pub fn from_seed(seed: &[u8; 32]) -> Self {
        Self(Ed25519KeyPair::from_seed_unchecked(seed).expect("any 32 bytes are a seed"))
    }

    /// The public half, which the manifest carries.
    pub fn verifying_key(&self) -> VerifyingKey {
        let bytes = self.0.public_key().as_ref().try_into();
        VerifyingKey(bytes.expect("an Ed25519 key has 32 bytes"))
    }

    /// Appends the signature to the body.
    pub(crate) fn seal(&self, kind: Kind, mut body: Vec<u8>) -> Vec<u8> {
        let signature = self.0.sign(&kind.signed_bytes(&body));
        body.extend_from_slice(signature.as_ref());
        body
    }
}

impl std::fmt::Debug for SigningKey {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "SigningKey(for {})", self.verifying_key())
    }
}

byte_string! {
    /// The public key that checks a resolver's slots, acknowledgements and hot lists.
    VerifyingKey, 32
}

impl VerifyingKey {
    /// Checks the trailing signature and starts reading the body, after its version.
    pub(crate) fn open<'a>(&self, kind: Kind, sealed: &'a [u8]) -> Result<Reader<'a>, Error> {
        Reader::versioned(self.check(kind, sealed)?)
    }

    /// The body, if the signature after it is good.
    pub(crate) fn check<'a>(&self, kind: Kind, sealed: &'a [u8]) -> Result<&'a [u8], Error> {
        let (body, signature) = sealed
            .split_last_chunk::<SIGNATURE_BYTES>()
            .ok_or(Error::Truncated)?;
        UnparsedPublicKey::new(&ED25519, &self.0)
            .verify(&kind.signed_bytes(body), signature)
            .map_err(|_| Error::Signature)?;
        Ok(body)
    }
}
