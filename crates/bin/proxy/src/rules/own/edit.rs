//! The changes that the user can make to their own rules, lists and devices.

use std::net::IpAddr;

use anyhow::{Error, Result, bail, ensure};
use ipnet::IpNet;
use pdns_daemon::Source;
use pdns_dns::text::parse_name;
use pdns_lists::block::Purpose;
use serde::{Deserialize, Serialize};

use super::{Own, OwnDevice, Role, Share};
use crate::rules::devices::{address_text, parse_address};
use crate::rules::receipt::{Deed, Effect, on};
use crate::rules::{Ruleset, special};
use crate::secret::Secret;
use crate::text::host_text;

/// A `device` is given by its name or an address. Where it may be `None`, that means the house.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Edit {
    /// For the name and all below it.
    SetRule {
        name: String,
        role: Role,
        device: Option<String>,
    },
    RemoveRule {
        name: String,
        role: Role,
        device: Option<String>,
    },
    AddList {
        source: String,
        purpose: Purpose,
        device: Option<String>,
    },
    /// With no device, from the house and from every device.
    RemoveList {
        source: String,
        device: Option<String>,
    },
    PauseList {
        source: String,
        is_paused: bool,
    },
    /// A device that has this name already gains the addresses.
    AddDevice {
        name: String,
        addresses: Vec<String>,
    },
    /// What is `None` stays.
    ChangeDevice {
        device: String,
        name: Option<String>,
        addresses: Option<Vec<String>>,
    },
    RemoveDevice {
        device: String,
    },
    /// Gives a device an address for away from home in place of any other, or withdraws it.
    SetAway {
        device: String,
        secret: Option<Secret>,
    },
}

/// The user's own part as it will be, beside all rules as they are.
struct Draft<'a> {
    own: Own,
    rules: &'a Ruleset,
}

impl Edit {
    pub(in crate::rules) fn apply(self, rules: &Ruleset) -> Result<(Own, Deed)> {
        let own = Own::clone(&rules.own);
        let mut draft = Draft { own, rules };
        let deed = match self {
            Self::SetRule { name, role, device } => draft.set_rule(&name, role, device),
            Self::RemoveRule { name, role, device } => draft.remove_rule(&name, role, device),
            Self::AddList {
                source,
                purpose,
                device,
            } => draft.add_list(&source, purpose, device),
            Self::RemoveList { source, device } => draft.remove_list(&source, device),
            Self::PauseList { source, is_paused } => draft.pause_list(&source, is_paused),
            Self::AddDevice { name, addresses } => draft.add_device(name.trim(), &addresses),
            Self::ChangeDevice {
                device,
                name,
                addresses,
            } => draft.change_device(&device, name, addresses),
            Self::RemoveDevice { device } => draft.remove_device(&device),
            Self::SetAway { device, secret } => draft.set_away(&device, secret),
        }?;
        // An empty entry would outlive a device that is taken out of the configuration.
        let is_configured = |name: &str| rules.configured.iter().any(|it| it.name == name);
        (draft.own.devices).retain(|name, it| *it != OwnDevice::default() || !is_configured(name));
        draft.own.check().map(|()| (draft.own, deed))
    }
}

impl Draft<'_> {
    fn set_rule(&mut self, name: &str, role: Role, device: Option<String>) -> Result<Deed> {
        let name = parse_name(name)?.to_lowercase();
        special::check_rulable(&name)?;
        let (share, device) = self.share(device)?;
        let earlier = share.rules.insert(name.clone(), role);
        let verb = match role {
            Role::Block => "blocking",
            Role::Allow => "allowing",
        };
        Ok(Deed {
            title: format!("{verb} {} {}", host_text(&name), on(&device)),
            effect: Effect::Rule {
                name,
                role,
                device,
                has_reversed: earlier.is_some_and(|it| it != role),
            },
        })
    }

    fn remove_rule(&mut self, name: &str, role: Role, device: Option<String>) -> Result<Deed> {
        let (name, (share, device)) = (parse_name(name)?, self.share(device)?);
        let what = format!("{} {} {}", role.participle(), host_text(&name), on(&device));
        let is_there = share.rules.remove(&name) == Some(role);
        ensure!(is_there, "you have no rule that {what}");
        let title = format!("removing your rule that {what}");
        Ok(Deed::plain(
            title,
            format!("Your rule that {what} is removed."),
        ))
    }

    fn add_list(&mut self, text: &str, purpose: Purpose, device: Option<String>) -> Result<Deed> {
        let source: Source = text.trim().parse().map_err(Error::msg)?;
        if !self.rules.listings().iter().any(|it| it.key.0 == source) {
            self.own.paused.remove(&source);
        }
        let (share, device) = self.share(device)?;
        // Otherwise a list would both block and allow.
        share.lists.retain(|(other, _)| *other != source);
        share.lists.insert((source.clone(), purpose));
        Ok(Deed {
            title: format!("adding the list {source} {}", on(&device)),
            effect: Effect::List(source),
        })
    }

    fn remove_list(&mut self, text: &str, device: Option<String>) -> Result<Deed> {
        let source = self.rules.find_list(text)?;
        let remove = |share: &mut Share| {
            let removed = share.lists.extract_if(.., |(other, _)| *other == source);
            removed.count()
        };
        let (removed, from) = match self.share(device)? {
            (share, Some(device)) => (remove(share), format!(" from {device}")),
            (house, None) => {
                let of_house = remove(house);
                let devices = self.own.devices.values_mut();
                let of_devices: usize = devices.map(|it| remove(&mut it.share)).sum();
                (of_house + of_devices, String::new())
            }
        };
        ensure!(
            removed > 0,
            "{source} was not added here, so it cannot be removed{from}; pause it, or edit the configuration"
        );
        Ok(Deed {
            title: format!("removing the list {source}{from}"),
            effect: Effect::ListRemoved(source, from),
        })
    }

    fn pause_list(&mut self, text: &str, is_paused: bool) -> Result<Deed> {
        let source = self.rules.find_list(text)?;
        let listings = self.rules.listings();
        let is_other = |it: &Source| *it != source && listings.iter().any(|list| list.key.0 == *it);
        self.own.paused.retain(is_other);
        self.own.paused.extend(is_paused.then(|| source.clone()));
        let verb = if is_paused { "pausing" } else { "resuming" };
        Ok(Deed {
            title: format!("{verb} the list {source}"),
            effect: Effect::List(source),
        })
    }

    fn add_device(&mut self, name: &str, addresses: &[String]) -> Result<Deed> {
        let known = self.rules.devices.named(name);
        let name = known.map_or(name, |it| &it.name).to_owned();
        let added = self.free_addresses(&name, addresses)?;
        let own = &mut self.own.devices.entry(name.clone()).or_default().addresses;
        own.retain(|it| !added.contains(it));
        own.extend(added);
        let verb = if known.is_some() {
            "changing"
        } else {
            "adding"
        };
        Ok(Deed::of_device(verb, name))
    }

    fn change_device(
        &mut self,
        device: &str,
        name: Option<String>,
        addresses: Option<Vec<String>>,
    ) -> Result<Deed> {
        let member = self.rules.find_device(device)?;
        let name = name.as_deref().map_or(&*member.name, str::trim);
        ensure!(
            name == member.name || !member.is_configured,
            "{} has its name from the configuration; change it there",
            member.name
        );
        if let Some(other) = self.rules.devices.named(name) {
            let is_itself = other.name == member.name;
            ensure!(is_itself, "another device is named {}", other.name);
        }
        let mut own = self.own.devices.remove(&member.name).unwrap_or_default();
        if let Some(addresses) = addresses {
            own.addresses = self.free_addresses(&member.name, &addresses)?;
        }
        self.own.devices.insert(name.into(), own);
        Ok(Deed::of_device("changing", name.into()))
    }

    fn remove_device(&mut self, device: &str) -> Result<Deed> {
        let member = self.rules.find_device(device)?;
        let name = &member.name;
        ensure!(
            !member.is_configured,
            "{name} is in the configuration; remove it there first"
        );
        self.own.devices.remove(name);
        let said = format!(
            "{name} is removed, with its rules, its lists and any address for away from home."
        );
        Ok(Deed::plain(format!("removing {name}"), said))
    }

    fn set_away(&mut self, device: &str, secret: Option<Secret>) -> Result<Deed> {
        let name = self.rules.find_device(device)?.name.clone();
        let own = self.own.devices.entry(name.clone()).or_default();
        let what = format!("The address of {name} for away from home");
        let (verb, said) = match (std::mem::replace(&mut own.secret, secret), secret) {
            (None, None) => bail!("{name} has no address for away from home"),
            (None, Some(_)) => ("making", format!("{what} is ready.")),
            (Some(_), Some(_)) => (
                "replacing",
                format!("{what} is new. The old one is withdrawn."),
            ),
            (Some(_), None) => ("withdrawing", format!("{what} is withdrawn.")),
        };
        let title = format!("{verb} the address of {name} for away from home");
        Ok(Deed::plain(title, said))
    }

    /// The house's share, or a device's and its name. An address that belongs to no device becomes one.
    fn share(&mut self, device: Option<String>) -> Result<(&mut Share, Option<String>)> {
        let Some(text) = device else {
            return Ok((&mut self.own.house, None));
        };
        let (name, address) = match (self.rules.find_device(&text), text.parse::<IpAddr>()) {
            (Ok(member), _) => (member.name.clone(), None),
            (Err(_), Ok(address)) => (
                address.to_string(),
                Some(IpNet::from(address.to_canonical())),
            ),
            (Err(error), Err(_)) => return Err(error),
        };
        let own = self.own.devices.entry(name.clone()).or_default();
        own.addresses.extend(address);
        Ok((&mut own.share, Some(name)))
    }

    /// Reads addresses, of which none may be another device's than `owner`'s.
    fn free_addresses(&self, owner: &str, texts: &[String]) -> Result<Vec<IpNet>> {
        let mut addresses = Vec::new();
        for text in texts {
            let address = parse_address(text)?;
            let mut others = self.rules.devices().iter().filter(|it| it.name != owner);
            if let Some(other) = others.find(|it| it.addresses.contains(&address)) {
                let (address, other) = (address_text(&address), &other.name);
                bail!("{address} belongs to {other}; take it from that device first");
            }
            addresses.push(address);
        }
        addresses.sort();
        addresses.dedup();
        Ok(addresses)
    }
}
