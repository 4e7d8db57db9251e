use crate::codec::{Reader, VERSION};
use crate::signature::{Kind, SIGNATURE_BYTES};
use crate::{BootId, Digest, Entry, Error, Layout, LayoutId, SigningKey, SlotIndex, Timestamp};

/// What the resolver states about a slot, beside its entries.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct SlotHeader {
    /// The cache that it belongs to.
    pub layout: LayoutId,
    /// Its place there.
    pub index: SlotIndex,
    /// The run of the resolver that wrote it.
    pub boot: BootId,
    /// When it was written.
    pub written: Timestamp,
    /// The latest expiry of any entry that it has evicted in this run.
    pub evicted: Timestamp,
}

impl SlotHeader {
    /// A header with the given fields.
    pub fn new(
        layout: LayoutId,
        index: SlotIndex,
        boot: BootId,
        written: Timestamp,
        evicted: Timestamp,
    ) -> Self {
        Self {
            layout,
            index,
            boot,
            written,
            evicted,
        }
    }

    /// The signed slot that holds `entries`, which are [`Entry::as_bytes`] one after another.
    pub fn sign(&self, entries: &[u8], key: &SigningKey) -> Vec<u8> {
        let mut body = Vec::with_capacity(Slot::OVERHEAD_BYTES + entries.len());
        body.push(VERSION);
        body.extend(self.layout.as_bytes());
        body.extend(self.index.0.to_be_bytes());
        body.extend(self.boot.as_millis().to_be_bytes());
        body.extend(self.written.as_secs().to_be_bytes());
        body.extend(self.evicted.as_secs().to_be_bytes());
        body.extend_from_slice(entries);
        key.seal(Kind::Slot, body)
    }
}

/// A slot whose signature, layout and index have been checked.
#[derive(Clone, Debug)]
pub struct Slot<'a> {
    header: SlotHeader,
    entries: Vec<(Digest, &'a [u8])>,
}

impl<'a> Slot<'a> {
    /// The size of an empty slot: its header and its signature.
    pub const OVERHEAD_BYTES: usize = 37 + SIGNATURE_BYTES;

    /// Checks that `bytes` are slot `index` of the cache that `layout` describes.
    pub fn verify(bytes: &'a [u8], layout: &Layout, index: SlotIndex) -> Result<Self, Error> {
        let mut reader = layout.verifying_key().open(Kind::Slot, bytes)?;
        let header = SlotHeader {
            layout: LayoutId::new(reader.array()?),
            index: SlotIndex(reader.u32()?),
            boot: BootId::from_millis(reader.u64()?),
            written: Timestamp::from_secs(reader.u32()?),
            evicted: Timestamp::from_secs(reader.u32()?),
        };
        if header.layout != layout.id() {
            return Err(Error::OtherLayout);
        }
        if header.index != index {
            return Err(Error::OtherSlot);
        }
        Ok(Self {
            header,
            entries: split(reader)?,
        })
    }

    /// The signed header.
    pub fn header(&self) -> &SlotHeader {
        &self.header
    }

    /// The entry for `digest`, live or expired. A malformed entry counts as absent.
    pub fn find(&self, digest: &Digest) -> Option<Entry> {
        let (_, bytes) = self.entries.iter().find(|(held, _)| held == digest)?;
        Entry::parse(bytes).ok()
    }
}

fn split(mut reader: Reader<'_>) -> Result<Vec<(Digest, &[u8])>, Error> {
    let mut entries = Vec::new();
    while !reader.is_empty() {
        entries.push(Entry::frame(&mut reader)?);
    }
    Ok(entries)
}
