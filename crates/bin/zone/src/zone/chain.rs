//! Which sets are signed, and the NSEC chain through them (RFC 4035 §2).

use std::collections::BTreeSet;
use std::ops::Bound::{Excluded, Included, Unbounded};

use pdns_dns::canonical::type_bitmap;

use super::draft::Zone;
use super::node::{Node, RrSet, kind, negative_ttl};
use super::owner::Owner;

impl Zone {
    pub(super) fn is_delegation(&self, owner: &Owner, node: &Node) -> bool {
        node.has(kind::NS) && *owner != self.apex
    }

    /// Whether the names below it are not the zone's to sign (RFC 6672 §2.4).
    fn is_cut(&self, owner: &Owner, node: Option<&Node>) -> bool {
        node.is_some_and(|node| self.is_delegation(owner, node) || node.has(kind::DNAME))
    }

    /// The highest cut above `owner`.
    fn cut_above(&self, owner: &Owner) -> Option<Owner> {
        let mut above = owner.lineage(&self.apex).filter(|it| it != owner);
        above.find(|it| self.is_cut(it, self.nodes.get(it)))
    }

    /// The names whose NSEC record or signatures the draft's edits may have changed.
    pub(super) fn affected(&self) -> BTreeSet<Owner> {
        let mut affected = BTreeSet::new();
        for (owner, old) in &self.before {
            affected.insert(owner.clone());
            if let Some((previous, _)) = self.nodes.range(..owner).next_back() {
                affected.insert(self.cut_above(previous).unwrap_or_else(|| previous.clone()));
            }
            if self.is_cut(owner, old.as_ref()) != self.is_cut(owner, self.nodes.get(owner)) {
                let below = self.nodes.range(owner..&owner.subtree_end());
                affected.extend(below.map(|(owner, _)| owner.clone()));
            }
        }
        affected
    }

    /// Gives each name its NSEC record, and notes which of its sets need a signature.
    pub(super) fn mend(&mut self, owners: BTreeSet<Owner>) {
        // RFC 9077. A new value reaches the other names as their signatures are renewed.
        let soa = self.soa();
        let ttl = soa.map_or(0, |soa| negative_ttl(soa.ttl, &soa.data[0]));
        for owner in owners {
            let Some(node) = self.nodes.get(&owner) else {
                continue;
            };
            let is_hidden = self.cut_above(&owner).is_some();
            let is_delegation = self.is_delegation(&owner, node);
            let is_signed =
                |it| !is_hidden && (!is_delegation || matches!(it, kind::DS | kind::NSEC));
            let listed = node.0.keys().copied();
            let listed = listed.filter(|&it| is_signed(it) || it == kind::NS);
            let listed = type_bitmap(listed.chain([kind::RRSIG, kind::NSEC]));
            let nsec = RrSet::single(ttl, [self.next(&owner).wire(), listed].concat());

            let mut node = node.clone();
            node.0.insert(kind::NSEC, nsec);
            node.0.retain(|&it, _| !is_hidden || it != kind::NSEC);
            self.put(owner.clone(), node);
            let mut unsigned = Vec::new();
            for (&it, set) in self.edit(&owner).into_iter().flat_map(|node| &mut node.0) {
                match is_signed(it) {
                    true if set.signature.is_none() => unsigned.push((owner.clone(), it)),
                    true => {}
                    false => set.signature = None,
                }
            }
            self.unsigned.extend(unsigned);
        }
    }

    /// The name that follows `owner` in the chain.
    fn next(&self, owner: &Owner) -> &Owner {
        let start = match self.is_cut(owner, self.nodes.get(owner)) {
            true => Included(owner.subtree_end()),
            false => Excluded(owner.clone()),
        };
        let next = self.nodes.range((start, Unbounded)).next();
        next.map_or(&self.apex, |(owner, _)| owner)
    }
}
