//! A lookup that turns back at a crowded name server, and so holds nothing while it waits for it.
//!
//! Which servers a name needs shows only during its lookup, and the recursor between the renewal and
//! the pacer need not know of this. So the errand travels with the task.

use std::net::IpAddr;
use std::sync::Arc;

use parking_lot::Mutex;
use tokio::sync::Notify;

use super::gate::{Claim, Gate};

tokio::task_local! {
    static CURRENT: Arc<Errand>;
}

pub(crate) struct Errand {
    /// The load at which a server counts as crowded.
    crowd: usize,
    progress: Mutex<Progress>,
    turned_back: Notify,
}

#[derive(Default)]
struct Progress {
    /// Its place at the server that it has waited for.
    reserved: Option<Claim>,
    /// A server that has let it in once always does, so that no reply is wasted.
    admitted: Vec<IpAddr>,
    open_queries: usize,
    obstacle: Option<Arc<Gate>>,
}

/// Marks a query of the present errand as open, until it is dropped.
pub(crate) struct Open(Arc<Errand>);

impl Errand {
    /// The outcome of `lookup`, or the gate at which it was given up.
    pub(crate) async fn run<T>(
        crowd: usize,
        reserved: Option<Claim>,
        lookup: impl Future<Output = T>,
    ) -> Result<T, Arc<Gate>> {
        let errand = Arc::new(Self {
            crowd,
            progress: Mutex::new(Progress {
                reserved,
                ..Progress::default()
            }),
            turned_back: Notify::new(),
        });
        tokio::select! {
            biased;
            outcome = CURRENT.scope(Arc::clone(&errand), lookup) => Ok(outcome),
            gate = errand.obstacle() => Err(gate),
        }
    }

    /// Returns at once, unless the present task is an errand that turns back here: that ends it.
    pub(crate) async fn approach(gate: &Arc<Gate>) {
        if CURRENT.try_with(|errand| errand.turns_back_at(gate)) == Ok(true) {
            std::future::pending().await
        }
    }

    /// Notes a query to `server`, if the present task is an errand.
    pub(crate) fn open(server: IpAddr) -> Option<Open> {
        let errand = CURRENT.try_with(Arc::clone).ok()?;
        let mut progress = errand.progress.lock();
        progress
            .reserved
            .take_if(|claim| claim.gate().server == server);
        progress.open_queries += 1;
        drop(progress);
        Some(Open(errand))
    }

    fn turns_back_at(&self, gate: &Arc<Gate>) -> bool {
        let mut progress = self.progress.lock();
        if progress.admitted.contains(&gate.server) {
            return false;
        }
        let is_expected =
            progress.reserved.as_ref().map(|claim| claim.gate().server) == Some(gate.server);
        // With a query open elsewhere, this server is only a second try.
        if is_expected || progress.open_queries > 0 || !gate.is_crowded(self.crowd) {
            progress.admitted.push(gate.server);
            return false;
        }
        progress.obstacle = Some(Arc::clone(gate));
        self.turned_back.notify_one();
        true
    }

    async fn obstacle(&self) -> Arc<Gate> {
        loop {
            self.turned_back.notified().await;
            if let Some(gate) = self.progress.lock().obstacle.take() {
                return gate;
            }
        }
    }
}

impl Drop for Open {
    fn drop(&mut self) {
        self.0.progress.lock().open_queries -= 1;
    }
}
