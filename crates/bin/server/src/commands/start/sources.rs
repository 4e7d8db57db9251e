//! Loads the list, and keeps its names fresh.

use std::sync::Arc;

use anyhow::Result;
use pdns_daemon::{Daemon, StateDir};
use pdns_lists::download::Downloader;
use pdns_lists::ranking::Sources;
use pdns_serve::List;
use tokio::sync::watch;
use tokio::task::spawn_blocking;

use super::replicas::Restored;
use crate::commands::{args::Args, fit, settings::Settings};
use crate::sources::list::Lookup;
use crate::sources::pace::{Pace, Polite};
use crate::sources::{fetch::Fetcher, renew};

/// For the delegations above a few hosts.
const LIST_HOSTS_CACHE_BYTES: u64 = 1 << 20;

/// Returns what looks names up, and whether every list has been read.
pub(super) async fn start(
    args: &Args,
    settings: &mut Settings,
    state: &StateDir,
    restored: &Restored,
    daemon: &Daemon,
) -> Result<(Arc<Fetcher>, watch::Receiver<bool>)> {
    let (holdings, metrics, aliases) = (&restored.holdings, &restored.metrics, &restored.aliases);
    let recursor = settings.recursor.clone();
    let for_lists = recursor.clone().cache_bytes(LIST_HOSTS_CACHE_BYTES);
    let (whole, has_lists) = watch::channel(false);
    let (first, listed) = (Vec::from_iter(aliases.keys().cloned()), holdings.clone());
    let lists = Sources {
        sources: args.cache.names.clone(),
        www: args.cache.www.choice(),
        downloader: Downloader {
            trust: settings.trust.clone(),
            hosts: Arc::new(Lookup(Some(for_lists.build(args.flags.network()).into()))),
        },
        state: state.clone(),
        publish: Box::new(move |names, is_whole| {
            let list = List::new(first.iter().cloned().chain(names), listed.layout().salt());
            listed.duties().set_list(list);
            whole.send_replace(is_whole);
        }),
    };
    let rankings = std::mem::take(&mut settings.rankings);
    let lists = spawn_blocking(move || lists.load(&rankings)).await?;
    fit::check(
        holdings.duties().list().borrow().len(),
        args.cache.cache_size,
    );

    let pace = Arc::new(Pace::new(
        args.cache.query_rate,
        metrics.outward_queries.clone(),
    ));
    let recursor = recursor.anchor_log(state.anchor_log("anchors"));
    let network = Polite::new(args.flags.network(), pace.clone());
    let fetcher = Arc::new(Fetcher {
        recursor: recursor.pacer(pace.clone()).build(network),
        holdings: holdings.clone(),
        metrics: metrics.clone(),
        aliases: aliases.clone(),
        min_ttl: args.cache.min_ttl,
    });
    let (tasks, anchored) = (&daemon.tasks, fetcher.clone());
    tasks.spawn("the reloading of the list", lists.follow(daemon.hangups()));
    tasks.spawn("the renewal of names", renew::run(fetcher.clone(), pace));
    let anchors = async move { anchored.recursor.follow_anchors().await };
    tasks.spawn("the following of trust anchors", anchors);
    Ok((fetcher, has_lists))
}
