//! Hosts files, with wildcards and aliases.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::io::Read;
use std::net::IpAddr;
use std::path::{Path, PathBuf};

use anyhow::{Result, bail, ensure};
use hickory_proto::rr::rdata::{CNAME, PTR};
use hickory_proto::rr::{Name, RData, RecordType};
use pdns_dns::text::{name_to_text, parse_name};
use pdns_lists::Remarks;
use pdns_lists::lines::{each_line, in_file, words};

use crate::outcome::Outcome;

/// More would not fit a reply of a sensible size.
const MAX_ADDRESSES: usize = 64;
/// In all files together. Each takes up to 250 bytes.
const MAX_NAMES: usize = 1_800_000;

#[derive(Default)]
pub(super) struct Hosts {
    /// Keyed by text, which is a third the size of a `Name`: people pass block lists here too.
    names: HashMap<Box<str>, Host>,
    /// Each address's first name.
    reverse: HashMap<IpAddr, Box<str>>,
    files: Vec<PathBuf>,
}

struct Host {
    data: Data,
    file: u32,
    line: u32,
}

#[derive(Clone)]
enum Data {
    Addresses(Vec<IpAddr>),
    AliasOf(Box<Name>),
}

const NO_NAME: &str = "a word that is no host name is skipped";
const TAKEN: &str = "a name is skipped, since an earlier line has it, and an alias can have nothing else; write an alias as TARGET ALIAS";

impl Hosts {
    pub(super) fn read(paths: &[PathBuf]) -> Result<Self> {
        let mut hosts = Self::default();
        for path in paths {
            let shown = path.display();
            let (good, remarks) = in_file(path, |file| hosts.add(file, path))?;
            if let (0, Some((line, _))) = (good, remarks.lines().first()) {
                bail!("{shown}, line {line}: a hosts file's lines are an address, then names");
            }
            remarks.log(&shown);
        }
        Ok(hosts)
    }

    /// Returns how many lines were good, and what there is to say about the others.
    pub(super) fn add(&mut self, source: impl Read, path: &Path) -> Result<(usize, Remarks)> {
        let (mut good, mut remarks) = (0, Remarks::default());
        each_line(source, |line, number| {
            let words = Vec::from_iter(words(line));
            // DNS cannot say which interface an address belongs to.
            if words.first().is_some_and(|first| first.contains('%')) {
                good += 1;
            } else if let Some((data, names)) = self.parse(&words) {
                good += 1;
                for word in names {
                    let remark = self.insert(word, &data, number).err();
                    remark.inspect(|remark| remarks.add(number, remark));
                    ensure!(
                        self.names.len().max(self.reverse.len()) <= MAX_NAMES,
                        "the hosts files exceed the limit of {MAX_NAMES} names or addresses; give a block list to --block"
                    );
                }
            } else if !words.is_empty() {
                remarks.add(number, "skipped, since it is not an address and names");
            }
            Ok(())
        })?;
        self.files.push(path.to_owned());
        Ok((good, remarks))
    }

    /// `ADDRESS NAME…`, `TARGET ALIAS…`, or dnsmasq's `cname=ALIAS,…,TARGET`.
    fn parse<'a>(&self, words: &[&'a str]) -> Option<(Data, Vec<&'a str>)> {
        let (&first, names) = words.split_first().filter(|(_, names)| !names.is_empty())?;
        if let Ok(address) = first.parse() {
            return Some((Data::Addresses(vec![address]), names.into()));
        }
        let (target, aliases) = match (first.strip_prefix("cname="), names.split_last()?) {
            (Some(alias), (&target, others)) => (target, [&[alias], others].concat()),
            (None, _) => (first, names.into()),
        };
        let is_name = |word: &str| {
            let last = word.trim_end_matches('.').rsplit('.').next();
            last.is_some_and(|label| label.starts_with(char::is_alphabetic))
                && !word.contains([':', '=', '/'])
        };
        let name = parse_name(target).ok()?.to_lowercase();
        // Else a title line would pass for one.
        let is_target =
            name.iter().len() > 1 || self.names.contains_key(name_to_text(&name).as_str());
        let are_names = aliases.iter().chain([&target]).all(|it| is_name(it));
        let is_alias = is_target && are_names && !target.contains('*');
        is_alias.then(|| (Data::AliasOf(name.into()), aliases))
    }

    /// The error says why the name is skipped.
    fn insert(&mut self, word: &str, data: &Data, line: u32) -> Result<(), &'static str> {
        let name = parse_name(word).or(Err(NO_NAME))?;
        if word.strip_prefix("*.").unwrap_or(word).contains('*') {
            return Err(NO_NAME);
        }
        let (text, file) = (name_to_text(&name), self.files.len() as u32);
        match (self.names.entry(text.to_ascii_lowercase().into()), data) {
            (Entry::Vacant(place), data) => {
                let data = data.clone();
                place.insert(Host { data, file, line });
            }
            (Entry::Occupied(mut host), Data::Addresses(new)) => {
                let Data::Addresses(addresses) = &mut host.get_mut().data else {
                    return Err(TAKEN);
                };
                if !addresses.contains(&new[0]) && addresses.len() < MAX_ADDRESSES {
                    addresses.push(new[0]);
                }
            }
            (Entry::Occupied(_), Data::AliasOf(_)) => return Err(TAKEN),
        }
        if let Data::Addresses(new) = data
            && !new[0].is_unspecified()
            && !name.is_wildcard()
        {
            self.reverse.entry(new[0]).or_insert(text.into());
        }
        Ok(())
    }

    /// The name's own line, or else that of the nearest wildcard above it.
    fn find(&self, name: &Name) -> Option<&Host> {
        let get = |prefix, name: &Name| {
            let text = format!("{prefix}{}", name_to_text(&name.to_lowercase()));
            self.names.get(text.as_str())
        };
        let mut parents = (1..name.iter().len()).rev().map(|it| name.trim_to(it));
        get("", name).or_else(|| parents.find_map(|parent| get("*.", &parent)))
    }

    /// The first name of the address whose reverse name is `name`.
    fn pointed(&self, name: &Name) -> Option<Name> {
        let address = name.parse_arpa_name().ok()?.addr();
        let host = self.reverse.get(&address);
        parse_name(host.filter(|_| Name::from(address) == *name)?).ok()
    }

    /// A name in a hosts file is answered here for every type, so that none leaks it.
    pub(super) fn answer(&self, name: &Name, kind: RecordType) -> Option<Outcome> {
        if self.names.is_empty() {
            return None;
        }
        let pointed = self.pointed(name);
        let host = self.find(pointed.as_ref().unwrap_or(name))?;
        let mut data = match (pointed, &host.data) {
            (Some(pointed), _) => vec![RData::PTR(PTR(pointed))],
            (None, Data::Addresses(addresses)) => addresses.iter().map(|&it| it.into()).collect(),
            (None, Data::AliasOf(target)) => vec![RData::CNAME(CNAME(Name::clone(target)))],
        };
        data.retain(|data| [kind, RecordType::CNAME].contains(&data.record_type()));
        let file = self.files[host.file as usize].display();
        Some(Outcome::local(name, data).because(format!("from {file}, line {}", host.line)))
    }
}

#[cfg(test)]
mod tests {
    use RecordType::{A, AAAA, HTTPS, PTR};

    use super::*;

    /// The hosts of a file, and the lines that were remarked on.
    fn read(text: &str) -> (Hosts, Vec<u32>) {
        let mut hosts = Hosts::default();
        let (_, remarks) = hosts.add(text.as_bytes(), Path::new("hosts")).unwrap();
        (hosts, remarks.lines().iter().map(|it| it.0).collect())
    }

    fn data(hosts: &Hosts, name: &str, kind: RecordType) -> Option<String> {
        let outcome = hosts.answer(&parse_name(name).unwrap(), kind)?;
        let records = outcome.verdict.records()?.answers.iter();
        Some(Vec::from_iter(records.map(|it| it.data.to_string())).join(" "))
    }

    #[test]
    fn a_hosts_file_answers_both_ways_and_for_every_type() {
        let (hosts, remarked) = read(
            "My hosts\n10.0.0.5\tNAS.example  nas # disk\nfd00::5 nas\nfe80::1%lo0 nas\n\n\"10.0.0.6\",\"nas\"",
        );
        assert_eq!(remarked, [1]);
        for (name, kind, wanted) in [
            ("nas", A, Some("10.0.0.5 10.0.0.6")),
            ("nas", AAAA, Some("fd00::5")),
            ("nas.example", HTTPS, Some("")),
            ("5.0.0.10.in-addr.arpa", PTR, Some("NAS.example.")),
            ("disk", A, None),
        ] {
            assert_eq!(data(&hosts, name, kind).as_deref(), wanted, "{name}");
        }
    }

    #[test]
    fn the_nearest_wildcard_answers_for_all_below_it_that_has_no_line() {
        let (hosts, remarked) =
            read("10.0.0.1 *.lan\n10.0.0.2 *.apps.lan\n10.0.0.3 wiki.apps.lan\n10.0.0.4 a*.lan *");
        assert_eq!(remarked, [4]);
        for (name, kind, wanted) in [
            ("apps.lan", A, Some("10.0.0.1")),
            ("a.B.apps.lan", A, Some("10.0.0.2")),
            ("wiki.apps.lan", A, Some("10.0.0.3")),
            ("lan", A, None),
            ("2.0.0.10.in-addr.arpa", PTR, None),
        ] {
            assert_eq!(data(&hosts, name, kind).as_deref(), wanted, "{name}");
        }
    }

    #[test]
    fn an_alias_is_read_in_either_form_and_a_line_the_wrong_way_round_is_reported() {
        let (hosts, remarked) = read(
            "10.0.0.5 nas\nnas photos.lan\ncname=a.lan,b.lan,safe.example\nfiles.lan nas\ntv.lan 10.0.0.6\n10.0.0.256 pc",
        );
        assert_eq!(remarked, [4, 5, 6]);
        for (name, wanted) in [
            ("photos.lan", "nas."),
            ("b.lan", "safe.example."),
            ("nas", "10.0.0.5"),
        ] {
            assert_eq!(data(&hosts, name, A).unwrap(), wanted);
        }
    }
}
