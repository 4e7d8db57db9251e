//! Counts, problems and the query log. Every room feeds this one events, and it calls none back.
//! No name is kept, unless the user has turned the log on.

mod census;
mod counts;
mod event;
mod history;
mod hit_rate;
mod log;
mod metrics;
mod outage;
mod problems;
mod seen;
mod status;

use std::collections::VecDeque;
use std::net::IpAddr;

use jiff::{Timestamp, ZonedDateTime};
use parking_lot::Mutex;
use pdns_client::{Endpoint, Stopwatch};
use pdns_daemon::Daemon;

use self::census::Census;
pub(crate) use self::counts::Counts;
pub(crate) use self::event::Event;
pub(crate) use self::history::{DAYS, History};
pub(crate) use self::log::{Filter, Log, Record, Served, Summary};
use self::metrics::Metrics;
pub(crate) use self::outage::Outage;
use self::problems::Problems;
use self::seen::Seen;
use self::status::Refused;
pub(crate) use self::status::{RelayStatus, Status};
use crate::clients::Client;
use crate::outcome::Exposure;

/// Enough to find the device that was forgotten.
const MAX_STRANGERS: usize = 5;

pub(crate) struct Observer {
    metrics: Metrics,
    started: Stopwatch,
    log: Log,
    census: Mutex<Census>,
    seen: Seen,
    strangers: Mutex<VecDeque<IpAddr>>,
    problems: Mutex<Problems>,
}

impl Observer {
    /// `in_outage` is the most that a name reveals in one, or `None` if its lookup fails.
    pub(crate) fn new(servers: &[Endpoint], in_outage: Option<Exposure>) -> Self {
        Self {
            metrics: Metrics::default(),
            started: Stopwatch::start(),
            log: Log::default(),
            census: Mutex::default(),
            seen: Seen::default(),
            strangers: Mutex::default(),
            problems: Problems::new(servers, in_outage).into(),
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
                self.seen.note(client);
                self.log.add(client, summary, served);
            }
            Event::Trial(client, summary) => self.log.add(client, summary, Served::Fresh),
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
                let now = ZonedDateTime::now();
                self.census.lock().count(name, outcome, &now);
            }
            event => {
                match event {
                    Event::Unanswered(lookups, _) => _ = metrics.unanswered.inc_by(lookups as u64),
                    Event::Outage(is_on) => self.census.lock().set_outage(is_on, Timestamp::now()),
                    _ => {}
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

    pub(crate) fn history(&self) -> History {
        self.census.lock().history(&ZonedDateTime::now())
    }

    /// Goes on from what an earlier run counted. It is for the start.
    pub(crate) fn recall(&self, history: History) {
        self.census.lock().recall(history);
    }

    /// The clients that have asked since the start, and when they last did, to the minute.
    pub(crate) fn seen(&self) -> Vec<(Client, Timestamp)> {
        self.seen.list()
    }

    /// For once a minute.
    pub(crate) fn tick(&self) {
        self.seen.tick();
    }

    pub(crate) fn is_unproven(&self, server: &str) -> bool {
        self.problems.lock().unproven.contains_key(server)
    }

    /// As far as events tell it. The rest is empty.
    pub(crate) fn status(&self) -> Status {
        let (metrics, names) = (&self.metrics, self.census.lock().total());
        let (history, problems) = (self.history(), self.problems.lock());
        Status {
            history,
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

#[cfg(fuzzing)]
pub(crate) fn fuzz(bytes: &[u8]) {
    if let Ok(history) = History::parse(bytes) {
        let _ = history.since(jiff::civil::Date::MIN).answered();
        history
            .outages
            .iter()
            .for_each(|it| drop((it.when(), it.effects())));
    }
}
