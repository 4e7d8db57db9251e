//! What `/metrics` shows. Labels are fixed words: no name or address can become one.

use std::time::Instant;

use parking_lot::Mutex;
use pdns_cache::Usage;
use pdns_daemon::Daemon;
use pdns_serve::Event;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets, linear_buckets};

use crate::load::Load;

type Outcomes = Family<[(&'static str, &'static str); 1], Counter>;

pub(crate) struct Metrics {
    query_seconds: Histogram,
    answer_seconds: Histogram,
    batch_size: Histogram,
    pub(crate) load: Mutex<Load>,
    pub(crate) waiting: Gauge,
    pub(crate) connections: Gauge,
    pub(crate) refused_connections: Counter,
    pub(crate) outward_queries: Counter,
    pub(crate) listed: Gauge,
    pub(crate) tried: Gauge,
    pub(crate) overdue: Gauge,
    pub(crate) held_up: Gauge,
    pub(crate) learned: Gauge,
    pub(crate) reports: Counter,
    pub(crate) lapses: Counter,
    pub(crate) entries_ahead: Counter,
    pub(crate) evictions: Counter,
    pub(crate) hot_names: Gauge,
    pub(crate) disk_keys: Gauge,
    pub(crate) disk_key_bytes: Gauge,
    pub(crate) key_loads: Counter,
    pub(crate) store_healthy: Gauge,
    pub(crate) cluster_connected: Gauge,
    requests: Family<[(&'static str, String); 2], Counter>,
    renewals: Outcomes,
    learned_renewals: Outcomes,
    clock_steps: Outcomes,
    candidates: Gauge,
    pushes: Outcomes,
    entries: Gauge,
    entry_bytes: Gauge,
    capacity: Gauge,
    keys: Gauge,
    key_bytes: Gauge,
}

impl Metrics {
    pub(crate) fn new(daemon: &Daemon, max_batch: usize) -> Self {
        let gauge = |name, help| daemon.metric(name, help, Gauge::default());
        let counter = |name, help| daemon.metric(name, help, Counter::default());
        let outcomes = |name, help| daemon.metric(name, help, Outcomes::default());
        let seconds = |name, help| {
            daemon.metric(
                name,
                help,
                Histogram::new(exponential_buckets(0.001, 2.0, 13)),
            )
        };
        Self {
            query_seconds: seconds("query_seconds", "Time from a query's arrival to its answer"),
            answer_seconds: seconds("answer_seconds", "Time to answer one batch"),
            batch_size: daemon.metric(
                "batch_size",
                "Queries answered together",
                Histogram::new(linear_buckets(1.0, 1.0, max_batch as u16)),
            ),
            load: Mutex::default(),
            waiting: gauge("waiting_queries", "Queries in the queue"),
            connections: gauge("connections", "Open connections"),
            refused_connections: counter(
                "refused_connections",
                "Connections closed for a limit or a bad PROXY header",
            ),
            outward_queries: counter("outward_queries", "Queries sent to name servers"),
            listed: gauge("listed_names", "Names on the list"),
            tried: gauge(
                "tried_names",
                "Listed names that are held or have been tried",
            ),
            overdue: gauge(
                "overdue_names",
                "Listed names that are due and wait for their turn",
            ),
            held_up: gauge(
                "held_up_names",
                "Listed names that wait for a crowded or failing name server",
            ),
            reports: counter(
                "reports",
                "Reports of unlisted names that counted toward learning",
            ),
            lapses: counter("lapsed_names", "Learned names whose lease ended"),
            entries_ahead: counter(
                "entries_dated_ahead",
                "Entries from a node whose clock was ahead of this one's",
            ),
            learned_renewals: outcomes("learned_renewals", "Lookups of learned names"),
            clock_steps: outcomes(
                "clock_steps",
                "Times that the clock was found to have been set",
            ),
            learned: gauge(
                "learned_names",
                "Names that are kept fresh because they were reported",
            ),
            candidates: gauge(
                "candidate_names",
                "Names that one more report would make learned",
            ),
            evictions: counter("evictions", "Entries that made room for others"),
            hot_names: gauge("hot_names", "Names in the latest hot list"),
            store_healthy: gauge(
                "store_healthy",
                "Whether the last write to the store succeeded",
            ),
            cluster_connected: gauge("cluster_connected", "Whether this node follows the cluster"),
            requests: daemon.metric("requests", "HTTPS requests", Family::default()),
            renewals: outcomes("renewals", "Lookups of listed names"),
            pushes: outcomes("pushes", "Pushed and suggested names"),
            entries: gauge("cache_entries", "Entries held, expired ones too"),
            entry_bytes: gauge("cache_used_bytes", "Bytes that entries take"),
            capacity: gauge(
                "cache_capacity_bytes",
                "Bytes that the slots have for entries",
            ),
            disk_keys: gauge("disk_keys", "Clients' keys on the disk"),
            disk_key_bytes: gauge("disk_key_bytes", "Disk that clients' keys take"),
            key_loads: counter("key_loads", "Keys read from the disk for a query"),
            keys: gauge("keys", "Clients' keys in memory"),
            key_bytes: gauge("key_bytes", "Memory that clients' keys take"),
        }
    }

    pub(crate) fn count(&self, event: Event) {
        match event {
            Event::Request(route, status) => {
                let labels = [("route", route.into()), ("status", status.as_str().into())];
                self.requests.get_or_create(&labels).inc();
            }
            Event::Query(time) => self.query_seconds.observe(time.as_secs_f64()),
            Event::Batch(queries, time) => {
                self.answer_seconds.observe(time.as_secs_f64());
                self.batch_size.observe(queries as f64);
                self.load.lock().record(queries, time, Instant::now());
            }
            Event::Waiting(queries) => _ = self.waiting.set(queries as i64),
            Event::HotList(names) => _ = self.hot_names.set(names as i64),
            _ => {}
        }
    }

    pub(crate) fn renewal(&self, outcome: &'static str) {
        self.renewals.get_or_create(&[("outcome", outcome)]).inc();
    }

    pub(crate) fn learned_renewal(&self, outcome: &'static str) {
        self.learned_renewals
            .get_or_create(&[("outcome", outcome)])
            .inc();
    }

    pub(crate) fn clock_step(&self, direction: &'static str) {
        self.clock_steps
            .get_or_create(&[("direction", direction)])
            .inc();
    }

    pub(crate) fn learning(&self, (learned, candidates): (usize, usize)) {
        self.learned.set(learned as i64);
        self.candidates.set(candidates as i64);
    }

    pub(crate) fn push(&self, outcome: &'static str) {
        self.pushes.get_or_create(&[("outcome", outcome)]).inc();
    }

    pub(crate) fn usage(&self, usage: Usage) {
        self.entries.set(usage.entries as i64);
        self.entry_bytes.set(usage.entry_bytes as i64);
        self.capacity.set(usage.capacity as i64);
        self.keys.set(usage.keys as i64);
        self.key_bytes.set(usage.key_bytes as i64);
    }
}
