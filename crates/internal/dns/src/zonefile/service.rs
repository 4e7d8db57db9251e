//! The parameters of SVCB and HTTPS records (RFC 9460 §2.1).

use std::collections::BTreeMap;
use std::net::{Ipv4Addr, Ipv6Addr};

use super::fields::{Fields, base64, counted, shown, unescape};

/// In the order of their numbers.
const KEYS: [&str; 9] = [
    "mandatory",
    "alpn",
    "no-default-alpn",
    "port",
    "ipv4hint",
    "ech",
    "ipv6hint",
    "dohpath",
    "ohttp",
];

pub(super) fn parameters(fields: &mut Fields<'_>, wire: &mut Vec<u8>) -> Result<(), String> {
    let mut parameters = BTreeMap::new();
    while !fields.is_empty() {
        let word = fields.word("a parameter")?;
        let (key, value) = parameter(&unescape(word)?)
            .ok_or_else(|| format!("{} is not a service parameter", shown(word)))?;
        if parameters.insert(key, value).is_some() {
            return Err(format!("{} repeats a parameter", shown(word)));
        }
    }
    for (key, value) in parameters {
        let length = u16::try_from(value.len()).map_err(|_| "a parameter is too long")?;
        wire.extend(key.to_be_bytes());
        wire.extend(length.to_be_bytes());
        wire.extend(value);
    }
    Ok(())
}

fn parameter(word: &[u8]) -> Option<(u16, Vec<u8>)> {
    let mut halves = word.splitn(2, |&byte| byte == b'=');
    let name = str::from_utf8(halves.next()?).ok()?.to_ascii_lowercase();
    let value = halves.next().unwrap_or_default();
    let text = str::from_utf8(value).ok();
    let items = || text.map(|text| text.split(','));
    let mut wire = Vec::new();
    match name.as_str() {
        "mandatory" => {
            let mut keys = items()?.map(key).collect::<Option<Vec<_>>>()?;
            keys.sort_unstable();
            wire.extend(keys.into_iter().flat_map(u16::to_be_bytes));
        }
        "alpn" => items()?.try_for_each(|id| counted(id.as_bytes(), &mut wire).ok())?,
        "port" => wire.extend(text?.parse::<u16>().ok()?.to_be_bytes()),
        "ipv4hint" => {
            for hint in items()? {
                wire.extend(hint.parse::<Ipv4Addr>().ok()?.octets());
            }
        }
        "ipv6hint" => {
            for hint in items()? {
                wire.extend(hint.parse::<Ipv6Addr>().ok()?.octets());
            }
        }
        "ech" => wire = base64(value)?,
        _ => wire.extend(value),
    }
    Some((key(&name)?, wire))
}

fn key(name: &str) -> Option<u16> {
    match KEYS.iter().position(|&key| key == name) {
        Some(number) => number.try_into().ok(),
        None => name.strip_prefix("key")?.parse().ok(),
    }
}
