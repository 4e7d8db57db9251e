//! The framing around the PIR library's keys, queries and answers.

use crate::codec::{Reader, VERSION, byte_string, short_hash};
use crate::{Error, LayoutId, Timestamp};

byte_string! {
    /// The hash by which a query refers to a registered public key.
    KeyId, 16
}

impl KeyId {
    /// The id of a PIR public key.
    pub fn of(key: &[u8]) -> Self {
        Self(short_hash([b"pdns key\0".as_slice(), key]))
    }
}

/// Registers a client's PIR public key.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct KeyUpload<'a> {
    /// The layout that the key was made for.
    pub layout: LayoutId,
    /// The PIR public key.
    pub key: &'a [u8],
}

impl<'a> KeyUpload<'a> {
    /// The bytes before the key.
    pub const HEADER_BYTES: usize = 17;

    /// Frames `key`.
    pub fn new(layout: LayoutId, key: &'a [u8]) -> Self {
        Self { layout, key }
    }

    /// Reads the wire form.
    pub fn parse(bytes: &'a [u8]) -> Result<Self, Error> {
        let mut reader = Reader::versioned(bytes)?;
        Ok(Self::new(LayoutId::new(reader.array()?), reader.rest()))
    }

    /// The wire form.
    pub fn to_vec(&self) -> Vec<u8> {
        [&[VERSION][..], self.layout.as_bytes(), self.key].concat()
    }
}

/// Asks for one slot.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct QueryMessage<'a> {
    /// The layout that the slot's index was computed for.
    pub layout: LayoutId,
    /// The key that it is encrypted under.
    pub key: KeyId,
    /// The encrypted index.
    pub query: &'a [u8],
}

impl<'a> QueryMessage<'a> {
    /// The bytes before the encrypted index.
    pub const HEADER_BYTES: usize = 33;

    /// Frames `query`.
    pub fn new(layout: LayoutId, key: KeyId, query: &'a [u8]) -> Self {
        Self { layout, key, query }
    }

    /// Reads the wire form.
    pub fn parse(bytes: &'a [u8]) -> Result<Self, Error> {
        let mut reader = Reader::versioned(bytes)?;
        let layout = LayoutId::new(reader.array()?);
        Ok(Self::new(layout, KeyId(reader.array()?), reader.rest()))
    }

    /// The wire form.
    pub fn to_vec(&self) -> Vec<u8> {
        let (layout, key) = (self.layout.as_bytes(), self.key.as_bytes());
        [&[VERSION][..], layout, key, self.query].concat()
    }
}

/// Carries one encrypted slot.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct AnswerMessage<'a> {
    /// The resolver's time, which turns the slot's expiries into remaining lifetimes.
    pub time: Timestamp,
    /// The encrypted slot.
    pub answer: &'a [u8],
}

impl<'a> AnswerMessage<'a> {
    /// The bytes before the encrypted slot.
    pub const HEADER_BYTES: usize = 5;

    /// Frames `answer`.
    pub fn new(time: Timestamp, answer: &'a [u8]) -> Self {
        Self { time, answer }
    }

    /// Reads the wire form.
    pub fn parse(bytes: &'a [u8]) -> Result<Self, Error> {
        let mut reader = Reader::versioned(bytes)?;
        let time = Timestamp::from_secs(reader.u32()?);
        Ok(Self::new(time, reader.rest()))
    }

    /// The wire form.
    pub fn to_vec(&self) -> Vec<u8> {
        let time = self.time.as_secs().to_be_bytes();
        [&[VERSION][..], &time, self.answer].concat()
    }
}
