//! Applies the rules to each alias's target, and completes a chain that its source could not.
//!
//! A target never becomes a PIR query: that would depend on what a slot held. So this module is
//! given no way to the private path.

use std::net::SocketAddr;

use hickory_proto::op::{Message, ResponseCode};
use hickory_proto::rr::rdata::CNAME;
use hickory_proto::rr::{Name, RData, Record, RecordType};
use pdns_dns::message::alias_targets;
use pdns_recursor::Reason;

use super::forwarding::Forwarding;
use super::question::Question;
use crate::miss::{Leads, Miss};
use crate::outcome::{Outcome, Route, Verdict};
use crate::rules::{Blocking, Decision, Profile, Rules};
use crate::text::host_text;

/// How often one chain of aliases may cross between the public DNS and the user's rules.
const MAX_CROSSINGS: usize = 8;
/// For an alias that is made here. A shorter-lived target shortens it.
const OWN_TTL: u32 = 600;

/// The names that the hosts files lead through from `name`, or `None` if they run in a circle.
pub(super) fn own_targets(rules: &Rules, name: &Name, profile: Profile) -> Option<Vec<Name>> {
    let alias_of = |name: &Name| rules.alias_of(name, profile);
    let chain = std::iter::successors(alias_of(name), alias_of);
    Some(Vec::from_iter(chain.take(MAX_CROSSINGS + 1))).filter(|it| it.len() <= MAX_CROSSINGS)
}

/// The outcome for the last of `targets`, as one for `name`, which leads through them.
pub(super) fn prepend(name: &Name, targets: &[Name], mut outcome: Outcome) -> Outcome {
    if let (Some(response), [_, ..]) = (outcome.verdict.records_mut(), targets) {
        let alias = |(owner, target): (&Name, &Name)| {
            Record::from_rdata(owner.clone(), OWN_TTL, RData::CNAME(CNAME(target.clone())))
        };
        let owners = [name].into_iter().chain(targets);
        response.answers.splice(..0, owners.zip(targets).map(alias));
        response.metadata.authentic_data = false;
        outcome.original = None;
    }
    outcome
}

/// `servers` are those that the last part of the chain was forwarded to. If the name had to be hidden
/// from the user's address, so has each target.
pub(super) async fn follow(
    rules: &Rules,
    forwarding: &Forwarding,
    miss: &Miss,
    question: Question<'_>,
    mut outcome: Outcome,
    mut servers: Vec<SocketAddr>,
    hides_address: bool,
) -> Outcome {
    let (name, kind) = (question.name, question.kind);
    let mut blocking =
        (rules.current()).blocking_behind(name, kind, Blocking::On(question.profile));
    let (mut settled, mut ends_in_own_alias) = (0, false);
    for _ in 0..MAX_CROSSINGS {
        let Some(response) = outcome.verdict.records() else {
            return outcome;
        };
        let targets = alias_targets(response, name);
        let ruled = (settled..targets.len()).find_map(|index| {
            let target = &targets[index];
            let decision = rules.decide(target, kind, blocking);
            blocking = rules.current().blocking_behind(target, kind, blocking);
            match decision? {
                Decision::Forward(same) if same == servers && !dangles(response, target) => None,
                decision => Some((index, Some(decision))),
            }
        });
        // An entry holds its whole chain, and a hit must send no packet.
        let may_ask = ends_in_own_alias || !outcome.route.is_private();
        let is_open = |&last: &usize| may_ask && dangles(response, &targets[last]);
        let open = (settled..targets.len()).next_back().filter(is_open);
        let Some((index, decision)) = ruled.or(open.map(|last| (last, None))) else {
            return outcome;
        };
        let target = &targets[index];
        if let Some(Decision::Answer(tail)) = &decision
            && let Some(block) = tail.verdict.block()
        {
            let mut block = block.clone();
            block.alias = Some(host_text(target));
            let blocked = Outcome::blocked(outcome.route, name, block);
            return match tail.verdict.code() {
                ResponseCode::NoError => blocked.of_existing_name(),
                _ => blocked,
            };
        }
        ends_in_own_alias = matches!(decision, Some(Decision::Answer(_)));
        let tail = match decision {
            _ if kind == RecordType::CNAME => return outcome,
            Some(Decision::Answer(tail)) => *tail,
            Some(Decision::Forward(others)) => {
                servers = others;
                forwarding.ask(&servers, target, kind).await
            }
            None => {
                servers.clear();
                let leads = Leads::hiding_address(hides_address);
                miss.resolve(target, kind, leads).await
            }
        };
        (outcome, settled) = (splice(outcome, &targets[index..], tail), index + 1);
    }
    Outcome::failure(outcome.route, Reason::TooMuchWork.into())
}

/// Whether the response neither answers for `target` nor denies it.
fn dangles(response: &Message, target: &Name) -> bool {
    let denies = |it: &Record| it.record_type() == RecordType::SOA && it.name.zone_of(target);
    response.response_code == ResponseCode::NoError
        && !response.authorities.iter().any(denies)
        && !response.answers.iter().any(|record| record.name == *target)
}

/// `head`'s chain up to the first of `replaced`, then `tail`.
fn splice(head: Outcome, replaced: &[Name], mut tail: Outcome) -> Outcome {
    if let (Some(start), Some(rest)) = (head.verdict.records(), tail.verdict.records_mut()) {
        let is_kept = |it: &&Record| !replaced.contains(&it.name);
        let kept = start.answers.iter().filter(is_kept);
        rest.answers.splice(..0, kept.cloned());
        rest.metadata.authentic_data &= start.authentic_data;
    }
    if let Verdict::Failure(note, _) = head.verdict {
        tail.verdict = Verdict::Failure(note, tail.verdict.records().cloned());
    }
    tail.is_abridged |= head.is_abridged;
    if tail.route == Route::Local || tail.route.exposure() < head.route.exposure() {
        tail.route = head.route;
    }
    tail
}
