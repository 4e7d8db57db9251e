//! All that the validator needs from outside.

use std::sync::Arc;
use std::time::Duration;

use hickory_proto::rr::{Name, RecordType};
use tokio::time::timeout;

use crate::Reason;
use crate::hop::Hop;
use crate::work::Work;

/// One secondary with stale signatures must not fail a zone, so others are asked.
const MAX_BOGUS_SERVERS: usize = 5;
/// The verdict is in hand, and dead servers must not hold it up.
const SECOND_OPINION_WAIT: Duration = Duration::from_secs(1);

/// Where unvalidated hops come from.
pub(crate) trait Supply {
    /// A hop that came unasked, and may lack what a query for it would bring.
    fn overheard(&self, name: &Name, kind: RecordType) -> Option<Arc<Hop>>;

    /// A hop from the network, and from no server that `work` avoids.
    async fn fetch(
        &self,
        name: &Name,
        kind: RecordType,
        work: &Work<'_>,
    ) -> Result<Arc<Hop>, Reason>;

    /// After `hop` failed validation: the same hop from a server that has not been tried.
    async fn fetch_elsewhere(&self, hop: &Hop, work: &mut Work<'_>) -> Option<Arc<Hop>>;

    /// The same, if that can help and comes soon.
    async fn second_opinion(
        &self,
        hop: &Hop,
        reason: Reason,
        work: &mut Work<'_>,
    ) -> Option<Arc<Hop>> {
        work.opinions += 1;
        if !reason.is_bogus() || work.opinions >= MAX_BOGUS_SERVERS {
            return None;
        }
        timeout(SECOND_OPINION_WAIT, self.fetch_elsewhere(hop, work))
            .await
            .ok()?
    }
}
