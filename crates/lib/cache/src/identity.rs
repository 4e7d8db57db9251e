use pdns_wire::{Salt, SigningKey};
use zeroize::Zeroizing;

/// A cache's salt and secret signing key. Keep it, and entries and clients outlive a restart.
#[derive(Clone, PartialEq, Eq)]
pub struct Identity {
    salt: Salt,
    seed: Zeroizing<[u8; 32]>,
}

impl Identity {
    /// A new, random identity.
    pub fn generate() -> Self {
        Self {
            salt: Salt::new(rand::random()),
            seed: Zeroizing::new(rand::random()),
        }
    }

    /// Reads what [`to_bytes`](Self::to_bytes) wrote.
    pub fn from_bytes(bytes: &[u8]) -> Option<Self> {
        let (salt, seed) = bytes.split_first_chunk()?;
        Some(Self {
            salt: Salt::new(*salt),
            seed: Zeroizing::new(seed.try_into().ok()?),
        })
    }

    /// The salt and then the secret: 48 bytes.
    pub fn to_bytes(&self) -> Zeroizing<Vec<u8>> {
        Zeroizing::new([&self.salt.as_bytes()[..], &self.seed[..]].concat())
    }

    /// The public salt.
    pub fn salt(&self) -> Salt {
        self.salt
    }

    /// The key that signs slots, acknowledgements and hot lists.
    pub fn signing_key(&self) -> SigningKey {
        SigningKey::from_seed(&self.seed)
    }
}

impl std::fmt::Debug for Identity {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Identity")
            .field("salt", &self.salt)
            .finish_non_exhaustive()
    }
}
