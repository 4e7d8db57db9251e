//! What is known of each authoritative server: its speed, its quirks, and whether it speaks DoT.

use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::watch;
use tokio::time::{Instant, timeout_at};

use crate::Exchange;
use crate::cache::Cache;

/// After this a server is a stranger again, so that one that has recovered is found.
const MEMORY_SECONDS: u32 = 900;
/// RFC 9539 §4.3 suggests three days and one; a failure may be the network's fault, so it is
/// forgotten sooner.
const TLS_SUCCESS_SECONDS: u32 = 3 * 86_400;
const TLS_FAILURE_SECONDS: u32 = 3600;
/// How long a lookup waits for a first DoT handshake: two round trips across an ocean.
pub(super) const TLS_WAIT: Duration = Duration::from_millis(350);
/// How long that handshake goes on, for the sake of later lookups.
const TLS_PROBE: Duration = Duration::from_secs(3);
/// What a stranger is assumed to take: it is tried when the known servers are far away.
const UNKNOWN_RTT: Duration = Duration::from_millis(120);
/// Servers this close to the fastest share the load.
const RTT_BAND_MILLIS: u64 = 60;
const MAX_RTT: Duration = Duration::from_secs(5);

#[derive(Clone, Copy, Default)]
pub(super) struct Record {
    rtt: Option<Duration>,
    /// Failures since its last good reply.
    strikes: u32,
    pub(super) without_edns: bool,
}

impl Record {
    /// How long to wait for it before asking another.
    pub(super) fn patience(self) -> Duration {
        let rtt = self.rtt.unwrap_or(UNKNOWN_RTT);
        (2 * rtt + Duration::from_millis(60)).min(Duration::from_secs(1))
    }

    fn is_replying(self) -> bool {
        self.rtt.is_some() && self.strikes == 0
    }

    fn cost(self) -> Duration {
        self.rtt.unwrap_or(UNKNOWN_RTT) + Duration::from_millis(400) * self.strikes
    }
}

#[derive(Clone)]
enum Tls {
    Probing {
        until: Instant,
        outcome: watch::Receiver<bool>,
    },
    Known(bool),
}

pub(super) struct Servers {
    records: Cache<IpAddr, Arc<Mutex<Record>>>,
    tls: Arc<Cache<IpAddr, Tls>>,
}

impl Servers {
    pub(super) fn new(bytes: u64) -> Self {
        Self {
            records: Cache::new(bytes / 2),
            tls: Arc::new(Cache::new(bytes / 2)),
        }
    }

    pub(super) fn get(&self, server: IpAddr) -> Record {
        let record = self.records.get(&server);
        record.map_or_else(Record::default, |record| *record.lock())
    }

    fn record(&self, server: IpAddr) -> Arc<Mutex<Record>> {
        self.records.get(&server).unwrap_or_else(|| {
            let (record, bytes) = (Arc::default(), 2 * size_of::<Record>());
            self.records
                .insert(server, Arc::clone(&record), MEMORY_SECONDS, bytes);
            record
        })
    }

    /// Best first. A bad record moves a server back but never rules it out: it may ignore one
    /// type, or be lame for one zone, and serve the rest.
    pub(super) fn rank(&self, servers: &mut [IpAddr]) {
        servers.sort_by_cached_key(|&server| {
            self.get(server).cost() + Duration::from_millis(rand::random_range(0..RTT_BAND_MILLIS))
        });
    }

    pub(super) fn replied(&self, server: IpAddr, rtt: Duration) {
        let record = self.record(server);
        let mut record = record.lock();
        let mean = record.rtt.map_or(rtt, |mean| (3 * mean + rtt) / 4);
        record.rtt = Some(mean.min(MAX_RTT));
        record.strikes = 0;
    }

    pub(super) fn failed(&self, server: IpAddr) {
        let record = self.record(server);
        let mut record = record.lock();
        record.strikes = (record.strikes + 1).min(16);
    }

    pub(super) fn needs_plain_dns(&self, server: IpAddr) {
        self.record(server).lock().without_edns = true;
    }

    pub(super) fn is_tls_known(&self, server: IpAddr) -> bool {
        matches!(self.tls.get(&server), Some(Tls::Known(_)))
    }

    pub(super) fn tls_failed(&self, server: IpAddr) {
        // It spoke DoT before, so it gets another chance soon.
        self.tls.insert(server, Tls::Known(false), 60, 0);
    }

    /// Whether to use DoT. A stranger is probed, and waited for briefly.
    pub(super) async fn speaks_tls(&self, server: IpAddr, exchange: &Arc<dyn Exchange>) -> bool {
        let known = self.tls.get(&server);
        match known.unwrap_or_else(|| self.probe(server, Arc::clone(exchange))) {
            Tls::Known(speaks) => speaks,
            Tls::Probing { until, mut outcome } => {
                let _ = timeout_at(until, outcome.changed()).await;
                *outcome.borrow()
            }
        }
    }

    fn probe(&self, server: IpAddr, exchange: Arc<dyn Exchange>) -> Tls {
        let (sender, outcome) = watch::channel(false);
        let probing = Tls::Probing {
            until: Instant::now() + TLS_WAIT,
            outcome,
        };
        self.tls.insert(server, probing.clone(), MEMORY_SECONDS, 0);
        let (known, record) = (Arc::clone(&self.tls), self.record(server));
        tokio::spawn(async move {
            let started = Instant::now();
            let speaks = exchange.speaks_tls(server, TLS_PROBE).await;
            let is_reachable = started.elapsed() < TLS_PROBE || record.lock().is_replying();
            let ttl = match (speaks, is_reachable) {
                (true, _) => TLS_SUCCESS_SECONDS,
                (false, true) => TLS_FAILURE_SECONDS,
                // A dead link says nothing about DoT, and must not cost an hour in clear text.
                (false, false) => 0,
            };
            known.insert(server, Tls::Known(speaks), ttl, 0);
            sender.send_replace(speaks);
        });
        probing
    }
}
