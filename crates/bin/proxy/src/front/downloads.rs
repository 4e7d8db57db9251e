//! Keeps the lists that have a URL fresh.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use futures_util::{StreamExt, stream};
use pdns_https::Trust;
use pdns_lists::download::Downloader;
use tokio::sync::{Mutex, Notify};
use tokio::task::spawn_blocking;
use tokio::time::timeout;

use super::Front;

/// While a download fails, the wait begins at the first of these and doubles. Otherwise the age of
/// the lists is looked at after the second.
const LIST_INTERVALS: (Duration, Duration) = (Duration::from_secs(5), Duration::from_secs(3600));
/// So that one slow host does not hold up all lists, nor all lists fill the memory.
const DOWNLOADS_AT_ONCE: usize = 2;

pub(crate) struct Downloads {
    front: Arc<Front>,
    /// It is held for a whole round, so that no copy is written twice at once.
    downloader: Mutex<Downloader>,
    requested: Notify,
}

impl Downloads {
    pub(crate) fn new(front: Arc<Front>, trust: Trust) -> Self {
        let hosts = front.resolver.list_hosts();
        let downloader = Downloader { trust, hosts }.into();
        Self {
            front,
            downloader,
            requested: Notify::new(),
        }
    }

    /// Downloads each list when it is due, for ever.
    pub(crate) async fn run(&self) {
        let (shortest, longest) = LIST_INTERVALS;
        let (mut retry, mut is_requested) = (shortest, false);
        loop {
            let is_fresh = self.round(is_requested).await;
            let wait = if is_fresh { longest } else { retry };
            is_requested = timeout(wait, self.requested.notified()).await.is_ok();
            retry = if is_fresh {
                shortest
            } else {
                longest.min(retry * 2)
            };
        }
    }

    /// Has [`Self::run`] download every list now.
    pub(crate) fn request(&self) {
        self.requested.notify_one();
    }

    /// Downloads the lists that are due, or `all`. Says whether none is due afterwards.
    pub(crate) async fn round(&self, all: bool) -> bool {
        let (downloader, resolver) = (self.downloader.lock().await, &self.front.resolver);
        let lists = || resolver.rules.current().shelf.remote(SystemTime::now());
        let download = |(key, _)| {
            let (front, downloader) = (Arc::clone(&self.front), downloader.clone());
            spawn_blocking(move || {
                if front.resolver.rules.download(&downloader, key) {
                    front.cache.clear();
                }
                front.report_troubles();
            })
        };
        let mut wanted = lists();
        // The downloader judges certificates by the system's clock.
        wanted.retain(|&(_, is_due)| (all || is_due) && !resolver.clock.agreed.is_ahead());
        let downloads = stream::iter(wanted).map(download);
        downloads.buffer_unordered(DOWNLOADS_AT_ONCE).count().await;
        lists().iter().all(|&(_, is_due)| !is_due)
    }
}
