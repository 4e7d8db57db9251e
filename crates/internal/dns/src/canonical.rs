//! The forms in which DNSSEC signs things (RFC 4034).

use std::collections::BTreeMap;

use hickory_proto::rr::Record;
use hickory_proto::serialize::binary::BinEncodable;

use crate::message::{embedded_names, uncompressed};

/// The canonical form of a name, or of anything else that hickory knows (§6.2).
pub fn bytes(value: &impl BinEncodable) -> Option<Vec<u8>> {
    uncompressed(value, true)
}

/// The canonical form of a record's data, whatever its type.
pub fn data(record: &Record) -> Option<Vec<u8>> {
    let mut data = bytes(&record.data)?;
    if let Some((fixed, _)) = embedded_names(record.record_type()) {
        // No label is long enough for its length byte to read as a capital.
        data.get_mut(fixed..)?.make_ascii_lowercase();
    }
    Some(data)
}

/// A set of types, as an NSEC record holds it (§4.1.2).
pub fn type_bitmap(kinds: impl IntoIterator<Item = u16>) -> Vec<u8> {
    let mut windows = BTreeMap::<u8, Vec<u8>>::new();
    for [window, bit] in kinds.into_iter().map(u16::to_be_bytes) {
        let (bits, index) = (windows.entry(window).or_default(), usize::from(bit / 8));
        bits.resize(bits.len().max(index + 1), 0);
        bits[index] |= 0x80 >> (bit % 8);
    }
    let framed = |(window, bits): (u8, Vec<u8>)| [window, bits.len() as u8].into_iter().chain(bits);
    windows.into_iter().flat_map(framed).collect()
}

/// A set of class IN as a signature covers it (§3.1.8.1), given its parts in canonical form.
pub fn set(owner: &[u8], kind: u16, ttl: u32, data: &[Vec<u8>]) -> Option<Vec<u8>> {
    let head = [owner, &kind.to_be_bytes(), &[0, 1], &ttl.to_be_bytes()].concat();
    let mut bytes = Vec::new();
    for data in data {
        bytes.extend(&head);
        bytes.extend(u16::try_from(data.len()).ok()?.to_be_bytes());
        bytes.extend(data);
    }
    Some(bytes)
}
