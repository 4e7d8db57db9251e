//! Every list that is in use, once, however many devices name it. A list that cannot be read
//! stays as it was.

use std::collections::{BTreeMap, BTreeSet};
use std::io;

use anyhow::Result;
use pdns_daemon::{Source, StateDir, file};
use serde::{Deserialize, Serialize};
use url::Url;

use super::list::{List, MAX_RULES, Purpose};
use super::ruling::Lists;
use crate::download::Downloader;
use crate::kept::{Format, Kept, sum_name};
use crate::lines::in_file;

/// A list, and what it is for.
pub type Key = (Source, Purpose);

/// The lists as they stand at one moment. Its clones share their rules.
#[derive(Clone, Default)]
pub struct Shelf {
    lists: BTreeMap<Key, Kept<List>>,
    /// Where downloads are kept, if anywhere.
    state: Option<StateDir>,
}

/// A list after a download, for [`Shelf::put`].
pub struct Shelved(Key, Kept<List>);

/// How one list stands, as `status --json` shows it.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct ListStatus {
    /// Its file or URL.
    pub source: String,
    /// Whether it is an allow list.
    pub allows: bool,
    /// Whether a bare name in it covers all below that name.
    pub has_domains: bool,
    /// Those in force.
    pub rules: usize,
    /// Lines that are not in force.
    pub skipped: usize,
    /// Since it was written or downloaded.
    pub age_seconds: Option<u64>,
    /// Why there is no newer one.
    pub error: Option<String>,
    /// Whether a good one has been read.
    pub is_loaded: bool,
    /// Whether the user has paused it.
    pub is_paused: bool,
    /// Whether it applies to the whole house.
    pub is_for_all: bool,
    /// The devices that have it as a list of their own.
    pub devices: Vec<String>,
}

impl Shelf {
    /// A shelf of these lists: each file read anew, and each URL's list as it was or from its copy
    /// in `state`. It blocks.
    pub fn stocked(&self, keys: impl Iterator<Item = Key>, state: Option<StateDir>) -> Self {
        let lists = BTreeMap::new();
        let mut shelf = Self { lists, state };
        for key in BTreeSet::from_iter(keys) {
            let earlier = self.lists.get(&key).cloned();
            shelf.stock(key, earlier);
        }
        shelf
    }

    /// Holds just these lists from now on, and reads only those that are new. It blocks.
    pub fn keep_to(&mut self, keys: &BTreeSet<Key>) {
        self.lists.retain(|key, _| keys.contains(key));
        for key in keys {
            if !self.lists.contains_key(key) {
                self.stock(key.clone(), None);
            }
        }
    }

    fn stock(&mut self, key: Key, earlier: Option<Kept<List>>) {
        let ((source, purpose), room, is_new) = (&key, self.room_for(&key), earlier.is_none());
        let mut kept = earlier.unwrap_or(Kept::NONE);
        match (source, &self.state) {
            (Source::File(path), _) => {
                let list = in_file(path, |file| List::read(file, *purpose, room));
                match list.and_then(|list| Ok((list, path.metadata()?.modified()?))) {
                    Ok((list, written)) => kept.take(list, written, source),
                    Err(error) => kept.trouble = Some(format!("{error:#}")),
                }
            }
            (Source::Url(url), Some(state)) if is_new => {
                kept = Kept::open((*purpose, room), url, state);
                if kept.list().is_some() && state.file(&mark_name(url)).exists() {
                    kept.trouble = Some(format!("the last download of {source} failed"));
                }
            }
            (Source::Url(_), _) => {}
        }
        self.lists.insert(key, kept);
    }

    /// Deletes what the state folder holds of a list that nobody wants any more.
    pub fn discard(&self, source: &Source) -> io::Result<()> {
        let (Source::Url(url), Some(state)) = (source, &self.state) else {
            return Ok(());
        };
        let names = [List::copy_name(url), sum_name(url), mark_name(url)];
        (names.iter()).try_for_each(|name| file::remove(&state.file(name)))
    }

    /// The lists with a URL that are due for a download, or `all` of them.
    pub fn due(&self, all: bool) -> Vec<(Url, Purpose)> {
        let due = |((source, purpose), kept): (&Key, &Kept<List>)| match source {
            Source::Url(url) if all || kept.is_due() => Some((url.clone(), *purpose)),
            _ => None,
        };
        self.lists.iter().filter_map(due).collect()
    }

    /// Downloads one of them, and says whether a good one came. It blocks.
    pub fn download(
        &self,
        (url, purpose): (Url, Purpose),
        downloader: &Downloader,
    ) -> (Shelved, bool) {
        let (key, state) = ((Source::Url(url.clone()), purpose), self.state.as_ref());
        let mut kept = self.lists.get(&key).cloned().unwrap_or(Kept::NONE);
        let has_come = kept.download((purpose, self.room_for(&key)), &url, downloader, state);
        if let Some(Err(error)) = state.map(|state| mark(state, &url, has_come)) {
            kept.trouble.get_or_insert(format!("{error:#}"));
        }
        (Shelved(key, kept), has_come)
    }

    /// Replaces a list, unless it has been dropped meanwhile.
    pub fn put(&mut self, Shelved(key, kept): Shelved) {
        self.lists.entry(key).and_modify(|place| *place = kept);
    }

    /// Those of these lists that are in force.
    pub fn pick(&self, keys: impl Iterator<Item = Key>) -> Lists {
        let pick = |key: Key| Some((key.0.to_string(), self.lists.get(&key)?.list()?.clone()));
        Lists(keys.filter_map(pick).collect())
    }

    /// What is wrong with the lists whose source is `wanted`, and what follows from it.
    pub fn troubles(&self, wanted: fn(&Source) -> bool) -> impl Iterator<Item = String> {
        let lists = self.lists.iter().filter(move |(key, _)| wanted(&key.0));
        lists.filter_map(|((source, _), kept)| {
            let effect = match (kept.list(), &kept.trouble) {
                (Some(_), _) => "the last good rules stay in force",
                (None, Some(_)) => "none of its rules is in force",
                (None, None) => return Some(format!("{source} waits for its first download")),
            };
            let trouble = kept.trouble.as_ref()?;
            Some(format!(
                "{trouble}; {effect}. Check the list, then run `pdns-proxy reload`"
            ))
        })
    }

    /// How a list stands, as if it applied to nobody. One that is not here has no rules.
    pub fn status(&self, key: &Key) -> ListStatus {
        let ((source, purpose), absent) = (key, Kept::NONE);
        let kept = self.lists.get(key).unwrap_or(&absent);
        ListStatus {
            source: source.to_string(),
            allows: *purpose == Purpose::Allow,
            has_domains: *purpose == Purpose::BlockDomains,
            rules: kept.len(),
            skipped: kept.list().map_or(0, |list| list.remarks.skipped()),
            age_seconds: kept.age().map(|age| age.as_secs()),
            error: kept.trouble.clone(),
            is_loaded: kept.list().is_some(),
            ..ListStatus::default()
        }
    }

    fn room_for(&self, key: &Key) -> usize {
        let others = self.lists.iter().filter(|(other, _)| *other != key);
        MAX_RULES.saturating_sub(others.map(|(_, it)| it.len()).sum())
    }
}

/// A failed download leaves a mark, which makes the next run try again at once.
fn mark(state: &StateDir, url: &Url, has_come: bool) -> Result<()> {
    match has_come {
        true => Ok(file::remove(&state.file(&mark_name(url)))?),
        false => state.write(&mark_name(url), b""),
    }
}

fn mark_name(url: &Url) -> String {
    List::copy_name(url) + ".failed"
}
