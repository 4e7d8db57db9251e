//! Replies to questions and to requests for a transfer.

use hickory_proto::op::{Edns, Message, OpCode, ResponseCode};
use hickory_proto::rr::{DNSClass, RData, RecordType};
use pdns_dns::Protocol;
use pdns_dns::message::{self, UDP_PAYLOAD};

use super::ledger::Ledger;
use crate::zone::node::{is_later, serial};
use crate::zone::{Owner, Published, Rr, kind};

/// What one message of a transfer is filled to. The largest record still fits after it.
const TRANSFER_BYTES: usize = 24 << 10;
/// RFC 1035 §4.2.1.
const PLAIN_UDP_BYTES: u16 = 512;

/// A reply with no records.
pub(crate) fn bare(query: &Message, code: ResponseCode) -> Message {
    let mut reply = Message::response(query.id, query.op_code);
    reply.metadata.response_code = code;
    reply.metadata.recursion_desired = query.recursion_desired;
    reply.queries.extend(query.queries.first().cloned());
    reply.edns = query.edns.as_ref().map(|theirs| {
        let mut edns = Edns::new();
        edns.set_max_payload(UDP_PAYLOAD);
        edns.set_dnssec_ok(theirs.flags().dnssec_ok);
        edns
    });
    reply
}

/// The most bytes that a reply to `query` may have.
pub(crate) fn room(query: &Message, protocol: Protocol) -> usize {
    let payload = query.max_payload().clamp(PLAIN_UDP_BYTES, UDP_PAYLOAD);
    match protocol {
        Protocol::Udp => payload.into(),
        _ => message::MAX_BYTES,
    }
}

/// The messages that answer anything but an update.
pub(crate) fn respond(
    ledger: &Ledger,
    query: &Message,
    protocol: Protocol,
    may_transfer: bool,
) -> Vec<Vec<u8>> {
    route(ledger, query, protocol, may_transfer)
        .unwrap_or_else(|code| fit(&bare(query, code), room(query, protocol)))
}

/// One message, which is truncated if it is too long.
fn fit(reply: &Message, room: usize) -> Vec<Vec<u8>> {
    let whole = message::encode(reply).ok().filter(|it| it.len() <= room);
    Vec::from_iter(whole.or_else(|| message::encode(&reply.truncate()).ok()))
}

fn route(
    ledger: &Ledger,
    query: &Message,
    protocol: Protocol,
    may_transfer: bool,
) -> Result<Vec<Vec<u8>>, ResponseCode> {
    let question = match &query.queries[..] {
        _ if query.op_code != OpCode::Query => return Err(ResponseCode::NotImp),
        _ if query.version() != 0 => return Err(ResponseCode::BADVERS),
        [question] => question,
        _ => return Err(ResponseCode::FormErr),
    };
    let (zone, name) = (&ledger.machine.zone, Owner::from(question.name()));
    if !name.is_within(&zone.apex) || question.query_class() != DNSClass::IN {
        return Err(ResponseCode::Refused);
    }
    let published = zone.published().filter(|_| ledger.is_recovered);
    let published = published.ok_or(ResponseCode::ServFail)?;
    let wanted = match question.query_type() {
        RecordType::AXFR | RecordType::IXFR if !may_transfer => return Err(ResponseCode::Refused),
        RecordType::AXFR | RecordType::IXFR if name != zone.apex => {
            return Err(ResponseCode::NotAuth);
        }
        RecordType::AXFR if protocol == Protocol::Udp => return Err(ResponseCode::NotImp),
        // RFC 1995 §2: the SOA record alone sends the client to TCP.
        RecordType::IXFR if protocol == Protocol::Udp => kind::SOA,
        RecordType::AXFR | RecordType::IXFR => {
            return transfer(ledger, published, query).ok_or(ResponseCode::ServFail);
        }
        wanted => wanted.into(),
    };

    let answer = published.lookup(&name, wanted);
    let mut reply = match answer.is_absent {
        true => bare(query, ResponseCode::NXDomain),
        false => bare(query, ResponseCode::NoError),
    };
    let wants_proof = query.edns.as_ref().is_some_and(|it| it.flags().dnssec_ok);
    let is_proof = |rr: &Rr| matches!(rr.kind, kind::RRSIG | kind::NSEC | kind::DS);
    let answers = answer.answers.iter();
    let answers = answers.filter(|rr| wants_proof || rr.kind != kind::RRSIG);
    let authorities = answer.authorities.iter();
    let authorities = authorities.filter(|rr| wants_proof || !is_proof(rr));
    reply.answers = answers.map(Rr::to_record).collect();
    reply.authorities = authorities.map(Rr::to_record).collect();
    reply.metadata.authoritative = !answer.is_referral;
    Ok(fit(&reply, room(query, protocol)))
}

/// RFC 5936 and RFC 1995.
fn transfer(ledger: &Ledger, published: Published<'_>, query: &Message) -> Option<Vec<Vec<u8>>> {
    let soa = published.soa().into_iter().next()?;
    let is_incremental = query.queries[0].query_type() == RecordType::IXFR;
    let known = match query.authorities.first().map(|record| &record.data) {
        Some(RData::SOA(theirs)) if is_incremental => Some(theirs.serial),
        _ => None,
    };
    let framed = |body: &mut dyn Iterator<Item = Rr>| {
        let records = [soa.clone()].into_iter().chain(body);
        pack(query, records.chain([soa.clone()]))
    };
    match known.map(|known| (known, ledger.journal.since(known))) {
        Some((known, _)) if !is_later(serial(&soa.data), known) => pack(query, [soa.clone()]),
        Some((_, Some(changes))) => framed(&mut changes.cloned()),
        _ => framed(&mut published.records()),
    }
}

fn pack(query: &Message, records: impl IntoIterator<Item = Rr>) -> Option<Vec<Vec<u8>>> {
    let (mut records, mut messages) = (records.into_iter().peekable(), Vec::new());
    while records.peek().is_some() {
        let (mut reply, mut bytes) = (bare(query, ResponseCode::NoError), 0);
        reply.metadata.authoritative = true;
        while let Some(record) = records.next_if(|_| bytes < TRANSFER_BYTES) {
            bytes += record.size();
            reply.answers.push(record.to_record());
        }
        messages.push(message::encode(&reply).ok()?);
    }
    Some(messages)
}
