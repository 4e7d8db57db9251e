use std::collections::HashMap;
use std::hash::Hash;
use std::sync::Arc;

use parking_lot::Mutex;
use tokio::sync::OnceCell;

/// Joins equal pieces of work that are in flight together. It keeps nothing afterwards.
pub struct Flights<K, V> {
    running: Mutex<HashMap<K, Arc<OnceCell<V>>>>,
}

impl<K, V> Default for Flights<K, V> {
    fn default() -> Self {
        let running = Mutex::default();
        Self { running }
    }
}

impl<K: Clone + Eq + Hash, V: Clone> Flights<K, V> {
    /// The outcome of `work`, or of the work already running under `key`. If whoever runs it is
    /// cancelled, one of those waiting runs its own.
    pub async fn join(&self, key: K, work: impl Future<Output = V>) -> V {
        let cell = Arc::clone(self.running.lock().entry(key.clone()).or_default());
        let mut seat = Seat {
            flights: self,
            key,
            cell: None,
        };
        seat.cell.insert(cell).get_or_init(|| work).await.clone()
    }

    /// Lets the running work finish for those who wait on it, but be joined by nobody else.
    pub(crate) fn close(&self) {
        self.running.lock().clear();
    }
}

struct Seat<'a, K: Eq + Hash, V> {
    flights: &'a Flights<K, V>,
    key: K,
    cell: Option<Arc<OnceCell<V>>>,
}

impl<K: Eq + Hash, V> Drop for Seat<'_, K, V> {
    fn drop(&mut self) {
        let mut running = self.flights.running.lock();
        // Let go under the lock, so that the last to leave knows that it is the last.
        self.cell = None;
        let is_over = |cell: &Arc<OnceCell<V>>| cell.initialized() || Arc::strong_count(cell) == 1;
        if running.get(&self.key).is_some_and(is_over) {
            running.remove(&self.key);
        }
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use tokio::time::{sleep, timeout};

    use super::*;

    async fn slow(value: u8) -> u8 {
        sleep(Duration::from_secs(2)).await;
        value
    }

    #[tokio::test(start_paused = true)]
    async fn work_is_shared_only_while_it_runs() {
        let flights = Flights::default();
        assert_eq!(
            tokio::join!(flights.join((), slow(1)), flights.join((), slow(2))),
            (1, 1)
        );
        assert_eq!(flights.join((), slow(3)).await, 3);
        assert!(flights.running.lock().is_empty());
    }

    #[tokio::test(start_paused = true)]
    async fn a_waiter_takes_over_from_a_cancelled_runner() {
        let flights = Flights::default();
        let first = timeout(Duration::from_secs(1), flights.join((), slow(1)));
        assert_eq!(tokio::join!(first, flights.join((), slow(2))).1, 2);
        assert!(flights.running.lock().is_empty());
    }
}
