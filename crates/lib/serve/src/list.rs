//! A ranking of names, held compactly.

use std::collections::HashSet;

use hickory_proto::rr::Name;
use pdns_wire::labels::{name_of, suffixes, wire};
use pdns_wire::{Digest, Salt};

/// A name's place in a [`List`]. The most popular has 0.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Rank(pub u32);

/// Distinct names, most popular first.
///
/// A million take about 45 MB, a third of what they would as [`Name`]s.
#[derive(Default)]
pub struct List {
    /// Each name's labels, in wire form less the root, one name after another.
    labels: Vec<u8>,
    ends: Vec<usize>,
    /// Sorted.
    ranks: Vec<(Digest, Rank)>,
}

impl List {
    /// Each of `names`, where it first comes.
    pub fn new(names: impl IntoIterator<Item = Name>, salt: &Salt) -> Self {
        let (mut list, mut seen) = (Self::default(), HashSet::new());
        for name in names {
            let digest = salt.digest(&name);
            if seen.insert(digest) {
                list.labels.extend(wire(&name));
                list.ranks.push((digest, Rank(list.ends.len() as u32)));
                list.ends.push(list.labels.len());
            }
        }
        list.ranks.sort_unstable();
        list
    }

    /// How many names it has.
    pub fn len(&self) -> usize {
        self.ends.len()
    }

    /// Whether it has none.
    pub fn is_empty(&self) -> bool {
        self.ends.is_empty()
    }

    /// The name at `rank`.
    ///
    /// # Panics
    ///
    /// If the list is not that long.
    pub fn name(&self, rank: Rank) -> Name {
        name_of(self.wire(rank)).expect("they are the labels of a name")
    }

    fn wire(&self, Rank(rank): Rank) -> &[u8] {
        let start = self.ends[..rank as usize].last().map_or(0, |&end| end);
        &self.labels[start..self.ends[rank as usize]]
    }

    /// The rank of the name with this digest.
    pub fn rank_of(&self, digest: &Digest) -> Option<Rank> {
        let index = self.ranks.binary_search_by_key(digest, |it| it.0).ok()?;
        Some(self.ranks[index].1)
    }

    /// The ranks of the patterns, and of the other names that those would match. Both are sorted.
    pub(crate) fn patterns(&self) -> (Vec<Rank>, Vec<Rank>) {
        let is_pattern = |rank: &Rank| self.wire(*rank).starts_with(b"\x01*");
        let parent = |rank: &Rank| suffixes(self.wire(*rank)).nth(1);
        let ranks = (0..self.len() as u32).map(Rank);
        let patterns: Vec<_> = ranks.clone().filter(is_pattern).collect();
        let parents: HashSet<_> = patterns.iter().map(parent).collect();
        let matched = ranks.filter(|rank| !is_pattern(rank) && parents.contains(&parent(rank)));
        (patterns, matched.collect())
    }

    /// The same for two lists of the same names.
    pub fn fingerprint(&self) -> u128 {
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
        assert_eq!(ranks, [0, 1, 0, 2].map(Rank).map(Some));
        assert_eq!((list.len(), list.name(Rank(2))), (3, names[3].clone()));
    }
}
