//! Hosts files, with wildcards and aliases.

mod dialects;

use std::collections::HashMap;
use std::io::Read;
use std::net::IpAddr;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use hickory_proto::rr::rdata::{CNAME, PTR};
use hickory_proto::rr::{Name, RData, RecordType};
use indexmap::map::Entry;
use indexmap::{IndexMap, IndexSet};
use pdns_dns::text::{name_to_text, parse_name};
use pdns_lists::Remarks;
use pdns_lists::lines::{each_line, in_file};

use self::dialects::{Data, Dialects, Line, UNKNOWN, cloak, target};
use crate::outcome::Outcome;

/// More would not fit a reply of a sensible size.
const MAX_ADDRESSES: usize = 64;
/// In all files together. Each takes up to 250 bytes.
const MAX_NAMES: usize = 1_800_000;

#[derive(Default)]
pub(super) struct Hosts {
    /// Keyed by text, which is a third the size of a `Name`: people pass block lists here too.
    /// This kind of map grows without hashing its keys again.
    names: IndexMap<Box<str>, Host>,
    /// Each address's first name.
    reverse: HashMap<IpAddr, Box<str>>,
    /// The names above those that lead somewhere. They exist, though with no records of their own.
    parents: IndexSet<Box<str>>,
    has_prefixes: bool,
    files: Vec<PathBuf>,
}

struct Host {
    data: Data,
    file: u32,
    line: u32,
}

const NO_NAME: &str = "a word that is no host name, or has a star in its middle, is skipped";
const AMBIGUOUS: &str = "skipped, since either name could be the alias; write cname=ALIAS,TARGET";
const TAKEN: &str = "a name is skipped, since an earlier line has it, and an alias can have nothing else; write an alias as TARGET ALIAS";

impl Hosts {
    pub(super) fn read(paths: &[PathBuf]) -> Result<Self> {
        let mut hosts = Self::default();
        for path in paths {
            let shown = path.display();
            let (good, remarks) = in_file(path, |file| hosts.add(file, path))?;
            if let (0, Some((line, remark))) = (good, remarks.lines().first()) {
                bail!(
                    "{shown}, line {line}: {remark}. No other line is of use; a hosts file's lines are an address, then names"
                );
            }
            remarks.log(&shown);
        }
        Ok(hosts)
    }

    /// Returns how many lines were good, and what there is to say about the others.
    pub(super) fn add(&mut self, source: impl Read, path: &Path) -> Result<(usize, Remarks)> {
        let (mut good, mut remarks) = (0, Remarks::default());
        let mut take = |hosts: &mut Self, line: Result<Line, _>, number| {
            match line {
                Ok(Line::Gives(names, data)) => {
                    good += 1;
                    let failures = names
                        .iter()
                        .filter_map(|it| hosts.insert(it, &data, number).err());
                    failures.for_each(|remark| remarks.add(number, remark));
                }
                Ok(Line::Aliases(..)) => remarks.add(number, AMBIGUOUS),
                Err(remark) => remarks.add(number, remark),
            }
            hosts.check_size(0)
        };
        let (mut dialects, mut aliases, mut waiting) = (Dialects::default(), Vec::new(), 0);
        each_line(source, |line, number| {
            match dialects.read(line).transpose() {
                Some(Ok(Line::Aliases(first, others))) => {
                    waiting += others.len();
                    aliases.push((first, others, number));
                    self.check_size(waiting)
                }
                Some(line) => take(self, line, number),
                None => Ok(()),
            }
        })?;
        for (first, others, number) in aliases {
            let line = self.turn(first, others, &dialects);
            take(self, line, number).with_context(|| format!("line {number}"))?;
        }
        self.files.push(path.to_owned());
        Ok((good, remarks))
    }

    fn check_size(&self, more: usize) -> Result<()> {
        ensure!(
            (self.names.len() + more)
                .max(self.reverse.len())
                .max(self.parents.len())
                <= MAX_NAMES,
            "the hosts files exceed the limit of {MAX_NAMES} names or addresses; give a block list to --block"
        );
        Ok(())
    }

    /// Settles which way round a line of names is meant, by the rest of its file.
    fn turn(
        &self,
        first: String,
        others: Vec<String>,
        file: &Dialects,
    ) -> Result<Line, &'static str> {
        let is_known = parse_name(&first).is_ok_and(|name| self.has(&name));
        match (&others[..], file.has_hosts_line, file.has_cloaking_line) {
            ([second], false, true) => cloak(&first, second),
            // It may be a title.
            _ if !is_known && !first.contains('.') => Err(UNKNOWN),
            ([_], hosts, cloaking) if hosts == cloaking && !is_known => {
                Ok(Line::Aliases(first, others))
            }
            _ => Ok(Line::Gives(others, target(&first)?)),
        }
    }

    /// The error says why the name is skipped.
    fn insert(&mut self, word: &str, data: &Data, line: u32) -> Result<(), &'static str> {
        let name = parse_name(word).or(Err(NO_NAME))?;
        let stem = word.strip_prefix("*.").or(word.strip_suffix(".*"));
        if stem.unwrap_or(word).contains('*') {
            return Err(NO_NAME);
        }
        self.has_prefixes |= word.ends_with('*');
        let (text, file) = (name_to_text(&name), self.files.len() as u32);
        let lower = text.to_ascii_lowercase();
        match (self.names.entry(lower.as_str().into()), data) {
            (Entry::Vacant(place), data) => {
                let data = data.clone();
                place.insert(Host { data, file, line });
            }
            (Entry::Occupied(mut host), Data::Addresses(new)) => {
                let Data::Addresses(addresses) = &mut host.get_mut().data else {
                    return Err(TAKEN);
                };
                for address in new {
                    if !addresses.contains(address) && addresses.len() < MAX_ADDRESSES {
                        addresses.push(*address);
                    }
                }
            }
            (Entry::Occupied(_), Data::AliasOf(_)) => return Err(TAKEN),
        }
        for (dot, _) in lower.match_indices('.').filter(|_| !is_sink(data)) {
            // Above one that is known, all are.
            if !self.parents.insert(lower[dot + 1..].into()) {
                break;
            }
        }
        if let (Data::Addresses(new), None) = (data, stem) {
            for &address in new.iter().filter(|it| !it.is_unspecified()) {
                self.reverse
                    .entry(address)
                    .or_insert_with(|| text.as_str().into());
            }
        }
        Ok(())
    }

    /// The name's own line, or else that of the nearest wildcard above it, or of its longest prefix.
    fn find(&self, name: &Name) -> Option<&Host> {
        let text = (!self.names.is_empty()).then(|| name_to_text(&name.to_lowercase()))?;
        let get = |text: String| self.names.get(text.as_str());
        let mut parents = (1..name.iter().len())
            .rev()
            .map(|it| name.trim_to(it).to_lowercase());
        let dots = text.trim_end_matches('.').rmatch_indices('.');
        let mut prefixes = dots
            .filter(|_| self.has_prefixes)
            .map(|(at, _)| &text[..at]);
        (self.names.get(text.as_str()))
            .or_else(|| parents.find_map(|parent| get(format!("*.{}", name_to_text(&parent)))))
            .or_else(|| prefixes.find_map(|prefix| get(format!("{prefix}.*."))))
    }

    pub(super) fn has(&self, name: &Name) -> bool {
        self.find(name).is_some()
    }

    /// Whether `name` exists here, if only for the names below it.
    pub(super) fn knows(&self, name: &Name) -> bool {
        let is_parent = || {
            self.parents
                .contains(name_to_text(&name.to_lowercase()).as_str())
        };
        !self.names.is_empty() && (is_parent() || self.has(name))
    }

    /// The first name of the address whose reverse name is `name`.
    fn pointed(&self, name: &Name) -> Option<Name> {
        let address = name.parse_arpa_name().ok()?.addr();
        let host = self.reverse.get(&address);
        parse_name(host.filter(|_| Name::from(address) == *name)?).ok()
    }

    /// A name in a hosts file is answered here for every type that an application asks on its way
    /// to an address, so that none leaks it.
    pub(super) fn answer(&self, name: &Name, kind: RecordType) -> Option<Outcome> {
        if self.names.is_empty() {
            return None;
        }
        let pointed = self.pointed(name);
        let host = self.find(pointed.as_ref().unwrap_or(name))?;
        let has_addresses = matches!(host.data, Data::Addresses(_)) && !is_sink(&host.data);
        if has_addresses && pointed.is_none() && name.iter().len() > 1 && is_the_domains(kind) {
            return None;
        }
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

/// Whether it is given to keep applications away from the name.
fn is_sink(data: &Data) -> bool {
    matches!(data, Data::Addresses(all) if all.iter().all(|it| it.is_unspecified() || it.is_loopback()))
}

/// Whether records of this type describe a domain, which goes on being its owner's when one of its
/// addresses is overridden. A client of ACME looks for the SOA, and a mail server for the MX.
fn is_the_domains(kind: RecordType) -> bool {
    use RecordType::{CAA, MX, NAPTR, NS, SOA, SRV, SSHFP, TLSA, TXT};
    kind.is_dnssec() || matches!(kind, SOA | NS | MX | TXT | SRV | CAA | NAPTR | SSHFP | TLSA)
}

#[cfg(test)]
mod tests {
    use RecordType::{A, AAAA, HTTPS, PTR, SOA};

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
            ("nas.example", SOA, None),
            ("nas", SOA, Some("")),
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
        assert_eq!(remarked, [4, 6]);
        for (name, wanted) in [
            ("photos.lan", "nas."),
            ("b.lan", "safe.example."),
            ("nas", "10.0.0.5"),
        ] {
            assert_eq!(data(&hosts, name, A).unwrap(), wanted);
        }
    }

    #[test]
    fn other_programs_lines_mean_what_their_manuals_say() {
        for (lines, own, below) in [
            ("address=/b.x/tv.home/10.0.0.1", "10.0.0.1", "10.0.0.1"),
            ("address=/*.tv.home/10.0.0.1", "", "10.0.0.1"),
            (
                "host-record=b.x,tv.home,10.0.0.1,fd00::1,300",
                "10.0.0.1",
                "",
            ),
            ("cname=tv.home,nas.lan,300", "nas.lan.", ""),
            (
                "server:\n local-data: \"tv.home. 60 IN A 10.0.0.1\"",
                "10.0.0.1",
                "",
            ),
            (
                "local-zone: \"tv.home.\" redirect\nlocal-data: 'tv.home A 10.0.0.1'",
                "10.0.0.1",
                "10.0.0.1",
            ),
            (
                "||tv.home^$dnsrewrite=NOERROR;A;10.0.0.1",
                "10.0.0.1",
                "10.0.0.1",
            ),
            ("|tv.home^$dnsrewrite=nas.lan", "nas.lan.", ""),
            ("tv.home 10.0.0.1", "10.0.0.1", "10.0.0.1"),
            ("=tv.home nas.lan", "nas.lan.", ""),
            ("tv.* nas.lan", "nas.lan.", ""),
            ("tv.home nas.lan\nlocalhost ::1", "nas.lan.", "nas.lan."),
            ("nas.lan tv.home\n::1 localhost", "nas.lan.", ""),
        ] {
            let (hosts, remarked) = read(lines);
            let found = ["tv.home", "a.tv.home"].map(|it| data(&hosts, it, A).unwrap_or_default());
            assert_eq!(
                (found, remarked),
                ([own, below].map(String::from), vec![]),
                "{lines}"
            );
            assert!(hosts.knows(&parse_name("tv.home").unwrap()));
        }
        assert_eq!(read("www.a.example safe.a.example").1, [1]);
    }
}
