//! What is wrong now, and what has been. Each problem is logged once, as it begins.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use pdns_client::{Endpoint, Error, Stopwatch};
use pdns_wire::PROTOCOL;
use serde::{Deserialize, Serialize};

use super::event::Event;
use super::hit_rate::HitRate;
use crate::fault;
use crate::outcome::Exposure;

/// A flapping link gets one line in this time.
const LOG_INTERVAL: Duration = Duration::from_secs(60);
const FAULTY: &str = "the resolver is faulty or dishonest";
const IGNORED: &str = "so many slots have failed their check that no answer is believed until the key is renewed, within a day; choose another resolver";
const MISCONFIGURED: &str = "lookups fail, since no resolver fits the pin, the token or the PIR protocol; ask its operator for a new link, or on a hotspot run `pdns-proxy portal`";
const COLLAPSED: &str = "the hit rate has collapsed: the resolver may be forcing misses; ask its operator, or choose another";
const EXAMINE: &str = "run `pdns-proxy doctor` to find the cause";

#[derive(Default)]
pub(super) struct Problems {
    servers: Vec<Server>,
    /// The most that a name reveals in an outage, or `None` if its lookup fails.
    in_outage: Option<Exposure>,
    hit_rate: HitRate,
    portal: Option<(Stopwatch, Duration)>,
    outages: Outages,
    /// When the latest outage began, or else ended.
    since: Option<Stopwatch>,
    miss_route: Option<String>,
    /// By server. Another may be carrying the misses meanwhile.
    pub(super) unproven: BTreeMap<String, String>,
    hot_list_fails: bool,
    rules: Vec<String>,
    configuration: Option<String>,
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct ServerStatus {
    pub(crate) url: String,
    pub(crate) error: Option<String>,
    pub(crate) protocol: Option<u8>,
}

#[derive(Default)]
struct Server {
    status: ServerStatus,
    failed_checks: u32,
    is_ignored: bool,
    is_unsuitable: bool,
    warned: Option<Instant>,
    /// Whether the log's last word is that it works.
    is_logged_well: bool,
}

/// The outages since the start.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub(crate) struct Outages {
    pub(crate) count: u64,
    /// The names that they cost, each counted once in an outage.
    pub(crate) names: u64,
    pub(crate) seconds: u64,
    /// `None` during one, and before the first.
    pub(crate) seconds_since_last: Option<u64>,
    pub(crate) ongoing: bool,
}

impl Problems {
    pub(super) fn new(servers: &[Endpoint], in_outage: Option<Exposure>) -> Self {
        let server = |url: &Endpoint| {
            let mut server = Server::default();
            server.status.url = url.to_string();
            server.status.error = Some("not connected yet".into());
            server
        };
        Self {
            servers: servers.iter().map(server).collect(),
            in_outage,
            ..Self::default()
        }
    }

    pub(super) fn note(&mut self, event: Event<'_>) {
        match event {
            Event::Server(server, error) => self.servers[server].set_trouble(error),
            Event::Checks(server, count, ignored) => {
                self.servers[server].set_checks(count, ignored)
            }
            Event::Connected(server, is) => {
                self.servers[server].status.protocol = is.then_some(PROTOCOL)
            }
            Event::Slot(is_hit) => self.hit_rate.record(is_hit),
            Event::Portal(time) => self.portal = time.map(|time| (Stopwatch::start(), time)),
            Event::Unanswered(_, is_first) => self.outages.names += u64::from(is_first),
            Event::Outage(ongoing) => {
                self.outages = self.outages();
                (self.outages.ongoing, self.since) = (ongoing, Some(Stopwatch::start()));
                self.outages.count += u64::from(ongoing);
                match ongoing {
                    true => tracing::warn!("an outage has begun, so {}", self.consequence()),
                    false => tracing::info!("the outage is over; `status` shows who saw what"),
                }
            }
            Event::MissRoute(trouble) => {
                if let (Some(trouble), None) = (&trouble, &self.miss_route) {
                    tracing::warn!("the route of --on-miss fails, and so do misses: {trouble}");
                }
                self.miss_route = trouble;
            }
            Event::Proof(server, None) => _ = self.unproven.remove(server),
            Event::Proof(server, Some(trouble)) => {
                if !self.unproven.contains_key(server) {
                    tracing::warn!("{server} is not used: {trouble}");
                }
                self.unproven.insert(server.into(), trouble);
            }
            Event::HotList(error) => {
                if let (Some(error), false) = (&error, self.hot_list_fails) {
                    tracing::warn!(
                        "the hot list is not being updated, and PIR takes over: {error}"
                    );
                }
                self.hot_list_fails = error.is_some();
            }
            Event::Rules(troubles) => {
                let new = troubles.iter().filter(|it| !self.rules.contains(it));
                new.for_each(|trouble| tracing::warn!("{trouble}"));
                self.rules = troubles;
            }
            Event::Configuration(trouble) => {
                trouble.iter().for_each(|it| tracing::error!("{it}"));
                self.configuration = trouble;
            }
            _ => {}
        }
    }

    pub(super) fn servers(&self) -> Vec<ServerStatus> {
        self.servers.iter().map(|it| it.status.clone()).collect()
    }

    pub(super) fn outages(&self) -> Outages {
        let (outages, since) = (self.outages, self.since.map(|it| it.elapsed().as_secs()));
        Outages {
            seconds: outages.seconds + since.filter(|_| outages.ongoing).unwrap_or(0),
            seconds_since_last: since.filter(|_| !outages.ongoing),
            ..outages
        }
    }

    /// Why lookups are less private than the user expects, or fail.
    pub(super) fn list(&self) -> Vec<String> {
        let mut list = Vec::new();
        if self.servers.iter().all(|it| it.is_unsuitable) {
            let errors = self.servers.iter().flat_map(|it| it.status.error.clone());
            let errors = Vec::from_iter(errors).join("; ");
            list.push(format!("{MISCONFIGURED}: {errors}"));
        } else if self.outages.ongoing || self.servers.iter().all(|it| it.status.error.is_some()) {
            let effect = self.consequence();
            list.push(format!("no resolver answers, so {effect}; {EXAMINE}"));
        }
        if let failed @ 1.. = self.servers.iter().map(|it| it.failed_checks).sum::<u32>() {
            list.push(format!(
                "{failed} slots failed their check: {FAULTY}; if it goes on, choose another"
            ));
        }
        let is_ignored = self.servers.iter().any(|it| it.is_ignored);
        list.extend(is_ignored.then(|| IGNORED.into()));
        list.extend(self.hit_rate.collapsed.then(|| COLLAPSED.into()));
        if let Some(trouble) = &self.miss_route {
            let trouble = match self.unproven.values().any(|it| it == trouble) {
                // It is told below.
                true => "no server has proven itself",
                false => trouble,
            };
            list.push(format!(
                "names that the resolver lacks get no answer, since the route of --on-miss fails: {trouble}; {EXAMINE}"
            ));
        }
        for (server, trouble) in &self.unproven {
            list.push(format!("{server} is not used: {trouble}; {EXAMINE}"));
        }
        if let Some((since, duration)) = self.portal {
            let left = duration.saturating_sub(since.elapsed()).as_secs();
            let portal = format!("portal mode is on for {left} more seconds");
            list.push(portal + ": the network sees every name; `pdns-proxy portal --end` ends it");
        }
        list.extend(self.rules.iter().chain(&self.configuration).cloned());
        list
    }

    fn consequence(&self) -> &'static str {
        match (self.outages.ongoing, self.in_outage) {
            (false, _) => "lookups wait",
            (true, Some(Exposure::WithAddress)) => {
                "new names are looked up elsewhere, and can be seen with your address"
            }
            (true, Some(_)) => "new names are relayed, and nobody sees them with your address",
            (true, None) => "new names get no answer, and nobody sees them",
        }
    }
}

impl Server {
    fn set_trouble(&mut self, error: Option<Error>) {
        let server = &self.status.url;
        let is_news = |at: Instant| self.is_logged_well && at.elapsed() >= LOG_INTERVAL;
        match &error {
            Some(error) if self.warned.is_none_or(is_news) => {
                (self.warned, self.is_logged_well) = (Some(Instant::now()), false);
                tracing::warn!(server, "cannot use the resolver: {error}");
            }
            None if !self.is_logged_well => {
                self.is_logged_well = true;
                tracing::info!(server, "connected; the key is registered");
            }
            _ => {}
        }
        self.is_unsuitable =
            (error.as_ref()).is_some_and(|it| self.is_unsuitable || fault::is_in_set_up(it));
        self.status.error = error.map(|error| error.to_string());
    }

    fn set_checks(&mut self, failed: u32, is_ignored: bool) {
        let server = &self.status.url;
        if is_ignored && !self.is_ignored {
            tracing::warn!(server, "{IGNORED}");
        } else if failed > 0 && self.failed_checks == 0 {
            tracing::warn!(
                server,
                "a slot failed its check, and --on-outage applies to its name; {FAULTY}"
            );
        }
        (self.failed_checks, self.is_ignored) = (failed, is_ignored);
    }
}
