//! Joins the rooms, and starts their lasting work.

use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use pdns_cache::{Cache, Identity, Protocol};
use pdns_daemon::control::Control;
use pdns_daemon::{Daemon, StateDir, Tls};
use pdns_lists::download::Downloader;
use pdns_lists::ranking::{Sources, merge};
use pdns_net::Seats;
use pdns_wire::Manifest;
use tokio::net::TcpListener;
use tokio::sync::watch;
use tokio::task::{block_in_place, spawn_blocking};
use tokio_util::sync::CancellationToken;

use super::args::{Args, DEFAULT_LISTEN, PROGRAM};
use super::control::Desk;
use super::fit;
use super::settings::Settings;
use crate::clock::now;
use crate::holdings::{Holdings, List, Role};
use crate::metrics::Metrics;
use crate::replicas::keyring::{Keyring, Shelf};
use crate::replicas::{identity, store::Store};
use crate::serve::front::{self, Front};
use crate::serve::routes::{Routes, Services};
use crate::serve::{admission::Admission, hot::Hot};
use crate::sources::list::Lookup;
use crate::sources::pace::{Pace, Polite};
use crate::sources::{fetch::Fetcher, push::Intake, renew};

/// For the delegations above a few hosts.
const LIST_HOSTS_CACHE_BYTES: u64 = 1 << 20;
/// Changed slots are signed and encoded this often, so that a query finds few still to do.
const COMMIT_INTERVAL: Duration = Duration::from_millis(100);

pub(super) async fn run(args: &Args) -> Result<()> {
    if args.flags.check_config {
        let settings = Settings::read(args)?;
        let names = merge(&settings.rankings, args.cache.www.choice());
        // Any salt finds the repeats.
        let list = List::new(names, &Identity::generate().salt());
        fit::check(list.len(), args.cache.cache_size);
        return pdns_daemon::config_is_valid();
    }
    let daemon = Daemon::start(&args.flags)?;
    let again = CancellationToken::new();
    let starting = start(
        args,
        block_in_place(|| Settings::read(args))?,
        &daemon,
        &again,
    );
    let started = daemon.shutdown().run_until_cancelled_owned(starting).await;
    started.transpose()?;
    daemon.wait().await?;
    match again.is_cancelled() {
        true => pdns_daemon::start_again(),
        false => Ok(()),
    }
}

/// `again` is cancelled if the server stops only to start anew.
#[cfg_attr(not(feature = "cluster"), expect(unused_variables))]
async fn start(
    args: &Args,
    settings: Settings,
    daemon: &Daemon,
    again: &CancellationToken,
) -> Result<()> {
    let (tasks, hangups, clients) = (&daemon.tasks, daemon.hangups(), &args.clients);
    let state = args.flags.open_state(PROGRAM)?;
    let (store, stored) = block_in_place(|| Store::open(state.clone()))?;
    let shelf = block_in_place(|| open_shelf(&state, &store, clients.key_disk))?;
    let identity = settle_identity(&state, stored.clone(), &settings).await?;
    let key = Arc::new(identity.signing_key());

    let holdings = Arc::new(empty_holdings(args, &identity, daemon)?);
    let (aliases, log_bytes) = block_in_place(|| {
        let aliases = settings.zones.fill(&holdings, now())?;
        let same_salt = stored.as_ref() == Some(&identity);
        let log_bytes = same_salt.then(|| store.restore(&holdings)).transpose();
        let log_bytes = log_bytes.context("cannot read the store")?;
        holdings.commit()?;
        anyhow::Ok((aliases, log_bytes))
    })?;
    let (entries, slots) = (holdings.usage().entries, holdings.layout().slots());
    tracing::info!(entries, slots, "the cache is loaded");

    let for_lists = settings
        .recursor
        .clone()
        .cache_bytes(LIST_HOSTS_CACHE_BYTES);
    let (whole, has_lists) = watch::channel(false);
    let (first, listed) = (Vec::from_iter(aliases.keys().cloned()), holdings.clone());
    let sources = Sources {
        sources: args.cache.names.clone(),
        www: args.cache.www.choice(),
        downloader: Downloader {
            trust: settings.trust,
            hosts: Arc::new(Lookup(Some(for_lists.build(args.flags.network()).into()))),
        },
        state: state.clone(),
        publish: Box::new(move |names, is_whole| {
            let list = List::new(first.iter().cloned().chain(names), listed.layout().salt());
            listed.listing.list.send_replace(Arc::new(list));
            whole.send_replace(is_whole);
        }),
    };
    let sources = spawn_blocking(move || sources.load(&settings.rankings)).await?;
    fit::check(holdings.listing.list.borrow().len(), args.cache.cache_size);
    let sent = holdings.metrics.outward_queries.clone();
    let pace = Arc::new(Pace::new(args.cache.query_rate, sent));
    let recursor = settings.recursor.anchor_log(state.anchor_log("anchors"));
    let network = Polite::new(args.flags.network(), pace.clone());
    let fetcher = Arc::new(Fetcher {
        recursor: recursor.pacer(pace.clone()).build(network),
        holdings: holdings.clone(),
        aliases,
        min_ttl: args.cache.min_ttl,
    });

    let listeners = args.flags.bind_tcp_or(DEFAULT_LISTEN)?;
    let addresses = listeners.iter().map(TcpListener::local_addr);
    let addresses = addresses.collect::<Result<Vec<_>, _>>()?;
    let tls = announce(args, settings.tls, &state, &addresses)?;
    tls.keep_fresh(daemon);
    let (renewer, anchored) = (fetcher.clone(), fetcher.clone());
    match Control::bind(state.path()).await {
        Ok(control) => {
            let desk = Arc::new(Desk {
                fetcher: fetcher.clone(),
                tokens: settings.tokens.clone(),
                tls: tls.clone(),
                name: args.name.clone(),
                addresses,
                started: Instant::now(),
            });
            let reply = move |line| desk.clone().reply(line);
            tasks.spawn("the control socket", control.serve(reply));
        }
        Err(error) => tracing::warn!("the commands `status` and `entry` will not work: {error:#}"),
    }
    tasks.spawn("the renewal of names", renew::run(renewer, pace));
    let anchors = async move { anchored.recursor.follow_anchors().await };
    tasks.spawn("the following of trust anchors", anchors);
    if let Some(tokens) = settings.tokens.clone() {
        tasks.spawn("the reloading of tokens", tokens.follow(hangups.clone()));
    }
    tasks.spawn("the reloading of the list", sources.follow(hangups));
    let hot = Arc::new(Hot::new(holdings.clone(), key, args.cache.hot));
    tasks.spawn("the hot list", hot.clone().publish());
    tokio::spawn(become_ready(
        daemon.clone(),
        [has_lists, hot.complete.subscribe()],
    ));

    #[cfg_attr(not(feature = "cluster"), expect(unused_mut))]
    let mut keyring = Keyring::new(holdings.clone(), shelf);
    #[cfg(feature = "cluster")]
    if let Some(cluster) = settings.cluster {
        keyring.cluster = Some(cluster.clone());
        let following = cluster.run(holdings.clone(), identity.clone());
        let (again, shutdown) = (again.clone(), daemon.shutdown());
        tasks.spawn("the link to the cluster", async move {
            following.await;
            if !shutdown.is_cancelled() {
                tracing::error!(
                    "the cluster has another identity; this node starts again to adopt it"
                );
                again.cancel();
                shutdown.cancel();
            }
        });
    }

    let keyring = Arc::new(keyring);
    tasks.spawn("the removal of old keys", keyring.clone().sweep());
    let max_waiting = clients.max_waiting.get() as usize;
    let admission = Arc::new(Admission::new(
        holdings.clone(),
        keyring.clone(),
        max_waiting,
    ));
    let trusted = args.pushes.trusted_sender.clone();
    let rates = (args.pushes.push_rate, args.pushes.stranger_rate);
    let services = Services {
        holdings: holdings.clone(),
        admission: admission.clone(),
        keyring,
        intake: Arc::new(Intake::new(fetcher, &identity, trusted, rates)),
        hot,
        tokens: settings.tokens,
    };
    let front = Arc::new(front(args, services, &tls, daemon));
    for listener in listeners {
        tasks.serve("a listener", front.clone().serve(listener));
    }

    let (answerer, committer) = (admission.clone(), holdings.clone());
    let (work, stop) = (move || answerer.work(), move || admission.close());
    tasks.thread("the answering thread", work, stop);
    let (running, stop) = mpsc::channel();
    let work = move || commit_changes(&committer, &stop);
    tasks.thread("the writer of slots", work, || drop(running));
    let (running, stop) = mpsc::channel();
    let work = move || store.keep(&holdings, &identity, log_bytes, &stop);
    tasks.thread("the writer of the store", work, || drop(running));
    Ok(())
}

fn open_shelf(state: &StateDir, store: &Store, budget: u64) -> Result<Shelf> {
    let shelf = Shelf::open(state.clone(), budget, now())?;
    if let Err(error) =
        store.hand_over_keys(|id, time, upload| shelf.adopt(id, time, upload, now()))
    {
        tracing::warn!(
            "cannot move clients' keys out of the store ({error}); they upload them again"
        );
    }
    Ok(shelf)
}

fn empty_holdings(args: &Args, identity: &Identity, daemon: &Daemon) -> Result<Holdings> {
    let cache = Cache::builder(args.cache.cache_size)
        .identity(identity.clone())
        .key_memory(args.clients.key_memory.try_into()?)
        .threads(args.cache.threads.unwrap_or(0).into())
        .build()
        .context("cannot make the cache (--cache-size)")?;
    let holdings = Holdings::new(cache, Metrics::new(daemon), args.cache.cluster.is_some())
        .learning(args.pushes.learn as usize);
    if !holdings.clustered {
        holdings.listing.role.send_replace(Role::Resolve);
    }
    Ok(holdings)
}

fn front(args: &Args, services: Services, tls: &Tls, daemon: &Daemon) -> Front {
    let (clients, keys_per_hour) = (&args.clients, args.clients.keys_per_hour.get());
    let mut manifest = Manifest::new(services.holdings.layout().clone());
    manifest.protocols = Protocol::ALL.iter().map(|it| it.number()).collect();
    manifest.push_delay = args.pushes.push_delay;
    manifest.limits.waiting_queries = Some(clients.max_waiting.get());
    manifest.limits.keys_per_hour = Some(keys_per_hour);
    manifest.limits.pushes_per_second = Some(args.pushes.push_rate);
    manifest.limits.stranger_names_per_minute = Some(args.pushes.stranger_rate);
    let server = front::server(&tls.tls13_server_config());
    let (all, each) = (clients.max_connections, clients.connections_per_address);
    Front {
        routes: Arc::new(Routes::new(server, services, manifest, keys_per_hour)),
        seats: Seats::new(all.get(), each.get()),
        balancers: clients.proxy_from.clone(),
        shutdown: daemon.shutdown(),
    }
}

/// The cluster's identity, else the file's, else the store's copy, else a new one.
#[cfg_attr(not(feature = "cluster"), expect(unused_variables))]
async fn settle_identity(
    state: &StateDir,
    stored: Option<Identity>,
    settings: &Settings,
) -> Result<Identity> {
    let filed = identity::load(state)?;
    let kept = filed.clone().or(stored);
    #[cfg(feature = "cluster")]
    let kept = match &settings.cluster {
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

/// Logs where the server listens. If it has no certificate, makes one and says how to trust it.
fn announce(
    args: &Args,
    tls: Option<Tls>,
    state: &StateDir,
    addresses: &[SocketAddr],
) -> Result<Tls> {
    addresses
        .iter()
        .for_each(|address| tracing::info!(%address, "listening"));
    if let Some(tls) = tls {
        return Ok(tls);
    }
    let (tls, address) = (Tls::self_made(state, &args.name)?, addresses[0]);
    let host = if args.name.contains(':') {
        format!("[{}]", args.name)
    } else {
        args.name.clone()
    };
    let at = if address.ip().is_unspecified() {
        String::new()
    } else {
        format!("={}", address.ip())
    };
    let command = format!(
        "pdns-proxy --server https://{host}:{}{at} --pin {}",
        address.port(),
        tls.pin()?
    );
    tracing::info!("the certificate is self-made; connect with: {command}");
    Ok(tls)
}

async fn become_ready(daemon: Daemon, conditions: [watch::Receiver<bool>; 2]) {
    for mut condition in conditions {
        if condition.wait_for(|&holds| holds).await.is_err() {
            return;
        }
    }
    daemon.set_ready(true);
    tracing::info!("ready");
}

fn commit_changes(holdings: &Holdings, stop: &Receiver<()>) {
    while stop.recv_timeout(COMMIT_INTERVAL) == Err(RecvTimeoutError::Timeout) {
        if let Err(error) = holdings.commit() {
            tracing::error!("cannot write a slot: {error}");
        }
    }
}
