//! A card that fails takes the matrix with it, so the server starts again, on the processor.

use std::sync::Arc;
use std::time::Duration;

use pdns_daemon::{Daemon, StateDir};

use super::Again;
use crate::commands::engine::Engine;
use crate::holdings::Holdings;

/// Says that the card failed in the run before. It might pass its trial, and then fail again.
const FILE: &str = "card-failed";
const INTERVAL: Duration = Duration::from_millis(500);

/// The engine for this run.
pub(super) fn engine(asked: Engine, state: &StateDir) -> Engine {
    match (std::fs::remove_file(state.file(FILE)), asked) {
        (Ok(()), Engine::Auto) => Engine::Spare,
        _ => asked,
    }
}

pub(super) fn watch(holdings: Arc<Holdings>, state: StateDir, daemon: &Daemon, again: Again) {
    daemon.tasks.spawn("the watch on the engine", async move {
        let fault = loop {
            match holdings.check_engine() {
                Ok(()) => tokio::time::sleep(INTERVAL).await,
                Err(fault) => break fault,
            }
        };
        tracing::error!("the server starts again, since {fault}");
        if let Err(error) = state.write(FILE, &[]) {
            tracing::warn!("{error:#}");
        }
        again.now();
    });
}
