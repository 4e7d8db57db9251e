//! What a server's reply is worth.

use hickory_proto::op::ResponseCode;
use hickory_proto::rr::{Name, RecordType};

use super::question::{Patience, Question};
use crate::hop::signature;
use crate::labels::depth;
use crate::scope::{Scope, cuts};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Worth {
    Good,
    /// To be used if no other server does better.
    LastResort,
    Lame,
}

pub(super) fn worth(scope: Scope<'_>, question: &Question) -> Worth {
    let (reply, name, kind) = (scope.reply, &question.name, question.kind);
    let answered = scope.has_answer(name, kind);
    match reply.response_code {
        _ if reply.truncation => return Worth::Lame,
        ResponseCode::NoError | ResponseCode::NXDomain => {}
        ResponseCode::YXDomain if answered => {}
        _ => return Worth::Lame,
    }
    if referral(scope, name, kind).is_some() {
        return Worth::Good;
    }
    let denies_ds = kind == RecordType::DS && cuts(reply).any(|cut| cut == name);
    if !answered && !denies_ds && scope.soa(name).is_none() {
        return worth_of_nothing(scope, question);
    }
    // A resolver's cache, where an authoritative server should be.
    let is_cached = !reply.authoritative && reply.recursion_available;
    match is_cached || (question.signed && lacks_signatures(scope, name)) {
        true => Worth::LastResort,
        false => Worth::Good,
    }
}

/// Of a reply with neither an answer nor the zone's SOA.
fn worth_of_nothing(scope: Scope<'_>, question: &Question) -> Worth {
    let reply = scope.reply;
    let points_up = cuts(reply).any(|cut| !scope.zone.zone_of(cut));
    let speaks_of_others = (reply.authorities.iter()).any(|it| !scope.zone.zone_of(&it.name));
    // Load balancers say nothing of other types and of a name's parents, but do know its address.
    let withholds_address = question.kind == RecordType::A && question.patience == Patience::Full;
    match reply.authoritative {
        _ if points_up && reply.response_code == ResponseCode::NoError => Worth::Lame,
        false if reply.recursion_available || cuts(reply).next().is_some() => Worth::Lame,
        false => Worth::LastResort,
        true if speaks_of_others || withholds_address => Worth::LastResort,
        true if question.signed && lacks_signatures(scope, &question.name) => Worth::LastResort,
        true => Worth::Good,
    }
}

/// Whether an unsigned reply must be the zone's own. A server that also holds an unsigned child
/// answers for it with no referral, so where the reply does not tell, the validator decides.
fn lacks_signatures(scope: Scope<'_>, name: &Name) -> bool {
    let reply = scope.reply;
    let knows_dnssec = (reply.edns.as_ref()).is_some_and(|edns| edns.flags().dnssec_ok);
    let apex = scope.soa(name).map(|(soa, _)| &soa.name);
    let is_own = match apex.or_else(|| cuts(reply).next()) {
        Some(apex) => apex == scope.zone,
        None => name == scope.zone || !knows_dnssec,
    };
    is_own && !reply.all_sections().any(|it| signature(it).is_some())
}

/// The zone that the reply refers to, if that is further down and on the way to `name`.
pub(super) fn referral<'a>(scope: Scope<'a>, name: &Name, kind: RecordType) -> Option<&'a Name> {
    let reply = scope.reply;
    if reply.response_code != ResponseCode::NoError || scope.soa(name).is_some() {
        return None;
    }
    // Some parents put the child's NS set, or glue, among the answers.
    if scope.has_answer(name, kind)
        && (reply.authoritative || reply.recursion_available || kind != RecordType::NS)
    {
        return None;
    }
    let leads_down = |cut: &&Name| cut.zone_of(name) && depth(cut) > depth(scope.zone);
    cuts(reply)
        .filter(|cut| leads_down(cut) && (kind != RecordType::DS || *cut != name))
        .max_by_key(|cut| depth(cut))
}
