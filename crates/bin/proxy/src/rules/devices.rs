//! A device's name and addresses, and the configuration's table for one.

use std::collections::HashSet;
use std::str::FromStr;

use anyhow::{Result, anyhow, ensure};
use ipnet::IpNet;
use pdns_daemon::values;
use pdns_lists::block::Choice;
use serde::Deserialize;
use toml::Value;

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
