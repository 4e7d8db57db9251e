//! The names that are kept fresh, and how far that has come.

use std::collections::HashSet;
use std::sync::Arc;

use hickory_proto::rr::Name;
use pdns_wire::{Digest, Salt};
use tokio::sync::watch;

use crate::labels::{name_of, suffixes, wire};

/// What the renewal, the hot list and the cluster tell each other.
#[derive(Default)]
pub(crate) struct Listing {
    pub(crate) list: watch::Sender<Arc<List>>,
    pub(crate) role: watch::Sender<Role>,
    /// Turns true when every listed name is held or has been tried, and stays so.
    pub(crate) warm: watch::Sender<bool>,
}

/// Whether this node looks the list up.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Role {
    /// Another node does, or it is not known yet who does.
    #[default]
    Wait,
    /// Another node does, and has tried every name.
    Follow,
    Resolve,
}

/// Distinct names, most popular first. A name's rank is its place, from 0.
///
/// A million take about 45 MB, a third of what they would as [`Name`]s.
#[derive(Default)]
pub struct List {
    /// Each name's labels, in wire form less the root, one name after another.
    labels: Vec<u8>,
    ends: Vec<usize>,
    /// Sorted.
    ranks: Vec<(Digest, u32)>,
}

impl List {
    /// Each of `names`, where it first comes.
    pub fn new(names: impl Iterator<Item = Name>, salt: &Salt) -> Self {
        let (mut list, mut seen) = (Self::default(), HashSet::new());
        for name in names {
            let digest = salt.digest(&name);
            if seen.insert(digest) {
                list.labels.extend(wire(&name));
                list.ranks.push((digest, list.ends.len() as u32));
                list.ends.push(list.labels.len());
            }
        }
        list.ranks.sort_unstable();
        list
    }

    pub(crate) fn len(&self) -> usize {
        self.ends.len()
    }

    pub(crate) fn name(&self, rank: u32) -> Name {
        name_of(self.wire(rank))
    }

    fn wire(&self, rank: u32) -> &[u8] {
        let start = self.ends[..rank as usize].last().map_or(0, |&end| end);
        &self.labels[start..self.ends[rank as usize]]
    }

    pub(crate) fn rank_of(&self, digest: &Digest) -> Option<u32> {
        let index = self
            .ranks
            .binary_search_by_key(digest, |&(digest, _)| digest)
            .ok()?;
        Some(self.ranks[index].1)
    }

    /// The ranks of the patterns, and of the other names that those would match. Both are sorted.
    pub(crate) fn patterns(&self) -> (Vec<u32>, Vec<u32>) {
        let is_pattern = |rank: &u32| self.wire(*rank).starts_with(b"\x01*");
        let parent = |rank: &u32| suffixes(self.wire(*rank)).nth(1);
        let ranks = 0..self.len() as u32;
        let patterns: Vec<_> = ranks.clone().filter(is_pattern).collect();
        let parents: HashSet<_> = patterns.iter().map(parent).collect();
        let matched = ranks.filter(|rank| !is_pattern(rank) && parents.contains(&parent(rank)));
        (patterns, matched.collect())
    }

    /// The same for two nodes that list the same names.
    #[cfg(feature = "cluster")]
    pub(crate) fn fingerprint(&self) -> u128 {
        self.ranks.iter().fold(0, |all, (digest, _)| {
            all ^ u128::from_be_bytes(*digest.as_bytes())
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_that_is_listed_twice_keeps_its_first_rank() {
        let salt = Salt::new([1; 16]);
        let names = ["a.x.", "b.x.", "A.x.", "c.x."].map(|text| Name::from_ascii(text).unwrap());
        let list = List::new(names.iter().cloned(), &salt);
        let ranks = names
            .each_ref()
            .map(|name| list.rank_of(&salt.digest(name)));
        assert_eq!(ranks, [0, 1, 0, 2].map(Some));
        assert_eq!((list.len(), list.name(2)), (3, names[3].clone()));
    }
}
