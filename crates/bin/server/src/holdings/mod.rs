//! What the resolver holds. Every write to the cache passes here, so that the replicas hear of it.

mod dating;
mod learning;
mod list;
mod note;
mod origin;
mod record;
mod reports;
mod steps;

use std::collections::HashSet;
use std::sync::atomic::AtomicBool;
use std::time::Instant;

use hickory_proto::rr::Name;
use parking_lot::Mutex;
use pdns_cache::{Accepted, Cache, Error, Standing, Usage};
use pdns_wire::{BootId, Digest, Entry, KeyId, Layout};
use tokio::sync::watch;

use self::learning::Learning;
pub use self::list::List;
pub(crate) use self::list::{Listing, Role};
pub(crate) use self::note::{Note, has_records};
pub(crate) use self::origin::Origin;
pub(crate) use self::record::Record;
use self::steps::Watch;
pub(crate) use self::steps::lead;
use crate::clock::now;
use crate::metrics::Metrics;

/// Minutes of changes at the highest rate. Those beyond are passed on at their next renewal.
const MAX_CHANGES: usize = 1 << 20;

pub(crate) struct Holdings {
    cache: Cache,
    pub(crate) metrics: Metrics,
    pub(crate) listing: Listing,
    pub(crate) clustered: bool,
    /// What the store has yet to be told, and what the cluster.
    pub(crate) unsaved: Changes,
    pub(crate) unshared: Changes,
    learning: Mutex<Learning>,
    /// What the renewal of learned names has yet to be told, and whether this node does that.
    pub(crate) newly_learned: Changes,
    pub(crate) renews_learned: watch::Sender<bool>,
    clock: Mutex<Watch>,
    /// Changes when the clock has been set, and the expiries have been mended.
    pub(crate) clock_steps: watch::Sender<()>,
    undated: AtomicBool,
}

/// The digests whose entries changed. The entries are read when they are passed on, so a slow
/// reader sees only the latest, and never in the wrong order.
#[derive(Default)]
pub(crate) struct Changes(Mutex<HashSet<Digest>>);

impl Changes {
    pub(crate) fn mark(&self, digest: Digest) {
        let mut changes = self.0.lock();
        if changes.len() < MAX_CHANGES {
            changes.insert(digest);
        }
    }

    pub(crate) fn take(&self) -> HashSet<Digest> {
        std::mem::take(&mut self.0.lock())
    }
}

impl Holdings {
    pub(crate) fn new(cache: Cache, metrics: Metrics, clustered: bool) -> Self {
        Self {
            cache,
            metrics,
            listing: Listing::default(),
            clustered,
            unsaved: Changes::default(),
            unshared: Changes::default(),
            learning: Mutex::new(Learning::new(0)),
            newly_learned: Changes::default(),
            renews_learned: watch::Sender::new(!clustered),
            clock: Mutex::new(Watch(now(), Instant::now())),
            clock_steps: watch::Sender::new(()),
            undated: AtomicBool::new(false),
        }
    }

    /// Lets it adopt up to `names` that are reported twice.
    pub(crate) fn learning(self, names: usize) -> Self {
        Self {
            learning: Mutex::new(Learning::new(names)),
            ..self
        }
    }

    /// Adds an entry of a zone file, and says whether it fits beside all others.
    pub(crate) fn fix(&self, entry: &Entry) -> bool {
        let evicted = self.cache.insert_as(entry, Origin::Zone.into(), now());
        evicted.is_ok_and(|evicted| evicted.is_empty())
    }

    /// Makes a change of this node's own.
    pub(crate) fn change(&self, record: &Record) -> Result<(), Error> {
        self.adopt(record)?;
        if let Some(digest) = record.digest().filter(|_| self.clustered) {
            self.unshared.mark(digest);
        }
        Ok(())
    }

    /// Makes a change that the cluster already knows.
    pub(crate) fn adopt(&self, record: &Record) -> Result<(), Error> {
        self.restore(record)?;
        if let Some(digest) = record.digest() {
            self.unsaved.mark(digest);
        }
        Ok(())
    }

    /// Makes a change that the store already knows. What a zone file says is never changed.
    pub(crate) fn restore(&self, record: &Record) -> Result<(), Error> {
        let held = record.digest().and_then(|digest| self.get(&digest));
        match (held, record) {
            (Some((_, Origin::Zone)), _) | (_, Record::Clock(_)) => {}
            (_, Record::Held(entry, origin)) => {
                let standing = match *origin {
                    Origin::Pushed(group) if self.is_learned(&entry.digest()) => {
                        Standing::Learned(group)
                    }
                    origin => origin.into(),
                };
                let evicted = self.cache.insert_as(entry, standing, now())?;
                self.metrics.evictions.inc_by(evicted.len() as u64);
            }
            (_, Record::Removed(digest)) => {
                self.cache.remove(digest);
                self.learning.lock().forget(digest);
            }
            (_, Record::Noted(note)) => {
                self.learn(note.digest, |learning| learning.merge(note.clone(), now()));
            }
        }
        Ok(())
    }

    /// Signs and encodes the slots that have changed.
    pub(crate) fn commit(&self) -> Result<(), Error> {
        self.metrics.usage(self.usage());
        self.metrics.learning(self.learning.lock().counts());
        self.cache.commit(self.watch_clock())
    }

    pub(crate) fn get(&self, digest: &Digest) -> Option<(Entry, Origin)> {
        let (entry, standing) = self.cache.get(digest)?;
        Some((entry, standing.into()))
    }

    pub(crate) fn named(&self, name: &Name) -> Option<(Entry, Origin)> {
        self.get(&self.layout().digest(name))
    }

    /// The present state of `digest`, in the order to restore it, unless a zone file decides it.
    pub(crate) fn records(&self, digest: Digest) -> Vec<Record> {
        let note = self
            .learning
            .lock()
            .get(&digest)
            .cloned()
            .map(Record::Noted);
        match self.get(&digest) {
            Some((_, Origin::Zone)) => Vec::new(),
            Some((entry, origin)) => note
                .into_iter()
                .chain([Record::Held(entry, origin)])
                .collect(),
            None => [Record::Removed(digest)].into_iter().chain(note).collect(),
        }
    }

    /// All that a replica needs, read while changes go on.
    pub(crate) fn all_records(&self) -> impl Iterator<Item = Record> + Send {
        let note = |digest| self.learning.lock().get(&digest).cloned();
        let notes = self.noted().into_iter().filter_map(note).map(Record::Noted);
        notes.chain(
            self.fetched()
                .map(|(entry, origin)| Record::Held(entry, origin)),
        )
    }

    /// About the most that [`all_records`](Self::all_records) take.
    pub(crate) fn record_bytes(&self) -> usize {
        let (learned, candidates) = self.learning.lock().counts();
        self.usage().entry_bytes + learned * Note::BYTES.1 + candidates * Note::BYTES.0
    }

    /// Every entry but those of zone files, which are read anew at each start.
    pub(crate) fn fetched(&self) -> impl Iterator<Item = (Entry, Origin)> + Send {
        let all = self.cache.entries();
        all.map(|(entry, standing)| (entry, standing.into()))
            .filter(|(_, origin)| *origin != Origin::Zone)
    }

    pub(crate) fn layout(&self) -> &Layout {
        self.cache.layout()
    }

    pub(crate) fn boot(&self) -> BootId {
        self.cache.boot()
    }

    pub(crate) fn usage(&self) -> Usage {
        self.cache.usage()
    }

    pub(crate) fn key_bytes(&self) -> usize {
        self.cache.key_bytes()
    }

    pub(crate) fn query_bytes(&self) -> usize {
        self.cache.query_bytes()
    }

    pub(crate) fn register(&self, upload: &[u8]) -> Result<KeyId, Error> {
        self.cache.register(upload, now())
    }

    pub(crate) fn register_kept(&self, upload: &[u8]) -> Result<KeyId, Error> {
        self.cache.register_kept(upload, now())
    }

    /// `None` if a new key would find room in memory, and otherwise the least seconds until it will.
    pub(crate) fn wait_for_key_room(&self) -> Option<u32> {
        self.cache.wait_for_key_room(now())
    }

    pub(crate) fn accept(&self, query: &[u8]) -> Result<Accepted, Error> {
        self.cache.accept(query, now())
    }

    pub(crate) fn accept_with(
        &self,
        query: &[u8],
        fetch: impl FnOnce(KeyId) -> Option<Vec<u8>>,
    ) -> Result<Accepted, Error> {
        self.cache.accept_with(query, now(), fetch)
    }

    pub(crate) fn answer_batch(&self, queries: &[Accepted]) -> Result<Vec<Vec<u8>>, Error> {
        self.cache.answer_batch(queries, now())
    }
}

#[cfg(test)]
mod tests {
    use clap::Parser;
    use pdns_cache::Identity;
    use pdns_daemon::{Daemon, Flags};

    use super::*;

    #[derive(Parser)]
    struct Args {
        #[command(flatten)]
        flags: Flags,
    }

    impl Holdings {
        /// The smallest holdings. It needs a runtime.
        pub(crate) fn small(identity: &Identity) -> Self {
            let daemon = Daemon::start(&Args::parse_from(["test"]).flags).unwrap();
            let cache = Cache::builder(1 << 20).identity(identity.clone());
            Self::new(cache.build().unwrap(), Metrics::new(&daemon), false)
        }

        /// Makes it remember a clock that was `seconds` ahead of the present one.
        pub(crate) fn remember_clock_ahead(&self, seconds: u32) {
            *self.clock.lock() = Watch(now().plus(seconds), Instant::now());
        }
    }
}
