//! The rooms that answer a question, put together. `order` has the way through them.

mod aliases;
mod bootstrap;
mod dns64;
mod forwarding;
mod nat64;
mod order;
mod portal;
mod question;

use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use hickory_proto::rr::Name;
use parking_lot::Mutex;
use pdns_client::Stopwatch;
use pdns_https::{Clock, Dialer, HostLookup};
use pdns_net::{Network, Seats};
use tokio::sync::watch;

use self::bootstrap::{Bootstrap, in_turn};
pub(crate) use self::forwarding::Forwarding;
pub(crate) use self::nat64::{Dns64, Nat64};
use self::portal::Portal;
pub(crate) use self::question::Question;
use crate::miss::{self, Miss};
use crate::observe::{Event, Observer};
use crate::private::{self, Condition, Driver, Private};
use crate::rules::Rules;

/// For the delegations above one or two hosts.
const ROUTE_HOSTS_CACHE_BYTES: u64 = 1 << 20;
/// So that one client's flood does not stand in line before everyone else's PIR queries: as many
/// names as a resolver is asked at once, each for A, AAAA and HTTPS.
const MAX_IN_LINE: usize = 48;

/// What a lookup does when a resolver is out, or has spoiled its slot.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum InTrouble {
    Refuse,
    /// It takes the route for misses, by two hops.
    Relay,
    /// It takes that route as a miss would.
    Miss,
}

pub(crate) struct Settings {
    pub(crate) rules: Arc<Rules>,
    pub(crate) observer: Arc<Observer>,
    pub(crate) forwarding: Forwarding,
    pub(crate) private: private::Settings,
    pub(crate) miss: miss::Settings,
    pub(crate) in_trouble: InTrouble,
    pub(crate) recursor: pdns_recursor::Builder,
    /// Where the route's recursor keeps rollovers of the trust anchors.
    pub(crate) state: Option<pdns_daemon::StateDir>,
    pub(crate) network: Network,
    pub(crate) nat64: Nat64,
    /// Whether the network's resolvers serve the DNS tree that we do.
    pub(crate) is_public_tree: bool,
}

pub(crate) struct Resolver {
    rules: Arc<Rules>,
    forwarding: Arc<Forwarding>,
    private: Private,
    observer: Arc<Observer>,
    nat64: Nat64,
    clock: Clock,
    dialer: Dialer,
    /// Finds the PDNS resolvers, by the route for misses, which it holds.
    server_hosts: Arc<Bootstrap>,
    /// Finds that route's own server, by iteration.
    route_hosts: Arc<Bootstrap>,
    in_trouble: InTrouble,
    portal: Mutex<Option<Portal>>,
    /// None under `--cover`, where the private path bounds its own line.
    turns: Option<Seats<IpAddr>>,
}

impl Resolver {
    /// It sends nothing. Lookups need the driver and [`Miss::maintain`] to run.
    pub(crate) fn new(settings: Settings) -> Result<(Self, Driver)> {
        let (rules, observer, private) = (settings.rules, settings.observer, settings.private);
        let (forwarding, network) = (Arc::new(settings.forwarding), settings.network);
        let elsewhere = Arc::clone(&rules);
        let is_ruled = move |target: &Name| elsewhere.claim(target);
        let clock = private.clock.clone();
        let recursor = settings.recursor.not_before(clock.agreed.clone());
        let recursor = recursor.opportunistic_tls(true).stop_at(is_ruled);
        let bootstrap = |route, recursor, dialer| {
            let route = Miss::new(route, recursor, network.clone(), dialer, observer.clone());
            let route = route.context("--odoh-relay")?;
            anyhow::Ok(Bootstrap::new(&rules, &forwarding, route))
        };

        let iterate = miss::Settings::Iterate {
            takes_shortcuts: false,
        };
        let small = recursor.clone().cache_bytes(ROUTE_HOSTS_CACHE_BYTES);
        let route_hosts = bootstrap(iterate, small, Dialer::Direct)?;
        let log = settings.state.map(|it| it.anchor_log("trust-anchors"));
        let recursor = log.into_iter().fold(recursor, |it, log| it.anchor_log(log));
        // With nothing configured, nothing tells the user to give an address. So the hosts of the
        // directory and the resolver, which every handshake names anyway, are found in any way.
        let is_relayed = matches!(settings.miss, miss::Settings::Relayed { .. });
        let mut ways: Vec<Arc<dyn HostLookup>> = vec![route_hosts.clone()];
        if is_relayed && settings.is_public_tree {
            ways.push(forwarding.clone());
        }
        let server_hosts = bootstrap(settings.miss, recursor, in_turn(ways.clone()))?;
        ways.retain(|_| is_relayed);
        ways.insert(0, server_hosts.clone());
        for server in &private.servers {
            ensure!(
                server.address().is_some() || server_hosts.can_find(server.host()),
                "with --on-miss refuse nothing can be looked up; write --server {server}=IP"
            );
        }

        let turns = (private.timing.cover.is_none()).then(|| Seats::new(usize::MAX, MAX_IN_LINE));
        let dialer = in_turn(ways);
        let (private, driver) =
            Private::new(private, &dialer, observer.clone()).context("--token-file")?;
        let resolver = Self {
            rules,
            forwarding,
            private,
            observer,
            nat64: settings.nat64,
            clock,
            dialer,
            server_hosts,
            route_hosts,
            in_trouble: settings.in_trouble,
            portal: Mutex::default(),
            turns,
        };
        Ok((resolver, driver))
    }

    pub(crate) fn miss(&self) -> &Miss {
        &self.server_hosts.route
    }

    /// The way to a PDNS resolver.
    pub(crate) fn dialer(&self) -> &Dialer {
        &self.dialer
    }

    pub(crate) fn clock(&self) -> &Clock {
        &self.clock
    }

    /// That of the private path.
    pub(crate) fn condition(&self) -> watch::Receiver<Condition> {
        self.private.condition()
    }

    pub(crate) fn hot_names(&self) -> usize {
        self.private.hot_names()
    }

    /// Looks for the network's NAT64. Says whether that has changed, and when to look again.
    pub(crate) async fn discover_nat64(&self) -> (bool, Duration) {
        let has_changed = self.nat64.discover(&self.rules, &self.forwarding).await;
        (has_changed, self.nat64.pause())
    }

    /// Finds the hosts of lists by the route for misses. As PIR queries, the retries of a download
    /// would show what a slot held.
    pub(crate) fn list_hosts(&self) -> Arc<dyn HostLookup> {
        self.server_hosts.clone()
    }

    /// Forgets these names, or all, wherever this room and those below remember them.
    pub(crate) fn forget(&self, names: Option<&[Name]>) {
        self.private.forget(names);
        self.server_hosts.forget(names);
        self.route_hosts.forget(names);
        if names.is_none() {
            self.forget_servers();
        }
    }

    /// Forgets all that holds only on the last network, or could link it to the next.
    pub(crate) fn leave_network(&self) {
        self.forget_servers();
        self.miss().relays().inspect(|it| it.start_afresh());
    }

    /// Forgets what name servers have said, and closes the connections to them.
    fn forget_servers(&self) {
        for route in [self.miss(), &self.route_hosts.route] {
            route.forget(None);
            route.disconnect();
        }
    }

    pub(crate) fn begin_portal(&self, resolver: SocketAddr, duration: Duration) -> Result<()> {
        let is_brief = duration <= portal::MAX_DURATION;
        ensure!(is_brief, "portal mode lasts an hour at most");
        let since = Stopwatch::start();
        *self.portal.lock() = Some(Portal {
            resolver,
            since,
            duration,
        });
        self.observer.note(Event::Portal(Some(duration)));
        let duration = humantime::format_duration(duration);
        tracing::warn!("portal mode is on for {duration}: the network sees every name");
        Ok(())
    }

    /// Ends portal mode if its time is up, or `early`. Says whether it did.
    pub(crate) fn end_portal(&self, early: bool) -> bool {
        let ended = self.portal.lock().take_if(|it| early || it.is_over());
        ended.inspect(|_| self.observer.note(Event::Portal(None)));
        ended.is_some()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    impl Resolver {
        /// One with no rules, no server and no route, which can send nothing.
        pub(crate) fn refusing() -> Self {
            Self::new(Settings::refusing()).unwrap().0
        }
    }

    impl Settings {
        pub(crate) fn refusing() -> Self {
            let private = private::Settings {
                servers: Vec::new(),
                trust: pdns_https::Trust::pins([]),
                token: None,
                hot_budget: 0,
                timing: private::Timing {
                    outage_after: Duration::from_secs(10),
                    cover: None,
                    is_hopeful: true,
                },
                clock: Clock::default(),
            };
            Self {
                rules: Rules::new(Default::default(), Vec::new(), None)
                    .unwrap()
                    .into(),
                observer: Observer::new(&[], None).into(),
                forwarding: Forwarding {
                    listening: Vec::new(),
                    insecure: Vec::new(),
                },
                private,
                miss: miss::Settings::Refuse,
                in_trouble: InTrouble::Refuse,
                recursor: pdns_recursor::Recursor::builder(Default::default()),
                state: None,
                network: Network::default(),
                nat64: Nat64::new(Dns64::Off, None),
                is_public_tree: false,
            }
        }
    }
}
