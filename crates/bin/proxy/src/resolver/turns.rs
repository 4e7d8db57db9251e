//! Keeps one client's flood from standing in line before everyone else's PIR queries.

use std::collections::HashMap;
use std::net::IpAddr;
use std::sync::{Arc, Weak};

use parking_lot::Mutex;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

/// As many names as a resolver is asked at once, each for A, AAAA and HTTPS.
const MAX_IN_LINE: usize = 48;

#[derive(Default)]
pub(super) struct Turns {
    clients: Mutex<HashMap<IpAddr, Weak<Semaphore>>>,
}

impl Turns {
    /// Waits until `client` may have one more question in line.
    pub(super) async fn wait(&self, client: IpAddr) -> Option<OwnedSemaphorePermit> {
        self.of(client).acquire_owned().await.ok()
    }

    fn of(&self, client: IpAddr) -> Arc<Semaphore> {
        let mut clients = self.clients.lock();
        clients
            .get(&client)
            .and_then(Weak::upgrade)
            .unwrap_or_else(|| {
                clients.retain(|_, line| line.strong_count() > 0);
                let line = Arc::new(Semaphore::new(MAX_IN_LINE));
                clients.insert(client, Arc::downgrade(&line));
                line
            })
    }
}

#[cfg(test)]
mod tests {
    use futures_util::FutureExt;

    use super::*;

    #[test]
    fn a_flood_waits_behind_itself_and_not_before_another_client() {
        let turns = Turns::default();
        let turn = |host| turns.wait(IpAddr::from([10, 0, 0, host])).now_or_never();
        let mut flood = Vec::from_iter(std::iter::from_fn(|| turn(1)));
        assert!(flood.len() == MAX_IN_LINE && turn(2).is_some());
        flood.pop();
        assert!(turn(1).is_some());
    }
}
