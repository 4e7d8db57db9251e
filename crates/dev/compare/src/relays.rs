//! What a proxy's misses go through at its default flags: two operators, each with a relay and with
//! the real `encrypted-dns` before an Unbound.

use std::net::Ipv4Addr;

use anyhow::Result;
use pdns_testbed::dnscrypt::{Directory, Relay, configuration, stamp_in};

use crate::capture::Role;
use crate::host::{Host, Program};
use crate::services::{LOGGING, SERVER_NAME, Services};

const OPERATORS: [[&str; 2]; 2] = [["anon-alpha", "alpha"], ["anon-beta", "beta"]];

pub(crate) struct Relays {
    /// For a proxy.
    pub(crate) flags: String,
    /// Each Unbound, and its server.
    servers: Vec<[Program; 2]>,
    _relays: Vec<Relay>,
    _hosts: Vec<Host>,
}

impl Relays {
    /// Each Unbound holds the answers to the file of questions `held`.
    pub(crate) fn start(services: &Services, held: &str) -> Result<Self> {
        let (mut servers, mut stamps, mut relays, mut hosts) = (vec![], vec![], vec![], vec![]);
        for [relay, server] in OPERATORS {
            let host = services.resolver_host()?;
            let unbound =
                services.unbound(&host, held, &format!("{LOGGING}\n interface: 127.0.0.1"))?;
            let settings = configuration(
                (host.address(), 443).into(),
                (Ipv4Addr::LOCALHOST, 53).into(),
            );
            let file = services
                .network
                .file(&format!("dnscrypt-{}.toml", host.number), settings)?;
            let program = host.start(&format!("encrypted-dns --config {}", file.display()))?;
            stamps.push((server, stamp_in(|| program.log())?));
            servers.push([unbound, program]);

            let host = services.network.host(Role::Relay)?;
            let address = (host.address(), 443).into();
            relays.push(host.block_on(async move { Relay::start(relay, address) })?);
            hosts.push(host);
        }
        let host = services.resolver_host()?;
        let (address, tls) = ((host.address(), 443).into(), services.tls.clone());
        let directory = host.block_on(async move { Directory::start(address, &tls) })?;
        let listed = relays.iter().map(|it| (it.name, it.stamp()));
        directory.publish(&directory, listed, stamps.into_iter(), 1);
        hosts.push(host);
        Ok(Self {
            flags: directory.flags(SERVER_NAME).join(" "),
            servers,
            _relays: relays,
            _hosts: hosts,
        })
    }

    /// What the Unbounds have logged. A relayed query comes from 127.0.0.1.
    pub(crate) fn log(&self) -> Result<String> {
        let unbounds = self.servers.iter().map(|[unbound, _]| unbound);
        unbounds.map(Program::log).collect()
    }
}
