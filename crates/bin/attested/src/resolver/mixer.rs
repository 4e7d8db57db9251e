//! Blurs which client's query caused which of ours, for someone who watches the network.
//!
//! Queries to name servers and replies to clients leave only at a *turn*, all together and in a
//! random order. A hit waits for as many turns as some recent miss took.

use std::collections::VecDeque;
use std::net::IpAddr;
use std::time::Duration;

use futures_util::future::BoxFuture;
use parking_lot::Mutex;
use pdns_recursor::Pacer;
use rand::seq::{IteratorRandom, SliceRandom};
use tokio::sync::oneshot;
use tokio::time::MissedTickBehavior;

/// How many misses a hit's wait is drawn from.
const REMEMBERED_MISSES: usize = 256;
/// A miss that took longer is not imitated: one client's lookups of dead names would stall all hits.
const LONGEST_IMITATED: Duration = Duration::from_secs(2);
/// One for its query, and one for its reply.
const LEAST_TURNS_OF_A_MISS: u64 = 2;

pub(super) struct Mixer {
    interval: Duration,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    turns: u64,
    /// The listener bounds the lookups under way, and so these.
    waiting: Vec<oneshot::Sender<()>>,
    /// In turns, the latest last.
    misses: VecDeque<u64>,
}

impl Mixer {
    pub(super) fn new(interval: Duration) -> Self {
        let state = Mutex::default();
        Self { interval, state }
    }

    pub(super) async fn run(&self) {
        let mut clock = tokio::time::interval(self.interval);
        clock.set_missed_tick_behavior(MissedTickBehavior::Skip);
        loop {
            clock.tick().await;
            let mut state = self.state.lock();
            state.turns += 1;
            state.waiting.shuffle(&mut rand::rng());
            state
                .waiting
                .drain(..)
                .for_each(|waiter| _ = waiter.send(()));
        }
    }

    pub(super) async fn hold_hit(&self) {
        let drawn = (self.state.lock().misses.iter().copied()).choose(&mut rand::rng());
        for _ in 0..drawn.unwrap_or(LEAST_TURNS_OF_A_MISS) {
            self.turn().await;
        }
    }

    pub(super) async fn hold_miss<T>(&self, lookup: impl Future<Output = T>) -> T {
        let began = self.state.lock().turns;
        let outcome = lookup.await;
        self.turn().await;
        let mut state = self.state.lock();
        let turns = state.turns - began;
        if self.interval * turns as u32 <= LONGEST_IMITATED {
            if state.misses.len() == REMEMBERED_MISSES {
                state.misses.pop_front();
            }
            state.misses.push_back(turns);
        }
        outcome
    }

    async fn turn(&self) {
        let (waiter, turn) = oneshot::channel();
        self.state.lock().waiting.push(waiter);
        let _ = turn.await;
    }
}

impl Pacer for Mixer {
    fn admit(&self, _: IpAddr) -> BoxFuture<'_, ()> {
        Box::pin(self.turn())
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use tokio::task::JoinSet;
    use tokio::time::{Instant, sleep};

    use super::*;

    const TURN: Duration = Duration::from_millis(100);
    const SERVER: IpAddr = IpAddr::V4(std::net::Ipv4Addr::LOCALHOST);

    /// Just after a turn, and the time of that turn.
    async fn running() -> (Arc<Mixer>, Instant) {
        let (mixer, start) = (Arc::new(Mixer::new(TURN)), Instant::now());
        let running = Arc::clone(&mixer);
        tokio::spawn(async move { running.run().await });
        sleep(TURN / 100).await;
        (mixer, start)
    }

    #[tokio::test(start_paused = true)]
    async fn queries_leave_together_at_the_next_turn_and_in_another_order() {
        let ((mixer, start), mut queries) = (running().await, JoinSet::new());
        for number in 0..50 {
            let mixer = Arc::clone(&mixer);
            queries.spawn(async move {
                mixer.admit(SERVER).await;
                assert_eq!(start.elapsed(), TURN);
                number
            });
            sleep(TURN / 100).await;
        }
        let order = queries.join_all().await;
        assert!(!order.is_sorted() && !order.iter().rev().is_sorted());
    }

    #[tokio::test(start_paused = true)]
    async fn a_hit_takes_as_long_as_some_miss_did_but_never_as_one_that_hung() {
        let (mixer, _) = running().await;
        for lookup in [TURN * 5 / 2, TURN * 9 / 2, TURN * 99] {
            mixer.hold_miss(sleep(lookup)).await;
        }
        let mut waits = std::collections::BTreeSet::new();
        for _ in 0..64 {
            let start = Instant::now();
            mixer.hold_hit().await;
            waits.insert(start.elapsed());
        }
        assert_eq!(waits, [3 * TURN, 5 * TURN].into());
    }
}
