//! The whole state as bytes, for a restart and for a replica that is far behind.

use crate::zone::dnssec::sha256;

/// The version of these bytes, and of the rules that they evolve by.
pub(crate) const FORMAT: u8 = 1;
/// CometBFT carries chunks of up to 16 MB, and waits ten seconds for one.
pub(crate) const CHUNK_BYTES: usize = if cfg!(test) { 1 << 10 } else { 1 << 20 };
/// Four times the zone's greatest weight: long names count twice, and so does a draft.
pub(crate) const MAX_SNAPSHOT_BYTES: usize = 1 << 30;
const DIGEST_BYTES: usize = 32;

pub(crate) struct Snapshot {
    pub(crate) height: u64,
    pub(crate) bytes: Vec<u8>,
    pub(crate) manifest: Manifest,
}

impl Snapshot {
    pub(crate) fn new(height: u64, bytes: Vec<u8>) -> Self {
        let digests = bytes.chunks(CHUNK_BYTES).flat_map(sha256);
        Self {
            height,
            manifest: Manifest(digests.collect()),
            bytes,
        }
    }
}

/// The digest of each chunk, so that the sender of a bad one is known at once.
#[derive(Clone)]
pub(crate) struct Manifest(pub(crate) Vec<u8>);

impl Manifest {
    /// What CometBFT calls the app hash, and has a quorum sign in each block's header.
    pub(crate) fn root(&self) -> [u8; DIGEST_BYTES] {
        sha256(&self.0)
    }

    pub(crate) fn chunks(&self) -> usize {
        self.0.len() / DIGEST_BYTES
    }

    pub(crate) fn vouches_for(&self, index: usize, chunk: &[u8]) -> bool {
        self.0.chunks(DIGEST_BYTES).nth(index) == Some(&sha256(chunk))
    }
}
