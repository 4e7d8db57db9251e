//! The queue of queries, and the thread that answers them.
//!
//! A query costs milliseconds of every core, so this queue is the defence against overload. Clients
//! take turns; when it is full, the client with the most queries waiting loses one. A user's only
//! query stays as long as there is any room, since a proxy that gets no answer at all gives up.
//!
//! A key is read from the disk only when its query's turn has come. So that work is shared out as
//! fairly as the rest, and waiting queries hold no keys in memory.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::{Duration, Instant};

use bytes::Bytes;
use parking_lot::{Condvar, Mutex};
use pdns_cache::{Cache, Error};
use pdns_net::ClientPrefix;
use pdns_wire::KeyId;
use tokio::sync::oneshot;

use crate::holdings::Holdings;
use crate::replicas::keyring::Keyring;

/// Beyond each user's first query, the queue holds no more than can be answered in this time.
const MAX_WAIT: Duration = Duration::from_secs(2);
/// However slow the machine, the next batch can gather while one is answered.
const LEAST_CAPACITY: usize = 2 * Cache::MAX_BATCH;

pub(crate) struct Admission {
    holdings: Arc<Holdings>,
    keyring: Arc<Keyring>,
    max_waiting: usize,
    state: Mutex<State>,
    arrival: Condvar,
}

struct State {
    queue: FairQueue<ClientPrefix, KeyId, Job>,
    closed: bool,
}

struct Job {
    query: Bytes,
    reply: oneshot::Sender<Result<Vec<u8>, Error>>,
}

impl State {
    /// The queue, less the queries whose clients have gone.
    fn wanted(&mut self) -> &mut FairQueue<ClientPrefix, KeyId, Job> {
        self.queue.retain(|job| !job.reply.is_closed());
        &mut self.queue
    }
}

impl Admission {
    pub(crate) fn new(holdings: Arc<Holdings>, keyring: Arc<Keyring>, max_waiting: usize) -> Self {
        let state = State {
            queue: FairQueue::new(max_waiting),
            closed: false,
        };
        Self {
            holdings,
            keyring,
            max_waiting,
            state: Mutex::new(state),
            arrival: Condvar::new(),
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
            state.wanted().push(client, key, Job { query, reply });
            self.holdings.metrics.waiting.set(state.queue.len as i64);
        }
        self.arrival.notify_one();
        answer.await.ok()
    }

    /// Answers until [`close`](Self::close). Whatever waits goes into the next batch, and a lone
    /// query goes alone.
    pub(crate) fn work(&self) {
        let metrics = &self.holdings.metrics;
        let mut seconds_each = None;
        while let Some(jobs) = self.next_batch() {
            let (start, count) = (Instant::now(), jobs.len());
            self.answer_batch(jobs);
            let seconds = start.elapsed().as_secs_f64();
            metrics.answer_seconds.observe(seconds);
            metrics.batch_size.observe(count as f64);
            metrics.load.lock().record(count, start, Instant::now());

            // Only full batches tell the rate at which a full queue drains.
            if count == Cache::MAX_BATCH {
                let latest = seconds / count as f64;
                let each =
                    *seconds_each.insert(0.8 * seconds_each.unwrap_or(latest) + 0.2 * latest);
                let capacity = (MAX_WAIT.as_secs_f64() / each) as usize;
                self.state.lock().queue.capacity =
                    capacity.max(LEAST_CAPACITY).min(self.max_waiting);
            }
        }
    }

    fn answer_batch(&self, jobs: Vec<Job>) {
        let accept = |Job { query, reply }| match self.keyring.accept(&query) {
            Ok(query) => Some((query, reply)),
            Err(error) => {
                let _ = reply.send(Err(error));
                None
            }
        };
        let (queries, replies): (Vec<_>, Vec<_>) = jobs.into_iter().filter_map(accept).unzip();
        match self.holdings.answer_batch(&queries) {
            Ok(answers) => (replies.into_iter().zip(answers))
                .for_each(|(reply, answer)| drop(reply.send(Ok(answer)))),
            Err(error) => tracing::error!("cannot answer: {error}"),
        }
    }

    pub(crate) fn close(&self) {
        *self.state.lock() = State {
            queue: FairQueue::new(0),
            closed: true,
        };
        self.arrival.notify_all();
    }

    fn next_batch(&self) -> Option<Vec<Job>> {
        let mut state = self.state.lock();
        while !state.closed {
            let wanted = state.wanted();
            let batch = Vec::from_iter(std::iter::from_fn(|| wanted.pop()).take(Cache::MAX_BATCH));
            self.holdings.metrics.waiting.set(state.queue.len as i64);
            if !batch.is_empty() {
                return Some(batch);
            }
            self.arrival.wait(&mut state);
        }
        None
    }
}

/// A bounded queue in which addresses take turns, and so do the users at each address.
struct FairQueue<A, U, T> {
    /// Beyond this many items, a user keeps only its first.
    capacity: usize,
    /// Beyond this many, not even that.
    limit: usize,
    len: usize,
    /// In the order of their turns. No line is empty.
    addresses: Turns<A, Turns<U, VecDeque<T>>>,
}

type Turns<K, Line> = VecDeque<(K, Line)>;

impl<A: Copy + Eq, U: Copy + Eq, T> FairQueue<A, U, T> {
    fn new(limit: usize) -> Self {
        Self {
            capacity: limit,
            limit,
            len: 0,
            addresses: VecDeque::new(),
        }
    }

    /// With no `user`, it says whether an item would be shed whoever sent it.
    fn would_shed(&self, address: A, user: Option<U>) -> bool {
        self.loser(address, user) == Some((address, user))
    }

    /// Drops `item`, or the newest of a longer line, if there is no room.
    fn push(&mut self, address: A, user: U, item: T) {
        let loser = self.loser(address, Some(user));
        line(line(&mut self.addresses, address), user).push_back(item);
        self.len += 1;
        if let Some((address, Some(user))) = loser {
            line(line(&mut self.addresses, address), user).pop_back();
            self.retain(|_| true);
        }
    }

    /// Who would lose an item if one more came. Nobody loses its only one while another has two.
    fn loser(&self, address: A, user: Option<U>) -> Option<(A, Option<U>)> {
        if self.len < self.capacity {
            return None;
        }
        let (mut at_address, mut own, mut others) = (1, 1, Vec::new());
        for (other, users) in &self.addresses {
            let is_near = *other == address;
            let all =
                users.iter().map(|(_, items)| items.len()).sum::<usize>() + usize::from(is_near);
            if is_near {
                at_address = all;
            }
            for (who, items) in users {
                match is_near && Some(*who) == user {
                    true => own += items.len(),
                    false => others.push(((*other, Some(*who)), all, items.len())),
                }
            }
        }
        // Of equals the last is the greatest, so the newcomer displaces none of them.
        let lines = others
            .into_iter()
            .chain([((address, user), at_address, own)]);
        let (loser, _, items) = lines.max_by_key(|&(_, all, items)| (items > 1, all, items))?;
        (items > 1 || self.len >= self.limit).then_some(loser)
    }

    fn retain(&mut self, keeps: impl Fn(&T) -> bool) {
        self.len = 0;
        self.addresses.retain_mut(|(_, users)| {
            users.retain_mut(|(_, items)| {
                items.retain(&keeps);
                self.len += items.len();
                !items.is_empty()
            });
            !users.is_empty()
        });
    }

    fn pop(&mut self) -> Option<T> {
        let item = take_turn(&mut self.addresses, |users| {
            take_turn(users, VecDeque::pop_front)
        })?;
        self.len -= 1;
        Some(item)
    }
}

/// The line of `key`. A new one has the last turn.
fn line<K: Eq, L: Default>(turns: &mut Turns<K, L>, key: K) -> &mut L {
    let found = turns.iter().position(|(other, _)| *other == key);
    let index = found.unwrap_or_else(|| {
        turns.push_back((key, L::default()));
        turns.len() - 1
    });
    &mut turns[index].1
}

fn take_turn<K, I, T>(
    turns: &mut Turns<K, VecDeque<I>>,
    take: impl FnOnce(&mut VecDeque<I>) -> Option<T>,
) -> Option<T> {
    let (key, mut line) = turns.pop_front()?;
    let item = take(&mut line);
    if !line.is_empty() {
        turns.push_back((key, line));
    }
    item
}

#[cfg(test)]
mod tests {
    use super::*;

    fn drain(mut queue: FairQueue<char, u32, u32>) -> Vec<u32> {
        std::iter::from_fn(|| queue.pop()).collect()
    }

    #[test]
    fn a_polite_client_displaces_a_flooder_and_is_served_next() {
        let mut queue = FairQueue::new(4);
        (0..100).for_each(|number| queue.push('f', 0, number));
        assert!(queue.would_shed('f', Some(0)) && !queue.would_shed('p', Some(0)));
        queue.push('p', 0, 777);
        assert_eq!(drain(queue), [0, 777, 1, 2]);
    }

    #[test]
    fn a_flooder_with_many_keys_gets_no_more_turns_and_no_more_room() {
        let mut queue = FairQueue::new(4);
        (0..100).for_each(|number| queue.push('f', number, number));
        assert!(queue.would_shed('f', None) && !queue.would_shed('p', None));
        queue.push('p', 0, 777);
        assert_eq!(drain(queue), [0, 777, 1, 2]);
    }

    #[test]
    fn two_flooders_end_with_equal_shares() {
        let mut queue = FairQueue::new(6);
        (0..100).for_each(|_| queue.push('a', 0, 1));
        (0..100).for_each(|_| queue.push('b', 0, 2));
        assert_eq!(drain(queue), [1, 2, 1, 2, 1, 2]);
    }

    #[test]
    fn a_crowd_of_single_queries_is_served_in_order_up_to_the_bound() {
        let mut queue = FairQueue::new(3);
        ('a'..='z')
            .zip(0..)
            .for_each(|(client, number)| queue.push(client, 0, number));
        assert_eq!(drain(queue), [0, 1, 2]);
    }

    #[test]
    fn a_query_whose_client_has_gone_does_not_keep_out_its_retry() {
        let mut queue = FairQueue::new(1);
        queue.push('a', 0, 1);
        queue.retain(|&item| item != 1);
        queue.push('a', 0, 2);
        assert_eq!(drain(queue), [2]);
    }

    /// Each second, every user sends 16 queries and the server answers 14.
    #[test]
    fn in_a_crowd_every_user_is_answered_within_one_round() {
        for (users, addresses) in [(30, 30), (100, 100), (100, 1), (100, 10)] {
            let mut queue = FairQueue::new(512);
            queue.capacity = 28;
            let mut answered = vec![0; users];
            for second in 1..=30 {
                for user in 0..users {
                    (0..16).for_each(|_| queue.push(user % addresses, user, user));
                }
                assert!(queue.len <= users.max(28), "the surplus is shed");
                (0..14).for_each(|_| answered[queue.pop().unwrap()] = second);
                let longest = second - answered.iter().min().unwrap();
                assert!(longest <= users.div_ceil(14), "{users} users, {longest} s");
            }
        }
    }
}
