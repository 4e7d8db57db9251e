use crate::Error;

/// A way to write keys and queries. One [`Database`](crate::Database) answers both, in one format.
///
/// ```
/// use pdns_pir::{Protocol, Shape};
///
/// let shape = Shape::for_capacity(64 << 20)?;
/// assert_eq!(Protocol::from_number(2), Some(Protocol::V2));
/// assert!(shape.query_bytes_in(Protocol::V2) < 2000);
/// # Ok::<(), pdns_pir::Error>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub enum Protocol {
    /// Queries of 14 kB, made by spiral-rs under a sparse secret.
    V1,
    /// Queries of under 2 kB, made in constant time under a dense secret.
    V2,
}

impl Protocol {
    /// Every protocol, oldest first.
    pub const ALL: &'static [Self] = &[Self::V1, Self::V2];

    /// The number by which a server offers it.
    pub const fn number(self) -> u8 {
        match self {
            Self::V1 => 1,
            Self::V2 => 2,
        }
    }

    /// The protocol with that number, if this release knows it.
    pub fn from_number(number: u8) -> Option<Self> {
        Self::ALL.iter().copied().find(|p| p.number() == number)
    }

    /// The protocol in which a key or query is as long as `bytes`.
    pub(crate) fn of(bytes: &[u8], length: impl Fn(Self) -> usize) -> Result<Self, Error> {
        let found = Self::ALL.iter().find(|&&p| length(p) == bytes.len());
        found.copied().ok_or_else(|| Error::WrongLength {
            expected: length(Self::V1),
            alternative: Some(length(Self::V2)),
            actual: bytes.len(),
        })
    }
}
