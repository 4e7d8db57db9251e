//! The `pdns://` link, by which an operator invites a user. `docs/protocol.md` has its format.

use std::net::IpAddr;
use std::str::FromStr;

use data_encoding::HEXLOWER;
use pdns_https::{Endpoint, Pin};
use ring::digest::{SHA256, digest};

const SCHEME: &str = "pdns://";
const VERSION: &str = "v1";
/// What stands before a token. Text that holds it must not be shown.
pub const TOKEN_MARK: &str = "/token=";
const CHECK_MARK: &str = "/check=";
/// It finds accidents, and is no signature.
const CHECK_BYTES: usize = 4;

/// All that a proxy needs to use one resolver. It may hold a token, so it is neither `Debug` nor
/// `Display`.
#[derive(Clone, PartialEq, Eq)]
pub struct Link {
    /// The resolver.
    pub server: Endpoint,
    /// The key of its present certificate.
    pub pin: Pin,
    /// Whether an authority may vouch for it instead, which still holds after a renewal.
    pub has_authority: bool,
    /// The user's access token, in letters and digits.
    pub token: Option<String>,
}

/// Why a text is no [`Link`]. No variant quotes it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum LinkError {
    /// It is something else.
    #[error(
        "that is no link; it begins with pdns://, and the resolver's operator makes it with `pdns-server invite`"
    )]
    Scheme,
    /// Its check is missing or wrong.
    #[error(
        "the link is cut off or has been changed; copy all of it, up to the eight characters after check="
    )]
    Damaged,
    /// It is in a later format.
    #[error("the link is from a later version of PDNS; upgrade this program")]
    Version,
    /// It passes its check, but was made wrongly.
    #[error("the link's {0} is missing or not valid; ask its operator for a new one")]
    Field(&'static str),
}

impl Link {
    /// The longest text that is read, with all that surrounds the link.
    pub const MAX_BYTES: usize = 4096;

    /// The link as it is handed on, token included.
    pub fn to_text(&self) -> String {
        let mut text = format!("{SCHEME}{}/{VERSION}", self.server.authority());
        let is_named = self.server.host().parse::<IpAddr>().is_err();
        for address in self.server.addresses().filter(|_| is_named) {
            text += &format!("/at={address}");
        }
        let pin = self.pin.to_string().replace('+', "-").replace('/', "_");
        text += &format!("/pin={}", pin.trim_end_matches('='));
        if self.has_authority {
            text += "/ca";
        }
        if let Some(token) = &self.token {
            text += &format!("{TOKEN_MARK}{token}");
        }
        format!("{text}{CHECK_MARK}{}", check(&text[SCHEME.len()..]))
    }
}

impl FromStr for Link {
    type Err = LinkError;

    /// It bears what mail and chat do to a link: broken lines, and brackets or punctuation around it.
    fn from_str(text: &str) -> Result<Self, Self::Err> {
        if text.len() > Self::MAX_BYTES {
            return Err(LinkError::Scheme);
        }
        let text = String::from_iter(text.chars().filter(char::is_ascii_graphic));
        let text = text.trim_matches(|it: char| it.is_ascii_punctuation());
        let (_, rest) = (text.split_at_checked(SCHEME.len()))
            .filter(|(scheme, _)| scheme.eq_ignore_ascii_case(SCHEME))
            .ok_or(LinkError::Scheme)?;
        let (body, _) = (rest.rsplit_once(CHECK_MARK))
            .filter(|&(body, given)| given.eq_ignore_ascii_case(&check(body)))
            .ok_or(LinkError::Damaged)?;
        let [authority, VERSION, ref fields @ ..] = Vec::from_iter(body.split('/'))[..] else {
            return Err(LinkError::Version);
        };

        let field = |key| fields.iter().find_map(|field| field.strip_prefix(key));
        let addresses = Vec::from_iter(fields.iter().filter_map(|it| it.strip_prefix("at=")));
        let at = match addresses.is_empty() {
            true => String::new(),
            false => format!("={}", addresses.join(",")),
        };
        let token = field("token=");
        if token.is_some_and(|it| it.is_empty() || !it.bytes().all(|it| it.is_ascii_alphanumeric()))
        {
            return Err(LinkError::Field("token"));
        }
        let server = format!("https://{authority}{at}").parse();
        let pin = field("pin=").and_then(|pin| pin.parse().ok());
        Ok(Self {
            server: server.map_err(|_| LinkError::Field("host or address"))?,
            pin: pin.ok_or(LinkError::Field("pin"))?,
            has_authority: fields.contains(&"ca"),
            token: token.map(String::from),
        })
    }
}

fn check(body: &str) -> String {
    HEXLOWER.encode(&digest(&SHA256, body.as_bytes()).as_ref()[..CHECK_BYTES])
}

#[cfg(test)]
mod tests {
    use super::*;

    fn link(server: &str) -> Link {
        Link {
            server: server.parse().unwrap(),
            pin: "fb".repeat(32).parse().unwrap(),
            has_authority: true,
            token: Some("0123456789abcdef".into()),
        }
    }

    #[test]
    fn a_link_survives_mail() {
        for server in [
            "https://pir.example",
            "https://pir.example:8443=2001:db8::1",
            "https://pir.example=192.0.2.1,2001:db8::1",
            "https://[2001:db8::1]:8443",
        ] {
            let (link, text) = (link(server), link(server).to_text());
            let (head, tail) = text.split_at(40);
            for text in [text.clone(), format!("\u{feff} <{head}\r\n  {tail}>.\n")] {
                assert!(text.parse() == Ok(link.clone()), "{text}");
            }
        }
    }

    #[test]
    fn every_cut_and_every_changed_character_is_refused() {
        let text = link("https://pir.example:8443=192.0.2.1").to_text();
        for at in SCHEME.len() + 1..text.len() {
            assert_eq!(text[..at].parse::<Link>().err(), Some(LinkError::Damaged));
            let changed = format!("{}Z{}", &text[..at], &text[at + 1..]);
            assert_eq!(changed.parse::<Link>().err(), Some(LinkError::Damaged));
        }
    }

    #[test]
    fn an_unknown_field_is_passed_over_and_an_unknown_version_is_not() {
        let pin = "fb".repeat(32);
        let parse = |body: String| format!("pdns://{body}/check={}", check(&body)).parse::<Link>();
        assert!(parse(format!("a.example/v1/new=1/pin={pin}")).is_ok());
        assert_eq!(
            parse(format!("a.example/v2/pin={pin}")).err(),
            Some(LinkError::Version)
        );
        assert_eq!(
            parse("a.example/v1".into()).err(),
            Some(LinkError::Field("pin"))
        );
    }
}
