//! The entries of the most popular names, as one signed file that everyone fetches alike.
//!
//! A whole list is a change from the empty list, so both have one format.

mod columns;

use std::io::{Read, Write};

use flate2::Compression;
use flate2::bufread::DeflateDecoder;
use flate2::write::DeflateEncoder;

use crate::codec::{Reader, short_hash};
use crate::signature::Kind;
use crate::{Digest, Entry, Error, Salt, SigningKey, Timestamp, VerifyingKey};

/// The file's first byte.
const FORMAT: u8 = 2;

/// One version of the hot list.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct HotList {
    version: Timestamp,
    salt: Salt,
    /// Sorted by digest, without repeats.
    entries: Vec<Entry>,
}

impl HotList {
    /// Seconds between versions. A version is a time and a multiple of this, so that a resolver has
    /// no room to give one user a number of their own.
    pub const INTERVAL: u32 = 10;

    /// A list whose version is more seconds than this from the resolver's time is stale.
    pub const MAX_AGE: u32 = 300;

    /// The most that a list may take, packed or unpacked: what a client risks in memory.
    pub const MAX_BYTES: usize = 16 << 20;

    /// The version for `now`, holding as many of the first of `entries` as fit.
    pub fn new(now: Timestamp, salt: Salt, entries: impl IntoIterator<Item = Entry>) -> Self {
        // The other half is for the patches that may come with them.
        let (room, mut bytes) = (Self::MAX_BYTES / 2, 0);
        let fits = |entry: &Entry| {
            bytes += entry.as_bytes().len();
            bytes <= room
        };
        let mut entries: Vec<_> = entries.into_iter().take_while(fits).collect();
        entries.sort_by_key(Entry::digest);
        entries.dedup_by_key(|entry| entry.digest());
        let version = Timestamp::from_secs(now.as_secs() - now.as_secs() % Self::INTERVAL);
        Self {
            version,
            salt,
            entries,
        }
    }

    /// The time that numbers this version.
    pub fn version(&self) -> Timestamp {
        self.version
    }

    /// The salt of its digests.
    pub fn salt(&self) -> &Salt {
        &self.salt
    }

    /// Its entries, by digest.
    pub fn entries(&self) -> &[Entry] {
        &self.entries
    }

    /// The entry for `digest`, live or expired.
    pub fn find(&self, digest: &Digest) -> Option<&Entry> {
        let index = self.entries.binary_search_by_key(digest, Entry::digest);
        let index = index.ok()?;
        self.entries.get(index)
    }

    /// Whether it must be ignored at the resolver's time `now`.
    pub fn is_stale(&self, now: Timestamp) -> bool {
        now.as_secs().abs_diff(self.version.as_secs()) > Self::MAX_AGE
    }

    /// The signed, compressed file: the change from `base`, or without one the whole list.
    pub fn sign(&self, base: Option<&Self>, key: &SigningKey) -> Vec<u8> {
        let parts = columns::change(base.map_or(&[], Self::entries), &self.entries);
        let mut body = vec![FORMAT];
        body.extend(self.version.as_secs().to_be_bytes());
        body.extend(base.map_or(0, |base| base.version.as_secs()).to_be_bytes());
        body.extend(self.salt.as_bytes());
        body.extend(self.hash());
        let mut encoder = DeflateEncoder::new(body, Compression::default());
        // A flush ends a block, so that each part gets a code that suits it.
        let write = |part: &Vec<u8>| encoder.write_all(part).and_then(|()| encoder.flush());
        let written = parts.iter().try_for_each(write);
        let packed = written.and_then(|()| encoder.finish());
        let packed = packed.expect("writing to memory cannot fail");
        key.seal(Kind::HotList, packed)
    }

    /// Checks a signed file, and returns the list that it leads to from `held`.
    pub fn verify(bytes: &[u8], held: Option<&Self>, key: &VerifyingKey) -> Result<Self, Error> {
        let mut reader = Reader::new(key.check(Kind::HotList, bytes)?);
        match reader.u8()? {
            FORMAT => {}
            other => return Err(Error::Version(other.into())),
        }
        let version = Timestamp::from_secs(reader.u32()?);
        if !version.as_secs().is_multiple_of(Self::INTERVAL) {
            return Err(Error::Malformed("hot list's version"));
        }
        if held.is_some_and(|held| version < held.version) {
            return Err(Error::RolledBack);
        }
        let base: &[Entry] = match (reader.u32()?, held) {
            (0, _) => &[],
            (base, Some(held)) if base == held.version.as_secs() => &held.entries,
            _ => return Err(Error::OtherBase),
        };
        let (salt, hash) = (Salt::new(reader.array()?), reader.array()?);

        let mut change = Vec::new();
        let mut unpacker = DeflateDecoder::new(reader.rest()).take(Self::MAX_BYTES as u64 + 1);
        unpacker
            .read_to_end(&mut change)
            .map_err(|_| Error::Malformed("hot list"))?;
        if change.len() > Self::MAX_BYTES {
            return Err(Error::TooLarge("hot list"));
        }
        // Two nodes of a cluster may hold different entries under one version.
        let blame = |error| match base {
            [] => error,
            _ => Error::OtherBase,
        };
        let list = Self {
            version,
            salt,
            entries: apply(&change, base).map_err(blame)?,
        };
        (list.hash() == hash)
            .then_some(list)
            .ok_or_else(|| blame(Error::Malformed("hot list")))
    }

    fn hash(&self) -> [u8; 16] {
        short_hash(self.entries.iter().map(Entry::as_bytes))
    }
}

/// The list's entries after `change`, sorted.
fn apply(change: &[u8], base: &[Entry]) -> Result<Vec<Entry>, Error> {
    let mut reader = Reader::new(change);
    let mut entries = columns::apply(&mut reader, base)?;
    while !reader.is_empty() {
        entries.push(Entry::parse(Entry::frame(&mut reader)?.1)?);
    }
    let bytes = entries.iter().map(|entry| entry.as_bytes().len());
    if bytes.sum::<usize>() > HotList::MAX_BYTES {
        return Err(Error::TooLarge("hot list"));
    }
    entries.sort_by_key(Entry::digest);
    Ok(entries)
}
