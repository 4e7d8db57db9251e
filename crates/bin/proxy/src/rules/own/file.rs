//! The file in the state folder. It holds everything, so that each change is one atomic write.

use std::collections::BTreeSet;

use anyhow::{Context, Error, Result, anyhow, ensure};
use pdns_daemon::{Source, StateDir, text};
use pdns_dns::text::parse_name;
use pdns_lists::block::Purpose;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::{Own, OwnDevice, Role, Share, whole_text};
use crate::rules::devices::{address_text, parse_address};
use crate::secret::Secret;

const FILE: &str = "own-rules.toml";
/// Version 1 has only the house's `allow` and `block`.
const VERSION: u32 = 2;

#[derive(Deserialize)]
struct Head {
    version: u32,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
struct Stored {
    version: u32,
    allow: Vec<String>,
    block: Vec<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    paused_lists: Vec<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    list: Vec<StoredList>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    device: Vec<StoredDevice>,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct StoredList {
    source: String,
    r#as: Purpose,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct StoredDevice {
    name: String,
    addresses: Vec<String>,
    away: Option<Secret>,
    allow: Vec<String>,
    block: Vec<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    list: Vec<StoredList>,
}

impl Own {
    /// An error says what to do.
    pub(in crate::rules) fn read(state: &StateDir) -> Result<Self, String> {
        let read = state.read(FILE).and_then(|bytes| match bytes {
            Some(bytes) => Self::parse(&text::decode(bytes)),
            None => Ok(Self::default()),
        });
        read.map_err(|error| {
            let (path, advice) = (state.file(FILE), "mend it, then run `pdns-proxy reload`");
            format!("cannot use {}: {error:#}; {advice}", path.display())
        })
    }

    /// Writes the file. One that cannot be read is kept under another name.
    pub(in crate::rules) fn write(&self, state: &StateDir) -> Result<()> {
        if Self::read(state).is_err() && state.file(FILE).exists() {
            state.set_aside(FILE, &"or from a later version")?;
        }
        state.write(FILE, self.to_text()?.as_bytes())
    }

    pub(in crate::rules) fn parse(text: &str) -> Result<Self> {
        let Head { version } = from_toml(text)?;
        ensure!(version <= VERSION, "it is from a later version");
        let stored: Stored = from_toml(text)?;
        let paused = stored.paused_lists.iter().map(|it| source(it));
        let mut own = Self {
            house: share(stored.allow, stored.block, stored.list)?,
            paused: paused.collect::<Result<_>>()?,
            devices: Default::default(),
        };
        for stored in stored.device {
            let addresses = stored.addresses.iter().map(|it| parse_address(it));
            let device = OwnDevice {
                addresses: addresses.collect::<Result<_>>()?,
                secret: stored.away,
                share: share(stored.allow, stored.block, stored.list)?,
            };
            let name = stored.name.trim();
            let is_new = own.devices.insert(name.into(), device).is_none();
            ensure!(is_new, "two devices are named {name:?}");
        }
        own.check().map(|()| own)
    }

    pub(in crate::rules) fn to_text(&self) -> Result<String> {
        let lists = |share: &Share| {
            let list = |(source, purpose): &(_, _)| StoredList {
                source: whole_text(source),
                r#as: *purpose,
            };
            share.lists.iter().map(list).collect()
        };
        let device = |(name, device): (&String, &OwnDevice)| StoredDevice {
            name: name.clone(),
            addresses: device.addresses.iter().map(address_text).collect(),
            away: device.secret,
            allow: device.share.names(Role::Allow),
            block: device.share.names(Role::Block),
            list: lists(&device.share),
        };
        Ok(toml::to_string_pretty(&Stored {
            version: VERSION,
            allow: self.house.names(Role::Allow),
            block: self.house.names(Role::Block),
            paused_lists: self.paused.iter().map(whole_text).collect(),
            list: lists(&self.house),
            device: self.devices.iter().map(device).collect(),
        })?)
    }
}

fn from_toml<T: DeserializeOwned>(text: &str) -> Result<T> {
    toml::from_str(text).map_err(|error| {
        let before = text.bytes().take(error.span().map_or(0, |span| span.start));
        let line = 1 + before.filter(|&byte| byte == b'\n').count();
        anyhow!("line {line}: {}", error.message())
    })
}

fn source(text: &str) -> Result<Source> {
    text.parse().map_err(Error::msg)
}

fn share(allow: Vec<String>, block: Vec<String>, lists: Vec<StoredList>) -> Result<Share> {
    let key = |list: StoredList| Ok((source(&list.source)?, list.r#as));
    let mut share = Share {
        lists: lists
            .into_iter()
            .map(key)
            .collect::<Result<BTreeSet<_>>>()?,
        ..Share::default()
    };
    for (names, role) in [(block, Role::Block), (allow, Role::Allow)] {
        for name in names {
            let name = parse_name(&name).with_context(|| format!("{name:?}"))?;
            share.rules.insert(name.to_lowercase(), role);
        }
    }
    Ok(share)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_file_of_version_1_opens_whole_however_it_was_saved() {
        let text = "version = 1\nallow = [\"a.example\"]\nblock = [\n    \"com\",\n    \"localhost\",\n]\n";
        let retyped = format!(
            "\u{feff}\n{}",
            text.replace("a.ex", "A.Ex").replace('\n', "\r\n")
        );
        for text in [text, &retyped] {
            let own = Own::parse(&text::decode(text.into())).unwrap();
            assert_eq!(own.house.names(Role::Allow), ["a.example"]);
            assert_eq!(own.house.names(Role::Block), ["com", "localhost"]);
        }
    }

    #[test]
    fn a_file_that_cannot_be_used_is_reported_and_never_overwritten() {
        for (text, complaint) in [
            ("version = 3\nnews = 1", "later version"),
            ("version = 2\n\nblok = ['a.example']", "line 3"),
            ("version = 2\n[[device]]\nname = 'a'\naway = '12'", "line 4"),
        ] {
            let folder = tempfile::tempdir().unwrap();
            let state = StateDir::open(folder.path().into()).unwrap();
            state.write(FILE, text.as_bytes()).unwrap();
            assert!(Own::read(&state).err().unwrap().contains(complaint));

            Own::default().write(&state).unwrap();
            let aside = state.read("own-rules.toml.damaged-1").unwrap();
            assert_eq!(aside.unwrap(), text.as_bytes());
            assert!(Own::read(&state).is_ok());
        }
    }
}
