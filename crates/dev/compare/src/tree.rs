//! The DNS tree, on NSD: a signed root, signed TLDs, and unsigned zones.

use std::collections::BTreeMap;
use std::fmt::Write;
use std::net::Ipv4Addr;

use anyhow::Result;

use crate::capture::Role;
use crate::host::{Host, Program, shell};
use crate::network::Network;
use crate::workload::Workload;

pub(crate) const HINTS: &str = "root.hints";
pub(crate) const ANCHOR: &str = "root.ds";
/// The first label of each zone's name server.
pub(crate) const SERVER_LABEL: &str = "name-server";
/// Addresses that the zones are spread over. A resolver paces each, and a proxy probes each for DoT.
const ZONE_SERVERS: u8 = 250;

pub(crate) struct Tree {
    /// The host of the zones' own servers.
    pub(crate) hosting: Host,
    servers: Vec<Program>,
}

impl Tree {
    /// The whole tree of a workload.
    pub(crate) fn start(network: &Network, workload: &Workload) -> Result<Self> {
        let hosting = network.host(Role::Authority)?;
        let mut zones = BTreeMap::<_, String>::new();
        for site in workload.served() {
            let record = format!("{} {} A {}\n", site.name(), site.ttl(), site.address());
            *zones.entry(site.zone()).or_default() += &record;
        }
        let addresses = Vec::from_iter(addresses(&hosting).take(zones.len()));
        for ((apex, records), &address) in zones.iter().zip(addresses.iter().cycle()) {
            write_zone(network, apex, address, records)?;
        }
        let apexes = || zones.keys().map(String::as_str);
        let server = serve(network, &hosting, &addresses, apexes())?;
        let mut tree = Self::above(network, hosting, apexes())?;
        tree.servers.push(server);
        Ok(tree)
    }

    /// The root and the TLDs, which delegate `apexes` to the [`addresses`] of `hosting` in turn.
    pub(crate) fn above<'a>(
        network: &Network,
        hosting: Host,
        apexes: impl Iterator<Item = &'a str>,
    ) -> Result<Self> {
        let (root, registry) = (network.host(Role::Authority)?, network.host(Role::Tld)?);
        let mut tlds = BTreeMap::<_, String>::new();
        for (apex, address) in apexes.zip(addresses(&hosting).cycle()) {
            let tld = apex.rsplit('.').nth(1).unwrap_or_default();
            *tlds.entry(format!("{tld}.")).or_default() += &delegation(apex, address);
        }
        let addresses = Vec::from_iter(addresses(&registry).take(tlds.len()));
        let mut below_root = String::new();
        for ((tld, delegations), &address) in tlds.iter().zip(addresses.iter().cycle()) {
            below_root += &write_zone(network, tld, address, delegations)?;
            below_root += &sign(network, tld)?;
        }
        network.file(
            HINTS,
            write_zone(network, ".", root.address(), &below_root)?,
        )?;
        network.file(ANCHOR, sign(network, ".")?)?;
        let tlds = tlds.keys().map(String::as_str);
        let servers = vec![
            serve(network, &root, &[root.address()], ["."])?,
            serve(network, &registry, &addresses, tlds)?,
        ];
        Ok(Self { hosting, servers })
    }
}

/// The addresses of the name servers on a host.
pub(crate) fn addresses(host: &Host) -> impl Iterator<Item = Ipv4Addr> + Clone + use<> {
    let number = host.number;
    (1..=ZONE_SERVERS).map(move |last| Ipv4Addr::new(198, 18, number, last))
}

fn server_name(apex: &str) -> String {
    format!("{SERVER_LABEL}.{}", apex.trim_start_matches('.'))
}

fn delegation(apex: &str, server: Ipv4Addr) -> String {
    let host = server_name(apex);
    format!("{apex} 86400 NS {host}\n{host} 86400 A {server}\n")
}

/// Returns the zone's delegation.
fn write_zone(network: &Network, apex: &str, server: Ipv4Addr, records: &str) -> Result<String> {
    let (host, delegation) = (server_name(apex), delegation(apex, server));
    let soa = format!("{apex} 3600 SOA {host} {host} 1 3600 600 86400 3600\n");
    network.file(&format!("db.{apex}"), soa + &delegation + records)?;
    Ok(delegation)
}

/// Returns the zone's DS record.
fn sign(network: &Network, apex: &str) -> Result<String> {
    let script = format!(
        "key=$(ldns-keygen -k -a ECDSAP256SHA256 {apex}) && ldns-signzone -f signed db.{apex} $key \
         && mv signed db.{apex} && cat $key.ds"
    );
    Ok(shell(network.folder(), &script)? + "\n")
}

fn serve<'a>(
    network: &Network,
    host: &Host,
    addresses: &[Ipv4Addr],
    zones: impl IntoIterator<Item = &'a str>,
) -> Result<Program> {
    let mut config = format!(
        "remote-control:\n control-enable: no\nserver:\n ip-freebind: yes\n username: \"\"\n \
         database: \"\"\n pidfile: \"\"\n zonelistfile: \"\"\n xfrdfile: \"\"\n rrl-ratelimit: 0\n \
         zonesdir: {:?}\n",
        network.folder()
    );
    for address in addresses {
        writeln!(config, " ip-address: {address}")?;
    }
    for apex in zones {
        writeln!(config, "zone:\n name: {apex:?}\n zonefile: \"db.{apex}\"")?;
    }
    let config = network.file(&format!("nsd-{}.conf", host.number), config)?;
    host.start_name_server(&format!("nsd -d -c {}", config.display()))
}
