//! The relays and servers that may be used, and who runs them.

use std::collections::HashMap;
use std::net::SocketAddr;

use pdns_net::dnscrypt::{Server, Stamp};

use super::list::Listing;

/// Entries by name. A name that ends in `*` stands for all that begin so, and no name for all.
#[derive(Clone, Default)]
pub(crate) struct Selection {
    pub(crate) relays: Vec<String>,
    pub(crate) servers: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) struct Operator(usize);

#[derive(Default, PartialEq)]
pub(super) struct Directory {
    pub(super) relays: Vec<(SocketAddr, Operator)>,
    pub(super) servers: Vec<(Server, Operator)>,
}

impl Directory {
    pub(super) fn new(listings: &[&Listing], selection: &Selection) -> Self {
        let mut directory = Self::default();
        for (Listing { name, stamp, .. }, operator) in listings.iter().zip(operators(listings)) {
            match stamp {
                Stamp::Relay(relay) if is_among(name, &selection.relays) => {
                    directory.relays.push((*relay, operator));
                }
                Stamp::Server(server) if server.is_plain && is_among(name, &selection.servers) => {
                    directory.servers.push((server.clone(), operator));
                }
                _ => {}
            }
        }
        directory
    }

    /// Whether some relay and some server belong to two operators.
    pub(super) fn has_pair(&self) -> bool {
        let (Some((_, relays)), Some((_, servers))) = (self.relays.first(), self.servers.first())
        else {
            return false;
        };
        self.relays.iter().any(|it| it.1 != *servers)
            || self.servers.iter().any(|it| it.1 != *relays)
    }
}

fn is_among(name: &str, patterns: &[String]) -> bool {
    let fits = |pattern: &String| {
        let pattern = pattern.trim().to_lowercase();
        (pattern.strip_suffix('*')).map_or(name == pattern, |start| name.starts_with(start))
    };
    patterns.is_empty() || patterns.iter().any(fits)
}

/// No field names an entry's operator. So entries count as one operator's if anything ties them: the
/// first word of their names, an address, or a maintainer's handle. A false tie only loses a pair.
fn operators(listings: &[&Listing]) -> Vec<Operator> {
    // Each entry points to an earlier one of its operator, or else to itself.
    let mut earlier = Vec::from_iter(0..listings.len());
    let first = |earlier: &mut [usize], mut entry: usize| {
        while earlier[entry] != entry {
            earlier[entry] = earlier[earlier[entry]];
            entry = earlier[entry];
        }
        entry
    };
    let mut bearers = HashMap::new();
    for (entry, listing) in listings.iter().enumerate() {
        let mut words = listing.name.split(|it: char| !it.is_alphabetic());
        let word = words.find(|word| !["", "anon", "relay"].contains(word));
        let address = listing.stamp.address().ip().to_canonical().to_string();
        let marks = [word.unwrap_or_default().into(), address];
        for mark in marks.into_iter().chain(listing.handles.clone()) {
            let tied = [entry, *bearers.entry(mark).or_insert(entry)];
            let [one, other] = tied.map(|it| first(&mut earlier, it));
            earlier[one.max(other)] = one.min(other);
        }
    }
    let operator = |entry| Operator(first(&mut earlier, entry));
    (0..listings.len()).map(operator).collect()
}

#[cfg(test)]
pub(super) mod tests {
    use data_encoding::BASE64URL_NOPAD;

    use super::super::list::listings;
    use super::*;

    /// From entries of a name, a description and a host in 192.0.2.0/24. Relays have `anon` in their
    /// names, and a server whose description is `logs` lacks that claim.
    pub(crate) fn directory(entries: &[(&str, &str, u8)], selection: &Selection) -> Directory {
        let entry = |&(name, description, host): &(&str, &str, u8)| {
            let field = |text: &[u8]| [&[text.len() as u8], text].concat();
            let address = field(format!("192.0.2.{host}").as_bytes());
            let claims = u64::to_le_bytes(if description == "logs" { 5 } else { 7 });
            let stamp = match name.contains("anon") {
                true => [&[0x81], &address[..]].concat(),
                false => [
                    &[1][..],
                    &claims,
                    &address,
                    &field(&[0; 32]),
                    &field(b"2.a"),
                ]
                .concat(),
            };
            let stamp = BASE64URL_NOPAD.encode(&stamp);
            format!("\r\n## {name}\r\n\r\n{description}\r\nsdns://AgM\r\nsdns://{stamp}\r\n")
        };
        let listings = listings(&String::from_iter(entries.iter().map(entry)));
        Directory::new(&Vec::from_iter(&listings), selection)
    }

    #[test]
    fn a_name_an_address_or_a_maintainer_ties_a_relay_to_a_server() {
        for (entries, has_pair) in [
            (&[("anon-ab-north", "", 1), ("cd-north", "", 2)][..], true),
            (&[("anon-ab-north", "", 1), ("AB-south6", "", 2)], false),
            (
                &[("ab.example-anon-1", "", 1), ("ab.example-2", "", 2)],
                false,
            ),
            (&[("anon-ab01", "", 1), ("ab02-south", "", 2)], false),
            (&[("anon-ab", "", 1), ("cd", "", 1)], false),
            (
                &[("anon-ab", "By (@ef).", 1), ("cd", "Kept by @EF", 2)],
                false,
            ),
            (
                &[("anon-ab", "", 1), ("cd-1", "", 2), ("cd-2", "logs", 1)],
                false,
            ),
            (&[("anon-ab", "", 1), ("cd", "logs", 2)], false),
        ] {
            let directory = directory(entries, &Selection::default());
            assert_eq!(directory.has_pair(), has_pair, "{entries:?}");
        }
    }

    #[test]
    fn the_user_narrows_the_choice_by_a_name_or_its_beginning() {
        let entries = [
            ("anon-ab", "", 1),
            ("anon-abc", "", 2),
            ("cd-1", "", 3),
            ("cd-2", "", 4),
            ("ef", "", 5),
        ];
        let selection = Selection {
            relays: vec!["Anon-AB".into()],
            servers: vec!["cd-*".into()],
        };
        let Directory { relays, servers } = directory(&entries, &selection);
        assert_eq!((relays.len(), servers.len()), (1, 2));
    }
}
