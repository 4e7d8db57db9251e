//! Anonymized DNSCrypt: the real `encrypted-dns` as servers, relays before them, and their signed
//! directory.

mod directory;
mod relay;
mod server;

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use anyhow::Result;

pub use self::directory::Directory;
pub use self::relay::{Passes, Relay};
pub use self::server::{Server, configuration, stamp_in};
use crate::{Certificate, Tree, free_address};

/// All three on loopback. They stop when this is dropped.
pub struct Relays {
    /// `anon-alpha`, `anon-beta`, and over IPv6 `anon-gamma`.
    pub relays: [Relay; 3],
    /// `alpha-north` and `beta-south`. Each has the operator of the relay with its name.
    pub servers: [Server; 2],
    /// It lists them all.
    pub directory: Directory,
    host: &'static str,
}

impl Relays {
    /// The servers look names up in `tree`. The directory's site is `host`, which `certificate` holds.
    pub fn start(tree: &Tree, certificate: &Certificate, host: &'static str) -> Result<Self> {
        // An address that two entries share would make them one operator's.
        let at = |address: IpAddr| (address, free_address().port()).into();
        let own = |number| at(Ipv4Addr::new(127, 0, 0, number).into());
        let all = Self {
            relays: [
                Relay::start("anon-alpha", own(21))?,
                Relay::start("anon-beta", own(22))?,
                Relay::start("anon-gamma", at(Ipv6Addr::LOCALHOST.into()))?,
            ],
            servers: [
                Server::start("alpha-north", own(11), tree)?,
                Server::start("beta-south", own(12), tree)?,
            ],
            directory: Directory::start(free_address(), &certificate.tls()?)?,
            host,
        };
        all.publish(&all.directory, &all.relays, 1000);
        Ok(all)
    }

    /// Has our site list these relays and all servers, signed with the key of `signer` at `time`.
    pub fn publish(&self, signer: &Directory, relays: &[Relay], time: u64) {
        let relays = relays.iter().map(|it| (it.name, it.stamp()));
        let servers = self.servers.iter().map(|it| (it.name, it.stamp.clone()));
        self.directory.publish(signer, relays, servers, time);
    }

    /// The flags that give a proxy this directory, and let it reach these relays.
    pub fn flags(&self) -> Vec<String> {
        let redirects = (self.relays.iter()).map(|it| format!("--redirect={0}={0}", it.address));
        redirects.chain(self.directory.flags(self.host)).collect()
    }
}
