//! The queue of queries, and the threads behind it.
//!
//! A query costs milliseconds of every core, so this queue is the defence against overload. Clients
//! take turns; when it is full, the client with the most queries waiting loses one. A user's only
//! query stays as long as there is any room, since a proxy that gets no answer at all gives up.
//!
//! One thread answers, and does nothing else. A second signs changed slots. A third loads a key that
//! memory lacks, and only when its query's turn has come: so that work is shared out as fairly as
//! the rest, and waiting queries hold no keys in memory.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::{Duration, Instant};

use bytes::Bytes;
use parking_lot::{Condvar, Mutex};
use pdns_cache::{Accepted, Cache, Error};
use pdns_https::limit::ClientPrefix;
use pdns_wire::KeyId;
use tokio::sync::oneshot;
use tokio::task::{JoinSet, spawn_blocking};

use crate::clock::now;
use crate::fair::FairQueue;
use crate::hooks::{Event, Observer};
use crate::keys::Keys;

/// Beyond each user's first query, the queue holds no more than can be answered in this time.
const MAX_WAIT: Duration = Duration::from_secs(2);
/// Changes gather for this long after a commit, so that a busy slot is not signed for each.
const COMMIT_PAUSE: Duration = Duration::from_millis(10);
/// How soon an idle writer notices that the queue is closed.
const WRITER_PATIENCE: Duration = Duration::from_millis(200);

pub(crate) struct Queue {
    cache: Arc<Cache>,
    keys: Arc<Keys>,
    max_waiting: usize,
    observer: Observer,
    state: Mutex<State>,
    answerable: Condvar,
    loadable: Condvar,
    /// Keeps those who wait for a commit from taking a thread each.
    committing: tokio::sync::Mutex<()>,
}

struct State {
    waiting: FairQueue<ClientPrefix, KeyId, (Bytes, Reply)>,
    /// Queries that have had their turn, before and after their keys are loaded. Together they are
    /// at most a batch.
    keyless: VecDeque<(Bytes, Reply)>,
    loaded: Vec<(Accepted, Reply)>,
    closed: bool,
}

type Reply = oneshot::Sender<Result<Vec<u8>, Error>>;

impl State {
    fn new(max_waiting: usize, closed: bool) -> Self {
        Self {
            waiting: FairQueue::new(max_waiting),
            keyless: VecDeque::new(),
            loaded: Vec::new(),
            closed,
        }
    }

    /// The queue, less the queries whose clients have gone.
    fn wanted(&mut self) -> &mut FairQueue<ClientPrefix, KeyId, (Bytes, Reply)> {
        self.waiting.retain(|(_, reply)| !reply.is_closed());
        &mut self.waiting
    }
}

impl Queue {
    pub(crate) fn new(
        cache: Arc<Cache>,
        keys: Arc<Keys>,
        max_waiting: usize,
        observer: Observer,
    ) -> Self {
        Self {
            cache,
            keys,
            max_waiting,
            observer,
            state: Mutex::new(State::new(max_waiting, false)),
            answerable: Condvar::new(),
            loadable: Condvar::new(),
            committing: tokio::sync::Mutex::default(),
        }
    }

    /// Whether a query from `client` would be shed now, so that it need not be read further. The
    /// `key` tells apart the users at one address, once it is known.
    pub(crate) fn would_shed(&self, client: ClientPrefix, key: Option<KeyId>) -> bool {
        self.state.lock().wanted().would_shed(client, key)
    }

    /// The answer, or `None` as soon as the query is shed. Dropping the future drops the work.
    pub(crate) async fn answer(
        &self,
        client: ClientPrefix,
        key: KeyId,
        query: Bytes,
    ) -> Option<Result<Vec<u8>, Error>> {
        let (reply, answer) = oneshot::channel();
        {
            let mut state = self.state.lock();
            if state.closed {
                return None;
            }
            state.wanted().push(client, key, (query, reply));
            (self.observer)(Event::Waiting(state.waiting.len()));
        }
        self.answerable.notify_one();
        answer.await.ok()
    }

    /// Returns once all that the cache holds now is served.
    pub(crate) async fn commit(self: &Arc<Self>) {
        let (_turn, queue) = (self.committing.lock().await, Arc::clone(self));
        let _ = spawn_blocking(move || queue.sign()).await;
    }

    /// Runs the threads until it is dropped.
    pub(crate) async fn run(self: &Arc<Self>) {
        struct Closer<'a>(&'a Queue);

        impl Drop for Closer<'_> {
            fn drop(&mut self) {
                *self.0.state.lock() = State::new(0, true);
                self.0.answerable.notify_all();
                self.0.loadable.notify_all();
            }
        }

        let (_closer, mut threads) = (Closer(self), JoinSet::new());
        // A slot that was never signed would read as a spoiled one.
        self.commit().await;
        for work in [Self::keep_answering, Self::keep_loading, Self::keep_signing] {
            let queue = Arc::clone(self);
            threads.spawn_blocking(move || work(&queue));
        }
        threads.join_all().await;
    }

    /// Whatever waits goes into the next batch, and a lone query goes alone.
    fn keep_answering(&self) {
        let (max_batch, mut seconds_each) = (self.cache.max_batch(), None);
        while let Some(batch) = self.next_batch() {
            let (start, count) = (Instant::now(), batch.len());
            let (queries, replies): (Vec<_>, Vec<_>) = batch.into_iter().unzip();
            let answers = self.cache.answer_as_committed(&queries, now());
            let time = start.elapsed();
            (self.observer)(Event::Batch(count, time));
            let answers = answers.inspect_err(|error| tracing::error!("cannot answer: {error}"));
            for (reply, answer) in replies.into_iter().zip(answers.unwrap_or_default()) {
                let _ = reply.send(Ok(answer));
            }

            // Only full batches tell the rate at which a full queue drains.
            if count == max_batch {
                let latest = time.as_secs_f64() / count as f64;
                let each =
                    *seconds_each.insert(0.8 * seconds_each.unwrap_or(latest) + 0.2 * latest);
                // However slow the machine, the next batch can gather while one is answered.
                let capacity = ((MAX_WAIT.as_secs_f64() / each) as usize).max(2 * max_batch);
                self.state.lock().waiting.capacity = capacity.min(self.max_waiting);
            }
        }
    }

    fn next_batch(&self) -> Option<Vec<(Accepted, Reply)>> {
        let (mut state, max_batch) = (self.state.lock(), self.cache.max_batch());
        while !state.closed {
            let mut batch = std::mem::take(&mut state.loaded);
            while batch.len() < max_batch
                && state.keyless.len() < max_batch
                && let Some((query, reply)) = state.wanted().pop()
            {
                match self.cache.accept(&query, now()) {
                    Ok(accepted) => batch.push((accepted, reply)),
                    Err(_) => state.keyless.push_back((query, reply)),
                }
            }
            (self.observer)(Event::Waiting(state.waiting.len()));
            self.loadable.notify_one();
            if !batch.is_empty() {
                return Some(batch);
            }
            self.answerable.wait(&mut state);
        }
        None
    }

    fn keep_loading(&self) {
        let mut state = self.state.lock();
        while !state.closed {
            // The query keeps its place in `keyless`, and so its share of the bound, meanwhile.
            let Some(query) = state.keyless.front().map(|(query, _)| query.clone()) else {
                self.loadable.wait(&mut state);
                continue;
            };
            let loaded = parking_lot::MutexGuard::unlocked(&mut state, || self.keys.load(&query));
            match (loaded, state.keyless.pop_front()) {
                (Ok(accepted), Some((_, reply))) => state.loaded.push((accepted, reply)),
                (Err(error), Some((_, reply))) => drop(reply.send(Err(error))),
                (_, None) => {}
            }
            self.answerable.notify_one();
        }
    }

    fn keep_signing(&self) {
        while !self.state.lock().closed {
            self.cache.wait_for_change(WRITER_PATIENCE);
            self.sign();
            std::thread::sleep(COMMIT_PAUSE);
        }
    }

    fn sign(&self) {
        if let Err(error) = self.cache.commit(now()) {
            tracing::error!("cannot write a slot: {error}");
        }
    }
}
