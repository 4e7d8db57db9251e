//! The file in which the counts outlast a restart.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use pdns_daemon::StateDir;
use tokio::task::block_in_place;
use tokio::time::sleep;

use crate::observe::{History, Observer};

const FILE: &str = "counts-1.json";
/// The most that a kill can lose. A shorter time would wear a memory card out.
const INTERVAL: Duration = Duration::from_secs(60);

pub(crate) struct Archive {
    state: StateDir,
    observer: Arc<Observer>,
    /// What was last written, and whether that worked.
    written: Mutex<(Vec<u8>, bool)>,
}

impl Archive {
    /// Gives the observer what the file holds. One that is damaged is kept under another name.
    pub(crate) fn open(state: StateDir, observer: Arc<Observer>) -> Self {
        let read = state.read(FILE);
        match read.and_then(|bytes| bytes.as_deref().map(History::parse).transpose()) {
            Ok(history) => observer.recall(history.unwrap_or_default()),
            Err(error) => {
                let moved = state.set_aside(FILE, &format!("{error:#}"));
                moved.unwrap_or_else(|error| tracing::warn!("{error:#}"));
            }
        }
        Self {
            state,
            observer,
            written: (Vec::new(), true).into(),
        }
    }

    /// It never returns.
    pub(crate) async fn keep(self: Arc<Self>) {
        loop {
            sleep(INTERVAL).await;
            self.observer.tick();
            self.save();
        }
    }

    /// Writes the counts if they have changed, and returns them.
    pub(crate) fn save(&self) -> History {
        block_in_place(|| {
            let (earlier, has_worked) = &mut *self.written.lock();
            let history = self.observer.history();
            let bytes = serde_json::to_vec(&history).unwrap_or_default();
            if bytes != *earlier || !*has_worked {
                let outcome = self.state.write(FILE, &bytes);
                if let (Err(error), true) = (&outcome, *has_worked) {
                    tracing::warn!("{error:#}; a restart will forget the latest counts");
                }
                (*earlier, *has_worked) = (bytes, outcome.is_ok());
            }
            history
        })
    }
}
