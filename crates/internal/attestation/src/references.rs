//! A policy that a publisher has signed, offline. It stays text, so that anyone can read it.

use std::time::{Duration, SystemTime};

use serde::Deserialize;
use toml::Spanned;

use crate::codec::{hex, unhex};
use crate::error::Error;
use crate::key::{PublicKey, SigningKey};
use crate::policy::{self, Clause, Policy};

const WHAT: &str = "the publisher's file of references";
const LABEL: &[u8] = b"PDNS references 1\0";
/// How the first line begins. The signature on it covers the other lines.
const HEADER: &str = "# PDNS references 1, signed ";

/// References whose signature has been verified.
#[derive(Clone, Debug)]
pub struct References {
    number: u64,
    expires: SystemTime,
    policy: Policy,
    text: String,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Body {
    number: u64,
    expires: u64,
    #[serde(default)]
    accept: Vec<Spanned<Clause>>,
}

impl References {
    /// The most that their text may have.
    pub const MAX_BYTES: usize = policy::MAX_BYTES + 256;

    /// Signs `policy`. Later references must have a higher `number`.
    pub fn sign(
        policy: &Policy,
        number: u64,
        expires: SystemTime,
        key: &SigningKey,
    ) -> Result<Self, Error> {
        let body = format!(
            "number = {number}\nexpires = {}\n\n{policy}",
            seconds(expires)
        );
        Self::verify(&seal(&body, key), key.public(), SystemTime::UNIX_EPOCH)
    }

    /// Reads references that `publisher` signed, and that are in force at `now`.
    pub fn verify(text: &str, publisher: PublicKey, now: SystemTime) -> Result<Self, Error> {
        let rest = text.trim().strip_prefix(HEADER);
        let parts = rest.and_then(|rest| rest.split_once('\n'));
        let (signature, body) = parts.ok_or(Error::Malformed(WHAT))?;
        if !unhex(signature)
            .is_some_and(|signature| publisher.has_signed(LABEL, body.as_bytes(), &signature))
        {
            return Err(Error::Signature(WHAT));
        }
        let Body {
            number,
            expires,
            accept,
        } = policy::read_toml(body)?;
        let references = Self {
            number,
            expires: time(expires).ok_or(Error::Malformed(WHAT))?,
            policy: Policy::checked(accept, body)?,
            text: format!("{}\n", text.trim()),
        };
        references.check_time(now).map(|()| references)
    }

    /// Refuses them once they have expired.
    pub fn check_time(&self, now: SystemTime) -> Result<(), Error> {
        (now < self.expires)
            .then_some(())
            .ok_or(Error::Expired(WHAT))
    }

    /// Refuses them if later ones, with the number `seen`, are known.
    pub fn check_number(&self, seen: u64) -> Result<(), Error> {
        let (what, given) = (WHAT, self.number);
        (given >= seen)
            .then_some(())
            .ok_or(Error::RolledBack { what, seen, given })
    }

    /// Their place among the publisher's.
    pub fn number(&self) -> u64 {
        self.number
    }

    /// When they expire.
    pub fn expires(&self) -> SystemTime {
        self.expires
    }

    /// The servers that they accept.
    pub fn policy(&self) -> &Policy {
        &self.policy
    }

    /// The signed text.
    pub fn text(&self) -> &str {
        &self.text
    }
}

pub(crate) fn seal(body: &str, key: &SigningKey) -> String {
    let body = body.trim_end();
    let signature = hex(&key.sign(LABEL, body.as_bytes()));
    format!("{HEADER}{signature}\n{body}\n")
}

pub(crate) fn seconds(time: SystemTime) -> u64 {
    time.duration_since(SystemTime::UNIX_EPOCH)
        .map_or(0, |since| since.as_secs())
}

pub(crate) fn time(seconds: u64) -> Option<SystemTime> {
    SystemTime::UNIX_EPOCH.checked_add(Duration::from_secs(seconds))
}
