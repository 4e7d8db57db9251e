//! What a zone's servers are asked.

use std::sync::Arc;
use std::time::Duration;

use hickory_proto::rr::{Name, RecordType};

#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) struct Question {
    pub(super) zone: Name,
    pub(super) signed: bool,
    /// If set, it goes only over DoT, to a server with a certificate for one of these names.
    pub(super) certified: Option<Arc<[Name]>>,
    pub(super) name: Name,
    pub(super) kind: RecordType,
    pub(super) patience: Patience,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Patience {
    Full,
    /// The caller has another way to go on.
    Brief,
}

impl Patience {
    pub(super) fn limit(self) -> Duration {
        Duration::from_millis(match self {
            Self::Full => 4000,
            Self::Brief => 1500,
        })
    }
}
