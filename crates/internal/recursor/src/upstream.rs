//! The two ways to fetch a hop: a walk from the root, or a forwarder.

use std::sync::Arc;
use std::time::Duration;

use hickory_proto::rr::{Name, RecordType};
use tokio::time::timeout;

use crate::Reason;
use crate::forward::Forwarding;
use crate::hop::Hop;
use crate::iterate::Walker;
use crate::work::Work;

/// One secondary with stale signatures must not fail a zone, so others are asked.
const MAX_BOGUS_SERVERS: usize = 5;
/// The verdict is in hand, and dead servers must not hold it up.
const SECOND_OPINION_WAIT: Duration = Duration::from_secs(1);

/// Where unvalidated hops come from.
pub(crate) enum Upstream {
    Iterate(Box<Walker>),
    Forward(Arc<Forwarding>),
}

impl Upstream {
    pub(crate) fn walker(&self) -> Result<&Walker, Reason> {
        match self {
            Self::Iterate(walker) => Ok(walker),
            Self::Forward(_) => Err(Reason::Unreachable),
        }
    }

    pub(crate) fn forget(&self, is_gone: &dyn Fn(&Name) -> bool) {
        match self {
            Self::Iterate(walker) => walker.forget(is_gone),
            Self::Forward(forwarding) => forwarding.forget(is_gone),
        }
    }

    /// A hop that came unasked, and may lack what a query for it would bring.
    pub(crate) fn overheard(&self, name: &Name, kind: RecordType) -> Option<Arc<Hop>> {
        match self {
            Self::Iterate(walker) => walker.overheard(name, kind),
            Self::Forward(forwarding) => forwarding.anticipated(name, kind),
        }
    }

    /// A hop from the network, and from no server that `work` avoids.
    pub(crate) async fn fetch(
        &self,
        name: &Name,
        kind: RecordType,
        work: &Work<'_>,
    ) -> Result<Arc<Hop>, Reason> {
        match self {
            Self::Iterate(walker) => walker.walk(name, kind, work).await.map(Arc::new),
            Self::Forward(forwarding) => {
                work.budget.steps.spend()?;
                forwarding.fetch(name, kind).await.ok_or(Reason::Forwarder)
            }
        }
    }

    /// After `hop` failed validation: the same hop from a server that has not been tried, if that
    /// can help and comes soon.
    pub(crate) async fn second_opinion(
        &self,
        hop: &Hop,
        reason: Reason,
        work: &mut Work<'_>,
    ) -> Option<Arc<Hop>> {
        work.opinions += 1;
        match self {
            _ if !reason.is_bogus() => None,
            Self::Iterate(_) if work.opinions < MAX_BOGUS_SERVERS => {
                work.avoid.push(hop.source.as_ref()?.server);
                let other = self.fetch(&hop.name, hop.kind, work);
                timeout(SECOND_OPINION_WAIT, other).await.ok()?.ok()
            }
            Self::Forward(forwarding) if work.opinions == 1 => {
                let other = forwarding.fetch_elsewhere(&hop.name, hop.kind);
                timeout(SECOND_OPINION_WAIT, other).await.ok()?
            }
            _ => None,
        }
    }
}
