//! Counts, problems and the query log. Every room feeds this one events, and it calls none back.
//! No name is kept, unless the user has turned the log on.

mod census;
mod event;
mod hit_rate;
mod log;
mod metrics;
mod problems;

use std::collections::VecDeque;
use std::net::IpAddr;

use parking_lot::Mutex;
use pdns_client::{Endpoint, Stopwatch};

use self::census::Census;
pub(crate) use self::census::{Counts, PERIOD};
pub(crate) use self::event::Event;
use self::log::Log;
pub(crate) use self::log::{Filter, Record, Served, Summary};
use self::metrics::Metrics;
use self::problems::Problems;
pub(crate) use self::problems::{Outages, ServerStatus};

/// Enough to find the device that was forgotten.
const MAX_STRANGERS: usize = 5;

pub(crate) struct Observer {
    pub(crate) metrics: Metrics,
    pub(crate) started: Stopwatch,
    pub(crate) log: Log,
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
                self.census
                    .lock()
                    .count(name, outcome, self.started.elapsed());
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

    /// The names since the start.
    pub(crate) fn names(&self) -> Counts {
        self.census.lock().total()
    }

    /// The names of each [`PERIOD`] of the last day, the oldest first.
    pub(crate) fn history(&self) -> Vec<Counts> {
        self.census.lock().history(self.started.elapsed())
    }

    /// The last clients that were refused.
    pub(crate) fn strangers(&self) -> Vec<IpAddr> {
        self.strangers.lock().clone().into()
    }

    pub(crate) fn problems(&self) -> Vec<String> {
        self.problems.lock().list()
    }

    pub(crate) fn is_unproven(&self, server: &str) -> bool {
        self.problems.lock().unproven.contains_key(server)
    }

    pub(crate) fn outages(&self) -> Outages {
        self.problems.lock().outages()
    }

    /// Each server, and what is wrong with it.
    pub(crate) fn servers(&self) -> Vec<ServerStatus> {
        self.problems.lock().servers()
    }
}
