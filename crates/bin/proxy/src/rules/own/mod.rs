//! What the user has set from the dashboard or by a command: rules, lists and devices.

mod edit;
mod file;

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Result, ensure};
use hickory_proto::rr::Name;
use ipnet::IpNet;
use pdns_daemon::Source;
use pdns_lists::block::Key;
use serde::{Deserialize, Serialize};

pub(crate) use self::edit::Edit;
use super::devices::{self, MAX_PREFIXES};
use crate::secret::Secret;
use crate::text::host_text;

/// So that all fit one reply of the control socket. More belong in a list.
const MAX_RULES: usize = 2000;
/// A list counts once for each device that has it.
const MAX_LISTS: usize = 256;
const MAX_DEVICES: usize = 256;
const MAX_SOURCE_BYTES: usize = 2048;

/// What one of the user's own rules does.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Role {
    Block,
    Allow,
}

#[derive(Clone, Default, PartialEq)]
pub(super) struct Own {
    pub(super) house: Share,
    /// By name. One that the configuration names too is the same device.
    pub(super) devices: BTreeMap<String, OwnDevice>,
    /// These may be the configuration's lists too.
    pub(super) paused: BTreeSet<Source>,
}

/// The rules and lists of the whole house, or of one device.
#[derive(Clone, Default, PartialEq)]
pub(crate) struct Share {
    /// Each is for a name and all below it.
    pub(crate) rules: BTreeMap<Name, Role>,
    pub(crate) lists: BTreeSet<Key>,
}

#[derive(Clone, Default, PartialEq)]
pub(crate) struct OwnDevice {
    pub(crate) addresses: Vec<IpNet>,
    /// Of its address away from home.
    pub(crate) secret: Option<Secret>,
    pub(crate) share: Share,
}

impl Role {
    pub(crate) fn participle(self) -> &'static str {
        match self {
            Self::Block => "blocked",
            Self::Allow => "allowed",
        }
    }
}

impl Own {
    pub(super) fn shares(&self) -> impl Iterator<Item = &Share> {
        let devices = self.devices.values().map(|device| &device.share);
        [&self.house].into_iter().chain(devices)
    }

    pub(super) fn rule_count(&self) -> usize {
        self.shares().map(|share| share.rules.len()).sum()
    }

    /// Whether all of it makes sense, and is within the limits.
    fn check(&self) -> Result<()> {
        let mut names = self.shares().flat_map(|share| share.rules.keys());
        ensure!(
            !names.any(Name::is_root),
            "a rule needs a name; a pause lifts every block"
        );
        ensure!(
            self.rule_count() <= MAX_RULES,
            "there can be only {MAX_RULES} rules of your own; put some in a list"
        );
        let lists = || self.shares().flat_map(|share| &share.lists);
        ensure!(
            lists().count() <= MAX_LISTS && self.paused.len() <= MAX_LISTS,
            "only {MAX_LISTS} lists can be added, or paused; remove one"
        );
        ensure!(
            lists().all(|(source, _)| whole_text(source).len() <= MAX_SOURCE_BYTES),
            "a list's address may have {MAX_SOURCE_BYTES} bytes at most"
        );
        let addresses: usize = self.devices.values().map(|it| it.addresses.len()).sum();
        ensure!(
            self.devices.len() <= MAX_DEVICES && addresses <= MAX_PREFIXES,
            "there can be only {MAX_DEVICES} devices, with {MAX_PREFIXES} addresses; remove one"
        );
        (self.devices.keys()).try_for_each(|it| devices::check_name(it).map_err(anyhow::Error::msg))
    }
}

impl Share {
    /// The rule for the longest name at or above `name`.
    pub(super) fn rule_on(&self, name: &Name) -> Option<(&Name, Role)> {
        let depths = (1..=name.iter().len()).filter(|_| !self.rules.is_empty());
        let mut rules = depths.filter_map(|depth| self.rules.get_key_value(&name.trim_to(depth)));
        rules.next_back().map(|(name, &role)| (name, role))
    }

    pub(crate) fn names(&self, role: Role) -> Vec<String> {
        let rules = self.rules.iter().filter(|(_, it)| **it == role);
        rules.map(|(name, _)| host_text(name)).collect()
    }
}

/// A source with its login and its query, which are otherwise never shown.
pub(crate) fn whole_text(source: &Source) -> String {
    match source {
        Source::File(path) => path.display().to_string(),
        Source::Url(url) => url.to_string(),
    }
}
