//! The resolver's time.

use std::time::{SystemTime, UNIX_EPOCH};

pub(crate) fn now() -> pdns_wire::Timestamp {
    SystemTime::now().into()
}

/// Milliseconds since 1970.
pub(crate) fn millis() -> u64 {
    UNIX_EPOCH.elapsed().unwrap_or_default().as_millis() as u64
}
