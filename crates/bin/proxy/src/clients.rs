//! Who asks, and who may.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};
use std::num::NonZeroU32;

use ipnet::IpNet;
use pdns_recursor::is_public;

use crate::secret::Secret;

/// The sender of a query.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Client {
    /// In its canonical form.
    pub(crate) address: IpAddr,
    /// The device whose secret address the query came to, wherever it came from.
    pub(crate) pass: Option<Pass>,
}

impl From<IpAddr> for Client {
    fn from(address: IpAddr) -> Self {
        let (address, pass) = (address.to_canonical(), None);
        Self { address, pass }
    }
}

/// Stands for a device where its name would be too large, as in each record of the log.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Pass {
    secret: NonZeroU32,
    name: u32,
}

impl Pass {
    pub(crate) fn new(name: &str, secret: Option<Secret>) -> Self {
        let hash = |text: &str| BuildHasherDefault::<DefaultHasher>::new().hash_one(text) as u32;
        let secret = secret.map(String::from).unwrap_or_default();
        let (secret, name) = (NonZeroU32::MIN | hash(&secret), hash(name));
        Self { secret, name }
    }

    pub(crate) fn to_bits(self) -> u64 {
        u64::from(self.name) << 32 | u64::from(self.secret.get())
    }

    /// How well it fits a device as that is now, which may have been renamed or given a new secret.
    pub(crate) fn likeness(self, now: Self) -> u8 {
        2 * u8::from(self.secret == now.secret) + u8::from(self.name == now.name)
    }
}

pub(crate) struct Clients {
    /// Each network and whether it is served: the longest prefix first, and of equals the refusal.
    rules: Vec<(IpNet, bool)>,
}

impl Clients {
    pub(crate) fn new(allowed: &[IpNet], denied: &[IpNet]) -> Self {
        // Denying all the world does not cut off the machine itself.
        let own = [
            IpNet::new_assert(Ipv4Addr::LOCALHOST.into(), 8),
            IpAddr::from(Ipv6Addr::LOCALHOST).into(),
        ];
        let allowed = allowed.iter().chain(&own).map(|&network| (network, true));
        let denied = denied.iter().map(|&network| (network, false));
        let mut rules = Vec::from_iter(allowed.chain(denied));
        rules.sort_by_key(|&(network, served)| (u8::MAX - network.prefix_len(), served));
        Self { rules }
    }

    pub(crate) fn includes(&self, client: IpAddr) -> bool {
        let address = client.to_canonical();
        match self.rules.iter().find(|(it, _)| it.contains(&address)) {
            Some(&(_, served)) => served,
            None => !is_public(client) && !is_shared(client),
        }
    }
}

/// Whether it is in 100.64.0.0/10. Tailscale uses that, but so do carriers for their other customers.
pub(crate) fn is_shared(client: IpAddr) -> bool {
    matches!(client.to_canonical(), IpAddr::V4(it) if matches!(it.octets(), [100, 64..128, ..]))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_longest_prefix_decides_and_private_networks_are_served_unless_denied() {
        let served = |allowed: &str, denied: &str| {
            let networks =
                |text: &str| Vec::from_iter(text.split_whitespace().map(|it| it.parse().unwrap()));
            let clients = Clients::new(&networks(allowed), &networks(denied));
            [
                "127.0.0.1",
                "10.0.0.1",
                "100.64.0.1",
                "::ffff:100.100.0.1",
                "192.0.2.1",
            ]
            .map(|client| u8::from(clients.includes(client.parse().unwrap())))
        };
        assert_eq!(served("", ""), [1, 1, 0, 0, 0]);
        assert_eq!(served("100.64.0.0/10", ""), [1, 1, 1, 1, 0]);
        assert_eq!(served("100.100.0.0/16", "0.0.0.0/0"), [1, 0, 0, 1, 0]);
        assert_eq!(
            served("0.0.0.0/0 10.0.0.0/8", "10.0.0.0/8"),
            [1, 0, 1, 1, 1]
        );
    }
}
