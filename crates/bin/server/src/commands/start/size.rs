//! `--cache-size auto`. Every query reads the whole cache, so it is no larger than its names need.

use std::sync::Arc;
use std::time::Duration;

use pdns_daemon::{Daemon, StateDir, text};
use tokio::time::sleep;

use super::Again;
use crate::commands::{args::Args, fit};
use crate::holdings::Holdings;
use crate::metrics::Metrics;

/// Holds the number of names that the cache had room for beyond its lists, when it last grew.
const FILE: &str = "cache-growth";
const INTERVAL: Duration = Duration::from_secs(2);
/// The nodes of a cluster need one size, although some may have no list.
const LEAST_CLUSTER_BYTES: u64 = 32 << 20;
/// It grows when more than one listed name in so many finds its slot full.
const CROWDED_SHARE: u64 = 100;

pub(super) struct Sizing {
    pub(super) size: u64,
    is_auto: bool,
    state: StateDir,
    /// The names that it has room for beside the lists'.
    zoned: usize,
    extra: usize,
    /// In a cluster that is all that may be learned, since the nodes must not differ.
    has_fixed_extra: bool,
}

impl Sizing {
    pub(super) fn new(args: &Args, state: &StateDir, listed: usize, zoned: usize) -> Self {
        let (fixed, is_clustered) = (args.cache.cache_size.0, args.cache.cluster.is_some());
        let grown = state.read(FILE).ok().flatten();
        let grown = grown.and_then(|it| text::decode(it).trim().parse::<usize>().ok());
        let learnable = args.pushes.learn as usize;
        let (extra, least) = match is_clustered {
            true => (learnable, LEAST_CLUSTER_BYTES),
            false => (grown.unwrap_or(0).min(learnable + listed), 0),
        };
        let size = fixed.unwrap_or(fit::size_for(listed + zoned + extra).max(least));
        fit::check(listed, size);
        Self {
            size,
            is_auto: fixed.is_none(),
            state: state.clone(),
            zoned,
            extra,
            has_fixed_extra: is_clustered,
        }
    }

    /// Takes the next size, if it may.
    pub(super) fn grow(&mut self) -> bool {
        let larger = fit::next_size(self.size).filter(|_| self.is_auto);
        larger.map(|larger| self.size = larger).is_some()
    }

    /// Has the server start again when its names need a larger cache.
    /// A zone file's `aliases` are on the list too.
    pub(super) fn follow(
        self,
        (holdings, metrics): (Arc<Holdings>, Arc<Metrics>),
        aliases: usize,
        daemon: &Daemon,
        again: Again,
    ) {
        let (list, health) = (holdings.duties().list(), daemon.health.clone());
        let watch = async move {
            loop {
                sleep(INTERVAL).await;
                let listed = list.borrow().len().saturating_sub(aliases);
                let crowded_out =
                    metrics.crowded_out_names.get() as u64 * CROWDED_SHARE > listed as u64;
                let extra = match self.has_fixed_extra {
                    true => self.extra,
                    false if crowded_out => self.extra + listed / 3,
                    false => self.extra.max(holdings.learned_count()),
                };
                let extra = extra.min(self.extra.max(holdings.learned_count() + listed));
                if fit::size_for(listed + self.zoned + extra) > self.size {
                    let noted = self.state.write(FILE, format!("{extra}\n").as_bytes());
                    health.limps(
                        "the cache's size",
                        noted
                            .as_ref()
                            .err()
                            .map(|it| format!("the cache cannot grow: {it:#}")),
                    );
                    if noted.is_ok() {
                        tracing::info!("the names need a larger cache, so the server starts again");
                        again.now();
                    }
                }
            }
        };
        if self.is_auto {
            daemon.tasks.spawn("the watch on the cache's size", watch);
        }
    }
}
