//! Suffixes that belong to a LAN or a VPN.

use std::collections::BTreeMap;
use std::iter::repeat;
use std::net::SocketAddr;

use anyhow::{Result, ensure};
use hickory_proto::rr::Name;
use pdns_dns::text::name_to_text;

use super::special::is_under;

/// Far more suffixes than VPNs push.
const MAX_ADDED: usize = 1024;

type Rule = (Name, SocketAddr);
type Table = BTreeMap<Name, Vec<SocketAddr>>;

#[derive(Clone, Default)]
pub(super) struct Forwards {
    configured: Table,
    /// Added while running. These cover configured ones of the same suffix.
    added: Table,
}

impl Forwards {
    pub(super) fn configure(&mut self, rules: &[Rule], listening: &[SocketAddr]) -> Result<()> {
        table(rules, listening).map(|table| self.configured = table)
    }

    pub(super) fn add(&mut self, rules: &[Rule], listening: &[SocketAddr]) -> Result<()> {
        let (new, added) = (table(rules, listening)?, &mut self.added);
        let fits = added.len() + new.len() <= MAX_ADDED;
        ensure!(
            fits,
            "at most {MAX_ADDED} suffixes can be added; remove some"
        );
        added.extend(new);
        Ok(())
    }

    /// A hook may run twice, so it is no error if there is nothing to remove.
    pub(super) fn remove(&mut self, suffix: &Name) -> Result<()> {
        let removed = self.added.remove(suffix).is_some();
        ensure!(
            removed || !self.configured.contains_key(suffix),
            "{} comes from --forward; change the configuration and reload",
            name_to_text(suffix)
        );
        Ok(())
    }

    pub(super) fn list(&self) -> Vec<(String, SocketAddr)> {
        let mut all = self.configured.clone();
        all.extend(self.added.clone());
        let rules = |(suffix, servers)| repeat(name_to_text(&suffix)).zip(servers);
        all.into_iter().flat_map(rules).collect()
    }

    /// The servers of the longest suffix of `name`.
    pub(super) fn servers(&self, name: &Name) -> Option<Vec<SocketAddr>> {
        let all = self.configured.iter().chain(&self.added);
        let matching = all.filter(|(suffix, _)| suffix.zone_of(name));
        let (_, servers) = matching.max_by_key(|(suffix, _)| suffix.iter().len())?;
        let servers = Vec::from_iter(servers.iter().copied().filter(|&it| may_hear(name, it)));
        (!servers.is_empty()).then_some(servers)
    }
}

fn table(rules: &[Rule], listening: &[SocketAddr]) -> Result<Table> {
    let mut table = Table::new();
    for &(ref suffix, server) in rules {
        let rule = format!("{}={server}", name_to_text(suffix));
        ensure!(
            may_hear(suffix, server),
            "cannot forward {rule}: .onion names go only to a loopback address"
        );
        ensure!(
            !reaches(server, listening),
            "cannot forward {rule}: that is this proxy's own address"
        );
        table.entry(suffix.clone()).or_default().push(server);
    }
    Ok(table)
}

/// RFC 7686 §2.
fn may_hear(name: &Name, server: SocketAddr) -> bool {
    !is_under(name, "onion") || server.ip().is_loopback()
}

/// Whether a query to `server` would plainly arrive at one of our own sockets.
pub(crate) fn reaches(server: SocketAddr, listening: &[SocketAddr]) -> bool {
    let covers = |own: &SocketAddr| {
        own.ip().is_unspecified() && server.ip().is_loopback() && own.is_ipv4() == server.is_ipv4()
    };
    let mut at_port = listening.iter().filter(|own| own.port() == server.port());
    at_port.any(|own| own.ip() == server.ip() || covers(own))
}

/// Whether one of the system's resolvers is neither the proxy nor a stub before it.
pub(crate) fn is_outside(server: SocketAddr, listening: &[SocketAddr]) -> bool {
    !server.ip().is_loopback() && !reaches(server, listening)
}

#[cfg(test)]
mod tests {
    use pdns_dns::text::parse_name;

    use super::*;

    fn forwards(rules: &[&str]) -> Result<Forwards> {
        let rule = |text: &&str| {
            let (suffix, server) = text.split_once('=').unwrap();
            let with_port = if server.contains(':') {
                server
            } else {
                &format!("{server}:53")
            };
            (parse_name(suffix).unwrap(), with_port.parse().unwrap())
        };
        let (mut forwards, own) = (Forwards::default(), ["127.0.0.1:53".parse().unwrap()]);
        forwards.configure(&Vec::from_iter(rules.iter().map(rule)), &own)?;
        Ok(forwards)
    }

    #[test]
    fn the_longest_suffix_wins_and_an_added_one_covers_a_configured_one() {
        let mut forwards = forwards(&[".=10.0.0.1", "corp=10.0.0.2", "lab.corp=10.0.0.3"]).unwrap();
        let server = |forwards: &Forwards, name| {
            Some(
                forwards.servers(&parse_name(name).unwrap())?[0]
                    .ip()
                    .to_string(),
            )
        };
        let corp = parse_name("corp").unwrap();
        forwards
            .add(&[(corp.clone(), "10.0.0.4:53".parse().unwrap())], &[])
            .unwrap();
        assert_eq!(
            ["x.lab.corp", "x.corp", "xcorp"].map(|name| server(&forwards, name).unwrap()),
            ["10.0.0.3", "10.0.0.4", "10.0.0.1"]
        );
        forwards.remove(&corp).unwrap();
        assert_eq!(server(&forwards, "x.corp").unwrap(), "10.0.0.2");
        assert_eq!(server(&forwards, "secret.onion"), None);
    }

    #[test]
    fn a_rule_that_would_leak_or_loop_is_refused() {
        assert!(forwards(&["onion=127.0.0.1:9053"]).is_ok());
        assert!(forwards(&["onion=10.0.0.1"]).is_err());
        assert!(forwards(&["corp=127.0.0.1"]).is_err());
    }
}
