//! Turns TSIG (RFC 8945) into SIG(0), for updaters that know only shared secrets.
//!
//! It runs on the updater's own machine. A replica that knew the secret could forge updates.

use std::io::ErrorKind;
use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use hickory_proto::op::{Message, MessageType, OpCode, Query, ResponseCode};
use hickory_proto::rr::rdata::tsig::{TsigError, signed_bitmessage_to_buf};
use hickory_proto::rr::{Record, RecordType, TSigResponseContext, TSigner};
use pdns_daemon::Daemon;
use pdns_dns::message;
use pdns_net::{Error, Handler, Network, Peer};
use prometheus_client::metrics::{counter::Counter, family::Family};

use crate::files::keys::FUDGE;
use crate::replica::now;
use crate::replica::primary::unreadable;
use crate::replica::respond::{bare, room};
use crate::update::sig0::SigningKey;
use crate::zone::Rr;

/// How long one replica has before the next is tried.
const PATIENCE: Duration = Duration::from_secs(8);

pub(crate) struct Gateway {
    secrets: Vec<TSigner>,
    key: SigningKey,
    replicas: Vec<SocketAddr>,
    /// The replica that answered last.
    favourite: AtomicUsize,
    network: Network,
    requests: Family<[(&'static str, String); 1], Counter>,
}

/// What a request's TSIG shows.
pub(crate) enum Credential {
    None,
    /// It was signed at this time, and the reply is to be signed so.
    Good(u32, TSigResponseContext),
    /// The reply is to say why not.
    Bad(TSigResponseContext),
}

impl Gateway {
    pub(crate) fn new(
        secrets: Vec<TSigner>,
        key: SigningKey,
        replicas: Vec<SocketAddr>,
        network: Network,
        daemon: &Daemon,
    ) -> Self {
        let help = "Requests to the gateway, by their reply's code";
        Self {
            secrets,
            key,
            favourite: rand::random_range(0..replicas.len()).into(),
            replicas,
            network,
            requests: daemon.metric("zone_gateway_requests", help, Family::default()),
        }
    }

    /// Questions pass too, since updaters look for the zone's SOA record first.
    async fn pass(
        &self,
        mut request: Message,
        signed_at: Option<u32>,
    ) -> Result<Message, ResponseCode> {
        request.additionals.clear();
        let bytes = message::encode(&request).map_err(|_| ResponseCode::FormErr)?;
        let is_transfer =
            |it: &Query| matches!(it.query_type(), RecordType::AXFR | RecordType::IXFR);
        let bytes = match (request.op_code, signed_at) {
            (OpCode::Query, _) if !request.queries.iter().any(is_transfer) => bytes,
            (OpCode::Update, Some(time)) => {
                // With the TSIG's own time a replayed request gives the same bytes, which the
                // replicas remember.
                let fudge = u32::from(FUDGE);
                let validity = time.saturating_sub(fudge)..=time.saturating_add(fudge);
                let signed = self.key.sign(&bytes, validity);
                signed.ok_or(ResponseCode::FormErr)?
            }
            _ => return Err(ResponseCode::Refused),
        };

        let (first, mut may_be_made) = (self.favourite.load(Ordering::Relaxed), false);
        for at in (first..self.replicas.len()).chain(0..first) {
            let replica = self.replicas[at];
            let reply = self.network.tcp_bytes(replica, &bytes, PATIENCE).await;
            let was_sent =
                !matches!(&reply, Err(Error::Io(it)) if it.kind() == ErrorKind::ConnectionRefused);
            match reply.and_then(|it| Ok(message::decode_reply(&it, &request)?)) {
                // It may be refused as a replay of the attempt before.
                Ok(reply) if may_be_made && reply.response_code == ResponseCode::Refused => break,
                Ok(reply) if reply.response_code != ResponseCode::ServFail => {
                    self.favourite.store(at, Ordering::Relaxed);
                    return Ok(reply);
                }
                _ => may_be_made |= was_sent,
            }
        }
        Err(ResponseCode::ServFail)
    }
}

impl Handler for Gateway {
    type Session = ();

    async fn answer(self: Arc<Self>, bytes: Vec<u8>, peer: Peer, _: Arc<()>) -> Option<Vec<u8>> {
        let request = message::decode(&bytes).ok();
        let request = request.filter(|it| it.message_type == MessageType::Query);
        let Some(mut request) = request else {
            return unreadable(&bytes, peer.protocol);
        };
        let id = request.id;
        let (outcome, signer) = match check(&self.secrets, &bytes, &mut request, now()) {
            Err(code) => (Err(code), None),
            Ok(Credential::Bad(signer)) => (Err(ResponseCode::NotAuth), Some(signer)),
            Ok(Credential::None) => (self.pass(request.clone(), None).await, None),
            Ok(Credential::Good(time, it)) => {
                (self.pass(request.clone(), Some(time)).await, Some(it))
            }
        };
        let mut reply = outcome.unwrap_or_else(|code| bare(&request, code));
        let labels = [("code", format!("{:?}", reply.response_code).to_lowercase())];
        self.requests.get_or_create(&labels).inc();

        let mut encoded = message::encode(&reply).ok()?;
        // The request's own TSIG is as long as the reply's will be.
        let signature_bytes = signer.as_ref().map_or(0, |_| tsig_bytes(&request));
        if encoded.len() + signature_bytes > room(&request, peer.protocol) {
            reply = reply.truncate();
            encoded = message::encode(&reply).ok()?;
        }
        if let Some(signer) = signer {
            reply.set_signature(signer.sign(&encoded).ok()?);
            encoded = message::encode(&reply).ok()?;
        }
        message::set_id(&mut encoded, id);
        Some(encoded)
    }
}

/// Checks the TSIG in `bytes`, and gives `request` back the id that was signed.
pub(crate) fn check(
    secrets: &[TSigner],
    bytes: &[u8],
    request: &mut Message,
    now: u32,
) -> Result<Credential, ResponseCode> {
    let is_tsig = |it: &Record| it.record_type() == RecordType::TSIG;
    match request.all_sections().filter(|it| is_tsig(it)).count() {
        0 => return Ok(Credential::None),
        1 if request.additionals.last().is_some_and(is_tsig) => {}
        _ => return Err(ResponseCode::FormErr),
    }
    let (_, record) =
        signed_bitmessage_to_buf(bytes, None, true).map_err(|_| ResponseCode::FormErr)?;
    let (id, tsig, now) = (record.data.oid, &record.data, u64::from(now));
    request.metadata.id = id;
    let is_named =
        |it: &&TSigner| *it.signer_name() == record.name && *it.algorithm() == tsig.algorithm;
    let Some(secret) = secrets.iter().find(is_named).cloned() else {
        let signer = TSigResponseContext::unknown_key(id, now, record.name);
        return Ok(Credential::Bad(signer));
    };
    if secret.verify_message_byte(bytes, None, true).is_err() {
        let signer = TSigResponseContext::bad_signature(id, now, secret);
        return Ok(Credential::Bad(signer));
    }
    let signer = |time, error| TSigResponseContext::new(id, time, secret, tsig.mac.clone(), error);
    match tsig.time.abs_diff(now) <= tsig.fudge.min(FUDGE).into() {
        true => Ok(Credential::Good(tsig.time as u32, signer(now, None))),
        false => Ok(Credential::Bad(signer(tsig.time, Some(TsigError::BadTime)))),
    }
}

fn tsig_bytes(request: &Message) -> usize {
    let tsig = request.additionals.last();
    tsig.map_or(0, |it| it.name.len() + 12 + Rr::from(it).data.len())
}
