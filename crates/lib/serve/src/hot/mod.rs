//! Publishes the entries of the most popular names as the hot list.

mod editor;
mod steady;
#[cfg(test)]
mod tests;

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::{Duration, UNIX_EPOCH};

use arc_swap::ArcSwapOption;
use bytes::Bytes;
use pdns_cache::Cache;
use pdns_wire::HotList;
use tokio::sync::{Notify, OnceCell, watch};
use tokio::task::spawn_blocking;
use tokio::time::timeout;

pub use self::editor::{HotEditor, HotSize};
use crate::clock::now;
use crate::hooks::{Event, Observer};
use crate::list::List;

/// A client gets a change, and not the whole list, for as long as it would use the list that it has.
const KEPT_VERSIONS: usize = (HotList::MAX_AGE / HotList::INTERVAL) as usize;
const INTERVAL: Duration = Duration::from_secs(HotList::INTERVAL as u64);

pub(crate) struct Hot {
    cache: Arc<Cache>,
    size: HotSize,
    names: watch::Receiver<Arc<List>>,
    warm: watch::Receiver<bool>,
    observer: Observer,
    latest: ArcSwapOption<Edition>,
    /// Tells [`Self::publish`] that signing has panicked under a request.
    broken: Notify,
    /// Whether a version has been published since the list became warm.
    complete: watch::Sender<bool>,
}

/// The latest version, and the files that lead to it. Each is made once, when first asked for.
struct Edition {
    list: Arc<HotList>,
    whole: OnceCell<Bytes>,
    changes: Vec<(Arc<HotList>, OnceCell<Bytes>)>,
}

pub(crate) enum Reply {
    NotYet,
    Unchanged,
    File(Bytes),
}

/// What each version is made from.
struct Press {
    cache: Arc<Cache>,
    editor: HotEditor,
    earlier: VecDeque<Arc<HotList>>,
}

impl Hot {
    pub(crate) fn new(
        cache: Arc<Cache>,
        (size, names): (HotSize, watch::Receiver<Arc<List>>),
        warm: watch::Receiver<bool>,
        observer: Observer,
    ) -> Self {
        Self {
            cache,
            size,
            names,
            warm,
            observer,
            latest: ArcSwapOption::empty(),
            broken: Notify::new(),
            complete: watch::Sender::new(false),
        }
    }

    /// Whether there is a hot list. Clients that were told of one keep getting one, if only empty.
    pub(crate) fn is_on(&self) -> bool {
        self.size.of(self.names.borrow().len()) > 0 || self.latest.load().is_some()
    }

    pub(crate) async fn complete(&self) {
        let mut complete = self.complete.subscribe();
        let _ = complete.wait_for(|&complete| complete).await;
    }

    /// What brings a client up to date that holds the version `since`.
    pub(crate) async fn update(&self, since: Option<u32>) -> Reply {
        let Some(edition) = self.latest.load_full() else {
            return Reply::NotYet;
        };
        let is_held = |list: &HotList| Some(list.version().as_secs()) == since;
        if is_held(&edition.list) {
            return Reply::Unchanged;
        }
        let change = edition.changes.iter().find(|(base, _)| is_held(base));
        let (base, file) = change.map_or((None, &edition.whole), |(base, file)| {
            (Some(Arc::clone(base)), file)
        });
        let (list, cache) = (Arc::clone(&edition.list), Arc::clone(&self.cache));
        let sign = move || Bytes::from(list.sign(base.as_deref(), cache.signing_key()));
        let file = file.get_or_try_init(|| spawn_blocking(sign)).await;
        file.inspect_err(|_| self.broken.notify_one())
            .map_or(Reply::NotYet, |file| Reply::File(file.clone()))
    }

    /// Publishes a version in each interval.
    pub(crate) async fn publish(&self) {
        let (mut warm, mut names) = (self.warm.clone(), self.names.clone());
        while !self.is_on() {
            self.complete.send_replace(*warm.borrow_and_update());
            if *warm.borrow() && !names.borrow_and_update().patterns().0.is_empty() {
                tracing::warn!("the list's patterns need a hot list; give --hot a number of names");
            }
            tokio::select! {
                Ok(()) = warm.changed() => {}
                Ok(()) = names.changed() => {}
                else => return,
            }
        }
        // A short list is warm in a moment, and its first version is then whole.
        let _ = timeout(INTERVAL, warm.wait_for(|&warm| warm)).await;
        let mut press = Press {
            cache: Arc::clone(&self.cache),
            editor: HotEditor::new(self.size, *self.cache.layout().salt()),
            earlier: VecDeque::new(),
        };
        loop {
            let (was_warm, list) = (*warm.borrow(), Arc::clone(&names.borrow()));
            let is_complete = *self.complete.borrow();
            let edition;
            (edition, press) =
                match spawn_blocking(move || (press.next(&list, is_complete), press)).await {
                    Ok(made) => made,
                    Err(error) => {
                        return assert!(error.is_cancelled(), "editing the hot list has panicked");
                    }
                };
            if let Some(edition) = edition {
                (self.observer)(Event::HotList(edition.list.entries().len()));
                self.latest.store(Some(Arc::new(edition)));
            }
            self.complete.send_replace(was_warm);
            let broken = timeout(until_next_version(), self.broken.notified()).await;
            assert!(broken.is_err(), "signing the hot list has panicked");
        }
    }
}

impl Press {
    /// The next version, if it is time for one. Names that arrive before the list `is_complete` are
    /// paid for as a whole list.
    fn next(&mut self, names: &Arc<List>, is_complete: bool) -> Option<Edition> {
        let (cache, editor, earlier) = (&self.cache, &mut self.editor, &mut self.earlier);
        let now = now();
        // One version never has two contents, even if the timer was early. After a small step back
        // of the clock, clients would refuse a version from before the latest.
        let is_current = |latest: &Arc<HotList>| {
            now < latest.version().plus(HotList::INTERVAL) && !latest.is_stale(now)
        };
        if earlier.front().is_some_and(is_current) {
            return None;
        }
        earlier.retain(|list| list.version() < now);
        let list = Arc::new(editor.edit(names, |digest| Some(cache.get(digest)?.0), now));

        let unsigned = |base| (Arc::clone(base), OnceCell::new());
        let mut changes = Vec::from_iter(earlier.iter().map(unsigned));
        if let Some((latest, file)) = changes.first_mut() {
            let change = Bytes::from(list.sign(Some(latest), cache.signing_key()));
            if is_complete {
                editor.spent(change.len(), now);
            }
            *file = change.into();
        }
        earlier.push_front(Arc::clone(&list));
        earlier.truncate(KEPT_VERSIONS);
        Some(Edition {
            list,
            whole: OnceCell::new(),
            changes,
        })
    }
}

pub(crate) fn until_next_version() -> Duration {
    let millis = UNIX_EPOCH.elapsed().unwrap_or_default().as_millis();
    INTERVAL - Duration::from_millis((millis % INTERVAL.as_millis()) as u64)
}
