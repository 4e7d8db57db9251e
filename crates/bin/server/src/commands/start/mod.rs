//! Joins the rooms, and starts their lasting work: each file for one room.

mod card;
mod reload;
mod replicas;
mod serve;
mod size;
mod sources;

use anyhow::Result;
use pdns_cache::Identity;
use pdns_daemon::Daemon;
use pdns_lists::ranking::merge;
use tokio::task::block_in_place;
use tokio_util::sync::CancellationToken;

pub(super) use self::sources::small_recursor;
use super::args::{Args, PROGRAM};
use super::fit;
use super::settings::{self, Settings};
use crate::condition::NO_LIST;

/// Stops the server, which then starts anew in the same process.
#[derive(Clone)]
struct Again {
    wanted: CancellationToken,
    shutdown: CancellationToken,
}

impl Again {
    fn now(&self) {
        if !self.shutdown.is_cancelled() {
            self.wanted.cancel();
            self.shutdown.cancel();
        }
    }
}

pub(super) async fn run(args: &Args) -> Result<()> {
    if args.flags.check_config {
        return check(args).and_then(|()| pdns_daemon::config_is_valid());
    }
    let daemon = Daemon::start(&args.flags)?;
    let again = Again {
        wanted: CancellationToken::new(),
        shutdown: daemon.shutdown(),
    };
    reload::follow(args, &daemon, again.clone());
    let settings = block_in_place(|| Settings::read(args))?;
    let starting = start(args, settings, &daemon, &again);
    let started = daemon.shutdown().run_until_cancelled_owned(starting).await;
    started.transpose()?;
    daemon.wait().await?;
    match again.wanted.is_cancelled() {
        true => pdns_daemon::start_again(),
        false => Ok(()),
    }
}

fn check(args: &Args) -> Result<()> {
    let (settings, cache) = (Settings::read(args)?, &args.cache);
    if settings::lacks_names(args) {
        tracing::warn!("{NO_LIST}");
    }
    if let Some(lapse) = settings
        .tls
        .and_then(|it| it.lapse(std::time::SystemTime::now()))
    {
        tracing::warn!("{lapse}");
    }
    let names = merge(&settings.rankings, cache.www.choice());
    // Any salt finds the repeats.
    let names = settings::list(&[], names, cache.top(), &Identity::generate().salt()).len();
    fit::check(names, cache.cache_size.0.unwrap_or(fit::size_for(names)));
    Ok(())
}

async fn start(args: &Args, mut settings: Settings, daemon: &Daemon, again: &Again) -> Result<()> {
    let state = args.flags.open_state(PROGRAM)?;
    let opened = replicas::open(args, &state, settings.cluster.clone()).await?;
    let lists = sources::read(args, &mut settings, &state, &opened.identity, daemon).await?;
    let zones = std::mem::take(&mut settings.zones);
    let mut sizing = size::Sizing::new(args, &state, lists.len(), zones.len());
    let engine = card::engine(args.cache.engine, &state);
    let restored = block_in_place(|| opened.restore(args, engine, zones, &mut sizing, daemon))?;
    let sources = sources::start(args, &settings, &state, lists, &restored, daemon)?;
    serve::start(args, settings, &state, &restored, sources, daemon).await?;
    let watched = (restored.holdings.clone(), restored.metrics.clone());
    sizing.follow(watched, restored.aliases.len(), daemon, again.clone());
    card::watch(restored.holdings.clone(), state, daemon, again.clone());
    restored.keep(daemon, again.clone());
    Ok(())
}
