//! Hops from a recursive resolver.

use std::sync::Arc;

use hickory_proto::op::{Message, ResponseCode};
use hickory_proto::rr::{Name, RecordType};
use pdns_dns::message::recursive_query;
use tokio::sync::Semaphore;

use crate::cache::Began;
use crate::hop::{Hop, Outcome};
use crate::hops::Hops;
use crate::scope::{Scope, cuts};
use crate::{Flights, Forwarder};

/// They outlive the lookups that began them. Beyond this, links are fetched when they are needed.
const MAX_ANTICIPATIONS: usize = 256;

pub(crate) struct Forwarding {
    forwarder: Arc<dyn Forwarder>,
    flights: Flights<(Name, RecordType), Option<Arc<Hop>>>,
    /// Unvalidated: the DS and DNSKEY sets that were asked for ahead of need.
    links: Hops,
    anticipations: Arc<Semaphore>,
}

impl Forwarding {
    pub(crate) fn new(forwarder: Arc<dyn Forwarder>, cache_bytes: u64) -> Self {
        Self {
            forwarder,
            flights: Flights::default(),
            links: Hops::new(cache_bytes),
            anticipations: Semaphore::new(MAX_ANTICIPATIONS).into(),
        }
    }

    pub(crate) async fn fetch(&self, name: &Name, kind: RecordType) -> Option<Arc<Hop>> {
        let forward = async {
            let reply = self.forwarder.forward(&query(name, kind)).await.ok()?;
            hop(&reply, name, kind)
        };
        self.flights.join((name.clone(), kind), forward).await
    }

    pub(crate) async fn fetch_elsewhere(&self, name: &Name, kind: RecordType) -> Option<Arc<Hop>> {
        let reply = self.forwarder.forward_elsewhere(&query(name, kind)).await?;
        hop(&reply, name, kind)
    }

    /// Fetches a link of a chain of trust in the background. Whoever needs it meanwhile joins in.
    pub(crate) fn anticipate(self: &Arc<Self>, name: Name, kind: RecordType) {
        let (this, began) = (Arc::clone(self), Began::now());
        if self.anticipated(&name, kind).is_none()
            && let Ok(permit) = Arc::clone(&self.anticipations).try_acquire_owned()
        {
            tokio::spawn(async move {
                let hop = this.fetch(&name, kind).await;
                hop.inspect(|hop| this.links.remember(began, hop));
                drop(permit);
            });
        }
    }

    pub(crate) fn anticipated(&self, name: &Name, kind: RecordType) -> Option<Arc<Hop>> {
        self.links.get(&(name.clone(), kind))
    }

    pub(crate) fn forget(&self, is_gone: &dyn Fn(&Name) -> bool) {
        self.flights.close();
        self.links.forget_names(is_gone);
    }
}

fn query(name: &Name, kind: RecordType) -> Message {
    let mut query = recursive_query(name, kind);
    // The verdict is ours, also on a zone that the user has exempted.
    query.metadata.checking_disabled = true;
    query
}

fn hop(reply: &Message, name: &Name, kind: RecordType) -> Option<Arc<Hop>> {
    // Old resolvers say "no data" with the zone's NS set (RFC 2308 §2.2.1). The root's is what one
    // says that does not recurse for us.
    whole_answer(reply, name, kind, Name::is_root)
}

/// The hops in a response that claims to be complete: no error, and no referral to a zone for
/// which `refers` holds.
pub(crate) fn whole_answer(
    reply: &Message,
    name: &Name,
    kind: RecordType,
    refers: fn(&Name) -> bool,
) -> Option<Arc<Hop>> {
    let scope = Scope {
        reply,
        zone: &Name::root(),
        source: None,
    };
    let hop = scope.hop(name, kind);
    let refers = scope.soa(name).is_none() && !reply.authoritative && cuts(reply).any(refers);
    let usable = match reply.response_code {
        ResponseCode::NoError => hop.outcome != Outcome::NoData || !refers,
        ResponseCode::NXDomain => true,
        ResponseCode::YXDomain => !hop.answers.is_empty(),
        _ => false,
    };
    (usable && !reply.truncation).then(|| Arc::new(hop))
}
