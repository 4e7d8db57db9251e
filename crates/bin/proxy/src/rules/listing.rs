//! Each list once, with whom it applies to, whether the configuration names it or the user added it.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, absolute};

use anyhow::{Result, bail};
use pdns_daemon::Source;
use pdns_lists::block::{Key, ListStatus};
use pdns_lists::download::fingerprint;

use super::members::Member;
use super::own::whole_text;
use super::ruleset::Ruleset;

pub(crate) struct Listing {
    pub(crate) key: Key,
    pub(crate) status: ListStatus,
    /// Whether the user has added it for anybody, and so can remove it.
    pub(crate) is_own: bool,
    pub(crate) is_configured: bool,
}

impl Listing {
    /// It stands for the source in a page, where a key in a URL must not.
    pub(crate) fn id(&self) -> String {
        match &self.key.0 {
            Source::Url(url) => fingerprint(url),
            file => file.to_string(),
        }
    }

    pub(crate) fn whom(&self) -> String {
        whom(&self.status)
    }
}

/// Such as "on every device".
pub(crate) fn whom(list: &ListStatus) -> String {
    match list.is_for_all {
        true => "on every device".into(),
        false => format!("on {}", list.devices.join(", ")),
    }
}

impl Ruleset {
    pub(crate) fn listings(&self) -> Vec<Listing> {
        let mut listings = BTreeMap::<Key, Listing>::new();
        for member in self.owners() {
            for (key, is_own) in self.lists_of(member) {
                let listing = listings.entry(key).or_insert_with_key(|key| Listing {
                    key: key.clone(),
                    status: self.shelf.status(key),
                    is_own: false,
                    is_configured: false,
                });
                listing.is_own |= is_own;
                listing.is_configured |= !is_own;
                let status = &mut listing.status;
                status.is_paused = self.own.paused.contains(&listing.key.0);
                status.is_for_all |= member.is_none();
                let name = member.map(|it| it.name.clone());
                (status.devices).extend(name.filter(|it| !status.devices.contains(it)));
            }
        }
        listings.into_values().collect()
    }

    /// The list that `text` spells out, or else the only one that is shown so.
    pub(super) fn find_list(&self, text: &str) -> Result<Source> {
        let sources = BTreeSet::from_iter(self.listings().into_iter().map(|it| it.key.0));
        let is_meant = |source: &&Source| match source {
            Source::File(path) => absolute(path).is_ok_and(|it| it == Path::new(text)),
            Source::Url(_) => source.to_string() == text,
        };
        let exact = sources.iter().find(|it| whole_text(it) == text);
        match (exact, &Vec::from_iter(sources.iter().filter(is_meant))[..]) {
            (Some(source), _) | (None, &[source]) => Ok(source.clone()),
            (None, []) => bail!("there is no such list; `pdns-proxy list` shows them"),
            (None, _) => bail!("several lists begin so; give the whole URL"),
        }
    }

    /// The lists of all, those that are paused included.
    pub(super) fn sources(&self) -> BTreeSet<Source> {
        let lists = self.owners().flat_map(|member| self.lists_of(member));
        lists.map(|((source, _), _)| source).collect()
    }

    /// The lists of all, except those that are paused.
    pub(super) fn wanted_lists(&self) -> BTreeSet<Key> {
        let lists = self.owners().flat_map(|member| self.lists_of(member));
        let keys = lists.map(|(key, _)| key);
        keys.filter(|it| !self.own.paused.contains(&it.0)).collect()
    }

    /// A device's lists or the house's, and for each whether the user added it.
    pub(super) fn lists_of<'a>(
        &'a self,
        member: Option<&'a Member>,
    ) -> impl Iterator<Item = (Key, bool)> {
        let house = (&self.choice, &self.own.house);
        let (configured, own) = member.map_or(house, |it| (&it.lists, &it.own.share));
        let own = own.lists.iter().map(|key| (key.clone(), true));
        configured.keys().map(|key| (key, false)).chain(own)
    }

    /// The house, and then each device.
    fn owners(&self) -> impl Iterator<Item = Option<&Member>> {
        [None].into_iter().chain(self.devices().iter().map(Some))
    }
}
