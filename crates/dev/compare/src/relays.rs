//! What a proxy's misses go through at its default flags: two operators, each with a relay and with
//! the real `encrypted-dns` before an Unbound.

use std::net::Ipv4Addr;

use anyhow::{Context, Result};
use pdns_daemon::TlsFlags;
use pdns_testbed::dnscrypt::{Directory, Relay, configuration, stamp_in};
use tokio::runtime::Runtime;

use crate::capture::Role;
use crate::host::Program;
use crate::services::{CERTIFICATE, KEY, LOGGING, SERVER_NAME, Services};

const OPERATORS: [[&str; 2]; 2] = [["anon-alpha", "alpha"], ["anon-beta", "beta"]];

pub(crate) struct Relays {
    /// For a proxy.
    pub(crate) flags: String,
    /// Each Unbound, and its server.
    servers: Vec<[Program; 2]>,
    _relays: Vec<Relay>,
    _runtimes: Vec<Runtime>,
}

impl Relays {
    /// Each Unbound holds the answers to the file of questions `held`.
    pub(crate) fn start(services: &Services, held: &str) -> Result<Self> {
        let (mut servers, mut stamps, mut relays, mut runtimes) = (vec![], vec![], vec![], vec![]);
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
            let (runtime, address) = (host.runtime()?, (host.address(), 443).into());
            relays.push(
                runtime.block_on(runtime.spawn(async move { Relay::start(relay, address) }))??,
            );
            runtimes.push(runtime);
        }
        let (host, folder) = (services.resolver_host()?, services.network.folder());
        let files = TlsFlags {
            tls_cert: Some(folder.join(CERTIFICATE)),
            tls_key: Some(folder.join(KEY)),
        };
        let (tls, runtime) = (
            files.load()?.context("there is no certificate")?,
            host.runtime()?,
        );
        let site =
            runtime.spawn(async move { Directory::start((host.address(), 443).into(), &tls) });
        let directory = runtime.block_on(site)??;
        let listed = relays.iter().map(|it| (it.name, it.stamp()));
        directory.publish(&directory, listed, stamps.into_iter(), 1);
        runtimes.push(runtime);
        Ok(Self {
            flags: directory.flags(SERVER_NAME).join(" "),
            servers,
            _relays: relays,
            _runtimes: runtimes,
        })
    }

    /// What the Unbounds have logged. A relayed query comes from 127.0.0.1.
    pub(crate) fn log(&self) -> Result<String> {
        self.servers
            .iter()
            .map(|[unbound, _]| unbound.log())
            .collect()
    }
}
