//! Big-endian numbers, and fields behind a 16-bit length: the TPM's encoding, and so ours too.

use pdns_wire::Error as Flaw;
use pdns_wire::codec::Reader;

use crate::error::Error;

/// Reads all of `bytes`, which an error calls `what`.
pub(crate) fn read<'a, T>(
    bytes: &'a [u8],
    what: &'static str,
    parse: impl FnOnce(&mut Reader<'a>) -> Result<T, Flaw>,
) -> Result<T, Error> {
    let mut reader = Reader::new(bytes);
    match parse(&mut reader).and_then(|parsed| reader.finish().map(|()| parsed)) {
        Ok(parsed) => Ok(parsed),
        Err(Flaw::Version(_)) => Err(Error::Version(what)),
        Err(_) => Err(Error::Malformed(what)),
    }
}

pub(crate) fn read_field<'a>(reader: &mut Reader<'a>) -> Result<&'a [u8], Flaw> {
    let length = reader.u16()?;
    reader.take(length.into())
}

/// A field that is a row of hashes.
pub(crate) fn read_hashes(reader: &mut Reader<'_>) -> Result<Vec<[u8; 32]>, Flaw> {
    match read_field(reader)?.as_chunks() {
        (hashes, []) => Ok(hashes.to_vec()),
        _ => Err(Flaw::Truncated),
    }
}

pub(crate) fn expect(reader: &mut Reader<'_>, wanted: &[u8]) -> Result<(), Flaw> {
    let is_there = reader.take(wanted.len())? == wanted;
    is_there.then_some(()).ok_or(Flaw::Malformed("constant"))
}

/// `bytes` behind their length. Every caller has bounded them.
pub(crate) fn field(bytes: &[u8]) -> Vec<u8> {
    let length = u16::try_from(bytes.len()).expect("a field's limit is below 64 KiB");
    [&length.to_be_bytes(), bytes].concat()
}

pub(crate) fn sha256(bytes: &[u8]) -> [u8; 32] {
    let digest = ring::digest::digest(&ring::digest::SHA256, bytes);
    digest.as_ref().try_into().expect("SHA-256 gives 32 bytes")
}

pub(crate) fn hex(bytes: &[u8]) -> String {
    data_encoding::HEXLOWER.encode(bytes)
}

pub(crate) fn unhex(text: &str) -> Option<Vec<u8>> {
    data_encoding::HEXLOWER_PERMISSIVE
        .decode(text.as_bytes())
        .ok()
}
