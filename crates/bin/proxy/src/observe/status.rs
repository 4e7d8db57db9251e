//! How the proxy is doing, for `status` and the dashboard. It holds no name that was looked up.

use std::net::{IpAddr, SocketAddr};

use pdns_lists::block::ListStatus;
use serde::{Deserialize, Serialize};

use super::counts::Outward;
use super::history::History;
use super::metrics::RouteStatus;
use super::problems::{Outages, ServerStatus};
use crate::clients::is_shared;

/// What a proxy of an earlier release does not send is empty.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Status {
    pub(crate) problems: Vec<String>,
    pub(crate) outward: Outward,
    pub(crate) blocked_names: u64,
    pub(crate) local_names: u64,
    pub(crate) forwarded_names: u64,
    /// The counts above are since the start. These outlast it.
    pub(crate) history: History,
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

#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Refused {
    pub(crate) queries: u64,
    /// The last few.
    pub(crate) clients: Vec<IpAddr>,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct RelayStatus {
    pub(crate) relays: usize,
    pub(crate) servers: usize,
    pub(crate) working_pairs: usize,
    /// Why the last download of the directory failed.
    pub(crate) download_error: Option<String>,
}

/// The front pages of a few sites.
const LEAST_NAMES_TO_JUDGE: u64 = 100;

impl Status {
    /// The problem, if the resolver has had none of many names.
    pub(crate) fn barrenness(&self) -> Option<String> {
        let Outward { names, private, .. } = self.outward;
        (private == 0 && names >= LEAST_NAMES_TO_JUDGE).then(|| {
            format!("none of {names} names was private, so the resolver may have no list; ask its operator, or choose another")
        })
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
