//! What one name holds, and the rules for it.

use std::collections::BTreeMap;

use hickory_proto::rr::rdata::NULL;
use hickory_proto::rr::{RData, Record};
use pdns_dns::{canonical, zonefile};
use serde::{Deserialize, Serialize};

use super::owner::Owner;

/// The types that have rules of their own.
pub(crate) mod kind {
    pub(crate) const NS: u16 = 2;
    pub(crate) const CNAME: u16 = 5;
    pub(crate) const SOA: u16 = 6;
    pub(crate) const SIG: u16 = 24;
    pub(crate) const KEY: u16 = 25;
    pub(crate) const DNAME: u16 = 39;
    pub(crate) const DS: u16 = 43;
    pub(crate) const RRSIG: u16 = 46;
    pub(crate) const NSEC: u16 = 47;
    pub(crate) const DNSKEY: u16 = 48;
    pub(crate) const ANY: u16 = 255;

    /// Whether only a signer can make it: those above, NSEC3, NSEC3PARAM and ZONEMD, and the
    /// obsolete SIG, NXT and A6, whose names would need a canonical form.
    pub(crate) fn is_reserved(kind: u16) -> bool {
        matches!(kind, RRSIG | NSEC | DNSKEY | 50 | 51 | 63 | SIG | 30 | 38)
    }

    /// Whether it is for messages, not zones (RFC 6895 §3.1).
    pub(crate) fn is_meta(kind: u16) -> bool {
        matches!(kind, 0 | 41 | 128..=255)
    }
}

/// With its signature and a denial, such a set still fits in one message.
const MAX_SET_BYTES: usize = 32 << 10;
/// RFC 2181 §8.
const MAX_TTL: u32 = i32::MAX as u32;
/// A record's type, class, TTL and length, and the longest name.
const RECORD_OVERHEAD: usize = 10 + 255;
/// About what a set's signature and its name's NSEC record take.
const SET_OVERHEAD: usize = 400;
/// An SOA record ends with five numbers, from its serial to its minimum.
const SOA_NUMBERS_BYTES: usize = 20;

/// A record of class IN, with its data in canonical form.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Rr {
    pub(crate) owner: Owner,
    pub(crate) kind: u16,
    pub(crate) ttl: u32,
    pub(crate) data: Vec<u8>,
}

/// Why a record has no place in the zone.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Flaw {
    Outside,
    Malformed,
    Reserved,
    Misplaced,
}

impl Rr {
    pub(crate) fn check(&self, apex: &Owner) -> Result<(), Flaw> {
        let is_sound = !kind::is_meta(self.kind)
            && self.ttl <= MAX_TTL
            && zonefile::is_well_formed(self.kind.into(), &self.data);
        match self.kind {
            _ if !self.owner.is_within(apex) => Err(Flaw::Outside),
            _ if !is_sound => Err(Flaw::Malformed),
            it if kind::is_reserved(it) => Err(Flaw::Reserved),
            kind::DS if self.owner == *apex => Err(Flaw::Misplaced),
            // RFC 4592 §4.2 and §4.4.
            kind::NS | kind::DNAME if self.owner.is_wildcard() => Err(Flaw::Misplaced),
            _ => Ok(()),
        }
    }

    /// The most bytes that it takes in a message.
    pub(crate) fn size(&self) -> usize {
        RECORD_OVERHEAD + self.data.len()
    }

    /// A record that is written with exactly the bytes that were signed.
    pub(crate) fn to_record(&self) -> Record {
        let (code, mut rdata) = (self.kind.into(), NULL::new());
        rdata.anything.clone_from(&self.data);
        Record::from_rdata(self.owner.name(), self.ttl, RData::Unknown { code, rdata })
    }
}

impl From<&Record> for Rr {
    fn from(record: &Record) -> Self {
        Self {
            owner: (&record.name).into(),
            kind: record.record_type().into(),
            ttl: record.ttl,
            data: canonical::data(record).unwrap_or_default(),
        }
    }
}

/// The records of one name and type.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct RrSet {
    pub(crate) ttl: u32,
    /// In canonical order.
    pub(crate) data: Vec<Vec<u8>>,
    /// The data of its RRSIG record.
    pub(super) signature: Option<Vec<u8>>,
}

impl RrSet {
    pub(crate) fn single(ttl: u32, data: Vec<u8>) -> Self {
        Self {
            ttl,
            data: vec![data],
            signature: None,
        }
    }

    pub(crate) fn insert(&mut self, data: Vec<u8>) {
        if let Err(place) = self.data.binary_search(&data) {
            self.data.insert(place, data);
        }
    }

    pub(crate) fn is_too_large(&self) -> bool {
        self.data.iter().map(|data| 12 + data.len()).sum::<usize>() > MAX_SET_BYTES
    }

    /// Whether a signature on one is good for the other.
    pub(super) fn has_same_records(&self, other: &Self) -> bool {
        (self.ttl, &self.data) == (other.ttl, &other.data)
    }

    /// Its records, and then its signature.
    pub(crate) fn records(&self, owner: &Owner, kind: u16) -> impl Iterator<Item = Rr> {
        let signature = self.signature.iter().map(|data| (kind::RRSIG, data));
        let all = self.data.iter().map(move |data| (kind, data));
        all.chain(signature).map(|(kind, data)| Rr {
            owner: owner.clone(),
            kind,
            ttl: self.ttl,
            data: data.clone(),
        })
    }
}

/// A name's sets, by type.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Node(pub(crate) BTreeMap<u16, RrSet>);

impl Node {
    pub(crate) fn has(&self, kind: u16) -> bool {
        self.0.contains_key(&kind)
    }

    /// Whether it holds more than an NSEC record.
    pub(crate) fn is_in_use(&self) -> bool {
        self.0.keys().any(|&it| it != kind::NSEC)
    }

    /// Whether a record of this type would share its name with an alias (RFC 4035 §2.5).
    pub(crate) fn clashes_with(&self, new: u16) -> bool {
        let is_other = |it| !matches!(it, kind::CNAME | kind::NSEC | kind::KEY);
        match new {
            kind::CNAME => self.0.keys().any(|&it| is_other(it)),
            _ => is_other(new) && self.has(kind::CNAME),
        }
    }

    pub(crate) fn records(&self, owner: &Owner) -> impl Iterator<Item = Rr> {
        self.0.iter().flat_map(|(&it, set)| set.records(owner, it))
    }

    /// What it counts toward the zone's limit. Signing does not change that.
    pub(crate) fn weight(&self) -> usize {
        let own = self.0.iter().filter(|(it, _)| **it != kind::NSEC);
        own.map(|(_, set)| SET_OVERHEAD + set.data.iter().map(|it| 32 + it.len()).sum::<usize>())
            .sum()
    }
}

/// The serial in an SOA record's data.
pub(crate) fn serial(soa: &[u8]) -> u32 {
    let numbers = soa.last_chunk::<SOA_NUMBERS_BYTES>();
    numbers.map_or(0, |&[a, b, c, d, ..]| u32::from_be_bytes([a, b, c, d]))
}

/// How long a denial lasts, given the SOA record's TTL and data (RFC 2308 §3).
pub(super) fn negative_ttl(ttl: u32, soa: &[u8]) -> u32 {
    ttl.min(soa.last_chunk().copied().map_or(0, u32::from_be_bytes))
}

pub(super) fn set_serial(soa: &mut [u8], serial: u32) {
    if let Some(numbers) = soa.last_chunk_mut::<SOA_NUMBERS_BYTES>() {
        numbers[..4].copy_from_slice(&serial.to_be_bytes());
    }
}

/// Whether serial `a` comes after `b` (RFC 1982).
pub(crate) fn is_later(a: u32, b: u32) -> bool {
    a.wrapping_sub(b).cast_signed() > 0
}
