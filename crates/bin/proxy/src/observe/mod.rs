//! Counts, problems and the query log. Every room feeds this one events, and it calls none back.
//! No name is kept, unless the user has turned the log on.

mod census;
mod event;
mod hit_rate;
mod log;
mod metrics;
mod problems;
mod status;

use std::collections::VecDeque;
use std::net::IpAddr;

use parking_lot::Mutex;
use pdns_client::{Endpoint, Stopwatch};
use pdns_daemon::Daemon;

use self::census::Census;
pub(crate) use self::census::{Counts, Outward, PERIOD};
pub(crate) use self::event::Event;
pub(crate) use self::log::{Filter, Log, Record, Served, Summary};
use self::metrics::Metrics;
use self::problems::Problems;
use self::status::Refused;
pub(crate) use self::status::{RelayStatus, Status};

/// Enough to find the device that was forgotten.
const MAX_STRANGERS: usize = 5;

pub(crate) struct Observer {
    metrics: Metrics,
    started: Stopwatch,
    log: Log,
    census: Mutex<Census>,
    strangers: Mutex<VecDeque<IpAddr>>,
    problems: Mutex<Problems>,
}

impl Observer {
    pub(crate) fn new(servers: &[Endpoint], misses_in_outage: bool) -> Self {
        Self {
            metrics: Metrics::default(),
            started: Stopwatch::start(),
            log: Log::default(),
            census: Mutex::default(),
            strangers: Mutex::default(),
            problems: Problems::new(servers, misses_in_outage).into(),
        }
    }

    #[inline]
    pub(crate) fn note(&self, event: Event<'_>) {
        let metrics = &self.metrics;
        match event {
            Event::Query(client, summary, served) => {
                if served == Served::Cached {
                    metrics.cache_hits.inc();
                }
                self.log.add(client, summary, served);
            }
            Event::Stranger(client) => {
                metrics.strangers.inc();
                let mut strangers = self.strangers.lock();
                strangers.retain(|&other| other != client);
                strangers.push_front(client);
                strangers.truncate(MAX_STRANGERS);
            }
            Event::LoopProbe => _ = metrics.loop_probes.inc(),
            Event::Traffic(bytes) => _ = metrics.resolver_bytes.inc_by(bytes),
            Event::Lookup(name, kind, outcome, elapsed) => {
                metrics.record(outcome, kind, elapsed);
                let now = self.started.elapsed();
                self.census.lock().count(name, outcome, now);
            }
            event => {
                if let Event::Unanswered(lookups, _) = event {
                    metrics.unanswered.inc_by(lookups as u64);
                }
                let mut problems = self.problems.lock();
                problems.note(event);
                metrics.sample(problems.list().is_empty(), problems.outages());
            }
        }
    }

    pub(crate) fn publish_metrics(&self, daemon: &Daemon) {
        self.metrics.publish(daemon);
    }

    pub(crate) fn log(&self) -> &Log {
        &self.log
    }

    /// The names of each [`PERIOD`] of the last day, the oldest first.
    pub(crate) fn history(&self) -> Vec<Counts> {
        self.census.lock().history(self.started.elapsed())
    }

    pub(crate) fn is_unproven(&self, server: &str) -> bool {
        self.problems.lock().unproven.contains_key(server)
    }

    /// As far as events tell it. The rest is empty.
    pub(crate) fn status(&self) -> Status {
        let (metrics, names) = (&self.metrics, self.census.lock().total());
        let problems = self.problems.lock();
        Status {
            problems: problems.list(),
            outward: names.outward,
            blocked_names: names.blocked,
            local_names: names.local,
            forwarded_names: names.forwarded,
            refused: Refused {
                queries: metrics.strangers.get(),
                clients: self.strangers.lock().clone().into(),
            },
            outages: problems.outages(),
            uptime_seconds: self.started.elapsed().as_secs(),
            servers: problems.servers(),
            routes: metrics.routes(),
            cache_hits: metrics.cache_hits.get(),
            failures: metrics.failures.get(),
            blocked: metrics.blocked.get(),
            resolver_bytes: metrics.resolver_bytes.get(),
            key_lookups: metrics.key_lookups.get(),
            loop_probes: metrics.loop_probes.get(),
            ..Status::default()
        }
    }
}
