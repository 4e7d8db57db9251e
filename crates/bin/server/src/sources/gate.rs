//! The few places for open queries at one name server, and how that server is doing.

use std::collections::HashMap;
use std::net::IpAddr;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Weak};
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::Semaphore;
use tokio::time::{Instant, timeout};

/// Queries that one server may have unanswered. A server that slows down is then asked more slowly.
pub(crate) const PLACES: usize = 32;
/// A server that has replied to nothing for this long is silent. A query gives up a second later.
const SILENCE: Duration = Duration::from_secs(3);
/// No distance explains a longer time for a reply.
const SLOW_REPLY: Duration = Duration::from_millis(500);
/// Idle servers are forgotten when there are more than this.
const REMEMBERED_SERVERS: usize = 16_384;

/// The gate of each server that is being asked, or waited for.
#[derive(Default)]
pub(crate) struct Gates(Mutex<HashMap<IpAddr, Weak<Gate>>>);

impl Gates {
    pub(crate) fn of(&self, server: IpAddr) -> Arc<Gate> {
        let mut gates = self.0.lock();
        if gates.len() >= REMEMBERED_SERVERS && gates.len() == gates.capacity() {
            gates.retain(|_, gate| gate.strong_count() > 0);
        }
        let known = gates.entry(server).or_default();
        known.upgrade().unwrap_or_else(|| {
            let gate = Arc::new(Gate {
                server,
                places: Semaphore::new(PLACES),
                load: AtomicUsize::new(0),
                conduct: Mutex::default(),
            });
            *known = Arc::downgrade(&gate);
            gate
        })
    }
}

pub(crate) struct Gate {
    pub(crate) server: IpAddr,
    places: Semaphore,
    /// The queries that are open, that wait for a place, or that are on their way here.
    load: AtomicUsize,
    conduct: Mutex<Conduct>,
}

#[derive(Default)]
struct Conduct {
    /// When the first query after its last reply was sent.
    unanswered_since: Option<Instant>,
    /// A moving mean.
    reply_time: Duration,
}

/// Counts toward a gate's load, until it is dropped.
pub(crate) struct Claim(Arc<Gate>);

impl Gate {
    /// Whether a lookup had better wait than join a `crowd` of queries. A slow server's line must be
    /// shorter, or it would use up their time. A silent one is not waited for: a zone may have others.
    pub(crate) fn is_crowded(&self, crowd: usize) -> bool {
        let crowd = if self.is_slow() { crowd / 2 } else { crowd };
        self.load.load(Relaxed) >= crowd && !self.is_silent()
    }

    pub(crate) fn claim(self: &Arc<Self>) -> Claim {
        self.load.fetch_add(1, Relaxed);
        Claim(Arc::clone(self))
    }

    fn is_silent(&self) -> bool {
        let since = self.conduct.lock().unanswered_since;
        since.is_some_and(|since| since.elapsed() >= SILENCE)
    }

    pub(crate) fn is_slow(&self) -> bool {
        self.conduct.lock().reply_time >= SLOW_REPLY
    }

    /// Whether a query would fail at once. Those in the places find out when the server is back.
    pub(crate) fn is_shut(&self) -> bool {
        self.places.available_permits() == 0 && self.is_silent()
    }

    /// Runs `exchange` in one of the places, which it waits for no longer than `limit`.
    pub(crate) async fn pass<T>(
        self: &Arc<Self>,
        limit: Duration,
        exchange: impl Future<Output = Result<T, pdns_net::Error>>,
    ) -> Result<T, pdns_net::Error> {
        let (_claim, limit) = (self.claim(), limit * u32::from(!self.is_shut()));
        let _place = timeout(limit, self.places.acquire()).await?;
        let sent = Instant::now();
        self.conduct.lock().unanswered_since.get_or_insert(sent);
        let reply = exchange.await?;
        let mut conduct = self.conduct.lock();
        conduct.unanswered_since = None;
        conduct.reply_time = (7 * conduct.reply_time + sent.elapsed()) / 8;
        Ok(reply)
    }
}

impl Claim {
    pub(crate) fn gate(&self) -> &Gate {
        &self.0
    }
}

impl Drop for Claim {
    fn drop(&mut self) {
        self.0.load.fetch_sub(1, Relaxed);
    }
}
