//! Reading the published zone: all of it, or the answer to a question (RFC 4035 §3.1).

use std::ops::RangeBounds;

use super::draft::Zone;
use super::node::{Node, Rr, kind, negative_ttl};
use super::owner::Owner;

type Named<'a> = (&'a Owner, &'a Node);

/// An answer with its proofs. An alias is not followed.
#[derive(Default)]
pub(crate) struct Answer {
    pub(crate) is_absent: bool,
    pub(crate) is_referral: bool,
    pub(crate) answers: Vec<Rr>,
    pub(crate) authorities: Vec<Rr>,
}

/// The last serial that was wholly signed.
#[derive(Clone, Copy)]
pub(crate) struct Published<'a>(&'a Zone);

impl Zone {
    pub(crate) fn published(&self) -> Option<Published<'_>> {
        self.serial().map(|_| Published(self))
    }
}

impl<'a> Published<'a> {
    /// The SOA record, and then its signature.
    pub(crate) fn soa(self) -> Vec<Rr> {
        self.set(&self.0.apex, kind::SOA)
    }

    /// Every record but the SOA.
    pub(crate) fn records(self) -> impl Iterator<Item = Rr> {
        let nodes = self.unchanged(..).chain(self.changed(..));
        let all = nodes.flat_map(|(owner, node)| node.records(owner));
        all.filter(|record| record.kind != kind::SOA)
    }

    /// `name` must be in the zone.
    pub(crate) fn lookup(self, name: &Owner, wanted: u16) -> Answer {
        let mut encloser = self.0.apex.clone();
        for owner in name.lineage(&self.0.apex) {
            if !self.exists(&owner) {
                return self.expand(name, encloser.wildcard(), wanted);
            }
            if let Some(node) = self.node(&owner) {
                if self.0.is_delegation(&owner, node) && (&owner, wanted) != (name, kind::DS) {
                    return self.refer(&owner, node);
                }
                if node.has(kind::DNAME) && owner != *name {
                    return self.redirect(name, &owner);
                }
            }
            encloser = owner;
        }
        self.at(name, wanted)
    }

    fn at(self, owner: &Owner, wanted: u16) -> Answer {
        let first = self.node(owner).and_then(|node| node.0.keys().next());
        // RFC 8482 §4.1.
        let wanted = *first.filter(|_| wanted == kind::ANY).unwrap_or(&wanted);
        let mut answer = Answer::default();
        for kind in [wanted, kind::CNAME] {
            answer.answers = self.set(owner, kind);
            if !answer.answers.is_empty() {
                return answer;
            }
        }
        answer.is_absent = !self.exists(owner);
        answer.authorities = [self.negative_soa(), self.denial(owner)].concat();
        answer
    }

    fn expand(self, name: &Owner, wildcard: Owner, wanted: u16) -> Answer {
        let (mut answer, denial) = (self.at(&wildcard, wanted), self.denial(name));
        for record in &mut answer.answers {
            record.owner = name.clone();
        }
        if !answer.authorities.ends_with(&denial) {
            answer.authorities.extend(denial);
        }
        answer
    }

    fn refer(self, cut: &Owner, node: &Node) -> Answer {
        let has_ds = node.has(kind::DS);
        let proof = if has_ds { kind::DS } else { kind::NSEC };
        Answer {
            is_referral: true,
            authorities: [self.set(cut, kind::NS), self.set(cut, proof)].concat(),
            ..Answer::default()
        }
    }

    /// RFC 6672 §3.2.
    fn redirect(self, name: &Owner, owner: &Owner) -> Answer {
        let (mut answers, mut data) = (self.set(owner, kind::DNAME), name.wire());
        data.truncate(data.len() - owner.wire().len());
        data.extend(&answers[0].data);
        let alias = Rr {
            owner: name.clone(),
            kind: kind::CNAME,
            ttl: answers[0].ttl,
            data,
        };
        answers.extend((alias.data.len() <= 255).then_some(alias));
        Answer {
            answers,
            ..Answer::default()
        }
    }

    fn negative_soa(self) -> Vec<Rr> {
        let soa = self.soa();
        let ttl = soa.first().map_or(0, |it| negative_ttl(it.ttl, &it.data));
        soa.into_iter().map(|record| Rr { ttl, ..record }).collect()
    }

    /// The NSEC record at `name`, or else the one that covers it.
    fn denial(self, name: &Owner) -> Vec<Rr> {
        let is_chained = |(_, node): &(_, &Node)| node.has(kind::NSEC);
        let unchanged = self.unchanged(..=name).rfind(is_chained);
        let changed = self.changed(..=name).rfind(is_chained);
        let owner = unchanged.into_iter().chain(changed).map(|it| it.0).max();
        owner.map_or_else(Vec::new, |owner| self.set(owner, kind::NSEC))
    }

    /// Whether it, or a name below it, has records.
    fn exists(self, name: &Owner) -> bool {
        let subtree = name..&name.subtree_end();
        let mut all = self.unchanged(subtree.clone()).chain(self.changed(subtree));
        all.next().is_some()
    }

    fn set(self, owner: &Owner, kind: u16) -> Vec<Rr> {
        let set = self.node(owner).and_then(|node| node.0.get(&kind));
        set.map_or_else(Vec::new, |set| set.records(owner, kind).collect())
    }

    fn node(self, owner: &Owner) -> Option<&'a Node> {
        let changed = self.0.before.get(owner);
        changed.map_or_else(|| self.0.nodes.get(owner), Option::as_ref)
    }

    fn unchanged(
        self,
        range: impl RangeBounds<Owner>,
    ) -> impl DoubleEndedIterator<Item = Named<'a>> {
        let nodes = self.0.nodes.range(range);
        nodes.filter(move |(owner, _)| !self.0.before.contains_key(owner))
    }

    fn changed(self, range: impl RangeBounds<Owner>) -> impl DoubleEndedIterator<Item = Named<'a>> {
        let nodes = self.0.before.range(range);
        nodes.filter_map(|(owner, node)| Some((owner, node.as_ref()?)))
    }
}
