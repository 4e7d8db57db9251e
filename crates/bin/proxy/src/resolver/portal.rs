//! A few minutes with the network's own resolver, to log in to a hotspot.

use std::net::SocketAddr;
use std::time::Duration;

use hickory_proto::rr::{Name, RecordType};
use pdns_client::Stopwatch;

use super::forwarding::Forwarding;
use crate::outcome::Outcome;

/// Nothing is private meanwhile, so a slip of the finger must not make it days.
pub(super) const MAX_DURATION: Duration = Duration::from_secs(3600);
/// What a hotspot says must be gone from applications soon after the login.
const TTL: u32 = 5;

#[derive(Clone, Copy)]
pub(super) struct Portal {
    pub(super) resolver: SocketAddr,
    pub(super) since: Stopwatch,
    pub(super) duration: Duration,
}

impl Portal {
    pub(super) fn is_over(&self) -> bool {
        self.since.elapsed() >= self.duration
    }

    pub(super) async fn lookup(self, via: &Forwarding, name: &Name, kind: RecordType) -> Outcome {
        let resolver = self.resolver;
        let mut outcome = via.ask(&[resolver], name, kind).await;
        if let Some(response) = outcome.verdict.records_mut() {
            let records = response.answers.iter_mut().chain(&mut response.authorities);
            records.for_each(|record| record.ttl = record.ttl.min(TTL));
        }
        outcome.because(format!("portal mode is on, with the resolver {resolver}"))
    }
}
