//! The two ways to fetch a hop: a walk from the root, or a forwarder.

use std::sync::Arc;

use hickory_proto::rr::{Name, RecordType};

use crate::Reason;
use crate::forward::Forwarding;
use crate::hop::Hop;
use crate::iterate::Walker;
use crate::validate::Supply;
use crate::work::Work;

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
}

impl Supply for Upstream {
    fn overheard(&self, name: &Name, kind: RecordType) -> Option<Arc<Hop>> {
        match self {
            Self::Iterate(walker) => walker.overheard(name, kind),
            Self::Forward(forwarding) => forwarding.anticipated(name, kind),
        }
    }

    async fn fetch(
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

    async fn fetch_elsewhere(&self, hop: &Hop, work: &mut Work<'_>) -> Option<Arc<Hop>> {
        match self {
            Self::Iterate(_) => {
                work.avoid.push(hop.source.as_ref()?.server);
                self.fetch(&hop.name, hop.kind, work).await.ok()
            }
            Self::Forward(forwarding) if work.opinions == 1 => {
                forwarding.fetch_elsewhere(&hop.name, hop.kind).await
            }
            Self::Forward(_) => None,
        }
    }
}
