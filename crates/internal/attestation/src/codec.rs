//! Big-endian numbers, and fields behind a 16-bit length: the TPM's encoding, and so ours too.

use crate::error::Error;

/// Does every bounds check.
pub(crate) struct Reader<'a> {
    rest: &'a [u8],
    /// What the bytes should be, for errors.
    what: &'static str,
}

impl<'a> Reader<'a> {
    pub(crate) fn new(rest: &'a [u8], what: &'static str) -> Self {
        Self { rest, what }
    }

    pub(crate) fn take(&mut self, count: usize) -> Result<&'a [u8], Error> {
        self.rest.split_off(..count).ok_or(self.malformed())
    }

    pub(crate) fn array<const N: usize>(&mut self) -> Result<[u8; N], Error> {
        self.take(N)?.try_into().or(Err(self.malformed()))
    }

    pub(crate) fn u8(&mut self) -> Result<u8, Error> {
        self.array().map(u8::from_be_bytes)
    }

    pub(crate) fn u16(&mut self) -> Result<u16, Error> {
        self.array().map(u16::from_be_bytes)
    }

    pub(crate) fn u32(&mut self) -> Result<u32, Error> {
        self.array().map(u32::from_be_bytes)
    }

    pub(crate) fn u64(&mut self) -> Result<u64, Error> {
        self.array().map(u64::from_be_bytes)
    }

    pub(crate) fn field(&mut self) -> Result<&'a [u8], Error> {
        let length = self.u16()?;
        self.take(length.into())
    }

    /// A field that is a row of hashes.
    pub(crate) fn hashes(&mut self) -> Result<Vec<[u8; 32]>, Error> {
        match self.field()?.as_chunks() {
            (hashes, []) => Ok(hashes.to_vec()),
            _ => Err(self.malformed()),
        }
    }

    pub(crate) fn version(&mut self, known: u8) -> Result<(), Error> {
        (self.u8()? == known)
            .then_some(())
            .ok_or(Error::Version(self.what))
    }

    pub(crate) fn constant(&mut self, wanted: &[u8]) -> Result<(), Error> {
        (self.take(wanted.len())? == wanted)
            .then_some(())
            .ok_or(self.malformed())
    }

    pub(crate) fn rest(self) -> &'a [u8] {
        self.rest
    }

    pub(crate) fn finish(self) -> Result<(), Error> {
        self.rest.is_empty().then_some(()).ok_or(self.malformed())
    }

    pub(crate) fn malformed(&self) -> Error {
        Error::Malformed(self.what)
    }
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
