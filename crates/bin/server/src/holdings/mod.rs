//! What the resolver holds. Every write to the cache passes here, so that the replicas hear of it.

mod changes;
mod dating;
mod duties;
mod learning;
mod note;
mod origin;
mod record;
mod reports;
mod shares;
mod steps;
#[cfg(test)]
mod tests;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Instant;

use hickory_proto::rr::Name;
use parking_lot::Mutex;
use pdns_cache::{Cache, Error, Standing, Usage};
use pdns_serve::Service;
use pdns_wire::{BootId, Digest, Entry, Layout};
use tokio::sync::watch;

use self::changes::Changes;
pub(crate) use self::changes::{Follower, Marks};
pub(crate) use self::duties::{Duties, Team};
use self::learning::Learning;
pub(crate) use self::note::{Note, has_records};
pub(crate) use self::origin::{Group, Origin};
pub(crate) use self::record::{Batches, Record};
use self::steps::Watch;
pub(crate) use self::steps::lead;
use crate::clock::now;
use crate::metrics::Metrics;

pub(crate) struct Holdings {
    cache: Arc<Cache>,
    metrics: Arc<Metrics>,
    duties: Duties,
    clustered: bool,
    /// For each [`Follower`].
    changes: [Changes; 3],
    learning: Mutex<Learning>,
    clock: Mutex<Watch>,
    clock_steps: watch::Sender<()>,
    undated: AtomicBool,
    has_zones: AtomicBool,
}

impl Holdings {
    pub(crate) fn new(cache: Cache, metrics: Arc<Metrics>, clustered: bool) -> Self {
        Self {
            cache: Arc::new(cache),
            metrics,
            duties: Duties::new(clustered),
            clustered,
            changes: Default::default(),
            learning: Mutex::new(Learning::new(0)),
            clock: Mutex::new(Watch(now(), Instant::now())),
            clock_steps: watch::Sender::new(()),
            undated: false.into(),
            has_zones: false.into(),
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
        self.has_zones.store(true, Relaxed);
        let evicted = self.cache.insert_as(entry, Origin::Zone.into(), now());
        evicted.is_ok_and(|evicted| evicted.is_empty())
    }

    /// Makes a change of this node's own.
    pub(crate) fn change(&self, record: &Record) -> Result<(), Error> {
        self.adopt(record)?;
        self.tell(Follower::Cluster, record);
        Ok(())
    }

    /// Makes a change that the cluster already knows.
    pub(crate) fn adopt(&self, record: &Record) -> Result<(), Error> {
        self.restore(record)?;
        self.tell(Follower::Store, record);
        Ok(())
    }

    /// Replaces a fetched entry by what `amend` makes of it, and has `followers` told if it did.
    /// A renewal that comes meanwhile is never undone.
    pub(crate) fn amend(
        &self,
        digest: Digest,
        followers: &[Follower],
        amend: impl FnOnce(Entry, Origin) -> Option<(Entry, Origin)>,
    ) -> bool {
        let is_amended = self.cache.update(&digest, now(), |entry, standing| {
            let origin = Some(standing.into()).filter(|&origin| origin != Origin::Zone)?;
            let (entry, origin) = amend(entry, origin)?;
            Some((entry, self.standing(&digest, origin)))
        });
        let told = followers.iter().filter(|_| is_amended);
        for changes in told.filter_map(|&it| self.changes(it)) {
            changes.mark(digest);
        }
        is_amended
    }

    /// Makes a change that the store already knows. What a zone file says is never changed.
    pub(crate) fn restore(&self, record: &Record) -> Result<(), Error> {
        let digest = record.digest().filter(|_| self.has_zones.load(Relaxed));
        let held = digest.and_then(|digest| self.get(&digest));
        match (held, record) {
            (Some((_, Origin::Zone)), _) | (_, Record::Clock(_)) => {}
            (_, Record::Held(entry, origin)) => {
                let standing = self.standing(&entry.digest(), *origin);
                let evicted = self.cache.insert_as(entry, standing, now())?;
                evicted
                    .iter()
                    .for_each(|_| _ = self.metrics.evictions.inc());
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

    /// Has all that is held served, and counted in the metrics.
    pub(crate) fn commit(&self) -> Result<(), Error> {
        let usage = self.usage();
        self.cache.commit(self.watch_clock())?;
        self.metrics.usage(usage);
        self.metrics.learning(self.learning.lock().counts());
        Ok(())
    }

    /// Starts the service that answers from the cache, and publishes the list's first names.
    pub(crate) fn service(&self, hot: pdns_serve::HotSize) -> pdns_serve::Builder {
        let metrics = Arc::clone(&self.metrics);
        Service::builder(Arc::clone(&self.cache))
            .hot_list(hot, self.duties.list())
            .warm(self.duties.warm())
            .observe(move |event| metrics.count(event))
    }

    /// The names that have changed since `follower` last asked.
    pub(crate) fn take_changes(&self, follower: Follower) -> Marks {
        self.changes[follower as usize].take()
    }

    /// Gives back changes that could not be passed on.
    pub(crate) fn return_changes(&self, follower: Follower, marks: Marks) {
        self.changes[follower as usize].give_back(marks);
    }

    /// Has the cluster told of everything.
    pub(crate) fn share_all(&self) {
        let all = Marks {
            all: true,
            ..Marks::default()
        };
        self.return_changes(Follower::Cluster, all);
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
        let note = self.learning.lock().get(&digest).cloned();
        let note = note.map(Record::Noted);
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
        let usage = self.usage();
        usage.whole_bytes
            + usage.entries * Record::HEADER_BYTES
            + learned * Note::BYTES.1
            + candidates * Note::BYTES.0
    }

    /// Every entry but those of zone files, which are read anew at each start.
    pub(crate) fn fetched(&self) -> impl Iterator<Item = (Entry, Origin)> + Send {
        let all = self.cache.entries();
        all.map(|(entry, standing)| (entry, standing.into()))
            .filter(|(_, origin)| *origin != Origin::Zone)
    }

    /// The names whose entries a list has a claim on.
    pub(crate) fn listed(&self) -> impl Iterator<Item = Digest> {
        let is_listed =
            |(_, standing): &(_, Standing)| matches!((*standing).into(), Origin::Listed(_));
        self.cache.standings().filter(is_listed).map(|it| it.0)
    }

    pub(crate) fn layout(&self) -> &Layout {
        self.cache.layout()
    }

    pub(crate) fn check_engine(&self) -> Result<(), Error> {
        self.cache.check_engine()
    }

    pub(crate) fn boot(&self) -> BootId {
        self.cache.boot()
    }

    pub(crate) fn usage(&self) -> Usage {
        self.cache.usage()
    }

    pub(crate) fn duties(&self) -> &Duties {
        &self.duties
    }

    pub(crate) fn is_clustered(&self) -> bool {
        self.clustered
    }

    fn standing(&self, digest: &Digest, origin: Origin) -> Standing {
        match origin {
            Origin::Pushed(Group(group)) if self.is_learned(digest) => Standing::Learned(group),
            origin => origin.into(),
        }
    }

    fn changes(&self, follower: Follower) -> Option<&Changes> {
        let is_there = self.clustered || !matches!(follower, Follower::Cluster);
        is_there.then_some(&self.changes[follower as usize])
    }

    fn tell(&self, follower: Follower, record: &Record) {
        match (self.changes(follower), record, record.digest()) {
            (Some(changes), Record::Removed(_), digest) => changes.insist(digest),
            (Some(changes), _, Some(digest)) => changes.mark(digest),
            _ => {}
        }
    }
}
