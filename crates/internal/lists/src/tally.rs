//! Ranks hosts by how many pages use them.

use std::cmp::Reverse;
use std::collections::{HashMap, HashSet};
use std::hash::{BuildHasher, Hash};

use crate::har::Requests;

/// Which pages use which hosts.
#[derive(Default)]
pub struct Tally {
    /// Each host's place in the order of first appearance.
    places: HashMap<String, usize>,
    /// A page's hash and a host's place.
    uses: HashSet<(u64, usize)>,
}

impl Tally {
    /// A page counts once for a host, however often it is added.
    pub fn add(&mut self, page: impl Hash, host: String) {
        let next = self.places.len();
        let place = *self.places.entry(host).or_insert(next);
        self.uses.insert((self.uses.hasher().hash_one(page), place));
    }

    /// Each host and its number of pages: the most used first, and among equals the first seen.
    pub fn ranked(self) -> Vec<(String, usize)> {
        let mut pages = vec![0; self.places.len()];
        for (_, place) in self.uses {
            pages[place] += 1;
        }
        let mut hosts = Vec::from_iter(self.places);
        hosts.sort_unstable_by_key(|&(_, place)| (Reverse(pages[place]), place));
        let counted = |(host, place): (_, usize)| (host, pages[place]);
        hosts.into_iter().map(counted).collect()
    }
}

impl Requests for Tally {
    type Time = Option<serde::de::IgnoredAny>;

    fn request(&mut self, page: Option<String>, _: Self::Time, host: String) {
        self.add(page, host);
    }
}
