//! A snapshot on its way from the other members.

use tendermint_proto::v0_38::abci::RequestOfferSnapshot;

use crate::machine::{CHUNK_BYTES, FORMAT, MAX_SNAPSHOT_BYTES, Manifest, Snapshot};

pub(super) struct Restore {
    height: u64,
    manifest: Manifest,
    bytes: Vec<u8>,
    received: usize,
}

pub(super) enum Progress {
    Forged,
    Partial,
    Whole(Snapshot),
}

impl Restore {
    /// Accepts an offer only if it matches the app hash, which CometBFT has from a signed header.
    pub(super) fn begin(offer: RequestOfferSnapshot) -> Option<Self> {
        let snapshot = offer.snapshot?;
        let manifest = Manifest(snapshot.metadata.into());
        let is_sound = snapshot.format == u32::from(FORMAT)
            && offer.app_hash == manifest.root()[..]
            && snapshot.chunks as usize == manifest.chunks()
            && manifest.chunks() <= MAX_SNAPSHOT_BYTES / CHUNK_BYTES;
        is_sound.then_some(Self {
            height: snapshot.height,
            manifest,
            bytes: Vec::new(),
            received: 0,
        })
    }

    /// CometBFT hands the chunks over in order.
    pub(super) fn add(&mut self, chunk: &[u8]) -> Progress {
        if !self.manifest.vouches_for(self.received, chunk) {
            return Progress::Forged;
        }
        self.bytes.extend(chunk);
        self.received += 1;
        if self.received < self.manifest.chunks() {
            return Progress::Partial;
        }
        Progress::Whole(Snapshot::new(self.height, std::mem::take(&mut self.bytes)))
    }
}

#[cfg(test)]
mod tests {
    use tendermint_proto::v0_38::abci;

    use super::*;

    #[test]
    fn only_the_snapshot_that_the_app_hash_names_is_restored() {
        let real = Snapshot::new(7, vec![1; CHUNK_BYTES + 1]);
        let offer = |offered: &Snapshot| RequestOfferSnapshot {
            snapshot: Some(abci::Snapshot {
                height: 7,
                format: FORMAT.into(),
                chunks: 2,
                metadata: offered.manifest.0.clone().into(),
                ..Default::default()
            }),
            app_hash: real.manifest.root().to_vec().into(),
        };
        assert!(Restore::begin(offer(&Snapshot::new(7, vec![2; CHUNK_BYTES + 1]))).is_none());
        let mut restore = Restore::begin(offer(&real)).unwrap();
        assert!(matches!(restore.add(&[1; CHUNK_BYTES]), Progress::Partial));
        assert!(matches!(restore.add(&[2]), Progress::Forged));
        assert!(matches!(restore.add(&[1]), Progress::Whole(it) if it.bytes == real.bytes));
    }
}
