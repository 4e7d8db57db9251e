//! What a program may add to the service.

use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use futures_util::future::BoxFuture;
use http::StatusCode;
use pdns_wire::{KeyId, Manifest, NameBatch, Push};

/// Keeps clients' key uploads beyond memory: on a disk, or with other nodes.
///
/// Only `put`, `get` and `reject` may block.
pub trait KeyStore: Send + Sync {
    /// Seconds until an upload of so many `bytes` might find room, unless it would now.
    fn wait_for_room(&self, bytes: usize) -> Option<u32>;

    /// Keeps a checked upload, and says whether it could.
    fn put(&self, id: KeyId, upload: &[u8]) -> bool;

    /// Whether it has the key, which then counts as in use.
    fn touch(&self, id: &KeyId) -> bool;

    /// The upload, if it can be read now.
    fn get(&self, id: &KeyId) -> Option<Vec<u8>>;

    /// What `get` gave is damaged, or for another layout. It must not keep out a new upload.
    fn reject(&self, id: &KeyId);

    /// Passes a new upload on to other nodes.
    fn share<'a>(&'a self, _id: KeyId, _upload: &'a [u8]) -> BoxFuture<'a, ()> {
        Box::pin(async {})
    }

    /// An upload of at most so many `bytes` that another node has shared.
    fn recall(&self, _id: KeyId, _bytes: usize) -> BoxFuture<'_, Option<Bytes>> {
        Box::pin(async { None })
    }
}

/// Takes what others send to fill the cache.
pub trait Intake: Send + Sync {
    /// States its limits, and the delay that it asks of pushes.
    fn describe(&self, manifest: &mut Manifest);

    /// The signed acknowledgement, or `None` if it is too busy.
    fn push<'a>(&'a self, sender: IpAddr, push: &'a Push) -> BoxFuture<'a, Option<Vec<u8>>>;

    /// Takes names to look up, and says whether the sender is within its rate.
    fn suggest(self: Arc<Self>, sender: IpAddr, names: &NameBatch) -> bool;
}

/// Something to count. None tells a name or a client.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub enum Event {
    /// A request for this path of the protocol, or for `"other"`, got this status.
    Request(&'static str, StatusCode),
    /// A query was answered, this long after it arrived.
    Query(Duration),
    /// So many queries were answered together, in this time.
    Batch(usize, Duration),
    /// So many queries now wait.
    Waiting(usize),
    /// A version of the hot list with so many names was published.
    HotList(usize),
}

pub(crate) type Observer = Arc<dyn Fn(Event) + Send + Sync>;
