//! Cuts hops out of a reply, and leaves behind all that does not belong.

use std::collections::HashSet;
use std::sync::Arc;

use hickory_proto::op::{Message, ResponseCode};
use hickory_proto::rr::rdata::CNAME;
use hickory_proto::rr::{DNSClass, Name, RData, Record, RecordType};
use hickory_proto::serialize::binary::BinDecodable;

use crate::Source;
use crate::hop::{Hop, MAX_ALIASES, Outcome, name_server, signature, signer, ttl};
use crate::labels::depth;
use crate::proof::Proofs;

/// A name that comes to exist is found within the hour (RFC 2308 §5).
const MAX_DENIAL_TTL: u32 = 3600;
/// For a denial with no SOA to say how long it holds.
const BARE_DENIAL_TTL: u32 = 10;
/// A proof needs three NSEC3 records at most.
const MAX_PROOF_RECORDS: usize = 8;
/// Several signers, each in a rollover, stay below it.
const MAX_SIGNATURES: usize = 16;

/// A reply, and how far its sender may be believed.
#[derive(Clone, Copy)]
pub(crate) struct Scope<'a> {
    pub(crate) reply: &'a Message,
    /// The bailiwick.
    pub(crate) zone: &'a Name,
    /// `None` if the reply is a resolver's, whose denial speaks of the chain's end.
    pub(crate) source: Option<&'a Source>,
}

impl Scope<'_> {
    /// The hop for the reply's own question.
    pub(crate) fn hop(self, name: &Name, kind: RecordType) -> Hop {
        self.positive(name, kind, MAX_ALIASES)
            .unwrap_or_else(|| self.denial(name, kind))
    }

    pub(crate) fn has_answer(self, name: &Name, kind: RecordType) -> bool {
        self.link(name, kind).is_some()
    }

    fn link(self, name: &Name, kind: RecordType) -> Option<(Outcome, Vec<Record>)> {
        if !self.zone.zone_of(name) {
            return None;
        }
        let section = &self.reply.answers;
        let above = |owner: &Name| self.zone.zone_of(owner) && owner.zone_of(name) && owner != name;
        let redirects = |it: &&Record| it.record_type() == RecordType::DNAME && above(&it.name);
        if let Some(dname) = section.iter().find(redirects) {
            let mut records = record_set(self.reply, section, &dname.name, RecordType::DNAME);
            // The server's own CNAME is unsigned, so it is made anew.
            let Some(target) = substitute(name, records.first()?) else {
                return Some((Outcome::Overflow, records));
            };
            let alias = RData::CNAME(CNAME(target.clone()));
            records.push(Record::from_rdata(name.clone(), dname.ttl, alias));
            return match kind {
                RecordType::CNAME => Some((Outcome::Records, records)),
                _ => Some((Outcome::Alias(target), records)),
            };
        }
        let is_data = |record: &&Record| record.name == *name && signature(record).is_none();
        let kind = match kind {
            RecordType::ANY => section.iter().find(is_data)?.record_type(),
            kind => kind,
        };
        let mut records = record_set(self.reply, section, name, kind);
        // Some parents answer the question for a DS with the referral that carries it.
        if records.is_empty() && kind == RecordType::DS {
            records = record_set(self.reply, &self.reply.authorities, name, kind);
        }
        if !records.is_empty() {
            return Some((Outcome::Records, records));
        }
        let records = record_set(self.reply, section, name, RecordType::CNAME);
        let RData::CNAME(CNAME(target)) = &records.first()?.data else {
            return None;
        };
        Some((Outcome::Alias(target.clone()), records))
    }

    fn positive(self, name: &Name, kind: RecordType, aliases: usize) -> Option<Hop> {
        let (outcome, answers) = self.link(name, kind)?;
        let is_expanded = |record: &&Record| {
            signature(record).is_some_and(|it| it.input().num_labels < record.name.num_labels())
        };
        let authorities = match answers.iter().find(is_expanded).and_then(signer) {
            Some(zone) => self.proofs(name, Some(zone)),
            None => Vec::new(),
        };
        let next = match &outcome {
            Outcome::Alias(target) if aliases > 0 => {
                self.positive(target, kind, aliases - 1).or_else(|| {
                    let denied = self.source.is_none() && self.soa(target).is_some();
                    denied.then(|| self.denial(target, kind))
                })
            }
            _ => None,
        };
        let ttl = answers.iter().chain(&authorities).map(ttl).min();
        let zone = answers.iter().find_map(signer);
        let source = self.source_at(zone.or_else(|| cuts(self.reply).next()), name);
        Some(Hop {
            answers,
            authorities,
            source,
            next: next.map(Arc::new),
            ttl: ttl.unwrap_or(0),
            ..Hop::empty(name, kind, outcome)
        })
    }

    pub(crate) fn denial(self, name: &Name, kind: RecordType) -> Hop {
        let soa = self.soa(name);
        let apex = soa.map(|(record, _)| &record.name);
        let mut authorities = apex.map_or_else(Vec::new, |apex| {
            record_set(self.reply, &self.reply.authorities, apex, RecordType::SOA)
        });
        authorities.extend(self.proofs(name, apex));
        let zone = authorities.iter().find_map(signer);
        // Some servers deny a name that has only children, with a proof that it exists.
        let exists = zone.is_some_and(|zone| Proofs::new(zone, &authorities).exists(name));
        let outcome = match self.reply.response_code {
            ResponseCode::NXDomain if !exists => Outcome::NoName,
            _ => Outcome::NoData,
        };
        let limit = match soa {
            Some((_, minimum)) => minimum.min(MAX_DENIAL_TTL),
            None if authorities.is_empty() => BARE_DENIAL_TTL,
            None => MAX_DENIAL_TTL,
        };
        let ttl = authorities.iter().map(ttl).fold(limit, u32::min);
        Hop {
            authorities,
            source: self.source_at(apex, name),
            ttl,
            ..Hop::empty(name, kind, outcome)
        }
    }

    /// The SOA of a zone that could hold `name`, and its negative TTL.
    pub(crate) fn soa(&self, name: &Name) -> Option<(&Record, u32)> {
        let holds = |apex: &Name| self.zone.zone_of(apex) && apex.zone_of(name);
        let mut records = self.reply.authorities.iter();
        records.find_map(|record| match &record.data {
            RData::SOA(soa) if holds(&record.name) => Some((record, soa.minimum)),
            _ => None,
        })
    }

    /// The signed NSEC and NSEC3 sets of `apex`, or of any zone that could hold `name`.
    fn proofs(self, name: &Name, apex: Option<&Name>) -> Vec<Record> {
        let section = &self.reply.authorities;
        let mut sets = Vec::new();
        for record in section.iter().chain(&self.reply.additionals) {
            let Some(input) = signature(record).map(|signature| signature.input()) else {
                continue;
            };
            let signer = &input.signer_name;
            let set = (&record.name, input.type_covered);
            if matches!(input.type_covered, RecordType::NSEC | RecordType::NSEC3)
                && apex.is_none_or(|apex| apex == signer)
                && self.zone.zone_of(signer)
                && signer.zone_of(name)
                && sets.len() < MAX_PROOF_RECORDS
                && !sets.contains(&set)
            {
                sets.push(set);
            }
        }
        sets.into_iter()
            .flat_map(|(owner, kind)| record_set(self.reply, section, owner, kind))
            .collect()
    }

    /// A server of both parent and child answers for the child with no referral.
    fn source_at(self, apex: Option<&Name>, name: &Name) -> Option<Source> {
        let apex = apex.filter(|apex| self.zone.zone_of(apex) && apex.zone_of(name));
        self.source.map(|source| Source {
            zone: apex.unwrap_or(self.zone).to_lowercase(),
            ..source.clone()
        })
    }
}

/// The records of one set in a section of `reply`, then the RRSIGs that cover it; nothing if the
/// set is empty.
fn record_set(reply: &Message, section: &[Record], owner: &Name, kind: RecordType) -> Vec<Record> {
    use RecordType::{CNAME, DNAME, NSEC, NSEC3, SOA};
    let is_owned = |record: &&Record| record.name == *owner && record.dns_class == DNSClass::IN;
    let is_member = |it: &&Record| is_owned(it) && it.record_type() == kind && is_sound(it);
    let (members, mut seen) = (section.iter().filter(is_member), HashSet::new());
    let mut records = Vec::from_iter(members.filter(|it| seen.insert(&it.data)).cloned());
    if matches!(kind, CNAME | DNAME | NSEC | NSEC3 | SOA) {
        records.truncate(1);
    }
    let covers = |record: &&Record| {
        is_owned(record) && signature(record).is_some_and(|it| it.input().type_covered == kind)
    };
    // Some servers put a signature in another section than its records.
    let others = [&reply.answers, &reply.authorities, &reply.additionals];
    let mut sections = std::iter::once(section).chain(others.map(Vec::as_slice));
    let signed = sections.find(|section| section.iter().any(|record| covers(&record)));
    if let Some(section) = signed.filter(|_| !records.is_empty()) {
        records.extend(section.iter().filter(covers).take(MAX_SIGNATURES).cloned());
    }
    records
}

/// An application would choke on an address of the wrong length, or a name that points nowhere.
fn is_sound(record: &Record) -> bool {
    use RecordType::{A, AAAA, CNAME, MX, NS, PTR, SOA};
    let is_opaque = matches!(record.data, RData::Unknown { .. });
    !is_opaque || !matches!(record.record_type(), A | AAAA | CNAME | MX | NS | PTR | SOA)
}

/// The owners of the NS records in a reply's authority section.
pub(crate) fn cuts(reply: &Message) -> impl Iterator<Item = &Name> {
    let records = reply.authorities.iter();
    records.filter_map(|record| name_server(record).and(Some(&record.name)))
}

fn substitute(name: &Name, dname: &Record) -> Option<Name> {
    let RData::Unknown { rdata, .. } = &dname.data else {
        return None;
    };
    let target = Name::from_bytes(&rdata.anything).ok()?;
    let prefix = name.iter().take(depth(name) - depth(&dname.name));
    Name::from_labels(prefix.chain(target.iter())).ok()
}
