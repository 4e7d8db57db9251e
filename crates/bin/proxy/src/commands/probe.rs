//! Names by which the running proxy shows that a question has reached it.

use std::path::Path;
use std::time::{Duration, SystemTime};

use anyhow::Result;
use tokio::time::timeout;

use super::control;
use crate::observe::Status;
use crate::rules::LOOP_PROBE_LABEL;

const PATIENCE: Duration = Duration::from_secs(5);

/// Whether a name that the system is asked for reaches the proxy whose state is in `folder`.
pub(super) async fn system_asks(folder: &Path) -> Result<bool> {
    let probes = async || {
        let status: Status = control::ask_at(folder, control::Request::Status).await?;
        anyhow::Ok(status.loop_probes)
    };
    let before = probes().await?;
    let lookup = tokio::net::lookup_host((name_below("example.com."), 0));
    let _ = timeout(PATIENCE, lookup).await;
    Ok(probes().await? > before)
}

/// A new name below `suffix`, which the proxy counts and denies by itself.
pub(super) fn name_below(suffix: &str) -> String {
    let unique = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
    let suffix = suffix.trim_start_matches('.');
    format!("{LOOP_PROBE_LABEL}.{:x}.{suffix}", unique.as_nanos())
}
