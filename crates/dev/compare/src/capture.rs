//! What an observer on a link can read.

use std::collections::BTreeSet;

/// What a host is for, which sets its distance from the others.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Role {
    User,
    Resolver,
    Relay,
    Tld,
    /// The root, or the zones' own servers.
    Authority,
    /// Every web server.
    Web,
}

/// The number of the one host that owns 198.19.0.0/16, so that a site's address can change as much
/// as in a CDN.
pub(crate) const WEB_HOST: u8 = 255;

/// The hosts at the ends of an IPv4 packet. A host owns 198.18.N.0/24, and N is its number.
pub(crate) fn ends(bytes: &[u8]) -> Option<[u8; 2]> {
    match *bytes.first_chunk::<20>()? {
        [0x40..=0x4f, .., a, b, c, _, x, y, z, _] => Some([owner([a, b, c])?, owner([x, y, z])?]),
        _ => None,
    }
}

fn owner(network: [u8; 3]) -> Option<u8> {
    match network {
        [198, 18, number] => Some(number),
        [198, 19, _] => Some(WEB_HOST),
        _ => None,
    }
}

pub(crate) struct Packet {
    /// The numbers of the hosts at its ends.
    pub(crate) from: u8,
    pub(crate) to: u8,
    pub(crate) to_role: Role,
    pub(crate) bytes: Vec<u8>,
}

impl Packet {
    /// Whether `name` stands in it as in a DNS question, alone or as the end of a longer name.
    pub(crate) fn reveals(&self, name: &str) -> bool {
        let label = |label: &str| [&[label.len() as u8], label.as_bytes()].concat();
        let wire = Vec::from_iter(name.split('.').flat_map(label).chain([0]));
        let mut windows = self.bytes.windows(wire.len());
        windows.any(|window| window.eq_ignore_ascii_case(&wire))
    }
}

/// The ranks of the sites whose first label stands anywhere in `bytes`, in any letter case.
pub(crate) fn sites_in(bytes: &[u8]) -> BTreeSet<u32> {
    let text = String::from_utf8_lossy(bytes).to_ascii_lowercase();
    let rank = |after: &str| after.split_once('x')?.0.parse().ok();
    text.split("host").skip(1).filter_map(rank).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::workload::Site;

    #[test]
    fn only_an_ipv4_packet_between_two_hosts_has_ends() {
        let packet = |first, net| [&[first; 12][..], &[198, 18, 3, 1, 198, net, 7, 64, 0]].concat();
        assert_eq!(ends(&packet(0x45, 18)), Some([3, 7]));
        assert_eq!(ends(&packet(0x45, 19)), Some([3, WEB_HOST]));
        for other in [
            &packet(0x60, 18),
            &packet(0x45, 20),
            &packet(0x45, 18)[..19],
        ] {
            assert_eq!(ends(other), None);
        }
    }

    #[test]
    fn a_question_reveals_its_name_and_its_parents_but_no_other_name() {
        let packet = Packet {
            from: 1,
            to: 2,
            to_role: Role::Authority,
            bytes: b"\xff\x03WWW\x04shop\x07example\0\0\x01".into(),
        };
        assert!(packet.reveals("www.shop.example") && packet.reveals("shop.example"));
        for other in ["hop.example", "www.shop", "a.www.shop.example"] {
            assert!(!packet.reveals(other), "{other}");
        }
    }

    #[test]
    fn a_name_is_found_among_other_bytes() {
        let bytes = [b"\xff\x07", Site(42).name().as_bytes(), b"\0HOST7X hostile"].concat();
        assert_eq!(sites_in(&bytes), [7, 42].into());
    }
}
