//! One zone's answers (RFC 1034 §4.3.2, RFC 4035 §3.1). It follows no alias, as many servers do not.

use std::collections::BTreeMap;

use hickory_proto::dnssec::rdata::DNSSECRData;
use hickory_proto::op::{Message, ResponseCode};
use hickory_proto::rr::{Name, RData, Record, RecordType};

pub(crate) struct Authority {
    pub(crate) apex: Name,
    nodes: BTreeMap<Name, Vec<Record>>,
}

impl Authority {
    pub(crate) fn new(apex: Name, records: Vec<Record>) -> Self {
        let mut nodes = BTreeMap::<_, Vec<_>>::new();
        for record in records {
            nodes.entry(record.name.clone()).or_default().push(record);
        }
        Self { apex, nodes }
    }

    /// Fills in `reply`, DNSSEC records included.
    pub(crate) fn answer(&self, name: &Name, kind: RecordType, reply: &mut Message) {
        let ancestors =
            || (self.apex.iter().len()..=name.iter().len()).map(|labels| name.trim_to(labels));
        for owner in ancestors() {
            let is_cut = owner != self.apex && !self.set(&owner, RecordType::NS).is_empty();
            if is_cut && (owner != *name || kind != RecordType::DS) {
                return self.refer(&owner, reply);
            }
            if owner != *name {
                reply.answers = self.set(&owner, RecordType::DNAME);
            }
            if !reply.answers.is_empty() {
                break;
            }
        }
        reply.metadata.authoritative = true;
        if !reply.answers.is_empty() {
            return;
        }
        let mut source = name.clone();
        if !self.exists(name) {
            reply.authorities = self.nsec(name);
            let encloser = ancestors().rfind(|owner| self.exists(owner));
            source = encloser
                .and_then(|encloser| encloser.prepend_label("*").ok())
                .unwrap_or(source);
        }
        let mut sets = [kind, RecordType::CNAME]
            .map(|kind| self.set(&source, kind))
            .into_iter();
        reply.answers = sets.find(|set| !set.is_empty()).unwrap_or_default();
        for record in &mut reply.answers {
            record.name = name.clone();
        }
        reply.additionals = self.glue(&reply.answers);
        if reply.answers.is_empty() {
            if !self.exists(&source) {
                reply.metadata.response_code = ResponseCode::NXDomain;
            }
            let proof = self.nsec(&source);
            if reply.authorities != proof {
                reply.authorities.extend(proof);
            }
            reply
                .authorities
                .extend(self.set(&self.apex, RecordType::SOA));
        }
    }

    fn refer(&self, cut: &Name, reply: &mut Message) {
        reply.authorities = self.set(cut, RecordType::NS);
        reply.additionals = self.glue(&reply.authorities);
        let ds = self.set(cut, RecordType::DS);
        let proof = Some(ds).filter(|ds| !ds.is_empty());
        (reply.authorities).extend(proof.unwrap_or_else(|| self.set(cut, RecordType::NSEC)));
    }

    fn glue(&self, records: &[Record]) -> Vec<Record> {
        let hosts = records.iter().filter_map(|record| match &record.data {
            RData::NS(host) => Some(&host.0),
            _ => None,
        });
        let sets = |host| [RecordType::A, RecordType::AAAA].map(|kind| self.set(host, kind));
        hosts.flat_map(sets).flatten().collect()
    }

    fn exists(&self, name: &Name) -> bool {
        let next = self.nodes.range(name..).next();
        next.is_some_and(|(owner, _)| name.zone_of(owner))
    }

    /// The NSEC that matches or covers `name`.
    fn nsec(&self, name: &Name) -> Vec<Record> {
        let earlier = self.nodes.range(..=name).rev();
        let mut sets = earlier.map(|(owner, _)| self.set(owner, RecordType::NSEC));
        sets.find(|set| !set.is_empty()).unwrap_or_default()
    }

    /// A record set and its signatures.
    fn set(&self, owner: &Name, kind: RecordType) -> Vec<Record> {
        let belongs = |record: &&Record| match &record.data {
            RData::DNSSEC(DNSSECRData::RRSIG(signature)) => signature.input().type_covered == kind,
            data => data.record_type() == kind,
        };
        let records = self.nodes.get(owner).into_iter().flatten();
        records.filter(belongs).cloned().collect()
    }
}
