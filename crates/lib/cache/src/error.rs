/// Why the cache or a reader refused. No variant holds a name.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A size, parameter set, key or query that the PIR scheme does not accept.
    #[error(transparent)]
    Pir(#[from] pdns_pir::Error),
    /// A message's framing is broken.
    #[error(transparent)]
    Wire(#[from] pdns_wire::Error),
    /// The key or query was made for another layout. The client must fetch the new one.
    #[error("the request was made for another cache layout")]
    OtherLayout,
    /// The query's key is not held. The client must register it again.
    #[error("the query's key is not registered")]
    UnknownKey,
    /// The memory for keys is taken by keys in active use, or the system has no more.
    #[error("there is no room for another key")]
    KeysFull,
    /// The entry's slot is full of entries that it may not evict.
    #[error("the entry's slot has no room for it")]
    SlotFull,
}
