use hickory_proto::rr::Name;

use crate::codec::{byte_string, short_hash, wire_name};
use crate::{Error, VerifyingKey};

/// Ids of parameter sets are short words. The limit keeps a resolver's text out of a client's log.
const MAX_PARAMETER_SET_BYTES: usize = 64;

byte_string! {
    /// Public random bytes that make one resolver's placement of names differ from another's.
    Salt, 16
}

byte_string! {
    /// Stands for a name in the cache. Anyone who guesses the name can confirm it, so on a user's
    /// machine a digest is as private as the name.
    Digest, 16
}

byte_string! {
    /// The hash of a [`Layout`].
    LayoutId, 16
}

/// The place of a slot in its cache. On a user's machine it is a secret.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct SlotIndex(pub u32);

impl Salt {
    /// The digest of `name`, whatever its letter case.
    pub fn digest(&self, name: &Name) -> Digest {
        self.digest_wire(&wire_name(name))
    }

    pub(crate) fn digest_wire(&self, name: &[u8]) -> Digest {
        Digest(short_hash([b"pdns name\0".as_slice(), &self.0, name]))
    }
}

/// What a client must know to query a cache and check the result.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Layout {
    parameter_set: String,
    slots: u32,
    salt: Salt,
    verifying_key: VerifyingKey,
    id: LayoutId,
}

impl Layout {
    /// A layout of at least one slot. Whether the parameter set exists is the PIR library's to say.
    pub fn new(
        parameter_set: &str,
        slots: u32,
        salt: Salt,
        verifying_key: VerifyingKey,
    ) -> Result<Self, Error> {
        if !(1..=MAX_PARAMETER_SET_BYTES).contains(&parameter_set.len())
            || !parameter_set.bytes().all(|byte| byte.is_ascii_graphic())
        {
            return Err(Error::Malformed("parameter set's id"));
        }
        if slots == 0 {
            return Err(Error::Malformed("number of slots"));
        }
        let id = LayoutId(short_hash([
            b"pdns layout\0".as_slice(),
            &slots.to_be_bytes(),
            salt.as_bytes(),
            verifying_key.as_bytes(),
            parameter_set.as_bytes(),
        ]));
        Ok(Self {
            parameter_set: parameter_set.to_owned(),
            slots,
            salt,
            verifying_key,
            id,
        })
    }

    /// The id of the PIR parameter set.
    pub fn parameter_set(&self) -> &str {
        &self.parameter_set
    }

    /// How many slots the cache has.
    pub fn slots(&self) -> u32 {
        self.slots
    }

    /// The salt of its digests.
    pub fn salt(&self) -> &Salt {
        &self.salt
    }

    /// The key that its slots are signed with.
    pub fn verifying_key(&self) -> &VerifyingKey {
        &self.verifying_key
    }

    /// The hash of all the above.
    pub fn id(&self) -> LayoutId {
        self.id
    }

    /// The digest of `name` in this cache.
    pub fn digest(&self, name: &Name) -> Digest {
        self.salt.digest(name)
    }

    /// The index of the slot that holds `digest`.
    pub fn slot_of(&self, digest: &Digest) -> SlotIndex {
        SlotIndex((u128::from_be_bytes(digest.0) % u128::from(self.slots)) as u32)
    }
}
