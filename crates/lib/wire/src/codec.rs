//! The one cursor that does every bounds check, and the matching writers.

use hickory_proto::rr::Name;
use hickory_proto::serialize::binary::BinDecodable;

use crate::Error;

/// The first byte of every binary format.
pub(crate) const VERSION: u8 = 1;

/// RFC 1035, section 2.3.4.
pub(crate) const MAX_LABEL_BYTES: usize = 63;
pub(crate) const MAX_NAME_BYTES: usize = 255;

/// Reads big-endian fields off the front of some bytes. No input makes it panic.
#[derive(Clone, Debug)]
pub struct Reader<'a>(&'a [u8]);

impl<'a> Reader<'a> {
    /// Starts at the first byte.
    pub fn new(bytes: &'a [u8]) -> Self {
        Self(bytes)
    }

    /// Starts after the version byte, which must be ours.
    pub(crate) fn versioned(bytes: &'a [u8]) -> Result<Self, Error> {
        let mut reader = Self(bytes);
        match reader.u8()? {
            VERSION => Ok(reader),
            other => Err(Error::Version(other.into())),
        }
    }

    /// The next `count` bytes.
    pub fn take(&mut self, count: usize) -> Result<&'a [u8], Error> {
        self.0.split_off(..count).ok_or(Error::Truncated)
    }

    /// The next `N` bytes.
    pub fn array<const N: usize>(&mut self) -> Result<[u8; N], Error> {
        let (array, rest) = self.0.split_first_chunk().ok_or(Error::Truncated)?;
        self.0 = rest;
        Ok(*array)
    }

    /// The next byte.
    pub fn u8(&mut self) -> Result<u8, Error> {
        self.array().map(u8::from_be_bytes)
    }

    /// The next two bytes, as a number.
    pub fn u16(&mut self) -> Result<u16, Error> {
        self.array().map(u16::from_be_bytes)
    }

    /// The next four bytes, as a number.
    pub fn u32(&mut self) -> Result<u32, Error> {
        self.array().map(u32::from_be_bytes)
    }

    /// The next eight bytes, as a number.
    pub fn u64(&mut self) -> Result<u64, Error> {
        self.array().map(u64::from_be_bytes)
    }

    /// An unsigned LEB128 number that fits `T`.
    pub(crate) fn varint<T: TryFrom<u64>>(&mut self) -> Result<T, Error> {
        let mut value = 0;
        for shift in (0..63).step_by(7) {
            let byte = self.u8()?;
            value |= u64::from(byte & 0x7f) << shift;
            if byte < 0x80 {
                return T::try_from(value).map_err(|_| Error::TooLarge("number"));
            }
        }
        Err(Error::TooLarge("number"))
    }

    /// Bytes that follow their length.
    pub(crate) fn sized(&mut self) -> Result<&'a [u8], Error> {
        let length = self.varint()?;
        self.take(length)
    }

    /// An uncompressed name in DNS wire form.
    pub(crate) fn wire_name(&mut self) -> Result<&'a [u8], Error> {
        let start = self.clone();
        loop {
            match usize::from(self.u8()?) {
                0 => break,
                length @ ..=MAX_LABEL_BYTES => self.take(length)?,
                _ => return Err(Error::Malformed("name")),
            };
        }
        match self.since(&start) {
            name if name.len() <= MAX_NAME_BYTES => Ok(name),
            _ => Err(Error::TooLarge("name")),
        }
    }

    /// An uncompressed name.
    pub fn name(&mut self) -> Result<Name, Error> {
        Name::from_bytes(self.wire_name()?).map_err(|_| Error::Malformed("name"))
    }

    /// What has been read since `start` was cloned from this reader.
    pub fn since(&self, start: &Self) -> &'a [u8] {
        &start.0[..start.0.len() - self.0.len()]
    }

    /// All that is left.
    pub fn rest(&mut self) -> &'a [u8] {
        std::mem::take(&mut self.0)
    }

    /// Whether nothing is left.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Fails if anything is left.
    pub fn finish(self) -> Result<(), Error> {
        self.is_empty().then_some(()).ok_or(Error::TrailingBytes)
    }
}

pub(crate) fn put_varint(out: &mut Vec<u8>, mut value: u64) {
    while value >= 0x80 {
        out.push(value as u8 | 0x80);
        value >>= 7;
    }
    out.push(value as u8);
}

pub(crate) fn put_sized(out: &mut Vec<u8>, bytes: &[u8]) {
    put_varint(out, bytes.len() as u64);
    out.extend_from_slice(bytes);
}

/// The lower-case, uncompressed wire form.
pub(crate) fn wire_name(name: &Name) -> Vec<u8> {
    let mut wire = crate::labels::wire(name);
    wire.push(0);
    wire
}

/// The first 16 bytes of SHA-256 over the parts.
pub(crate) fn short_hash<'a>(parts: impl IntoIterator<Item = &'a [u8]>) -> [u8; 16] {
    let mut context = ring::digest::Context::new(&ring::digest::SHA256);
    parts.into_iter().for_each(|part| context.update(part));
    let hash = context.finish();
    *hash.as_ref().first_chunk().expect("SHA-256 has 32 bytes")
}

/// Declares a public value that is a fixed number of bytes.
macro_rules! byte_string {
    ($(#[$doc:meta])* $name:ident, $length:literal) => {
        $(#[$doc])*
        #[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub struct $name([u8; $length]);

        impl $name {
            /// Wraps the bytes as they are.
            pub const fn new(bytes: [u8; $length]) -> Self {
                Self(bytes)
            }

            /// The bytes as they go on the wire.
            pub const fn as_bytes(&self) -> &[u8; $length] {
                &self.0
            }
        }

        impl std::fmt::Display for $name {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                f.write_str(&data_encoding::HEXLOWER.encode(&self.0))
            }
        }

        impl std::fmt::Debug for $name {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                write!(f, "{}({self})", stringify!($name))
            }
        }
    };
}
pub(crate) use byte_string;
