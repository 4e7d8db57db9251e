//! Keeps the listed and the learned names fresh.

mod crew;
mod lanes;
mod learned;
mod listed;
mod report;
mod schedule;
#[cfg(test)]
mod tests;

use std::sync::Arc;

use super::fetch::Fetcher;
use super::pace::Pace;

/// Runs for ever.
pub(crate) async fn run(fetcher: Arc<Fetcher>, pace: Arc<Pace>) {
    tokio::join!(
        listed::run(&fetcher, &pace),
        learned::run(&fetcher, &pace),
        learned::age(&fetcher.holdings)
    );
}
