//! What changes the answers from outside a query: the user, the lists' hosts, the network and the
//! time. Every such change comes through here, so that the cache follows.

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use futures_util::{StreamExt, stream};
use pdns_daemon::{Daemon, Health, Tls};
use pdns_https::Trust;
use pdns_lists::Schedule;
use pdns_lists::download::Downloader;
use tokio::sync::{Mutex, Notify};
use tokio::task::{block_in_place, spawn_blocking};
use tokio::time::{sleep, timeout};

use crate::front::Front;
use crate::miss::Relays;
use crate::observe::{Event, Observer, Status};
use crate::resolver::Resolver;
use crate::rules::{self, Change, Forward, Receipt, Rules};

const HOUSEKEEPING_INTERVAL: Duration = Duration::from_millis(500);
/// How often the age of the lists is looked at.
const LIST_INTERVAL: Duration = Duration::from_secs(3600);
const FIRST_RETRY: Duration = Duration::from_secs(5);
/// So that one slow host does not hold up all lists, nor all lists fill the memory.
const DOWNLOADS_AT_ONCE: usize = 2;

pub(crate) struct Upkeep {
    front: Arc<Front>,
    resolver: Arc<Resolver>,
    rules: Arc<Rules>,
    observer: Arc<Observer>,
    /// It is held for a whole round, so that no copy is written twice at once.
    downloader: Mutex<Downloader>,
    wants_download: Notify,
    /// A change may have brought a list that is due.
    has_changed: Notify,
    health: Health,
}

impl Upkeep {
    /// Starts its tasks. `trust` is for the hosts of lists.
    pub(crate) fn start(
        front: Arc<Front>,
        resolver: Arc<Resolver>,
        rules: Arc<Rules>,
        observer: Arc<Observer>,
        trust: Trust,
        daemon: &Daemon,
    ) -> Arc<Self> {
        let (hosts, tasks) = (resolver.list_hosts(), &daemon.tasks);
        let this = Arc::new(Self {
            front,
            resolver,
            rules,
            observer,
            downloader: Downloader { trust, hosts }.into(),
            wants_download: Notify::new(),
            has_changed: Notify::new(),
            health: daemon.health.clone(),
        });
        this.report_troubles();
        tasks.spawn("the downloading of lists", this.clone().follow_lists());
        tasks.spawn("the housekeeping", this.clone().keep_house());
        tasks.spawn("the search for a NAT64", this.clone().follow_nat64());
        this
    }

    pub(crate) fn status(&self) -> Status {
        let rules = self.rules.current();
        let mut status = self.observer.status();
        status.problems.extend(self.health.trouble(Tls::TOPIC));
        status.problems.extend(status.barrenness());
        Status {
            lists: rules.listings().into_iter().map(|it| it.status).collect(),
            own_rules: rules.own_rule_count(),
            paused_seconds: rules.pause_left().map(|left| left.as_secs()),
            forwards: rules.forwards(),
            relays: self.resolver.miss().relays().map(Relays::status),
            cache_entries: self.front.cache_entries(),
            hot_names: self.resolver.hot_names(),
            ..status
        }
    }

    pub(crate) fn change(&self, change: Change) -> Result<Receipt> {
        let receipt = self.changing(|| self.rules.change(change));
        receipt.inspect(|_| self.has_changed.notify_one())
    }

    pub(crate) fn undo(&self, receipt: &Receipt) -> Result<Receipt> {
        let receipt = self.changing(|| self.rules.undo(receipt));
        receipt.inspect(|_| self.has_changed.notify_one())
    }

    pub(crate) fn forward(&self, change: Forward) -> Result<()> {
        self.changing(|| self.rules.forward(change))
    }

    /// Takes these settings, reads every file, and has the directory of relays downloaded.
    pub(crate) fn load(&self, settings: rules::Settings) -> Result<()> {
        self.resolver.miss().relays().inspect(|it| it.refresh());
        self.changing(|| self.rules.load(settings))
    }

    pub(crate) fn begin_portal(&self, resolver: SocketAddr, duration: Duration) -> Result<()> {
        self.changing(|| self.resolver.begin_portal(resolver, duration))
    }

    /// Ends portal mode if its time is up, or `early`.
    pub(crate) fn end_portal(&self, early: bool) {
        if self.resolver.end_portal(early) {
            tracing::info!("portal mode has ended, and its answers are forgotten");
            self.front.forget(None);
        }
    }

    /// Has every list downloaded soon.
    pub(crate) fn request_download(&self) {
        self.wants_download.notify_one();
    }

    /// Downloads the lists that are due, or `all`.
    pub(crate) async fn download(self: &Arc<Self>, all: bool) {
        let downloader = self.downloader.lock().await;
        let download = |list| {
            let (this, downloader) = (Arc::clone(self), downloader.clone());
            spawn_blocking(move || {
                let (shelved, has_come) = this.rules.shelf().download(list, &downloader);
                this.rules.shelve(shelved);
                if has_come {
                    this.front.clear_cache();
                }
                this.report_troubles();
            })
        };
        // The downloader judges certificates by the system's clock.
        if !self.resolver.clock().agreed.is_ahead() {
            let downloads = stream::iter(self.rules.shelf().due(all)).map(download);
            downloads.buffer_unordered(DOWNLOADS_AT_ONCE).count().await;
        }
    }

    /// Makes a change after which the cached answers no longer hold.
    fn changing<T>(&self, change: impl FnOnce() -> Result<T>) -> Result<T> {
        let made = block_in_place(change)?;
        self.front.clear_cache();
        self.report_troubles();
        Ok(made)
    }

    fn report_troubles(&self) {
        let note = |troubles| self.observer.note(Event::Rules(troubles));
        self.rules.report_troubles(note);
    }

    async fn follow_lists(self: Arc<Self>) {
        let mut schedule = Schedule::new(LIST_INTERVAL, [FIRST_RETRY, LIST_INTERVAL]);
        let mut is_wanted = false;
        loop {
            self.download(is_wanted).await;
            let pause = schedule.after(self.rules.shelf().due(false).is_empty());
            is_wanted = tokio::select! {
                () = self.wants_download.notified() => true,
                () = self.has_changed.notified() => false,
                () = sleep(pause) => false,
            };
        }
    }

    /// Follows the machine from network to network, and ends portal mode and a pause in time.
    async fn keep_house(self: Arc<Self>) {
        let (mut condition, mut moves) = (self.resolver.condition(), 0);
        loop {
            if let Ok(Err(_)) = timeout(HOUSEKEEPING_INTERVAL, condition.changed()).await {
                return;
            }
            if self.rules.current().pause_left() == Some(Duration::ZERO) {
                let _ = self.change(Change::Pause(None));
            }
            let earlier = std::mem::replace(&mut moves, condition.borrow_and_update().moves);
            // The user trusted one network's resolver, not the next one's.
            self.end_portal(moves != earlier);
            if moves != earlier {
                tracing::info!(
                    "the network or the clock has changed; starting afresh with a new key"
                );
                self.front.leave_network();
            }
        }
    }

    async fn follow_nat64(self: Arc<Self>) {
        let mut condition = self.resolver.condition();
        loop {
            let moves = condition.borrow_and_update().moves;
            let (has_changed, pause) = self.resolver.discover_nat64().await;
            if has_changed {
                self.front.leave_network();
                self.front.clear_cache();
            }
            let moved = condition.wait_for(|condition| condition.moves != moves);
            if let Ok(Err(_)) = timeout(pause, moved).await {
                return;
            }
        }
    }
}
