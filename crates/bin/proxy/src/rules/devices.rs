//! The devices that the user has named, and which of them a client is.

use std::collections::HashSet;
use std::net::IpAddr;
use std::str::FromStr;

use anyhow::{Result, anyhow, ensure};
use ipnet::IpNet;
use pdns_daemon::values;
use pdns_lists::block::Choice;
use serde::Deserialize;
use toml::Value;

use super::own::{Own, OwnDevice};
use crate::clients::{Client, Pass};
use crate::secret::Secret;

/// In the configuration, and as many again of the user's own. A query is compared with each in turn.
pub(super) const MAX_PREFIXES: usize = 1024;

/// One `[[device]]` table.
#[derive(Clone, Debug)]
pub(crate) struct Device {
    pub(crate) name: String,
    pub(crate) addresses: Vec<IpNet>,
    pub(crate) lists: Choice,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
struct Written {
    name: String,
    addresses: Value,
    block: Option<Value>,
    block_domains: Option<Value>,
    allow: Option<Value>,
}

impl FromStr for Device {
    type Err = String;

    /// Reads an inline table of TOML.
    fn from_str(text: &str) -> Result<Self, String> {
        let written = text.parse::<Value>().and_then(Written::deserialize);
        let advice = "the proxy's own keys go above the first [[device]]";
        let written = written.map_err(|error| format!("{}; {advice}", error.message()))?;
        let network = |text: &str| Ok(values::network(text)?.trunc());
        let device = Self {
            name: written.name.trim().into(),
            addresses: each("addresses", Some(written.addresses), network)?,
            lists: Choice {
                block: each("block", written.block, str::parse)?,
                block_domains: each("block-domains", written.block_domains, str::parse)?,
                allow: each("allow", written.allow, str::parse)?,
            },
        };
        check_name(&device.name)?;
        match device.addresses.is_empty() {
            true => Err("it needs an address".into()),
            false => Ok(device),
        }
    }
}

pub(super) fn check_name(name: &str) -> Result<(), &'static str> {
    // These would turn the text around it, or not survive a file or a profile.
    let is_unfit = |it: char| {
        it.is_control()
            || matches!(it, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
            || matches!(it, '\u{feff}' | '\u{fffe}' | '\u{ffff}')
    };
    match (1..=100).contains(&name.len()) && !name.contains(is_unfit) {
        true => Ok(()),
        false => Err("a device's name must be one line of 1 to 100 bytes"),
    }
}

pub(super) fn parse_address(text: &str) -> Result<IpNet> {
    let network = values::network(text).map_err(|advice| anyhow!("{text:?}: {advice}"))?;
    Ok(network.trunc())
}

/// A prefix, or a single address without its length.
pub(crate) fn address_text(prefix: &IpNet) -> String {
    match prefix.prefix_len() == prefix.max_prefix_len() {
        true => prefix.addr().to_string(),
        false => prefix.to_string(),
    }
}

/// Reads one text, or a list of them.
fn each<T>(
    key: &str,
    value: Option<Value>,
    parse: fn(&str) -> Result<T, String>,
) -> Result<Vec<T>, String> {
    let values = match value {
        Some(Value::Array(values)) => values,
        value => Vec::from_iter(value),
    };
    let parse = |value: &Value| parse(value.as_str().ok_or("write it in quotes")?);
    let parsed = values.iter().map(parse).collect::<Result<_, _>>();
    parsed.map_err(|problem| format!("{key}: {problem}"))
}

/// Whether the configuration's devices can be told apart.
pub(super) fn check(configured: &[Device]) -> Result<()> {
    let (mut names, mut taken) = (HashSet::new(), HashSet::new());
    for device in configured {
        let (name, is_new) = (&device.name, names.insert(&device.name));
        ensure!(is_new, "two devices are named {name:?}; rename one");
        for prefix in &device.addresses {
            ensure!(
                taken.insert(prefix),
                "{prefix} is given twice, the second time to {name:?}; remove one"
            );
        }
    }
    ensure!(
        taken.len() <= MAX_PREFIXES,
        "the devices exceed the limit of {MAX_PREFIXES} addresses; write prefixes"
    );
    Ok(())
}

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
            pass: Pass::of(name),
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
            return self.all.iter().position(|it| it.pass == pass);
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
