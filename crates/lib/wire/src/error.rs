/// A broken rule of the protocol. No variant holds a name, so any of them may be logged.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The input ends inside a field.
    #[error("the message is cut short")]
    Truncated,
    /// Bytes follow the last field.
    #[error("the message has bytes after its end")]
    TrailingBytes,
    /// The format's version is not one that this build reads.
    #[error("format version {0} is not supported; upgrade the older side")]
    Version(u64),
    /// The named field holds a value that the format forbids.
    #[error("the {0} is malformed")]
    Malformed(&'static str),
    /// The named thing is over its limit.
    #[error("the {0} is too large")]
    TooLarge(&'static str),
    /// The signature is not the resolver's, or not over these bytes.
    #[error("the signature does not match the resolver's key")]
    Signature,
    /// The message was made for another manifest.
    #[error("the message belongs to another cache layout")]
    OtherLayout,
    /// The slot is not the one that the name hashes to.
    #[error("the slot is not the one that was asked for")]
    OtherSlot,
    /// None of the responses given to an [`EntryBuilder`](crate::EntryBuilder) can be cached.
    #[error("there is no answer to cache")]
    EmptyEntry,
    /// The acknowledgement is a refusal, has expired, or is for another name.
    #[error("the resolver has no running promise for this name")]
    NoPromise,
    /// The slot was written before the resolver had to serve the entry.
    #[error("the slot is older than the acknowledgement")]
    StaleProof,
    /// The slot holds the entry that it is said to lack.
    #[error("the slot shows a hit")]
    ProofShowsHit,
    /// The hot list is older than the one already held.
    #[error("the hot list is older than the one already held")]
    RolledBack,
    /// The change does not apply to the hot list that is held.
    #[error("the change is for another version of the hot list")]
    OtherBase,
}
