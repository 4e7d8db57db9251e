//! The route that the user chose for a miss. There is one, so none can fall back to another.

mod auto;
mod certified;
mod failover;
mod iterate;
mod relayed;
mod server;
mod upstream;

use std::net::SocketAddr;
use std::sync::Arc;

use hickory_proto::rr::{Name, RecordType};
use pdns_attestation::Subscription;
use pdns_https::{Client, Clock, Dialer, Endpoint, Trust};
use pdns_net::{DohClient, DotClient, DotServer, Error, Handshake, Network, OdohClient};
use pdns_recursor::{Builder, Recursor};

use self::auto::Auto;
use self::certified::Certified;
use self::failover::Failover;
use self::iterate::Iterate;
pub(crate) use self::iterate::Leads;
#[cfg(fuzzing)]
pub(crate) use self::relayed::fuzz;
pub(crate) use self::relayed::{DirectoryKey, Relays, Selection, Source};
use self::server::Server;
use self::upstream::Upstream;
use crate::observe::Observer;
use crate::outcome::{Outcome, Route, note};

/// A route, with all that it needs.
pub(crate) enum Settings {
    Refuse,
    Relayed {
        directory: Box<Source>,
        clock: Clock,
        /// Whether it iterates where that needs no clear text.
        iterates: bool,
    },
    Iterate {
        takes_shortcuts: bool,
    },
    Resolver(SocketAddr),
    Doh(Vec<Endpoint>, Trust),
    Dot(Vec<DotServer>, Trust, Option<Attestation>),
    Tor(Vec<Endpoint>, Trust, SocketAddr),
    Odoh {
        /// The relay, then the target.
        ends: Box<[Endpoint; 2]>,
        trust: Trust,
        attestation: Option<Attestation>,
        direct_keys: bool,
    },
}

/// What a route's server must prove.
pub(crate) struct Attestation {
    pub(crate) guard: Arc<dyn Handshake>,
    /// The guard reads it, and the route keeps it fresh.
    pub(crate) subscription: Option<Arc<Subscription>>,
}

pub(crate) enum Miss {
    Refuse,
    Auto(Auto),
    Iterate(Iterate),
    Upstream(Arc<Upstream>, Recursor),
}

impl Miss {
    /// `dialer` reaches the route's own server, which cannot be looked up through the route.
    pub(crate) fn new(
        settings: Settings,
        recursor: Builder,
        network: Network,
        dialer: Dialer,
        observer: Arc<Observer>,
    ) -> Result<Self, Error> {
        let doh = |servers: Vec<Endpoint>, trust: Trust, dialer: &Dialer| {
            let client = |server| Client::new(server, trust.clone(), dialer.clone());
            let server = |server| Server::Doh(DohClient::new(client(server)));
            Vec::from_iter(servers.into_iter().map(server))
        };
        let (route, servers, attestation) = match settings {
            Settings::Refuse => return Ok(Self::Refuse),
            Settings::Relayed {
                directory,
                clock,
                iterates,
            } => {
                let trusting = network.clone().trusting(directory.trust.clone());
                let relays = Arc::new(Relays::new(*directory, dialer, network, clock, observer));
                return Ok(Self::Auto(Auto {
                    certified: iterates.then(|| Certified::new(recursor.clone(), trusting).into()),
                    recursor: recursor.build_forwarding(relays.clone()),
                    relays,
                }));
            }
            Settings::Iterate { takes_shortcuts } => {
                let route = Iterate::new(recursor, network, takes_shortcuts);
                return Ok(Self::Iterate(route));
            }
            Settings::Resolver(address) => (Route::Forward, vec![Server::Plain(address)], None),
            Settings::Doh(servers, trust) => (Route::Doh, doh(servers, trust, &dialer), None),
            Settings::Tor(servers, trust, socks) => {
                (Route::Tor, doh(servers, trust, &Dialer::Socks(socks)), None)
            }
            Settings::Dot(servers, trust, attestation) => {
                let handshake = match &attestation {
                    Some(attestation) => Arc::clone(&attestation.guard),
                    None => Arc::new(trust),
                };
                let client =
                    |server| Server::Dot(DotClient::new(server, handshake.clone(), dialer.clone()));
                let servers = servers.into_iter().map(client).collect();
                (Route::Dot, servers, attestation)
            }
            Settings::Odoh {
                ends,
                trust,
                attestation,
                direct_keys,
            } => {
                let [relay, target] = *ends;
                let mut client =
                    OdohClient::new(relay, target, trust, dialer.clone())?.direct_keys(direct_keys);
                if let Some(attestation) = &attestation {
                    client = client.proven_by(Arc::clone(&attestation.guard));
                }
                (Route::Odoh, vec![Server::Odoh(client.into())], attestation)
            }
        };
        let subscription = attestation.and_then(|it| Some((it.subscription?, dialer)));
        let upstream = Arc::new(Upstream {
            route,
            servers,
            failover: Failover::default(),
            subscription,
            observer,
        });
        let recursor = recursor.build_forwarding(upstream.clone());
        Ok(Self::Upstream(upstream, recursor))
    }

    pub(crate) async fn resolve(&self, name: &Name, kind: RecordType, leads: Leads) -> Outcome {
        match self {
            Self::Refuse => Outcome::failure(Route::Pir, note::MISS_REFUSED),
            Self::Auto(route) => Box::pin(route.resolve(name, kind, leads)).await,
            Self::Iterate(route) => route.resolve(name, kind, leads).await,
            Self::Upstream(upstream, recursor) => {
                Outcome::resolved(upstream.route, &recursor.resolve(name, kind).await)
            }
        }
    }

    /// Forgets these names, or all.
    pub(crate) fn forget(&self, names: Option<&[Name]>) {
        let iterator = self.iterator().map(|it| &it.recursor);
        let forwarder = match self {
            Self::Auto(Auto { recursor, .. }) | Self::Upstream(_, recursor) => Some(recursor),
            Self::Refuse | Self::Iterate(_) => None,
        };
        for recursor in iterator.into_iter().chain(forwarder) {
            match names {
                Some(names) => names.iter().for_each(|name| recursor.forget(name)),
                None => recursor.forget_all(),
            }
        }
    }

    /// Closes the connections that could link one network to the next.
    pub(crate) fn disconnect(&self) {
        match self {
            Self::Refuse => {}
            Self::Auto(route) => route.certified.iter().for_each(|it| it.start_afresh()),
            Self::Iterate(route) => route.network.reset(),
            Self::Upstream(upstream, _) => upstream.servers.iter().for_each(Server::disconnect),
        }
    }

    /// Keeps the route's keys and the root's current, for ever.
    pub(crate) async fn maintain(&self) {
        match self {
            Self::Refuse => std::future::pending().await,
            Self::Auto(route) => {
                _ = tokio::join!(route.relays.maintain(), route.recursor.follow_anchors())
            }
            Self::Iterate(route) => route.recursor.follow_anchors().await,
            Self::Upstream(upstream, recursor) => {
                _ = tokio::join!(upstream.maintain(), recursor.follow_anchors())
            }
        }
    }

    /// Has each server of the route prove itself, and sends no query.
    pub(crate) async fn examine(&self) -> Vec<(String, Result<(), Error>)> {
        match self {
            Self::Upstream(upstream, _) => upstream.examine().await,
            _ => Vec::new(),
        }
    }

    /// Waits for the requests for a push that are under way.
    pub(crate) async fn finish(&self) {
        if let Some(route) = self.iterator() {
            route.announcements.close();
            route.announcements.wait().await;
        }
    }

    pub(crate) fn relays(&self) -> Option<&Relays> {
        match self {
            Self::Auto(route) => Some(&route.relays),
            _ => None,
        }
    }

    fn iterator(&self) -> Option<&Iterate> {
        match self {
            Self::Auto(route) => Some(&route.certified.as_ref()?.iterate),
            Self::Iterate(route) => Some(route),
            Self::Refuse | Self::Upstream(..) => None,
        }
    }
}
