//! Joins the rooms, and starts their lasting work: each file for one room.

mod replicas;
mod serve;
mod sources;

use anyhow::Result;
use pdns_cache::Identity;
use pdns_daemon::Daemon;
use pdns_lists::ranking::merge;
use pdns_serve::List;
use tokio::task::block_in_place;
use tokio_util::sync::CancellationToken;

use super::args::{Args, PROGRAM};
use super::fit;
use super::settings::Settings;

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
    let settings = block_in_place(|| Settings::read(args))?;
    let starting = start(args, settings, &daemon, &again);
    let started = daemon.shutdown().run_until_cancelled_owned(starting).await;
    started.transpose()?;
    daemon.wait().await?;
    match again.is_cancelled() {
        true => pdns_daemon::start_again(),
        false => Ok(()),
    }
}

/// `again` is cancelled if the server stops only to start anew.
async fn start(
    args: &Args,
    mut settings: Settings,
    daemon: &Daemon,
    again: &CancellationToken,
) -> Result<()> {
    let state = args.flags.open_state(PROGRAM)?;
    let zones = std::mem::take(&mut settings.zones);
    let restored = replicas::restore(args, &state, zones, settings.cluster.clone(), daemon).await?;
    let sources = sources::start(args, &mut settings, &state, &restored, daemon).await?;
    serve::start(args, settings, &state, &restored, sources, daemon).await?;
    restored.keep(daemon, again);
    Ok(())
}
