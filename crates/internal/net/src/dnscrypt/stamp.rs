//! DNS stamps: a relay or a server in one word, `sdns://…`.

use std::net::{IpAddr, SocketAddr};

use data_encoding::BASE64URL_NOPAD;
use hickory_proto::rr::Name;
use pdns_dns::text::parse_name;

const SERVER: u8 = 0x01;
const RELAY: u8 = 0x81;
const USUAL_PORT: u16 = 443;
/// The bits for DNSSEC, no logs and no filter.
const ALL_CLAIMS: u64 = 0b111;

/// The two kinds of stamp that Anonymized DNSCrypt uses.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Stamp {
    /// A relay.
    Relay(SocketAddr),
    /// A server.
    Server(Server),
}

/// A DNSCrypt server.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Server {
    /// Where relays reach it.
    pub address: SocketAddr,
    /// Whether it claims to pass DNSSEC on, to keep no logs and to filter nothing.
    pub is_plain: bool,
    /// The key that signs its certificates.
    pub(super) key: [u8; 32],
    /// The name under which it gives them.
    pub(super) provider: Name,
}

impl Stamp {
    /// `None` for one that is malformed, or of another protocol.
    pub fn parse(text: &str) -> Option<Self> {
        let encoded = text.strip_prefix("sdns://")?.trim_end_matches('=');
        let bytes = BASE64URL_NOPAD.decode(encoded.as_bytes()).ok()?;
        let (&protocol, mut rest) = bytes.split_first()?;
        let stamp = match protocol {
            RELAY => Self::Relay(address(field(&mut rest)?)?),
            SERVER => {
                let claims = u64::from_le_bytes(rest.split_off(..8)?.try_into().ok()?);
                Self::Server(Server {
                    is_plain: claims & ALL_CLAIMS == ALL_CLAIMS,
                    address: address(field(&mut rest)?)?,
                    key: field(&mut rest)?.try_into().ok()?,
                    provider: parse_name(str::from_utf8(field(&mut rest)?).ok()?).ok()?,
                })
            }
            _ => return None,
        };
        rest.is_empty().then_some(stamp)
    }

    /// Where it listens.
    pub fn address(&self) -> SocketAddr {
        match self {
            Self::Relay(address) | Self::Server(Server { address, .. }) => *address,
        }
    }
}

/// The bytes behind a length of one byte.
fn field<'a>(rest: &mut &'a [u8]) -> Option<&'a [u8]> {
    let length = usize::from(*rest.split_off_first()?);
    rest.split_off(..length)
}

fn address(field: &[u8]) -> Option<SocketAddr> {
    let text = str::from_utf8(field).ok()?;
    let bare = text.trim_matches(['[', ']']).parse::<IpAddr>();
    (text.parse().or(bare.map(|it| (it, USUAL_PORT).into()))).ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(parts: &[&[u8]]) -> Option<Stamp> {
        Stamp::parse(&format!(
            "sdns://{}",
            BASE64URL_NOPAD.encode(&parts.concat())
        ))
    }

    #[test]
    fn an_address_without_a_port_is_at_443() {
        for (written, meant) in [
            ("192.0.2.1", "192.0.2.1:443"),
            ("[2001:db8::1]", "[2001:db8::1]:443"),
            ("[2001:db8::1]:8443", "[2001:db8::1]:8443"),
        ] {
            let stamp = parse(&[&[RELAY, written.len() as u8], written.as_bytes()]);
            assert_eq!(stamp, Some(Stamp::Relay(meant.parse().unwrap())));
        }
    }

    #[test]
    fn a_server_is_plain_only_with_all_three_claims_and_no_cut_stamp_is_read() {
        for claims in 0..16_u64 {
            let fields: [&[u8]; 5] = [
                &[SERVER],
                &claims.to_le_bytes(),
                b"\x03::1\x20",
                &[7; 32],
                b"\x032.a",
            ];
            let Some(Stamp::Server(server)) = parse(&fields) else {
                panic!("it is not read");
            };
            assert_eq!(server.is_plain, [7, 15].contains(&claims));
            let whole = fields.concat();
            assert!((0..whole.len()).all(|cut| parse(&[&whole[..cut]]).is_none()));
            assert_eq!(parse(&[&whole, &[0]]), None);
        }
    }
}
