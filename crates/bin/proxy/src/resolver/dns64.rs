//! Makes up IPv6 addresses for hosts that a NAT64 leads to (RFC 6147).

use std::net::IpAddr;

use hickory_proto::op::ResponseCode;
use hickory_proto::rr::rdata::AAAA;
use hickory_proto::rr::{Name, RData, Record, RecordType};
use pdns_https::nat64::Prefix;

use crate::outcome::{Outcome, Route, Verdict};

/// Where the denial brings no lifetime of its own (§5.1.7).
const MAX_TTL: u32 = 600;
/// Extended DNS Errors of servers that gave no answer, which counts as an empty one (§5.1.2).
const UNANSWERED: [u16; 2] = [22, 23];

/// Whether a lookup of AAAA left the name with no usable address, although it may exist.
pub(super) fn is_lacking(outcome: &Outcome) -> bool {
    let is_usable =
        |it: &Record| matches!(it.data, RData::AAAA(it) if it.to_ipv4_mapped().is_none());
    match &outcome.verdict {
        // The user's own addresses are reached as they are.
        _ if outcome.route == Route::Local => false,
        Verdict::Answer(response) | Verdict::Denial(response, _) => {
            response.response_code == ResponseCode::NoError
                && !response.answers.iter().any(is_usable)
        }
        Verdict::Failure(note, _) => UNANSWERED.contains(&note.code),
    }
}

/// The answer for A with its addresses translated, or `lacking` if it has none to translate.
pub(super) fn synthesise(prefix: Prefix, lacking: Outcome, mut v4: Outcome) -> Outcome {
    let Verdict::Answer(response) = &mut v4.verdict else {
        return lacking;
    };
    let denial = lacking.verdict.records();
    let soa = |it: &&Record| it.record_type() == RecordType::SOA;
    let ttl = (denial.and_then(|it| it.authorities.iter().find(soa))).map_or(MAX_TTL, |it| it.ttl);
    let translate = |mut record: Record| {
        match record.data {
            RData::A(address) => record.data = RData::AAAA(AAAA(prefix.embed(address.0)?)),
            _ if record.record_type() == RecordType::RRSIG => return None,
            _ => {}
        }
        record.ttl = record.ttl.min(ttl);
        Some(record)
    };
    response.answers = response.answers.drain(..).filter_map(translate).collect();
    response.authorities.clear();
    response.metadata.authentic_data = false;
    let is_v6 = |it: &Record| it.record_type() == RecordType::AAAA;
    if !response.answers.iter().any(is_v6) {
        return lacking;
    }
    v4.original = denial.cloned().map(Box::new);
    // Whoever heard either question knows the name.
    if !lacking.route.is_private() {
        (v4.route, v4.detour) = (lacking.route, lacking.detour);
    }
    v4.because("the addresses are made up from its IPv4 ones, by --dns64")
}

/// For the reverse name of a made-up address, that of the IPv4 address behind it (§5.3.1).
pub(super) fn reverse_alias(prefix: Prefix, name: &Name) -> Option<Name> {
    let network = name.parse_arpa_name().ok()?;
    match network.addr() {
        IpAddr::V6(address) if network.prefix_len() == 128 => Some(prefix.extract(address)?.into()),
        _ => None,
    }
}
