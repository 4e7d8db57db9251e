//! Reaching IPv4 from a network that has only IPv6 (RFC 6052).

use std::io::{self, ErrorKind};
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::str::FromStr;

use parking_lot::RwLock;

/// Like the routing table that it stands in for, it holds for all of a process's sockets.
static ROUTE: RwLock<Option<Prefix>> = RwLock::new(None);
const LENGTHS: [u8; 6] = [96, 64, 56, 48, 40, 32];
/// This byte of an address stays zero, and the IPv4 address goes around it.
const RESERVED_BYTE: usize = 8;
const WELL_KNOWN: Prefix = Prefix {
    network: Ipv6Addr::new(0x64, 0xff9b, 0, 0, 0, 0, 0, 0),
    length: 96,
};

/// The addresses that a NAT64 translates.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Prefix {
    network: Ipv6Addr,
    length: u8,
}

impl Prefix {
    /// The prefix under which `address` stands for `known`.
    pub fn around(address: Ipv6Addr, known: Ipv4Addr) -> Option<Self> {
        let prefixes = LENGTHS.map(|length| Self::of(address, length));
        prefixes
            .into_iter()
            .find(|prefix| prefix.embed(known) == Some(address))
    }

    /// The IPv6 address that stands for `address`, unless no NAT64 would carry that.
    pub fn embed(self, address: Ipv4Addr) -> Option<Ipv6Addr> {
        let is_here = address.is_loopback() || address.is_link_local();
        let is_no_host = matches!(address.octets(), [0 | 224.., ..]);
        // RFC 6052 §3.1
        let is_private = address.is_private() || matches!(address.octets(), [100, 64..128, ..]);
        if is_here || is_no_host || (is_private && self == WELL_KNOWN) {
            return None;
        }
        let mut bytes = self.network.octets();
        for (place, byte) in self.places().zip(address.octets()) {
            bytes[place] = byte;
        }
        Some(bytes.into())
    }

    /// The IPv4 address that `address` stands for.
    pub fn extract(self, address: Ipv6Addr) -> Option<Ipv4Addr> {
        let bytes = self.places().map(|place| address.octets()[place]);
        let inner = Ipv4Addr::from(bytes.fold(0, |bits, byte| bits << 8 | u32::from(byte)));
        (self.embed(inner) == Some(address)).then_some(inner)
    }

    fn of(address: Ipv6Addr, length: u8) -> Self {
        let network = (address.to_bits() & (u128::MAX << (128 - length))).into();
        Self { network, length }
    }

    fn places(self) -> impl Iterator<Item = usize> {
        let after = usize::from(self.length / 8)..;
        after.filter(|&place| place != RESERVED_BYTE).take(4)
    }
}

impl FromStr for Prefix {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let (address, length) = text.trim().split_once('/').unwrap_or((text.trim(), "96"));
        let parsed = address.parse().ok().zip(length.parse().ok());
        parsed
            .filter(|(_, length)| LENGTHS.contains(length))
            .map(|(address, length)| Self::of(address, length))
            .ok_or("write an IPv6 prefix of 32, 40, 48, 56, 64 or 96 bits, such as 64:ff9b::/96")
    }
}

/// From now on, IPv4 addresses that the machine has no route to are reached under this prefix.
pub fn route_through(prefix: Option<Prefix>) {
    *ROUTE.write() = prefix;
}

/// Where to try next after `error` from `server`, or else that error.
pub fn detour(server: SocketAddr, error: io::Error) -> io::Result<SocketAddr> {
    use ErrorKind::{AddrNotAvailable, HostUnreachable, NetworkUnreachable};
    let translated = match (server.ip(), error.kind()) {
        (IpAddr::V4(address), NetworkUnreachable | HostUnreachable | AddrNotAvailable) => {
            ROUTE.read().and_then(|prefix| prefix.embed(address))
        }
        _ => None,
    };
    Ok((translated.ok_or(error)?, server.port()).into())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_length_gives_the_address_of_rfc_6052_and_back() {
        let inner = Ipv4Addr::new(192, 0, 2, 33);
        for (prefix, outer) in [
            ("2001:db8::/32", "2001:db8:c000:221::"),
            ("2001:db8:100::/40", "2001:db8:1c0:2:21::"),
            ("2001:db8:122::/48", "2001:db8:122:c000:2:2100::"),
            ("2001:db8:122:300::/56", "2001:db8:122:3c0:0:221::"),
            ("2001:db8:122:344::/64", "2001:db8:122:344:c0:2:2100::"),
            ("64:ff9b::/96", "64:ff9b::c000:221"),
        ] {
            let (prefix, outer): (Prefix, _) = (prefix.parse().unwrap(), outer.parse().unwrap());
            assert_eq!(prefix.embed(inner), Some(outer));
            assert_eq!(prefix.extract(outer), Some(inner));
            assert_eq!(Prefix::around(outer, inner), Some(prefix));
        }
    }

    #[test]
    fn only_a_networks_own_prefix_carries_private_addresses_and_none_loopback() {
        let own: Prefix = "2001:db8::/96".parse().unwrap();
        let carried =
            |address: [u8; 4]| [WELL_KNOWN, own].map(|it| it.embed(address.into()).is_some());
        assert_eq!(carried([10, 0, 0, 1]), [false, true]);
        assert_eq!(carried([127, 0, 0, 1]), [false, false]);
        assert_eq!(carried([0, 0, 0, 0]), [false, false]);
        assert!("2001:db8::/80".parse::<Prefix>().is_err());
    }
}
