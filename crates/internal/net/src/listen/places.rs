//! Room for work, shared so that no client can take it all.

use std::collections::HashMap;
use std::net::IpAddr;
use std::sync::Arc;

use parking_lot::Mutex;
use tokio::sync::Notify;

/// A client may hold so many places for each that is free. Alone, it gets four fifths of all.
const HELD_PER_FREE: usize = 4;

/// Unlike [`Seats`](crate::Seats), it suits one client that speaks for a household as well as many.
/// Each address is a client, since the devices of a LAN share their prefix.
pub struct Places(Arc<Shared>);

struct Shared {
    taken: Mutex<Taken>,
    freed: Notify,
}

struct Taken {
    free: usize,
    by_client: HashMap<IpAddr, usize>,
}

/// Given back when dropped.
pub struct Place {
    shared: Arc<Shared>,
    client: IpAddr,
}

impl Places {
    /// A client that is alone gets `most` places. There is a quarter more for the others.
    pub fn new(most: usize) -> Self {
        let taken = Taken {
            free: most + most / HELD_PER_FREE,
            by_client: HashMap::new(),
        };
        Self(Arc::new(Shared {
            taken: taken.into(),
            freed: Notify::new(),
        }))
    }

    /// A place for `client`, unless it has its share.
    pub fn take(&self, client: IpAddr) -> Option<Place> {
        let mut taken = self.0.taken.lock();
        let own = taken.by_client.get(&client).copied().unwrap_or(0);
        (own < taken.free * HELD_PER_FREE).then(|| {
            taken.free -= 1;
            taken.by_client.insert(client, own + 1);
            let shared = Arc::clone(&self.0);
            Place { shared, client }
        })
    }

    /// Waits until [`take`](Self::take) succeeds.
    pub async fn wait(&self, client: IpAddr) -> Place {
        loop {
            let freed = self.0.freed.notified();
            if let Some(place) = self.take(client) {
                return place;
            }
            freed.await;
        }
    }
}

impl Drop for Place {
    fn drop(&mut self) {
        let mut taken = self.shared.taken.lock();
        taken.free += 1;
        if let Some(own @ 2..) = taken.by_client.remove(&self.client) {
            taken.by_client.insert(self.client, own - 1);
        }
        drop(taken);
        self.shared.freed.notify_waiters();
    }
}

#[cfg(test)]
mod tests {
    use futures_util::FutureExt;

    use super::*;

    #[test]
    fn each_noisy_client_leaves_places_for_the_next() {
        let (places, client) = (Places::new(512), |host| IpAddr::from([10, 0, 0, host]));
        let flood = |host| Vec::from_iter(std::iter::from_fn(|| places.take(client(host))));
        let held = [1, 2, 3].map(flood);
        assert_eq!(held.each_ref().map(Vec::len), [512, 103, 20]);
        assert!(places.take(client(4)).is_some());

        let mut waiting = Box::pin(places.wait(client(1)));
        assert!((&mut waiting).now_or_never().is_none());
        drop(held);
        assert!(waiting.now_or_never().is_some());
        assert!(places.0.taken.lock().by_client.is_empty());
    }
}
