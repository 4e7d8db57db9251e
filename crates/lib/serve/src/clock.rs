//! The resolver's time.

use std::time::SystemTime;

pub(crate) fn now() -> pdns_wire::Timestamp {
    SystemTime::now().into()
}
