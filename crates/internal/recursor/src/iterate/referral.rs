//! A zone's servers, as its parent names them.

use std::net::IpAddr;
use std::ops::Range;
use std::time::Duration;

use hickory_proto::rr::{Name, Record, RecordType};
use tokio::time::Instant;

use crate::hop::{Hop, MAX_TTL, name_server, ttl};
use crate::scope::Scope;

/// The root has 13, and no sound zone needs more.
const MAX_HOSTS: usize = 20;
/// Two families for each host.
const MAX_ADDRESSES: usize = 2 * MAX_HOSTS;
/// A delegation must outlive the lookup that found it, or validation would walk again.
const MIN_TTL: u32 = 5;
/// How old a delegation must be before a failure sends us back to its parent.
const SETTLED: Duration = Duration::from_secs(60);

pub(super) struct Delegation {
    pub(super) zone: Name,
    /// Whether the parent has a DS for it, unverified. It only steers the choice of server.
    pub(super) signed: bool,
    /// The glue that may be asked.
    pub(super) addresses: Vec<IpAddr>,
    /// Each name server, and where its glue is among the addresses.
    hosts: Vec<(Name, Range<usize>)>,
    ttl: u32,
    received: Instant,
}

impl Delegation {
    pub(super) fn root(addresses: Vec<IpAddr>) -> Self {
        Self {
            zone: Name::root(),
            signed: false,
            addresses,
            hosts: Vec::new(),
            ttl: MAX_TTL,
            received: Instant::now(),
        }
    }

    /// The hints, and the addresses that the root gives for its own servers (RFC 9609). The hints
    /// stay, since a local copy of the root names the public servers too.
    pub(super) fn primed(&self, scope: Scope<'_>, may_ask: impl Fn(IpAddr) -> bool) -> Self {
        let mut primed = Self::read(scope, &scope.reply.answers, &self.zone, may_ask);
        primed.addresses.extend(&self.addresses);
        // Nobody but the root could be asked for them.
        primed.hosts.clear();
        primed
    }

    /// The servers of `cut`, as a `section` of the reply names them.
    pub(super) fn read(
        scope: Scope<'_>,
        section: &[Record],
        cut: &Name,
        may_ask: impl Fn(IpAddr) -> bool,
    ) -> Self {
        let at_cut = || section.iter().filter(|record| record.name == *cut);
        let mut delegation = Self {
            zone: cut.to_lowercase(),
            signed: at_cut().any(|record| record.record_type() == RecordType::DS),
            ..Self::root(Vec::new())
        };
        let hosts = at_cut().filter_map(|record| Some((record, name_server(record)?)));
        for (record, host) in hosts.take(MAX_HOSTS) {
            let before = delegation.addresses.len();
            // The parent may vouch for any name in its own zone, siblings included. The glue is
            // used for this delegation alone, and never answers a question.
            let is_glue = |glue: &&Record| glue.name == *host && scope.zone.zone_of(host);
            for glue in scope.reply.additionals.iter().filter(is_glue) {
                if let Some(address) = glue.data.ip_addr().filter(|&address| may_ask(address)) {
                    delegation.addresses.push(address);
                    delegation.ttl = delegation.ttl.min(ttl(glue));
                }
            }
            let glue = before..delegation.addresses.len();
            delegation.hosts.push((host.to_lowercase(), glue));
            delegation.ttl = delegation.ttl.min(ttl(record));
        }
        delegation.addresses.truncate(MAX_ADDRESSES);
        delegation.addresses.shrink_to_fit();
        delegation
    }

    pub(super) fn hosts(&self) -> impl Iterator<Item = &Name> {
        self.hosts.iter().map(|(host, _)| host)
    }

    pub(super) fn glue(&self, host: &Name) -> &[IpAddr] {
        let found = self.hosts.iter().find(|(name, _)| name == host);
        let glue = found.and_then(|(_, glue)| self.addresses.get(glue.clone()));
        glue.unwrap_or_default()
    }

    pub(super) fn is_settled(&self) -> bool {
        self.received.elapsed() >= SETTLED
    }

    pub(super) fn remaining(&self) -> u32 {
        let left = u64::from(self.ttl).saturating_sub(self.received.elapsed().as_secs());
        MIN_TTL.max(left as u32)
    }

    pub(super) fn heap_bytes(&self) -> usize {
        size_of::<Self>()
            + self.hosts.capacity() * size_of::<(Name, Range<usize>)>()
            + size_of_val(&*self.addresses)
    }
}

/// The DS set or its denial that a signed parent adds to a referral, which spares asking for it.
pub(super) fn signer_hop(scope: Scope<'_>, cut: &Name) -> Option<Hop> {
    let hop = scope.hop(cut, RecordType::DS);
    (!hop.answers.is_empty() || !hop.authorities.is_empty()).then_some(hop)
}

/// Whether an address may lie on the internet: not loopback, private, link-local or multicast.
pub fn is_public(address: IpAddr) -> bool {
    match address.to_canonical() {
        IpAddr::V4(address) => {
            let shared = matches!(address.octets(), [100, 64..128, ..]);
            let unroutable = matches!(address.octets(), [0 | 224.., ..] | [192, 0, 0, _]);
            let local = address.is_private() || address.is_loopback() || address.is_link_local();
            !(local || shared || unroutable)
        }
        IpAddr::V6(address) => address.segments()[0] & 0xe000 == 0x2000,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_addresses_on_the_internet_are_public() {
        for address in [
            "0.0.0.0",
            "10.1.1.1",
            "100.64.0.1",
            "127.0.0.2",
            "169.254.1.1",
            "172.31.0.1",
            "192.168.1.1",
            "224.0.0.251",
            "255.255.255.255",
            "::",
            "::1",
            "::ffff:10.0.0.1",
            "fd00::1",
            "fe80::1",
            "ff02::fb",
        ] {
            assert!(!is_public(address.parse().unwrap()), "{address}");
        }
        for address in ["100.128.0.1", "192.0.2.1", "198.18.0.1", "2001:db8::1"] {
            assert!(is_public(address.parse().unwrap()), "{address}");
        }
    }
}
