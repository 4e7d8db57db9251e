//! One private lookup, in two halves. Only the second can depend on what the slot holds.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use bytes::Bytes;
use pdns_cache::{Pending, Reading};
use pdns_wire::hickory_proto::rr::Name;
use pdns_wire::http::{MANIFEST_CHANGED, QUERY_PATH, QUERY_TYPE, UNKNOWN_KEY};

use crate::Error;
use crate::compute::{DECRYPTING, ENCRYPTING, prepare};
use crate::link::SHORT_DEADLINE;
use crate::session::Session;

/// After this many slots have failed their check, answers are ignored until the key's renewal.
/// Whether a doctored answer passes can depend on the secret key, so each one believed may leak.
pub(crate) const MAX_FAILED_CHECKS: u32 = 3;

/// One attempt, and one each for a lost connection, a changed manifest and a forgotten key.
const MAX_ATTEMPTS: usize = 4;

/// An answer that has come, and is still encrypted.
#[must_use]
pub struct Sealed {
    session: Arc<Session>,
    pending: Pending,
    answer: Bytes,
}

impl Sealed {
    pub(crate) async fn fetch(session: Arc<Session>, name: &Name) -> Result<Self, Error> {
        let mut attempts = 1..MAX_ATTEMPTS;
        loop {
            let ready = session.ready().await?;
            // Each attempt is encrypted anew, or the resolver could tell a repeat by its bytes.
            let (reader, name) = (ready.reader.clone(), name.clone());
            let (query, pending) = ENCRYPTING.run(move || reader.query(&name)).await?;
            prepare(&ready.reader);
            let (channel, limit) = (&ready.link.channel, ready.reader.answer_bytes());
            let reply = channel.post(QUERY_PATH, QUERY_TYPE, query.into(), limit, SHORT_DEADLINE);
            let error = match reply.await {
                Ok(answer) => {
                    return Ok(Self {
                        session,
                        pending,
                        answer,
                    });
                }
                Err(error) => error,
            };
            match error {
                Error::Status(UNKNOWN_KEY) => session.key_was_lost(&ready),
                Error::Status(MANIFEST_CHANGED) | Error::Connection(_) => channel.abandon(),
                _ => return Err(error),
            }
            attempts.next().ok_or(error)?;
        }
    }

    /// Decrypts the slot and checks it. One that fails its check is a miss, not an error.
    ///
    /// Nothing that is sent to the resolver may wait for this.
    pub async fn open(self) -> Result<Reading, Error> {
        let reading = DECRYPTING
            .run(move || self.pending.open(&self.answer))
            .await?;
        let failed = u32::from(reading.slot.is_none());
        match self.session.failed_checks.fetch_add(failed, Relaxed) {
            ..MAX_FAILED_CHECKS => Ok(reading),
            _ => Ok(Reading::failed()),
        }
    }
}
