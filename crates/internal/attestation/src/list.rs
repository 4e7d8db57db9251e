//! What the attestation service gives everyone: the publisher's references, and its own verdicts.
//!
//! The service signs it with its attested key. The references say which services are to be
//! believed, so the publisher's key is all that a client needs to know.

use std::time::{Duration, SystemTime};

use pdns_wire::Error as Flaw;

use crate::claims::Role;
use crate::codec::{field, read, read_hashes};
use crate::error::Error;
use crate::evidence::{Identity, Testimony};
use crate::key::{PublicKey, SigningKey};
use crate::references::{References, seconds, time};

const WHAT: &str = "the service's list";
const VERSION: u8 = 1;
const LABEL: &[u8] = b"PDNS list 1\0";

/// A list that has been verified.
#[derive(Clone, Debug)]
pub struct List {
    service: PublicKey,
    number: u64,
    expires: SystemTime,
    verdicts: Vec<[u8; 32]>,
    references: References,
}

impl List {
    /// The longest that a list is believed. A verdict stands in for fresh evidence, so it is short.
    pub const MAX_LIFETIME: Duration = Duration::from_secs(600);
    /// The most servers that a list vouches for.
    pub const MAX_VERDICTS: usize = 1024;
    pub(crate) const MAX_BYTES: usize = References::MAX_BYTES + 32 * Self::MAX_VERDICTS + 256;

    /// A list that vouches for `passed`. A service's later lists must have higher numbers.
    pub fn sign(
        references: &References,
        passed: &[Identity],
        number: u64,
        expires: SystemTime,
        key: &SigningKey,
    ) -> Vec<u8> {
        let passed = passed.iter().take(Self::MAX_VERDICTS);
        let verdicts = Vec::from_iter(passed.flat_map(Identity::digest));
        let numbers = [number, seconds(expires)].map(u64::to_be_bytes);
        let text = references.text().as_bytes();
        let body = [numbers.as_flattened(), &field(&verdicts), text].concat();
        seal(&body, key)
    }

    /// Reads a list that is in force at `now`, from a `service` that `publisher` accepts.
    pub fn verify(
        bytes: &[u8],
        service: &Testimony,
        publisher: PublicKey,
        now: SystemTime,
    ) -> Result<Self, Error> {
        let list = Self::read(bytes, service.identity.key, publisher, now)?;
        service.identity.claims.check_role(Role::Service)?;
        list.references.policy().judge(service)?;
        Ok(list)
    }

    pub(crate) fn read(
        bytes: &[u8],
        service: PublicKey,
        publisher: PublicKey,
        now: SystemTime,
    ) -> Result<Self, Error> {
        let (signature, body) = read(bytes, WHAT, |reader| match reader.u8()? {
            VERSION => Ok((reader.take(64)?, reader.rest())),
            other => Err(Flaw::Version(other.into())),
        })?;
        if !service.has_signed(LABEL, body, signature) {
            return Err(Error::Signature(WHAT));
        }
        let (number, expires, verdicts, text) = read(body, WHAT, |it| {
            Ok((it.u64()?, it.u64()?, read_hashes(it)?, it.rest()))
        })?;
        let (Some(expires), Ok(text)) = (time(expires), str::from_utf8(text)) else {
            return Err(Error::Malformed(WHAT));
        };
        let references = References::verify(text, publisher, now)?;
        // The service's host sets its clock, so ours bounds the lifetime too.
        let expires = expires
            .min(references.expires())
            .min(now + Self::MAX_LIFETIME);
        let list = Self {
            service,
            number,
            expires,
            verdicts,
            references,
        };
        list.check_time(now).map(|()| list)
    }

    /// Refuses it once it has expired.
    pub fn check_time(&self, now: SystemTime) -> Result<(), Error> {
        let left = self.expires.duration_since(now).unwrap_or_default();
        // Twice the lifetime means that the clock has been set back.
        let is_current = !left.is_zero() && left < 2 * Self::MAX_LIFETIME;
        is_current.then_some(()).ok_or(Error::Expired(WHAT))
    }

    /// Refuses it if it is older than `earlier`. A service that restarts has a new key, and counts anew.
    pub fn check_follows(&self, earlier: &Self) -> Result<(), Error> {
        let (what, seen, given) = (WHAT, earlier.number, self.number);
        if self.service == earlier.service && given < seen {
            return Err(Error::RolledBack { what, seen, given });
        }
        self.references.check_number(earlier.references.number())
    }

    /// Whether the service has itself found that the references accept this server.
    pub fn vouches_for(&self, identity: &Identity) -> bool {
        self.verdicts.contains(&identity.digest())
    }

    /// The publisher's references.
    pub fn references(&self) -> &References {
        &self.references
    }

    pub(crate) fn expires(&self) -> SystemTime {
        self.expires
    }
}

pub(crate) fn seal(body: &[u8], key: &SigningKey) -> Vec<u8> {
    [&[VERSION], &key.sign(LABEL, body)[..], body].concat()
}
