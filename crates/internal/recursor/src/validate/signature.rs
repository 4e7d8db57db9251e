//! One record set against its RRSIGs (RFC 4035 §5.3).

use std::ops::RangeInclusive;
use std::sync::atomic::{AtomicU64, Ordering};

use hickory_proto::dnssec::rdata::{DNSKEY, DNSSECRData, DS, RRSIG, SigInput};
use hickory_proto::dnssec::{Algorithm, PublicKey, Verifier};
use hickory_proto::rr::{Name, RData, Record};
use pdns_dns::canonical;

use crate::Reason;
use crate::hop::{MAX_TTL, signature};
use crate::labels::wildcard;
use crate::work::Budget;

/// A rollover of algorithms among several signers stays far below it.
const MAX_KEYS: usize = 32;
/// The RSA keys that ring checks signatures with: 1,024 to 8,192 bits, and an exponent below 2^33.
const RSA_MODULUS_BYTES: RangeInclusive<usize> = 128..=1024;
const RSA_EXPONENT_BITS: usize = 33;
/// Failed checks of one set. Honest key tags seldom collide.
const MAX_FAILURES: usize = 8;
/// Clocks may be off by a tenth of a signature's lifetime, within these bounds: enough for a wrong
/// time zone.
const SKEW_SECONDS: (i64, i64) = (3600, 86_400);

#[derive(Clone, Debug)]
pub(crate) struct Key {
    pub(super) tag: u16,
    pub(super) dnskey: DNSKEY,
}

impl Key {
    pub(super) fn new(dnskey: DNSKEY) -> Option<Self> {
        let tag = dnskey.calculate_key_tag().ok()?;
        Some(Self { tag, dnskey })
    }

    /// The zone keys among `records`, revoked ones too.
    pub(super) fn all(records: &[Record]) -> impl Iterator<Item = Self> {
        let keys = records.iter().filter_map(|record| match &record.data {
            RData::DNSSEC(DNSSECRData::DNSKEY(key)) => Some(key),
            _ => None,
        });
        let keys = keys.filter(|key| key.zone_key() && key.algorithm().is_supported());
        keys.cloned().filter_map(Self::new).take(MAX_KEYS)
    }

    /// Whether we can check its signatures.
    #[expect(deprecated, reason = "zones are still signed with SHA-1")]
    pub(super) fn is_usable(&self) -> bool {
        use Algorithm::{RSASHA1, RSASHA1NSEC3SHA1, RSASHA256, RSASHA512};
        match self.dnskey.algorithm() {
            RSASHA1 | RSASHA1NSEC3SHA1 | RSASHA256 | RSASHA512 => {
                is_usable_rsa(self.dnskey.public_key().public_bytes())
            }
            other => other.is_supported(),
        }
    }

    fn made(&self, input: &SigInput) -> bool {
        self.tag == input.key_tag && self.dnskey.algorithm() == input.algorithm
    }

    pub(super) fn matches(&self, zone: &Name, ds: &DS) -> bool {
        ds.key_tag() == self.tag
            && ds.algorithm() == self.dnskey.algorithm()
            && ds.covers(zone, &self.dnskey).unwrap_or(false)
    }
}

pub(super) fn is_supported(ds: &DS) -> bool {
    ds.algorithm().is_supported() && ds.digest_type().is_supported()
}

/// RFC 3110 §2: the exponent's length, the exponent, the modulus.
fn is_usable_rsa(key: &[u8]) -> bool {
    let parts = key
        .split_first()
        .and_then(|(&length, rest)| rest.split_at_checked(length.into()));
    parts.is_some_and(|(exponent, modulus)| {
        let bits = (exponent.first()).map(|top| 8 * exponent.len() - top.leading_zeros() as usize);
        bits.is_some_and(|bits| bits <= RSA_EXPONENT_BITS)
            && RSA_MODULUS_BYTES.contains(&modulus.len())
    })
}

#[derive(Debug)]
pub(crate) struct ZoneKeys {
    pub(super) zone: Name,
    pub(super) keys: Vec<Key>,
}

impl ZoneKeys {
    pub(super) fn new(zone: &Name, records: &[Record]) -> Self {
        let keys = Key::all(records).filter(|key| !key.dnskey.revoke());
        let (zone, keys) = (zone.clone(), keys.collect());
        Self { zone, keys }
    }

    /// Whether `signature` names one of these keys that we cannot use.
    pub(super) fn cannot_check(&self, signature: &RRSIG) -> bool {
        let input = signature.input();
        input.signer_name == self.zone
            && (self.keys.iter()).any(|key| key.made(input) && !key.is_usable())
    }

    pub(super) fn heap_bytes(&self) -> usize {
        let size = |key: &Key| size_of::<Key>() + key.dnskey.public_key().public_bytes().len();
        size_of::<Self>() + self.keys.iter().map(size).sum::<usize>()
    }
}

pub(super) struct Verified {
    pub(super) ttl: u32,
    /// If a wildcard made the set, the number of labels beside its `*`.
    pub(super) wildcard_parent: Option<usize>,
}

#[derive(Clone, Copy)]
pub(super) struct Checker<'a> {
    /// `None` leaves the signatures' dates unchecked.
    pub(super) now: Option<u64>,
    /// Whether `now` is only a time that is known to have come.
    pub(super) is_floor: bool,
    /// The latest time that the root's signatures show to have come.
    pub(super) proven_time: &'a AtomicU64,
    pub(super) budget: &'a Budget,
}

impl Checker<'_> {
    /// Whether the clock is unset, or provably behind. Setting it takes a lookup, so signatures
    /// from its future are then accepted. Expired ones are not, or this would allow replays.
    pub(super) fn is_clock_behind(self) -> bool {
        let proven = self.proven_time.load(Ordering::Relaxed);
        self.is_floor || self.now.is_none_or(|now| now < proven)
    }

    /// Verifies the set in `section` that `member` belongs to. One good signature is enough.
    pub(super) fn verify(
        self,
        section: &[Record],
        member: &Record,
        zone: &Name,
        keys: &[Key],
    ) -> Result<Verified, Reason> {
        let (owner, kind) = (&member.name, member.record_type());
        let owned = || section.iter().filter(|record| record.name == *owner);
        let mut data = owned()
            .filter(|record| record.record_type() == kind)
            .map(canonical::data)
            .collect::<Option<Vec<_>>>()
            .ok_or(Reason::BadSignature)?;
        data.sort_unstable();
        data.dedup();

        let (mut reason, mut failures) = (Reason::SignatureMissing, 0);
        for signature in owned().filter_map(signature) {
            let input = signature.input();
            let labels_fit = (zone.num_labels()..=owner.num_labels()).contains(&input.num_labels);
            if input.type_covered != kind
                || input.signer_name != *zone
                || !zone.zone_of(owner)
                || !labels_fit
            {
                continue;
            }
            if reason == Reason::SignatureMissing {
                reason = Reason::KeyMissing;
            }
            for key in keys.iter().filter(|key| key.made(input)) {
                let lifetime = match self.now.map_or(Ok(MAX_TTL), |now| lifetime(input, now)) {
                    Ok(lifetime) => lifetime,
                    Err(Reason::SignatureNotYetValid)
                        if zone.is_root() || self.is_clock_behind() =>
                    {
                        MAX_TTL
                    }
                    Err(untimely) => {
                        reason = untimely;
                        continue;
                    }
                };
                self.budget.signature_checks.spend()?;
                if signed_bytes(owner, input, &data)
                    .is_some_and(|bytes| key.dnskey.verify(&bytes, signature.sig()).is_ok())
                {
                    if zone.is_root() {
                        let inception = u64::from(input.sig_inception.get());
                        let proven = inception.saturating_sub(SKEW_SECONDS.0.unsigned_abs());
                        self.proven_time.fetch_max(proven, Ordering::Relaxed);
                    }
                    let wildcard_parent =
                        (input.num_labels < owner.num_labels()).then_some(input.num_labels.into());
                    return Ok(Verified {
                        ttl: lifetime.min(input.original_ttl),
                        wildcard_parent,
                    });
                }
                reason = Reason::BadSignature;
                failures += 1;
                if failures == MAX_FAILURES {
                    return Err(reason);
                }
            }
        }
        Err(reason)
    }
}

/// The seconds that a signature still holds. Its times are serial numbers (RFC 4034 §3.1.5).
fn lifetime(input: &SigInput, now: u64) -> Result<u32, Reason> {
    let from_now = |time: u32| i64::from(time.wrapping_sub(now as u32).cast_signed());
    let begins = from_now(input.sig_inception.get());
    let ends = from_now(input.sig_expiration.get());
    let skew = ((ends - begins) / 10).clamp(SKEW_SECONDS.0, SKEW_SECONDS.1);
    if ends < -skew || ends < begins {
        Err(Reason::SignatureExpired)
    } else if begins > skew {
        Err(Reason::SignatureNotYetValid)
    } else {
        Ok(ends.clamp(0, MAX_TTL.into()) as u32)
    }
}

/// RFC 4034 §3.1.8.1. hickory's own version neither removes duplicates nor knows the older types.
fn signed_bytes(owner: &Name, input: &SigInput, data: &[Vec<u8>]) -> Option<Vec<u8>> {
    let owner = match input.num_labels < owner.num_labels() {
        true => wildcard(&owner.trim_to(input.num_labels.into()))?,
        false => owner.clone(),
    };
    let owner = canonical::bytes(&owner.to_lowercase())?;
    let records = canonical::set(&owner, input.type_covered.into(), input.original_ttl, data)?;
    Some([canonical::bytes(input)?, records].concat())
}
