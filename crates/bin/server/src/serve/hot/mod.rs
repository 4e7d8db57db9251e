//! Publishes the entries of the most popular names as the hot list.

mod editor;
mod steady;
#[cfg(test)]
mod tests;

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use arc_swap::ArcSwapOption;
use bytes::Bytes;
use pdns_wire::{HotList, SigningKey};
use tokio::sync::{Notify, OnceCell, watch};
use tokio::task::{block_in_place, spawn_blocking};
use tokio::time::timeout;

pub use self::editor::{Editor, Size};
use crate::clock::{millis, now};
use crate::holdings::Holdings;

/// A client gets a change, and not the whole list, for as long as it would use the list that it has.
const KEPT_VERSIONS: usize = (HotList::MAX_AGE / HotList::INTERVAL) as usize;
const INTERVAL: Duration = Duration::from_secs(HotList::INTERVAL as u64);

pub(crate) struct Hot {
    holdings: Arc<Holdings>,
    key: Arc<SigningKey>,
    size: Size,
    latest: ArcSwapOption<Edition>,
    /// Tells [`Self::publish`] that signing has panicked under a request.
    broken: Notify,
    /// Whether a version has been published since the list became warm.
    pub(crate) complete: watch::Sender<bool>,
}

/// The latest version, and the files that lead to it. Each is made once, when first asked for.
struct Edition {
    list: Arc<HotList>,
    whole: Files,
    changes: Vec<(Arc<HotList>, Files)>,
}

/// One file in its first format, and in the compact one.
type Files = [OnceCell<Bytes>; 2];

/// What a client asks for.
#[derive(Default)]
pub(crate) struct Wanted {
    /// The version that it holds.
    since: Option<u32>,
    compact: bool,
}

impl Wanted {
    pub(crate) fn parse(query: &str) -> Option<Self> {
        let mut wanted = Self::default();
        for (key, value) in url::form_urlencoded::parse(query.as_bytes()) {
            match (&*key, &*value) {
                ("since", version) => wanted.since = Some(version.parse().ok()?),
                ("format", "2") => wanted.compact = true,
                _ => return None,
            }
        }
        Some(wanted)
    }
}

pub(crate) enum Reply {
    NotYet,
    Unchanged,
    File(Bytes),
}

impl Hot {
    pub(crate) fn new(holdings: Arc<Holdings>, key: Arc<SigningKey>, size: Size) -> Self {
        Self {
            holdings,
            key,
            size,
            latest: ArcSwapOption::empty(),
            broken: Notify::new(),
            complete: watch::Sender::new(false),
        }
    }

    /// Whether there is a hot list. Clients that were told of one keep getting one, if only empty.
    pub(crate) fn is_on(&self) -> bool {
        let listed = self.holdings.listing.list.borrow().len();
        self.size.of(listed) > 0 || self.latest.load().is_some()
    }

    /// What brings a client up to date.
    pub(crate) async fn update(&self, Wanted { since, compact }: Wanted) -> Reply {
        let Some(edition) = self.latest.load_full() else {
            return Reply::NotYet;
        };
        let is_held = |list: &HotList| Some(list.version().as_secs()) == since;
        if is_held(&edition.list) {
            return Reply::Unchanged;
        }
        let change = edition.changes.iter().find(|(base, _)| is_held(base));
        let (base, files) = change.map_or((None, &edition.whole), |(base, files)| {
            (Some(Arc::clone(base)), files)
        });
        let (list, key) = (Arc::clone(&edition.list), Arc::clone(&self.key));
        let sign = [HotList::sign, HotList::sign_compact][usize::from(compact)];
        let sign = || spawn_blocking(move || Bytes::from(sign(&list, base.as_deref(), &key)));
        files[usize::from(compact)]
            .get_or_try_init(sign)
            .await
            .inspect_err(|_| self.broken.notify_one())
            .map_or(Reply::NotYet, |file| Reply::File(file.clone()))
    }

    /// Publishes a version in each interval.
    pub(crate) async fn publish(self: Arc<Self>) {
        let mut warm = self.holdings.listing.warm.subscribe();
        let mut lists = self.holdings.listing.list.subscribe();
        while !self.is_on() {
            self.complete.send_replace(*warm.borrow_and_update());
            if *warm.borrow() && !lists.borrow_and_update().patterns().0.is_empty() {
                tracing::warn!("the list's patterns need a hot list; give --hot a number of names");
            }
            tokio::select! {
                _ = warm.changed() => {}
                _ = lists.changed() => {}
            }
        }
        // A short list is warm in a moment, and its first version is then whole.
        let _ = timeout(INTERVAL, warm.wait_for(|&warm| warm)).await;
        let mut editor = Editor::new(self.size, *self.holdings.layout().salt());
        let mut earlier = VecDeque::new();
        loop {
            let was_warm = *warm.borrow();
            block_in_place(|| self.publish_one(&mut editor, &mut earlier));
            self.complete.send_replace(was_warm);
            // The runtime may have shut down meanwhile. It then drops this task, where a timer
            // would panic.
            tokio::task::yield_now().await;
            let broken = timeout(until_next_version(), self.broken.notified()).await;
            assert!(broken.is_err(), "signing the hot list has panicked");
        }
    }

    fn publish_one(&self, editor: &mut Editor, earlier: &mut VecDeque<Arc<HotList>>) {
        let (holdings, now) = (&self.holdings, now());
        // One version never has two contents, even if the timer was early. After a small step back
        // of the clock, clients would refuse a version from before the latest.
        let is_current = |latest: &Arc<HotList>| {
            now < latest.version().plus(HotList::INTERVAL) && !latest.is_stale(now)
        };
        if earlier.front().is_some_and(is_current) {
            return;
        }
        earlier.retain(|list| list.version() < now);
        let names = Arc::clone(&holdings.listing.list.borrow());
        let held = |digest: &_| Some(holdings.get(digest)?.0);
        let list = Arc::new(editor.edit(&names, held, now));
        holdings.metrics.hot_names.set(list.entries().len() as i64);

        let unsigned = |base| (Arc::clone(base), Files::default());
        let mut changes: Vec<_> = earlier.iter().map(unsigned).collect();
        if let Some((latest, [_, file])) = changes.first_mut() {
            let change = Bytes::from(list.sign_compact(Some(latest), &self.key));
            // Names that arrive while the list warms are paid for as a whole list.
            if *self.complete.borrow() {
                editor.spent(change.len(), now);
            }
            *file = change.into();
        }
        self.latest.store(Some(Arc::new(Edition {
            list: Arc::clone(&list),
            whole: Files::default(),
            changes,
        })));
        earlier.push_front(list);
        earlier.truncate(KEPT_VERSIONS);
    }
}

pub(crate) fn until_next_version() -> Duration {
    INTERVAL - Duration::from_millis(millis() % INTERVAL.as_millis() as u64)
}
