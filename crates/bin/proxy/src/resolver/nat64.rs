//! Finds the prefix of the network's NAT64 (RFC 7050).

use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::time::Duration;

use hickory_proto::rr::{Name, RecordType};
use parking_lot::Mutex;
use pdns_dns::message::recursive_query;
use pdns_https::nat64::{Prefix, route_through};
use pdns_net::{ask_resolvers, default_sources};

use super::forwarding::Forwarding;
use crate::rules::{Blocking, Decision, Rules};

/// It has only these addresses, so any AAAA record of it was made for a NAT64.
const PROBE: &str = "ipv4only.arpa.";
const PROBE_ADDRESSES: [Ipv4Addr; 2] =
    [Ipv4Addr::new(192, 0, 0, 170), Ipv4Addr::new(192, 0, 0, 171)];
const REFRESH: Duration = Duration::from_secs(600);
/// While a network with no IPv4 has shown no prefix.
const RETRY: Duration = Duration::from_secs(5);

/// What `--dns64` says.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Dns64 {
    /// No address is made up. With no route for IPv4, the proxy still finds a way for itself.
    Off,
    Auto,
    Fixed(Prefix),
}

pub(crate) struct Nat64 {
    choice: Dns64,
    /// The resolver of `--on-miss`, which may be the one that knows.
    upstream: Option<SocketAddr>,
    prefix: Mutex<Option<Prefix>>,
}

impl Nat64 {
    pub(crate) fn new(choice: Dns64, upstream: Option<SocketAddr>) -> Self {
        let prefix = Mutex::new(match choice {
            Dns64::Fixed(prefix) => Some(prefix),
            _ => None,
        });
        Self {
            choice,
            upstream,
            prefix,
        }
    }

    /// The prefix under which applications are given addresses.
    pub(super) fn for_answers(&self) -> Option<Prefix> {
        self.prefix.lock().filter(|_| self.choice != Dns64::Off)
    }

    /// Brings the prefix up to date, and says whether it has changed.
    pub(super) async fn discover(&self, rules: &Rules, forwarding: &Forwarding) -> bool {
        let earlier = *self.prefix.lock();
        let prefix = match self.choice {
            Dns64::Fixed(prefix) => Some(prefix),
            Dns64::Off if !has_only_ipv6() => None,
            // Silence is no word that the prefix is gone.
            _ => self.ask(rules, forwarding).await.unwrap_or(earlier),
        };
        route_through(prefix);
        *self.prefix.lock() = prefix;
        match prefix {
            _ if prefix == earlier => return false,
            Some(_) => tracing::info!("the network has a NAT64"),
            None => tracing::info!("the NAT64 is gone"),
        }
        true
    }

    /// How long until the next discovery, on the same network.
    pub(super) fn pause(&self) -> Duration {
        match self.prefix.lock().is_none() && has_only_ipv6() {
            true => RETRY,
            false => REFRESH,
        }
    }

    /// `None` if nobody replied. The question is the same for every user.
    async fn ask(&self, rules: &Rules, forwarding: &Forwarding) -> Option<Option<Prefix>> {
        let name = Name::from_ascii(PROBE).ok()?;
        let decision = rules.decide(&name, RecordType::AAAA, Blocking::Off);
        let servers = match (decision, self.upstream) {
            (Some(Decision::Forward(servers)), _) => servers,
            (_, Some(upstream)) if upstream.is_ipv6() || !has_only_ipv6() => vec![upstream],
            _ => {
                let mut servers = forwarding.network_resolvers().await;
                // The one that translates is the one that an IPv6 machine would ask.
                servers.sort_by_key(SocketAddr::is_ipv4);
                servers
            }
        };
        let query = recursive_query(&name, RecordType::AAAA);
        let reply = ask_resolvers(&servers, &query).await.ok()?;
        let prefix_of = |address| match address {
            IpAddr::V6(it) => (PROBE_ADDRESSES.iter()).find_map(|&known| Prefix::around(it, known)),
            IpAddr::V4(_) => None,
        };
        let mut addresses = reply.answers.iter().filter_map(|it| it.data.ip_addr());
        Some(addresses.find_map(prefix_of))
    }
}

fn has_only_ipv6() -> bool {
    matches!(default_sources(), [None, Some(_)])
}
