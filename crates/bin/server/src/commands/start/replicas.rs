//! Fills the cache from the zone files and the store, and keeps the copies current.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Duration;

use anyhow::{Context, Result};
use hickory_proto::rr::Name;
use pdns_cache::{Cache, Identity};
use pdns_daemon::{Daemon, StateDir};
use pdns_pir::Database;
use tokio::task::block_in_place;

use super::Again;
use super::size::Sizing;
use crate::clock::now;
use crate::commands::{args::Args, engine::Engine};
use crate::holdings::Holdings;
use crate::metrics::Metrics;
use crate::replicas::keyring::{Keyring, Shelf};
use crate::replicas::{cluster::Cluster, identity, store::Store};
use crate::sources::zone::{Alias, Zones};

/// How often the clock is checked, and the cache's metrics are brought up to date.
const WATCH_INTERVAL: Duration = Duration::from_millis(100);

pub(super) struct Restored {
    pub(super) identity: Identity,
    pub(super) holdings: Arc<Holdings>,
    pub(super) metrics: Arc<Metrics>,
    pub(super) keyring: Arc<Keyring>,
    /// The zone files' names that need a lookup.
    pub(super) aliases: HashMap<Name, Alias>,
    /// What `--cache-size` came to.
    pub(super) size: u64,
    store: Store,
    log_bytes: Option<usize>,
}

/// The state folder and the cluster, before there is a cache.
pub(super) struct Opened {
    pub(super) identity: Identity,
    has_same_salt: bool,
    store: Store,
    shelf: Shelf,
    cluster: Option<Arc<Cluster>>,
}

pub(super) async fn open(
    args: &Args,
    state: &StateDir,
    cluster: Option<Arc<Cluster>>,
) -> Result<Opened> {
    let (store, stored) = block_in_place(|| Store::open(state.clone()))?;
    let shelf = block_in_place(|| Shelf::open(state.clone(), args.clients.key_disk))?;
    let identity = settle_identity(state, stored.clone(), cluster.as_deref()).await?;
    Ok(Opened {
        has_same_salt: stored.as_ref() == Some(&identity),
        identity,
        store,
        shelf,
        cluster,
    })
}

impl Opened {
    /// It blocks.
    pub(super) fn restore(
        self,
        args: &Args,
        engine: Engine,
        zones: Zones,
        sizing: &mut Sizing,
        daemon: &Daemon,
    ) -> Result<Restored> {
        let Self {
            identity,
            has_same_salt,
            store,
            shelf,
            cluster,
        } = self;
        let mut metrics = None;
        let (holdings, metrics, aliases) = loop {
            let cache = Cache::builder(sizing.size)
                .identity(identity.clone())
                .key_memory(args.clients.key_memory.try_into()?)
                .build_on(|shape| {
                    let processor = Database::builder(shape)
                        .threads(args.cache.threads.unwrap_or(0).into())
                        .pinned(!args.cache.unpinned);
                    engine.database(shape, processor, args.clients.key_memory)
                })
                .context("cannot make the cache (--cache-size, --engine)")?;
            let metrics =
                metrics.get_or_insert_with(|| Arc::new(Metrics::new(daemon, cache.max_batch())));
            let holdings = Holdings::new(cache, metrics.clone(), cluster.is_some());
            let holdings = Arc::new(holdings.learning(args.pushes.learn as usize));
            match zones.fill(&holdings, now()) {
                Err(_) if sizing.grow() => {}
                aliases => break (holdings, metrics.clone(), aliases?),
            }
        };
        drop(zones);
        let log_bytes = has_same_salt.then(|| store.restore(&holdings));
        let log_bytes = log_bytes.transpose().context("cannot read the store")?;
        holdings.commit()?;
        let (entries, slots) = (holdings.usage().entries, holdings.layout().slots());
        tracing::info!(entries, slots, "the cache is loaded");
        let keyring = Arc::new(Keyring {
            shelf,
            cluster,
            metrics: metrics.clone(),
        });
        Ok(Restored {
            identity,
            holdings,
            metrics,
            keyring,
            aliases,
            size: sizing.size,
            store,
            log_bytes,
        })
    }
}

impl Restored {
    pub(super) fn keep(self, daemon: &Daemon, again: Again) {
        let (identity, holdings, metrics) = (self.identity, self.holdings, self.metrics);
        let (keyring, store, log_bytes) = (self.keyring, self.store, self.log_bytes);
        let tasks = &daemon.tasks;
        if let Some(cluster) = keyring.cluster.clone() {
            let (holdings, identity) = (holdings.clone(), identity.clone());
            let connected = metrics.cluster_connected.clone();
            tasks.spawn("the link to the cluster", async move {
                cluster.run(&holdings, &identity, &connected).await;
                tracing::error!(
                    "the cluster has another identity; this node starts again to adopt it"
                );
                again.now();
            });
        }
        tasks.spawn("the removal of old keys", keyring.sweep());

        let ((running, stop), watched) = (mpsc::channel::<()>(), holdings.clone());
        let watch = move || {
            while stop.recv_timeout(WATCH_INTERVAL) == Err(RecvTimeoutError::Timeout) {
                // The service reports a slot that cannot be written.
                let _ = watched.commit();
            }
        };
        tasks.thread("the watch on the clock", watch, || drop(running));
        let (running, stop) = mpsc::channel();
        let health = metrics.store_healthy.clone();
        let write = move || store.keep(&holdings, &identity, log_bytes, &health, &stop);
        tasks.thread("the writer of the store", write, || drop(running));
    }
}

/// The cluster's identity, else the file's, else the store's copy, else a new one.
async fn settle_identity(
    state: &StateDir,
    stored: Option<Identity>,
    cluster: Option<&Cluster>,
) -> Result<Identity> {
    let filed = identity::load(state)?;
    let kept = filed.clone().or(stored);
    let kept = match cluster {
        Some(cluster) => Some(cluster.identity(kept).await),
        None => kept,
    };
    let identity = kept.unwrap_or_else(Identity::generate);
    if filed.as_ref() != Some(&identity)
        && let Err(error) = identity::save(state, &identity)
    {
        tracing::error!("{error:#}; clients will have to register again after a restart");
    }
    Ok(identity)
}
