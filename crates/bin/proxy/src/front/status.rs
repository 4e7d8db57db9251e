//! How the proxy is doing, for `status` and the dashboard. It holds no name that was looked up.

use std::net::{IpAddr, SocketAddr};
use std::time::SystemTime;

use serde::{Deserialize, Serialize};

use super::Front;
use super::clients::is_shared;
use crate::miss::{RelayStatus, Relays};
use crate::observe::{Outages, ServerStatus};
use crate::outcome::Route;
use crate::rules::ListStatus;

/// What a proxy of an earlier release does not send is empty.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Status {
    pub(crate) problems: Vec<String>,
    pub(crate) outward: Outward,
    pub(crate) blocked_names: u64,
    pub(crate) local_names: u64,
    pub(crate) forwarded_names: u64,
    pub(crate) refused: Refused,
    pub(crate) lists: Vec<ListStatus>,
    pub(crate) own_rules: usize,
    pub(crate) paused_seconds: Option<u64>,
    pub(crate) outages: Outages,
    pub(crate) uptime_seconds: u64,
    pub(crate) servers: Vec<ServerStatus>,
    pub(crate) relays: Option<RelayStatus>,
    pub(crate) routes: Vec<RouteStatus>,
    pub(crate) cache_hits: u64,
    pub(crate) cache_entries: usize,
    pub(crate) hot_names: usize,
    pub(crate) failures: u64,
    pub(crate) blocked: u64,
    pub(crate) resolver_bytes: u64,
    pub(crate) key_lookups: u64,
    pub(crate) loop_probes: u64,
    pub(crate) forwards: Vec<(String, SocketAddr)>,
}

/// The names that no rule answered.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Outward {
    pub(crate) names: u64,
    /// Seen by nobody.
    pub(crate) private: u64,
    /// Seen, but only without the user's address.
    pub(crate) relayed: u64,
    /// Seen with it.
    pub(crate) exposed: u64,
}

#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Refused {
    pub(crate) queries: u64,
    /// The last few.
    pub(crate) clients: Vec<IpAddr>,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct RouteStatus {
    pub(crate) route: Route,
    pub(crate) lookups: u64,
    pub(crate) mean_milliseconds: f64,
}

impl Status {
    pub(crate) fn of(front: &Front) -> Self {
        let (resolver, observer) = (&front.resolver, &front.resolver.observer);
        let (metrics, names, rules) = (
            &observer.metrics,
            observer.names(),
            resolver.rules.current(),
        );
        let route = |route| {
            let (lookups, time) = metrics.total(route);
            (lookups > 0).then(|| RouteStatus {
                route,
                lookups,
                mean_milliseconds: time.as_secs_f64() * 1e3 / lookups as f64,
            })
        };
        let own = rules.own_rules();
        Self {
            problems: observer.problems(),
            outward: Outward {
                names: names.outward(),
                private: names.private(),
                relayed: names.relayed(),
                exposed: names.exposed(),
            },
            blocked_names: names.blocked(),
            local_names: names.local(),
            forwarded_names: names.forwarded(),
            refused: Refused {
                queries: metrics.strangers.get(),
                clients: observer.strangers(),
            },
            lists: rules.shelf.status(SystemTime::now()),
            own_rules: own.allow.len() + own.block.len(),
            paused_seconds: rules.pause_left().map(|left| left.as_secs()),
            outages: observer.outages(),
            uptime_seconds: observer.started.elapsed().as_secs(),
            servers: observer.servers(),
            relays: resolver.miss().relays().map(Relays::status),
            routes: Route::ALL.into_iter().filter_map(route).collect(),
            cache_hits: metrics.cache_hits.get(),
            cache_entries: front.cache.len(),
            hot_names: resolver.private.hot_names(),
            failures: metrics.failures.get(),
            blocked: metrics.blocked.get(),
            resolver_bytes: metrics.resolver_bytes.get(),
            key_lookups: metrics.key_lookups.get(),
            loop_probes: metrics.loop_probes.get(),
            forwards: resolver.rules.forwards.list(),
        }
    }

    pub(crate) fn lookups(&self) -> u64 {
        self.routes.iter().map(|route| route.lookups).sum()
    }
}

impl Refused {
    /// Who was refused and what to do, if anybody was.
    pub(crate) fn advice(&self) -> Option<String> {
        let clients = Vec::from_iter(self.clients.iter().map(IpAddr::to_string)).join(", ");
        let queries = self.queries;
        let tailscale = match self.clients.iter().copied().any(is_shared) {
            true => ", which for Tailscale is --allow-client 100.64.0.0/10",
            false => "",
        };
        (queries > 0).then(|| {
            format!("{queries} of the queries, lately from {clients}; if a device is yours, give its network to --allow-client{tailscale}")
        })
    }
}
