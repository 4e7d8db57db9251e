//! Every list that is in use, once, however many devices name it. A list that cannot be read
//! stays as it was.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use pdns_lists::download::Source;
use serde::{Deserialize, Serialize};

use super::download::Copies;
use super::list::{MAX_RULES, Role};
use super::ruling::{Choice, Lists};
use super::shelved::{Shelved, read_file};

/// Most lists are published daily.
const REFRESH_INTERVAL: Duration = Duration::from_secs(86_400);

#[derive(Clone, Default)]
pub(crate) struct Shelf(BTreeMap<(Source, Role), Shelved>);

#[derive(Serialize, Deserialize)]
pub(crate) struct ListStatus {
    pub(crate) source: String,
    pub(crate) allows: bool,
    pub(crate) rules: usize,
    /// Lines that are not in force.
    pub(crate) skipped: usize,
    pub(crate) age_seconds: Option<u64>,
    pub(crate) error: Option<String>,
}

impl Shelf {
    /// A shelf of these lists: each file read anew, and each URL's list as it was or from its copy.
    pub(in crate::rules) fn stocked(
        &self,
        keys: impl Iterator<Item = (Source, Role)>,
        copies: &Copies,
    ) -> Self {
        let mut shelf = Self::default();
        for key in BTreeSet::from_iter(keys) {
            let (earlier, room) = (self.0.get(&key).cloned(), shelf.room_for(&key));
            let shelved = match (&key.0, earlier) {
                (Source::File(path), earlier) => {
                    (earlier.unwrap_or_default()).after(read_file(path, key.1, room), &key.0)
                }
                (Source::Url(_), Some(earlier)) => earlier,
                (Source::Url(url), None) => copies.open(url, key.1, room),
            };
            shelf.0.insert(key, shelved);
        }
        shelf
    }

    /// Replaces a list, unless it has been dropped meanwhile.
    pub(in crate::rules) fn put(&mut self, key: (Source, Role), shelved: Shelved) {
        self.0.entry(key).and_modify(|place| *place = shelved);
    }

    pub(in crate::rules) fn pick(&self, choice: &Choice) -> Lists {
        let pick = |key| {
            let (list, _) = self.0.get(&key)?.good.as_ref()?;
            Some((key.0.to_string(), Arc::clone(list)))
        };
        Lists(choice.keys().filter_map(pick).collect())
    }

    /// The lists that have a URL, and whether each is due for a download.
    pub(crate) fn remote(&self, now: SystemTime) -> Vec<((Source, Role), bool)> {
        let is_due = |it: &Shelved| {
            it.trouble.is_some() || it.age(now).is_none_or(|age| age >= REFRESH_INTERVAL)
        };
        let remote = self
            .0
            .iter()
            .filter(|(key, _)| matches!(key.0, Source::Url(_)));
        remote.map(|(key, it)| (key.clone(), is_due(it))).collect()
    }

    pub(crate) fn get(&self, key: &(Source, Role)) -> Shelved {
        self.0.get(key).cloned().unwrap_or_default()
    }

    pub(crate) fn room_for(&self, key: &(Source, Role)) -> usize {
        let others = self.0.iter().filter(|(other, _)| *other != key);
        MAX_RULES.saturating_sub(others.map(|(_, it)| it.len()).sum())
    }

    /// What is wrong with the lists whose source is `wanted`, and what follows from it.
    pub(crate) fn troubles(&self, wanted: fn(&Source) -> bool) -> impl Iterator<Item = String> {
        let lists = self.0.iter().filter(move |(key, _)| wanted(&key.0));
        lists.filter_map(|((source, _), shelved)| {
            let effect = match (&shelved.good, &shelved.trouble) {
                (Some(_), _) => "the last good rules stay in force",
                (None, Some(_)) => "none of its rules is in force",
                (None, None) => return Some(format!("{source} waits for its first download")),
            };
            let trouble = shelved.trouble.as_ref()?;
            Some(format!(
                "{trouble}; {effect}. Check the list, then run `pdns-proxy reload`"
            ))
        })
    }

    pub(crate) fn status(&self, now: SystemTime) -> Vec<ListStatus> {
        let status = |((source, role), shelved): (&(Source, Role), &Shelved)| ListStatus {
            source: source.to_string(),
            allows: *role == Role::Allow,
            rules: shelved.len(),
            skipped: (shelved.good.as_ref()).map_or(0, |(list, _)| list.remarks.skipped()),
            age_seconds: shelved.age(now).map(|age| age.as_secs()),
            error: shelved.trouble.clone(),
        };
        self.0.iter().map(status).collect()
    }
}
