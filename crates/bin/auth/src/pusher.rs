//! The listed resolvers, and how fast each may be pushed to.

use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use hickory_proto::op::Message;
use hickory_proto::rr::{Name, RecordType};
use parking_lot::Mutex;
use pdns_client::{Client, Receipt};
use pdns_daemon::Tasks;
use pdns_dns::{Packet, message};
use pdns_net::ClientPrefix;
use pdns_net::{Rate, RateLimiter};
use pdns_wire::{Push, PushRequest};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::time::sleep;

use crate::Delay;
use crate::backend::Streams;
use crate::edit::is_authoritative;
use crate::evidence::Archive;
use crate::ledger::Ledger;
use crate::metrics::Metrics;

/// Names remembered for one resolver, at about a kilobyte each.
const LEDGER_NAMES: usize = 50_000;
/// Pushes that wait for one resolver, and proofs that wait for its manifest.
const MAX_WAITING: usize = 4096;
/// Clients whose rates are told apart.
const MAX_CLIENTS: usize = 65_536;
/// How soon a change in the delay that a resolver asks for is noticed.
const MANIFEST_INTERVAL: Duration = Duration::from_secs(60);

/// What the pushers of all resolvers have in common.
pub(crate) struct Shared {
    pub(crate) backend: Arc<Streams>,
    pub(crate) delay: Delay,
    pub(crate) rate: u32,
    pub(crate) archive: Archive,
    pub(crate) metrics: Metrics,
}

pub(crate) struct Pushers(Vec<Arc<Pusher>>);

impl Pushers {
    pub(crate) fn start(resolvers: Vec<Client>, shared: Shared, tasks: &Tasks) -> Self {
        let rate = Rate::new(shared.rate, Duration::from_secs(1));
        let shared = Arc::new(shared);
        let start = |(number, resolver)| {
            let pusher = Arc::new(Pusher {
                number,
                resolver,
                delay: Mutex::new(shared.delay),
                ledger: Mutex::new(Ledger::new(LEDGER_NAMES)),
                total: RateLimiter::new(rate, 1),
                // A tenth of the total, with room for one page's names at once.
                each: RateLimiter::new(
                    Rate::new(shared.rate, Duration::from_secs(10)),
                    MAX_CLIENTS,
                ),
                waiting: Arc::new(Semaphore::new(MAX_WAITING)),
                shared: Arc::clone(&shared),
            });
            tasks.spawn(
                "the watch on a resolver",
                Arc::clone(&pusher).follow_manifest(),
            );
            pusher
        };
        Self(resolvers.into_iter().enumerate().map(start).collect())
    }

    /// The listed resolver that `request` names. Its address counts where the list gives one.
    pub(crate) fn select(&self, request: &PushRequest) -> Option<Arc<Pusher>> {
        let host = request.host.to_ascii();
        let named = |pusher: &&Arc<Pusher>| {
            let listed = pusher.resolver.endpoint();
            let (port, ip) = (request.address.port(), request.address.ip());
            let is_named = listed
                .host()
                .eq_ignore_ascii_case(host.trim_end_matches('.'));
            listed.port() == port
                && listed.address().is_none_or(|address| address == ip)
                && (is_named || listed.host().parse() == Ok(ip))
        };
        self.0.iter().find(named).cloned()
    }
}

/// All that is sent to one resolver.
pub(crate) struct Pusher {
    pub(crate) number: usize,
    pub(crate) resolver: Client,
    pub(crate) delay: Mutex<Delay>,
    pub(crate) ledger: Mutex<Ledger<Name, Arc<Receipt>>>,
    total: RateLimiter<()>,
    each: RateLimiter<ClientPrefix>,
    waiting: Arc<Semaphore>,
    pub(crate) shared: Arc<Shared>,
}

impl Pusher {
    async fn follow_manifest(self: Arc<Self>) {
        let mut reachable = true;
        loop {
            let manifest = self.resolver.manifest().await;
            match &manifest {
                Ok(manifest) => {
                    *self.delay.lock() = self.shared.delay.at_least(manifest.push_delay)
                }
                Err(error) if reachable => {
                    tracing::warn!("cannot push to {}: {error}", self.resolver.endpoint());
                }
                Err(_) => {}
            }
            reachable = manifest.is_ok();
            sleep(MANIFEST_INTERVAL).await;
        }
    }

    /// Room for one more push or proof from `client`, if the rates allow it.
    pub(crate) fn admit(&self, client: ClientPrefix, now: Instant) -> Option<OwnedSemaphorePermit> {
        let allowed = self.each.check(client, now);
        let allowed = allowed.and_then(|()| self.total.check((), now));
        let permit = allowed
            .ok()
            .and_then(|()| Arc::clone(&self.waiting).try_acquire_owned().ok());
        if permit.is_none() {
            self.shared.metrics.pushes.count("over_rate");
        }
        permit
    }

    /// Asks the backend anew, so that nothing of the client's query is in the push.
    pub(crate) async fn push(&self, name: &Name, asked: RecordType) -> Result<Receipt> {
        let mut kinds = vec![RecordType::A, RecordType::AAAA, RecordType::HTTPS];
        if !kinds.contains(&asked) {
            kinds.push(asked);
        }
        let mut responses = Vec::new();
        for kind in kinds {
            responses.extend(self.fetch(name, kind).await);
        }
        responses
            .first()
            .context("the backend gave no authoritative answer")?;
        let push = Push::new(name.clone(), responses)?;
        Ok(self.resolver.push(&push).await?)
    }

    async fn fetch(&self, name: &Name, kind: RecordType) -> Option<Message> {
        let query = message::query(name, kind, Some(message::UDP_PAYLOAD));
        let bytes = message::encode(&query).ok()?;
        let reply = self.shared.backend.exchange(&bytes).await?;
        Packet::parse(&reply).filter(is_authoritative)?;
        message::decode_reply(&reply, &query).ok()
    }
}
