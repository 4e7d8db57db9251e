//! The routes `relayed` and `auto`. Neither sends anything in clear text.

use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use hickory_proto::rr::{Name, RecordType};
use pdns_recursor::Recursor;
use tokio::time::timeout;

use super::certified::Certified;
use super::iterate::Leads;
use super::relayed::Relays;
use crate::outcome::{Outcome, Route, Verdict};

/// How long an iteration has before the relays are asked too.
const HEAD_START: Duration = Duration::from_secs(1);

pub(crate) struct Auto {
    pub(super) relays: Arc<Relays>,
    /// It forwards to the relays.
    pub(super) recursor: Recursor,
    /// None under `relayed`.
    pub(super) certified: Option<Arc<Certified>>,
}

impl Auto {
    pub(super) async fn resolve(&self, name: &Name, kind: RecordType, leads: Leads) -> Outcome {
        let Some(certified) = self.certified.as_ref().filter(|_| !leads.hides_address) else {
            return self.relay(name, kind).await;
        };
        if !certified.is_open(name) {
            let outcome = self.relay(name, kind).await;
            // With no answer in hand, waiting to find out costs nothing.
            return match is_unanswered(&outcome) && certified.explore(name).await {
                true => certified.iterate.resolve(name, kind, leads).await,
                false => outcome,
            };
        }
        let mut iteration = pin!(certified.iterate.resolve(name, kind, leads));
        let has_failed = match timeout(HEAD_START, &mut iteration).await {
            Ok(outcome) if !is_unanswered(&outcome) => return outcome,
            ended => ended.is_ok(),
        };
        let mut outcome = self.relay(name, kind).await;
        if is_unanswered(&outcome) && !has_failed {
            return iteration.await;
        }
        certified.note(name, false);
        // A name server has been sent the name all the same.
        outcome.route = Route::Iterative;
        outcome.because("no name server answered over DoT, so it was relayed too")
    }

    async fn relay(&self, name: &Name, kind: RecordType) -> Outcome {
        let outcome = Outcome::resolved(Route::Relayed, &self.recursor.resolve(name, kind).await);
        match self.relays.trouble().filter(|_| is_unanswered(&outcome)) {
            Some(trouble) => outcome.because(trouble),
            None => outcome,
        }
    }
}

/// Data that failed validation is an answer of a kind.
fn is_unanswered(outcome: &Outcome) -> bool {
    matches!(outcome.verdict, Verdict::Failure(_, None))
}
