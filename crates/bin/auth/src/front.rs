//! Answers clients with the backend's replies.

use std::sync::Arc;
use std::time::Instant;

use hickory_proto::op::ResponseCode;
use hickory_proto::rr::RecordType;
use pdns_dns::{Packet, Protocol, Rejection, Reply};
use pdns_net::RateLimiter;
use pdns_net::{ClientPrefix, Handler, Immediate, Peer};
use pdns_wire::{Challenge, MissProof, PushRequest};

use crate::backend::{Datagrams, Streams};
use crate::edit;
use crate::metrics::Metrics;
use crate::pusher::Pushers;
use crate::wish::{Session, Wish};

/// Serves UDP. It acts on no request for a push: the sender's address proves nothing there.
pub(crate) struct DatagramFront {
    pub(crate) backend: Datagrams,
    pub(crate) limiter: Option<RateLimiter<ClientPrefix>>,
    pub(crate) metrics: Metrics,
}

impl Handler for DatagramFront {
    type Session = ();

    fn answer_now(&self, query: &[u8], peer: Peer, reply: &mut Vec<u8>) -> Immediate {
        let client = peer.address.ip().into();
        let is_over = |limiter: &RateLimiter<_>| limiter.check(client, Instant::now()).is_err();
        match screen(query, reply, &self.metrics) {
            Ok(query) if self.limiter.as_ref().is_some_and(is_over) => {
                self.metrics.queries.count("over_rate");
                own_reply(query, reply).truncated(ResponseCode::NoError);
                Immediate::Reply
            }
            screened => screened.err().unwrap_or(Immediate::Later),
        }
    }

    async fn answer(self: Arc<Self>, query: Vec<u8>, _: Peer, _: Arc<()>) -> Option<Vec<u8>> {
        let query = Packet::parse(&query)?;
        let Some(passed) = edit::for_backend(&query) else {
            return Some(failure(query, ResponseCode::FormErr));
        };
        let reply = self.backend.exchange(passed, query.question()).await;
        Some(relay(&query, reply, &self.metrics))
    }
}

/// Serves TCP and DoT, and acts on requests for a push over the latter.
pub(crate) struct StreamFront {
    pub(crate) backend: Arc<Streams>,
    pub(crate) pushers: Pushers,
    pub(crate) metrics: Metrics,
}

impl Handler for StreamFront {
    type Session = Session;

    fn answer_now(&self, query: &[u8], _: Peer, reply: &mut Vec<u8>) -> Immediate {
        screen(query, reply, &self.metrics)
            .err()
            .unwrap_or(Immediate::Later)
    }

    async fn answer(
        self: Arc<Self>,
        query: Vec<u8>,
        peer: Peer,
        session: Arc<Session>,
    ) -> Option<Vec<u8>> {
        let query = Packet::parse(&query)?;
        let Some(passed) = edit::for_backend(&query) else {
            return Some(failure(query, ResponseCode::FormErr));
        };
        let bytes = relay(&query, self.backend.exchange(&passed).await, &self.metrics);
        let Some(reply) = Packet::parse(&bytes).filter(|_| peer.protocol.is_encrypted()) else {
            return Some(bytes);
        };
        let challenge = edit::is_authoritative(&reply).then(|| self.heed(&query, peer, session));
        let pads = query.option(Packet::PADDING).is_some();
        Some(edit::for_client(&reply, challenge.flatten(), pads).unwrap_or(bytes))
    }
}

impl StreamFront {
    /// Acts on the query's request for a push, if it has a sound one.
    fn heed(&self, query: &Packet<'_>, peer: Peer, session: Arc<Session>) -> Option<Challenge> {
        let request = PushRequest::parse(query.option(PushRequest::CODE)?).ok()?;
        let is_plain = query.is_internet() && query.kind() != RecordType::ANY;
        let name = query.name().filter(|_| is_plain)?;
        let Some(pusher) = self.pushers.select(&request) else {
            self.metrics.pushes.count("unlisted_resolver");
            return None;
        };
        let wish = Wish {
            pusher,
            name,
            kind: query.kind(),
            client: peer.address.ip().into(),
        };
        match query.option(MissProof::CODE) {
            None => wish.ask(&session),
            Some(proof) => {
                wish.prove(MissProof::parse(proof).ok()?, session);
                None
            }
        }
    }
}

/// Deals with what must not reach the backend, or else returns the query.
fn screen<'a>(
    query: &'a [u8],
    out: &mut Vec<u8>,
    metrics: &Metrics,
) -> Result<Packet<'a>, Immediate> {
    let (outcome, query, code) = match Packet::query(query) {
        Ok(query) if edit::needs_privilege(&query) => ("refused", query, ResponseCode::Refused),
        Ok(query) => return Ok(query),
        Err(Rejection::Error(header, code)) => ("malformed", header, code),
        Err(Rejection::Ignore) => return Err(Immediate::Ignore),
    };
    metrics.queries.count(outcome);
    own_reply(query, out).error(code, None);
    Err(Immediate::Reply)
}

/// It holds no record, and so is the same over any transport.
fn own_reply<'a>(query: Packet<'a>, out: &'a mut Vec<u8>) -> Reply<'a> {
    Reply::new(query, Protocol::Udp, out).without_recursion()
}

fn failure(query: Packet<'_>, code: ResponseCode) -> Vec<u8> {
    let mut out = Vec::new();
    own_reply(query, &mut out).error(code, None);
    out
}

fn relay(query: &Packet<'_>, reply: Option<Vec<u8>>, metrics: &Metrics) -> Vec<u8> {
    let Some(mut reply) = reply else {
        metrics.queries.count("backend_silent");
        return failure(*query, ResponseCode::ServFail);
    };
    metrics.passed.inc();
    edit::restore(query, &mut reply);
    reply
}
