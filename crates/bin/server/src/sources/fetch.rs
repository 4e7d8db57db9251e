//! Looks a name up and makes its entry.

use std::collections::HashMap;
use std::sync::Arc;

use futures_util::future::join_all;
use hickory_proto::op::ResponseCode;
use hickory_proto::rr::{Name, RecordType};
use pdns_recursor::{Reason, Recursor, Resolution};
use pdns_wire::Entry;

use super::pattern;
use super::zone::{Alias, USUAL_TYPES};
use crate::clock::now;
use crate::holdings::{Group, Holdings, Origin, Record};
use crate::metrics::Metrics;

pub(crate) struct Fetcher {
    pub(crate) recursor: Recursor,
    pub(crate) holdings: Arc<Holdings>,
    pub(crate) metrics: Arc<Metrics>,
    /// Names in zone files whose chain of aliases leaves the files.
    pub(crate) aliases: HashMap<Name, Alias>,
    pub(crate) min_ttl: u32,
}

/// A new entry in the cache.
pub(crate) struct Stored {
    pub(crate) entry: Entry,
    /// Whether the lookup of every type succeeded.
    pub(crate) complete: bool,
}

/// Why a name has no new entry. Any old one stays.
#[derive(Debug)]
pub(crate) enum Unstored {
    Unresolved(Reason),
    TooLarge,
    SlotFull,
}

impl Fetcher {
    /// Looks up the usual types of `name` afresh, and stores its entry.
    pub(crate) async fn renew(&self, name: &Name) -> Result<Stored, Unstored> {
        // The first lookup finds the zone's servers for the others, or shows them to be needless.
        let [first, others @ ..] = USUAL_TYPES;
        let mut outcomes = vec![self.resolve(name, first).await];
        let absent = matches!(&outcomes[0], Ok(found) if found.secure && found.code == ResponseCode::NXDomain && found.answers.is_empty());
        if !absent {
            outcomes.extend(join_all(others.map(|kind| self.resolve(name, kind))).await);
        }
        self.store(name, outcomes)
    }

    pub(crate) async fn resolve(
        &self,
        name: &Name,
        kind: RecordType,
    ) -> Result<Resolution, Reason> {
        let alias = self.aliases.get(name);
        if name.is_wildcard() && alias.is_none() {
            return self.resolve_pattern(name, kind).await;
        }
        let target = alias.map_or(name, |alias| &alias.target);
        let renewed = self.recursor.renew(target, kind).await;
        let mut resolution = renewed.map_err(|failure| failure.reason)?;
        if let Some(alias) = alias {
            resolution.query.set_name(name.clone());
            resolution.answers.splice(..0, alias.chain.iter().cloned());
            (resolution.secure, resolution.source) = (false, None);
        }
        Ok(resolution)
    }

    async fn resolve_pattern(&self, name: &Name, kind: RecordType) -> Result<Resolution, Reason> {
        let found = pattern::resolve(&self.recursor, name, kind).await?;
        let digest = self.holdings.layout().digest(name);
        let rank = self.holdings.duties().rank_of(&digest);
        if found.is_none() && kind == RecordType::A && rank.is_some() {
            tracing::warn!("{name} is not used: made-up labels below it do not resolve alike");
            // Removing cannot fail.
            let _ = self.holdings.change(&Record::Removed(digest));
        }
        found.ok_or(Reason::NoAnswer)
    }

    /// Stores the answers that were found, beside the live ones already held for other types.
    pub(crate) fn store(
        &self,
        name: &Name,
        outcomes: Vec<Result<Resolution, Reason>>,
    ) -> Result<Stored, Unstored> {
        let found: Vec<_> = outcomes.iter().flatten().collect();
        if found.is_empty() {
            let reason = outcomes.iter().find_map(|outcome| outcome.as_ref().err());
            return Err(Unstored::Unresolved(
                reason.copied().unwrap_or(Reason::NoAnswer),
            ));
        }
        let (now, holdings) = (now(), &self.holdings);
        let digest = holdings.layout().digest(name);
        let mut entry = Entry::builder(name, now);
        for resolution in &found {
            entry = entry.response(&resolution.to_message());
        }

        // A shortcut is taken on the word that the zone is unsigned, so a signed name gets none.
        let mut unsigned = found.iter().filter(|found| !found.secure);
        if let Some(source) = unsigned.find_map(|found| found.source.as_ref()) {
            entry = entry.server(&source.zone, source.server);
        }
        let old = holdings.get(&digest);
        if let Some((old, _)) = &old {
            entry = entry.inherit(old);
        }
        let origin = match (holdings.duties().rank_of(&digest), old) {
            (Some(rank), _) => Origin::Listed(rank),
            // Another node of the cluster may list it.
            (None, Some((old, origin))) if old.is_live(now) => origin,
            (None, _) => Origin::Pushed(group_of(name)),
        };
        if matches!(origin, Origin::Listed(_)) || holdings.is_learned(&digest) {
            entry = entry.min_lifetime(self.min_ttl);
        }
        let entry = entry
            .build(holdings.layout().salt())
            .map_err(|_| Unstored::TooLarge)?;
        self.holdings
            .change(&Record::Held(entry.clone(), origin))
            .map_err(|_| Unstored::SlotFull)?;
        let complete = found.len() == outcomes.len();
        Ok(Stored { entry, complete })
    }
}

/// The part of `name` that someone registered, or all of it if it is a public suffix.
fn registrable_domain(name: &Name) -> String {
    let text = name.to_lowercase().to_ascii();
    let text = text.trim_end_matches('.');
    psl::domain_str(text).unwrap_or(text).to_owned()
}

pub(super) fn group_of(name: &Name) -> Group {
    let domain = registrable_domain(name);
    let hash = ring::digest::digest(&ring::digest::SHA256, domain.as_bytes());
    Group(u32::from_be_bytes(
        *hash.as_ref().first_chunk().expect("SHA-256 has 32 bytes"),
    ))
}

impl std::fmt::Display for Unstored {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Unresolved(reason) => reason.fmt(f),
            Self::TooLarge => write!(
                f,
                "no answer fits the {} bytes of an entry",
                Entry::MAX_BYTES
            ),
            Self::SlotFull => f.write_str("its slot is full of more popular names"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_are_grouped_by_who_registered_them() {
        let domain = |name| registrable_domain(&Name::from_ascii(name).unwrap());
        assert_eq!(domain("a.b.Example.co.uk."), "example.co.uk");
        assert_eq!(domain("www.shop.example."), "shop.example");
        assert_eq!(domain("co.uk."), "co.uk");
    }
}
