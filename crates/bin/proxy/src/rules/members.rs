//! The household's devices, configured or not, and which of them a client is.

use std::collections::HashSet;
use std::net::IpAddr;

use ipnet::IpNet;
use pdns_lists::block::Choice;

use super::devices::{Device, address_text};
use super::own::{Own, OwnDevice};
use crate::clients::{Client, Pass};
use crate::secret::Secret;

/// A device, as the configuration and the user together describe it.
pub(crate) struct Member {
    pub(crate) name: String,
    /// Those that are really its own.
    pub(crate) addresses: Vec<IpNet>,
    pub(crate) is_configured: bool,
    pub(crate) own: OwnDevice,
    /// Those of the configuration.
    pub(super) lists: Choice,
    pass: Pass,
}

impl Member {
    pub(crate) fn address_texts(&self) -> Vec<String> {
        self.addresses.iter().map(address_text).collect()
    }
}

#[derive(Default)]
pub(super) struct Devices {
    pub(super) all: Vec<Member>,
    /// Each prefix and its device's place, the longest first.
    prefixes: Vec<(IpNet, usize)>,
}

impl Devices {
    /// Where two claim an address, the configuration's word holds.
    pub(super) fn new(configured: &[Device], own: &Own) -> Self {
        let member = |name: &String, device: Option<&Device>| Member {
            name: name.clone(),
            addresses: device.map(|it| it.addresses.clone()).unwrap_or_default(),
            is_configured: device.is_some(),
            own: own.devices.get(name).cloned().unwrap_or_default(),
            lists: device.map(|it| it.lists.clone()).unwrap_or_default(),
            pass: Pass::new(name, own.devices.get(name).and_then(|it| it.secret)),
        };
        let is_other = |name: &&String| configured.iter().all(|it| it.name != **name);
        let others = own.devices.keys().filter(is_other);
        let all = configured.iter().map(|it| member(&it.name, Some(it)));
        let mut all = Vec::from_iter(all.chain(others.map(|name| member(name, None))));
        let mut taken =
            HashSet::<IpNet>::from_iter(configured.iter().flat_map(|it| it.addresses.clone()));
        let mut prefixes = Vec::new();
        for (place, member) in all.iter_mut().enumerate() {
            let free = member.own.addresses.iter().filter(|&&it| taken.insert(it));
            member.addresses.extend(free);
            prefixes.extend(member.addresses.iter().map(|&prefix| (prefix, place)));
        }
        prefixes.sort_by_key(|(prefix, _)| u8::MAX - prefix.prefix_len());
        Self { all, prefixes }
    }

    /// The place of the device with this pass, or else with the longest prefix that holds the address.
    #[inline]
    pub(super) fn place_of(&self, client: Client) -> Option<usize> {
        if let Some(pass) = client.pass {
            let fits = self.all.iter().map(|it| pass.likeness(it.pass)).zip(0..);
            return fits.max().filter(|it| it.0 > 0).map(|(_, place)| place);
        }
        let found = self
            .prefixes
            .iter()
            .find(|(it, _)| it.contains(&client.address));
        found.map(|&(_, place)| place)
    }

    /// Letter case matters only between two names that differ in nothing else.
    pub(super) fn named(&self, name: &str) -> Option<&Member> {
        let (exact, lower) = (
            self.all.iter().find(|it| it.name == name),
            name.to_lowercase(),
        );
        exact.or_else(|| self.all.iter().find(|it| it.name.to_lowercase() == lower))
    }

    /// By its name, or by an address.
    pub(super) fn find(&self, text: &str) -> Option<&Member> {
        let at = || self.place_of(text.parse::<IpAddr>().ok()?.into());
        self.named(text).or_else(|| Some(&self.all[at()?]))
    }

    pub(super) fn holder_of(&self, secret: Secret) -> Option<(&Member, Pass)> {
        let member = self.all.iter().find(|it| it.own.secret == Some(secret))?;
        Some((member, member.pass))
    }
}
