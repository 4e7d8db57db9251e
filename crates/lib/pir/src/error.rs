/// Why an operation was refused.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// No parameter set holds that much.
    #[error("a database holds at most {limit} bytes: choose a smaller size")]
    #[non_exhaustive]
    CapacityTooLarge {
        /// The largest capacity, in bytes.
        limit: u64,
    },
    /// The parameter set is none of those built in.
    #[error("unknown PIR parameter set: a newer release may know it")]
    UnknownParameterSet,
    /// The parameter set cannot address that many slots, or the count is zero.
    #[error("this PIR parameter set takes from 1 to {limit} slots")]
    #[non_exhaustive]
    BadSlotCount {
        /// The most slots that the set addresses.
        limit: u32,
    },
    /// The slot's index is not below [`Shape::slots`](crate::Shape::slots).
    #[error("no such slot")]
    NoSuchSlot,
    /// The content is longer than [`Shape::slot_bytes`](crate::Shape::slot_bytes).
    #[error("the content does not fit a slot")]
    SlotTooLong,
    /// A key, query or answer is not as long as the shape says.
    #[error("expected {expected} bytes, got {actual}; both sides must speak one PIR protocol")]
    #[non_exhaustive]
    WrongLength {
        /// The length that the shape gives.
        expected: usize,
        /// The length that came.
        actual: usize,
    },
    /// A key, query or answer holds a number that is not below its modulus.
    #[error("a coefficient is out of range")]
    CoefficientOutOfRange,
    /// The key or query was parsed for another parameter set than the database's.
    #[error("the key or query is for another PIR parameter set")]
    WrongParameterSet,
    /// The answer decrypts to something that no database writes.
    #[error("the answer does not decrypt to a slot")]
    MalformedSlot,
    /// The system refused memory or threads.
    #[error("cannot get the memory or threads that PIR needs ({0}): choose a smaller size")]
    Resources(#[source] std::io::Error),
    /// The key has been unpacked by another kind of engine.
    #[error("the key belongs to another engine: parse it again")]
    OtherEngine,
    /// The hardware of an [engine](crate::engine) is missing, too small or broken.
    #[error(transparent)]
    Hardware(Box<dyn std::error::Error + Send + Sync>),
}

pub(crate) fn expect_length(bytes: &[u8], expected: usize) -> Result<(), Error> {
    match bytes.len() {
        actual if actual == expected => Ok(()),
        actual => Err(Error::WrongLength { expected, actual }),
    }
}
