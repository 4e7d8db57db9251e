//! Bounds the memory of replies that their clients have not taken.
//!
//! A deadline would not: within any that suits a slow link, clients that never read can ask for
//! gigabytes. So the replies share a budget, and beyond it the one that has waited longest loses its
//! connection.

use std::collections::BTreeMap;
use std::sync::Arc;

use bytes::Bytes;
use parking_lot::Mutex;
use tokio_util::sync::CancellationToken;

/// What HTTP keeps for a reply beside its body: a task, a stream and the headers.
const OVERHEAD_BYTES: usize = 2 << 10;

#[derive(Clone)]
pub(super) struct Unsent {
    budget: usize,
    ledger: Arc<Mutex<Ledger>>,
}

#[derive(Default)]
struct Ledger {
    /// By age: what each reply costs, and what closes its connection.
    replies: BTreeMap<u64, (usize, CancellationToken)>,
    next: u64,
    bytes: usize,
}

/// A body that is in the ledger until HTTP lets go of it.
struct Entered {
    body: Bytes,
    number: u64,
    ledger: Arc<Mutex<Ledger>>,
}

impl Unsent {
    pub(super) fn new(budget: usize) -> Self {
        let ledger = Arc::default();
        Self { budget, ledger }
    }

    /// Counts `body` for as long as the returned bytes live.
    pub(super) fn enter(&self, body: Bytes, connection: &CancellationToken) -> Bytes {
        // A file that all clients share, such as the hot list, is in memory anyway.
        let cost = OVERHEAD_BYTES + if body.is_unique() { body.len() } else { 0 };
        let mut ledger = self.ledger.lock();
        while ledger.bytes + cost > self.budget
            && let Some((_, (freed, oldest))) = ledger.replies.pop_first()
        {
            ledger.bytes -= freed;
            oldest.cancel();
        }
        let number = ledger.next;
        ledger.next += 1;
        ledger.bytes += cost;
        ledger.replies.insert(number, (cost, connection.clone()));
        drop(ledger);
        let ledger = Arc::clone(&self.ledger);
        Bytes::from_owner(Entered {
            body,
            number,
            ledger,
        })
    }
}

impl AsRef<[u8]> for Entered {
    fn as_ref(&self) -> &[u8] {
        &self.body
    }
}

impl Drop for Entered {
    fn drop(&mut self) {
        let mut ledger = self.ledger.lock();
        if let Some((cost, _)) = ledger.replies.remove(&self.number) {
            ledger.bytes -= cost;
        }
    }
}
