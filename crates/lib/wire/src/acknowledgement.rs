use hickory_proto::rr::Name;

use crate::codec::VERSION;
use crate::signature::{Kind, SIGNATURE_BYTES};
use crate::{BootId, Digest, Error, Layout, Salt, SigningKey, Slot, Timestamp, VerifyingKey};

/// The resolver's signed reply to a [`Push`](crate::Push): a promise to serve it, or a refusal.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Acknowledgement {
    /// The salt of `digest`, so that the promise can be read after the manifest has changed.
    pub salt: Salt,
    /// The digest of the pushed name.
    pub digest: Digest,
    /// The run of the resolver that took the push.
    pub boot: BootId,
    /// When it was signed.
    pub issued: Timestamp,
    /// The time by which every node serves the entry.
    pub served_by: Timestamp,
    /// What became of the push.
    pub outcome: Outcome,
}

/// What became of a push.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Outcome {
    /// The entry is served until this time.
    Stored(Timestamp),
    /// Nothing was stored.
    Refused(Refusal),
}

/// Why a push was refused.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Refusal {
    /// It did not validate, and the resolver's own lookup failed too.
    Unconfirmed = 1,
    /// The sender is over its rate.
    OverRate = 2,
    /// The entry is too large, or its slot has no room that it may take.
    NoRoom = 3,
    /// A reason that this release does not know.
    Other = 255,
}

/// Why a resolver did not serve an entry that it had promised.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Verdict {
    /// The resolver has started anew since the promise.
    Restarted,
    /// The slot was full, and states that it evicted an entry that would have lived as long.
    Evicted,
    /// The slot gives no reason: the resolver broke its promise.
    Dropped,
}

impl Acknowledgement {
    /// The size of the signed form.
    pub const BYTES: usize = 54 + SIGNATURE_BYTES;

    /// An acknowledgement of a push for `name`.
    pub fn new(
        salt: Salt,
        name: &Name,
        boot: BootId,
        issued: Timestamp,
        served_by: Timestamp,
        outcome: Outcome,
    ) -> Self {
        Self {
            salt,
            digest: salt.digest(name),
            boot,
            issued,
            served_by,
            outcome,
        }
    }

    /// The signed form.
    pub fn sign(&self, key: &SigningKey) -> Vec<u8> {
        let (code, expires) = match self.outcome {
            Outcome::Stored(expires) => (0, expires),
            Outcome::Refused(reason) => (reason as u8, Timestamp::default()),
        };
        let mut body = vec![VERSION];
        body.extend(self.salt.as_bytes());
        body.extend(self.digest.as_bytes());
        body.extend(self.boot.as_millis().to_be_bytes());
        for time in [self.issued, self.served_by, expires] {
            body.extend(time.as_secs().to_be_bytes());
        }
        body.push(code);
        key.seal(Kind::Acknowledgement, body)
    }

    /// Checks and reads the signed form.
    pub fn verify(bytes: &[u8], key: &VerifyingKey) -> Result<Self, Error> {
        let mut reader = key.open(Kind::Acknowledgement, bytes)?;
        let (salt, digest) = (Salt::new(reader.array()?), Digest::new(reader.array()?));
        let boot = BootId::from_millis(reader.u64()?);
        let mut time = || reader.u32().map(Timestamp::from_secs);
        let (issued, served_by, expires) = (time()?, time()?, time()?);
        let outcome = match reader.u8()? {
            0 => Outcome::Stored(expires),
            1 => Outcome::Refused(Refusal::Unconfirmed),
            2 => Outcome::Refused(Refusal::OverRate),
            3 => Outcome::Refused(Refusal::NoRoom),
            _ => Outcome::Refused(Refusal::Other),
        };
        reader.finish()?;
        Ok(Self {
            salt,
            digest,
            boot,
            issued,
            served_by,
            outcome,
        })
    }

    /// Whether it speaks of `name`.
    pub fn is_for(&self, name: &Name) -> bool {
        self.salt.digest(name) == self.digest
    }

    /// Checks a miss proof: that the signed `slot` lacks the entry for `name` that was promised.
    ///
    /// `layout` is the one that the slot was retrieved under. After a restart it may differ from the
    /// one that this acknowledgement was signed under, in its key too. The verdict rests on signed
    /// times alone, so it can be reached again offline.
    pub fn judge(&self, name: &Name, slot: &[u8], layout: &Layout) -> Result<Verdict, Error> {
        let digest = layout.digest(name);
        let slot = Slot::verify(slot, layout, layout.slot_of(&digest))?;
        let header = slot.header();
        let promised = match self.outcome {
            Outcome::Stored(expires) if self.is_for(name) && header.written < expires => expires,
            _ => return Err(Error::NoPromise),
        };
        // Nodes of one cluster have different boot ids, so a greater one alone is no restart.
        let restarted = header.boot > self.boot && header.boot.started() >= self.issued;
        if !restarted && header.written <= self.served_by {
            return Err(Error::StaleProof);
        }
        let entry = slot.find(&digest);
        if entry.is_some_and(|entry| entry.is_live(header.written)) {
            return Err(Error::ProofShowsHit);
        }
        Ok(match header.evicted >= promised {
            _ if restarted => Verdict::Restarted,
            true => Verdict::Evicted,
            false => Verdict::Dropped,
        })
    }
}
