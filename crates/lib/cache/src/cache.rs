use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::{Duration, SystemTime};

use parking_lot::{Condvar, Mutex};
use pdns_pir::{Database, PublicKey, Query, Shape};
use pdns_wire::{
    AnswerMessage, BootId, Digest, Entry, KeyId, KeyUpload, Layout, LayoutId, QueryMessage,
    SigningKey, Slot, SlotHeader, SlotIndex, Timestamp,
};

use crate::queue::Queue;
use crate::{Claim, Error, Identity, KeyTable, Standing};

/// The resolver's side: entries, registered keys, and the answers to encrypted queries.
///
/// All methods take `&self` and may be called from many threads.
pub struct Cache {
    layout: Layout,
    boot: BootId,
    signing_key: SigningKey,
    database: Database,
    queues: Box<[Mutex<Queue>]>,
    /// Slots whose queue is newer than the database.
    dirty: Mutex<BTreeSet<u32>>,
    dirtied: Condvar,
    /// Held throughout a commit, so that no answer overtakes one.
    committing: Mutex<()>,
    keys: Mutex<KeyTable<Arc<PublicKey>>>,
    /// The sums of the queues' [counts](Queue::counts).
    counts: [AtomicUsize; 3],
}

/// The settings of a [`Cache`].
#[derive(Debug)]
#[must_use]
pub struct Builder {
    size: u64,
    identity: Option<Identity>,
    threads: usize,
    pinned: bool,
    key_memory: usize,
}

/// A well-formed query whose key is held, ready for [`Cache::answer_batch`].
pub struct Accepted {
    key: Arc<PublicKey>,
    query: Query,
}

/// How full a [`Cache`] is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Usage {
    /// Entries held, expired ones too.
    pub entries: usize,
    /// The least bytes that they take of the slots. Signatures may fill the rest.
    pub entry_bytes: usize,
    /// The bytes that they take whole, in memory or in a file.
    pub whole_bytes: usize,
    /// The bytes that all slots have for entries.
    pub capacity: usize,
    /// Keys held.
    pub keys: usize,
    /// The memory that they take.
    pub key_bytes: usize,
}

impl Builder {
    /// Uses a kept identity and not a new one.
    pub fn identity(mut self, identity: Identity) -> Self {
        self.identity = Some(identity);
        self
    }

    /// How many threads share the work of an answer. The default is one for each core.
    pub fn threads(mut self, threads: usize) -> Self {
        self.threads = threads;
        self
    }

    /// Whether each of those threads [stays on one core](pdns_pir::Cpu::pin), which is the default.
    pub fn pinned(mut self, pinned: bool) -> Self {
        self.pinned = pinned;
        self
    }

    /// The most memory that registered keys may take. The default is 1 GiB.
    pub fn key_memory(mut self, bytes: usize) -> Self {
        self.key_memory = bytes;
        self
    }

    /// Makes the empty cache. Its boot id is the present time.
    pub fn build(self) -> Result<Cache, Error> {
        let (threads, pinned) = (self.threads, self.pinned);
        self.build_on(|shape| {
            Database::builder(shape)
                .threads(threads)
                .pinned(pinned)
                .build()
        })
    }

    /// As [`build`](Self::build), on the empty database that `make` gives for a shape: one with
    /// another [engine](pdns_pir::engine), for instance.
    pub fn build_on(
        self,
        make: impl FnOnce(Shape) -> Result<Database, pdns_pir::Error>,
    ) -> Result<Cache, Error> {
        let shape = Shape::for_capacity(self.size)?;
        let identity = self.identity.unwrap_or_else(Identity::generate);
        let signing_key = identity.signing_key();
        let (set, slots) = (shape.parameter_set(), shape.slots());
        let layout = Layout::new(set, slots, identity.salt(), signing_key.verifying_key())?;
        Ok(Cache {
            layout,
            boot: SystemTime::now().into(),
            signing_key,
            database: make(shape)?,
            queues: (0..shape.slots()).map(|_| Mutex::default()).collect(),
            // An empty slot is signed too, or a miss could not be told from a spoiled slot.
            dirty: Mutex::new((0..shape.slots()).collect()),
            dirtied: Condvar::new(),
            committing: Mutex::default(),
            keys: Mutex::new(KeyTable::new(self.key_memory as u64)),
            counts: Default::default(),
        })
    }
}

impl Cache {
    /// An empty cache whose slots hold at least `size` bytes, with a new identity.
    pub fn new(size: u64) -> Result<Self, Error> {
        Self::builder(size).build()
    }

    /// As [`new`](Self::new), with settings.
    pub fn builder(size: u64) -> Builder {
        Builder {
            size,
            identity: None,
            threads: 0,
            pinned: true,
            key_memory: 1 << 30,
        }
    }

    /// What a [`Reader`](crate::Reader) needs to know.
    pub fn layout(&self) -> &Layout {
        &self.layout
    }

    /// The id of this run, which every slot carries.
    pub fn boot(&self) -> BootId {
        self.boot
    }

    /// The key that signs its slots, and that must sign its hot lists and acknowledgements.
    pub fn signing_key(&self) -> &SigningKey {
        &self.signing_key
    }

    /// How many queries [`answer_batch`](Self::answer_batch) serves in one pass over memory.
    pub fn max_batch(&self) -> usize {
        self.database.max_batch()
    }

    /// Fails once the engine's [hardware has](Database::check), after which it answers nothing.
    pub fn check_engine(&self) -> Result<(), Error> {
        Ok(self.database.check()?)
    }

    /// The size of every [`Reader::public_key`](crate::Reader::public_key).
    pub fn key_bytes(&self) -> usize {
        KeyUpload::HEADER_BYTES + self.shape().key_bytes()
    }

    /// The size of every query.
    pub fn query_bytes(&self) -> usize {
        QueryMessage::HEADER_BYTES + self.shape().query_bytes()
    }

    /// How full it is.
    pub fn usage(&self) -> Usage {
        let (keys, key_bytes) = self.keys.lock().usage();
        let [entries, entry_bytes, whole_bytes] = self.counts.each_ref().map(|it| it.load(Relaxed));
        Usage {
            entries,
            entry_bytes,
            whole_bytes,
            capacity: self.queues.len() * self.slot_capacity(),
            keys,
            key_bytes: key_bytes as usize,
        }
    }

    /// Adds `entry`, or replaces the one for its name. A full slot evicts what expires soonest.
    ///
    /// The entry must have been built with this layout's salt. Later answers include it.
    pub fn insert(&self, entry: &Entry, now: Timestamp) -> Result<(), Error> {
        self.insert_as(entry, Standing::Listed(0), now).map(drop)
    }

    /// As [`insert`](Self::insert), with a lesser claim to room. Returns what was evicted.
    pub fn insert_as(
        &self,
        entry: &Entry,
        standing: Standing,
        now: Timestamp,
    ) -> Result<Vec<Digest>, Error> {
        let insert = |queue: &mut Queue| queue.insert(entry, standing, self.slot_capacity(), now);
        self.change(&entry.digest(), insert, Result::is_ok)
    }

    /// Replaces the entry for `digest` and its standing by what `update` makes of them, and says
    /// whether it did. No other change to that name comes between, so none is undone.
    ///
    /// `update` must keep the entry's name, and must not use this cache.
    pub fn update(
        &self,
        digest: &Digest,
        now: Timestamp,
        update: impl FnOnce(Entry, Standing) -> Option<(Entry, Standing)>,
    ) -> bool {
        let replace = |queue: &mut Queue| {
            let new = queue
                .get(digest)
                .and_then(|(entry, standing)| update(entry, standing));
            let new = new.filter(|(entry, _)| entry.digest() == *digest);
            let capacity = self.slot_capacity();
            new.is_some_and(|(entry, standing)| {
                queue.insert(&entry, standing, capacity, now).is_ok()
            })
        };
        self.change(digest, replace, |&replaced| replaced)
    }

    /// Removes the entry for `digest`, and says whether there was one.
    pub fn remove(&self, digest: &Digest) -> bool {
        self.change(digest, |queue| queue.remove(digest), |&removed| removed)
    }

    /// The entry for `digest`, live or expired, and its standing.
    pub fn get(&self, digest: &Digest) -> Option<(Entry, Standing)> {
        self.queues[self.layout.slot_of(digest).0 as usize]
            .lock()
            .get(digest)
    }

    /// Every entry and its standing, read one slot at a time while inserts go on.
    pub fn entries(&self) -> impl Iterator<Item = (Entry, Standing)> + Send {
        self.queues.iter().flat_map(|queue| queue.lock().entries())
    }

    /// As [`entries`](Self::entries), with only their digests, which is much faster.
    pub fn standings(&self) -> impl Iterator<Item = (Digest, Standing)> + Send {
        self.queues
            .iter()
            .flat_map(|queue| queue.lock().standings())
    }

    /// Signs and encodes the slots that have changed, on all cores.
    ///
    /// [`answer`](Self::answer) and [`answer_batch`](Self::answer_batch) do this first. Call it after
    /// many inserts, or from a thread of its own, so that no query has to wait for it.
    pub fn commit(&self, now: Timestamp) -> Result<(), Error> {
        let _committing = self.committing.lock();
        let dirty = Vec::from_iter(std::mem::take(&mut *self.dirty.lock()));
        let (id, room) = (self.layout.id(), self.slot_capacity() as u16);
        let sign = |index: u32| {
            let mut queue = self.queues[index as usize].lock();
            queue.is_dirty = false;
            let header = SlotHeader::new(id, SlotIndex(index), self.boot, now, queue.evicted());
            header.sign(queue.by_claim(now), room, &self.signing_key)
        };
        let written = self.database.write_all(&dirty, sign);
        Ok(written.inspect_err(|_| self.dirty.lock().extend(dirty))?)
    }

    /// Blocks until there is something to [`commit`](Self::commit), but no longer than `limit`.
    pub fn wait_for_change(&self, limit: Duration) {
        self.dirtied
            .wait_while_for(&mut self.dirty.lock(), |dirty| dirty.is_empty(), limit);
    }

    /// Holds a reader's public key until its room is needed. A key in active use is never evicted.
    pub fn register(&self, public_key: &[u8], now: Timestamp) -> Result<KeyId, Error> {
        let (id, key) = self.identify(public_key)?;
        self.hold(id, key, Claim::Sole, now)?;
        Ok(id)
    }

    /// Checks a key that the caller keeps, on a disk for instance, and will hand to
    /// [`accept_with`](Self::accept_with). It is held only while there is room, in use or not.
    pub fn register_kept(&self, public_key: &[u8], now: Timestamp) -> Result<KeyId, Error> {
        let (id, key) = self.identify(public_key)?;
        self.hold(id, key, Claim::Spare, now)?;
        Ok(id)
    }

    /// `None` if a new key would find room now, and otherwise the least seconds until it will.
    pub fn wait_for_key_room(&self, now: Timestamp) -> Option<u32> {
        let mut keys = self.keys.lock();
        let (count, bytes) = keys.usage();
        keys.wait_for_room(bytes.checked_div(count as u64)?, now)
    }

    /// Answers one query from a [`Reader`](crate::Reader).
    pub fn answer(&self, query: &[u8], now: Timestamp) -> Result<Vec<u8>, Error> {
        let accepted = self.accept(query, now)?;
        Ok(self.answer_batch(&[accepted], now)?.swap_remove(0))
    }

    /// Checks a query and finds its key. This is cheap, so that bad queries need never wait in line.
    pub fn accept(&self, query: &[u8], now: Timestamp) -> Result<Accepted, Error> {
        self.accept_with(query, now, |_| None)
    }

    /// As [`accept`](Self::accept), but a key that is not held is asked of `fetch`, and unpacked,
    /// which takes milliseconds. Anything but that key's upload counts as an unknown key.
    ///
    /// An [`Accepted`] keeps its key in memory, so call this just before the answer.
    pub fn accept_with(
        &self,
        query: &[u8],
        now: Timestamp,
        fetch: impl FnOnce(KeyId) -> Option<Vec<u8>>,
    ) -> Result<Accepted, Error> {
        let message = QueryMessage::parse(query)?;
        self.check_layout(message.layout)?;
        let query = Query::parse(self.shape(), message.query)?;
        if let Some(key) = self.keys.lock().touch(&message.key, now).cloned() {
            return Ok(Accepted { key, query });
        }
        let upload = fetch(message.key).ok_or(Error::UnknownKey)?;
        let found = self.identify(&upload).ok();
        let found = found.filter(|(id, _)| *id == message.key);
        let key = match found.map(|(id, key)| self.hold(id, key, Claim::Spare, now)) {
            None | Some(Err(Error::Pir(_))) => return Err(Error::UnknownKey),
            Some(held) => held?,
        };
        Ok(Accepted { key, query })
    }

    /// Answers queries that this cache accepted, in order. Together they cost less than one by one.
    pub fn answer_batch(
        &self,
        queries: &[Accepted],
        now: Timestamp,
    ) -> Result<Vec<Vec<u8>>, Error> {
        self.commit(now)?;
        self.answer_as_committed(queries, now)
    }

    /// As [`answer_batch`](Self::answer_batch), from the slots as of the last
    /// [`commit`](Self::commit). It signs nothing, and so suits a program that commits elsewhere.
    pub fn answer_as_committed(
        &self,
        queries: &[Accepted],
        now: Timestamp,
    ) -> Result<Vec<Vec<u8>>, Error> {
        let queries = Vec::from_iter(queries.iter().map(|it| (&*it.key, &it.query)));
        let answers = self.database.answer_batch(&queries)?;
        let frame = |answer: Vec<u8>| AnswerMessage::new(now, &answer).to_vec();
        Ok(answers.into_iter().map(frame).collect())
    }

    fn identify<'a>(&self, public_key: &'a [u8]) -> Result<(KeyId, &'a [u8]), Error> {
        let upload = KeyUpload::parse(public_key)?;
        self.check_layout(upload.layout)?;
        Ok((KeyId::of(upload.key), upload.key))
    }

    /// The key with this id, unpacked if it is not held yet.
    fn hold(
        &self,
        id: KeyId,
        key: &[u8],
        claim: Claim,
        now: Timestamp,
    ) -> Result<Arc<PublicKey>, Error> {
        let held = self.keys.lock().get(&id).cloned();
        let key = held.map_or_else(|| PublicKey::parse(self.shape(), key).map(Arc::new), Ok)?;
        match self.database.unpack(&key) {
            Err(pdns_pir::Error::Resources(_)) => return Err(Error::KeysFull),
            unpacked => unpacked?,
        }
        let bytes = key.resident_bytes() as u64;
        let held = (id, Arc::clone(&key));
        match self.keys.lock().insert(held, bytes, claim, now, drop) {
            // A spare key that finds no room is fetched for each query.
            Err(full) if claim == Claim::Sole => Err(full),
            _ => Ok(key),
        }
    }

    /// Runs `change` on the slot of `digest`, which is then signed anew if `is_changed` says so.
    fn change<T>(
        &self,
        digest: &Digest,
        change: impl FnOnce(&mut Queue) -> T,
        is_changed: fn(&T) -> bool,
    ) -> T {
        let index = self.layout.slot_of(digest);
        let mut queue = self.queues[index.0 as usize].lock();
        let before = queue.counts();
        let outcome = change(&mut queue);
        if is_changed(&outcome) {
            for ((sum, before), after) in self.counts.iter().zip(before).zip(queue.counts()) {
                sum.fetch_add(after.wrapping_sub(before), Relaxed);
            }
            if !std::mem::replace(&mut queue.is_dirty, true) {
                self.dirty.lock().insert(index.0);
                self.dirtied.notify_all();
            }
        }
        outcome
    }

    fn check_layout(&self, id: LayoutId) -> Result<(), Error> {
        (id == self.layout.id())
            .then_some(())
            .ok_or(Error::OtherLayout)
    }

    fn shape(&self) -> Shape {
        self.database.shape()
    }

    fn slot_capacity(&self) -> usize {
        self.shape().slot_bytes() - Slot::OVERHEAD_BYTES
    }
}

impl std::fmt::Debug for Cache {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Cache")
            .field("layout", &self.layout)
            .finish_non_exhaustive()
    }
}
