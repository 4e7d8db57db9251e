//! The link that a new user needs, and what it is made from.

use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use pdns_daemon::{StateDir, Tls};
use pdns_https::Endpoint;
use pdns_net::{Link, default_source};
use pdns_recursor::is_public;
use serde::{Deserialize, Serialize};

use crate::serve::tokens;

/// The [`Card`] of the last start.
const CARD_FILE: &str = "card.json";
/// Where a web server in front of this one is taken to listen.
const WEB_SERVER: SocketAddr = SocketAddr::new(IpAddr::V4(Ipv4Addr::UNSPECIFIED), 443);

#[derive(Default, clap::Args)]
#[group(id = "invitation")]
pub(crate) struct Invitation {
    /// Add a token for this user to --tokens, and put it in the link
    #[arg(long, value_name = "NAME", value_parser = user)]
    pub(super) user: Option<String>,

    /// Where users reach the server, if that is not where it listens, as behind a NAT; repeatable,
    /// for the nodes of a cluster
    #[arg(long, value_name = "ADDR[:PORT]", value_parser = address)]
    pub(super) address: Vec<SocketAddr>,
}

/// What a server says of itself.
#[derive(Serialize, Deserialize)]
pub(super) struct Card {
    pub(super) name: String,
    pub(super) addresses: Vec<SocketAddr>,
    pin: String,
    pub(super) has_authority: bool,
    pub(super) tokens: Option<PathBuf>,
}

impl Card {
    pub(super) fn new(
        name: &str,
        addresses: &[SocketAddr],
        tls: &Tls,
        tokens: Option<&Path>,
    ) -> Result<Self> {
        let certified = tls.names()?;
        let is_unnamed = name == "localhost" && !certified.iter().any(|it| it == name);
        let certified = certified.first().filter(|_| is_unnamed);
        Ok(Self {
            name: certified.map_or(name, String::as_str).to_owned(),
            addresses: Some(addresses)
                .filter(|it| !it.is_empty())
                .unwrap_or(&[WEB_SERVER])
                .into(),
            pin: tls.pin()?.to_string(),
            has_authority: tls.has_authority() || addresses.is_empty(),
            tokens: tokens.map(std::path::absolute).transpose()?,
        })
    }

    pub(super) fn save(&self, state: &StateDir) -> Result<()> {
        state.write(CARD_FILE, &serde_json::to_vec(self)?)
    }

    pub(super) fn load(state: &StateDir) -> Result<Option<Self>> {
        let saved = state.read(CARD_FILE)?;
        Ok(saved.and_then(|it| serde_json::from_slice(&it).ok()))
    }

    /// The link for everyone, unless the server is private.
    pub(super) fn public_link(&self) -> Option<Link> {
        Invitation::default().link(self).ok()
    }

    /// The listeners, each with whether its address is only a guess. Most users can reach the first.
    fn listeners(&self, source: impl Fn(IpAddr) -> Option<IpAddr>) -> Vec<(SocketAddr, bool)> {
        let reached_at = |listener: &SocketAddr| match listener.ip() {
            any if any.is_unspecified() => Some(((source(any)?, listener.port()).into(), true)),
            _ => Some((*listener, false)),
        };
        let reach = |ip: IpAddr| (ip.is_loopback(), !is_public(ip), ip.is_ipv6());
        let mut listeners = Vec::from_iter(self.addresses.iter().filter_map(reached_at));
        listeners.sort_by_key(|(address, _)| reach(address.ip()));
        listeners
    }
}

impl Invitation {
    /// The token is added last, so that a failure leaves none behind.
    pub(super) fn link(&self, card: &Card) -> Result<Link> {
        let (server, pin) = (self.server(card, default_source)?, card.pin.parse()?);
        let token = match (&self.user, &card.tokens) {
            (Some(user), Some(file)) => Some(tokens::add(file, user)?),
            (user, file) => {
                ensure!(
                    user.is_none(),
                    "the server admits everyone, so --user has no token to make; leave it out, or start the server with --tokens FILE"
                );
                ensure!(
                    file.is_none(),
                    "the server admits only the holders of a token; give --user NAME to make one"
                );
                None
            }
        };
        Ok(Link {
            server,
            pin,
            has_authority: card.has_authority,
            token,
        })
    }

    fn server(&self, card: &Card, source: impl Fn(IpAddr) -> Option<IpAddr>) -> Result<Endpoint> {
        let listeners = card.listeners(source);
        let best = listeners.first().copied();
        let listener = best
            .map(|(address, _)| address)
            .or(card.addresses.first().copied());
        let ports = self.address.iter().map(SocketAddr::port);
        let mut ports = ports.filter(|&port| port != 0);
        let port = (ports.next().or(listener.map(|it| it.port())))
            .context("the server listens nowhere")?;
        ensure!(
            ports.all(|other| other == port),
            "a link has one port; give each --address the same"
        );
        let (given, most) = (self.address.len(), Endpoint::MAX_ADDRESSES);
        ensure!(given <= most, "a link holds at most {most} addresses");
        // Beside the best, those that anyone can reach, such as one for IPv6.
        let others = listeners.iter().skip(1).map(|(it, _)| it);
        let others = others.filter(|it| it.port() == port && is_public(it.ip()));
        let others = others.map(SocketAddr::ip);
        let server: Endpoint = match card.name.parse::<IpAddr>() {
            Ok(host) => format!("https://{}", SocketAddr::new(host, port)),
            Err(_) => format!("https://{}:{port}", card.name),
        }
        .parse()?;
        let is_named_well = card.has_authority || server.address().is_some();
        Ok(match (self.address.first(), best) {
            (Some(_), _) => server.at_any(self.address.iter().map(SocketAddr::ip)),
            _ if server.address().is_some() => server,
            // Behind a NAT, the name that was certified leads here and the machine's address does not.
            (None, Some((address, true))) if is_named_well && !is_public(address.ip()) => server,
            (None, Some((address, _))) => server.at_any([address.ip()].into_iter().chain(others)),
            (None, None) => is_named_well.then_some(server).context(
                "the server listens on every address, and this machine has no default route to tell its own by; give --address",
            )?,
        })
    }
}

fn user(text: &str) -> Result<String, &'static str> {
    Some(text.trim())
        .filter(|name| (1..=100).contains(&name.len()) && !name.contains(char::is_control))
        .map(String::from)
        .ok_or("write a name of up to 100 bytes, on one line")
}

/// Port 0 stands for the server's own.
fn address(text: &str) -> Result<SocketAddr, &'static str> {
    let bare = || text.parse().map(|address| SocketAddr::new(address, 0));
    (text.parse().or_else(|_| bare())).map_err(|_| "write an IP address, with or without a port")
}

#[cfg(test)]
mod tests {
    use super::*;

    fn server(listen: &str, own: Option<&str>, has_authority: bool, given: Option<&str>) -> String {
        let card = Card {
            name: "pir.example".into(),
            addresses: listen.split(' ').map(|it| it.parse().unwrap()).collect(),
            pin: String::new(),
            has_authority,
            tokens: None,
        };
        let request = Invitation {
            user: None,
            address: Vec::from_iter(
                given
                    .iter()
                    .flat_map(|it| it.split(' '))
                    .map(|it| address(it).unwrap()),
            ),
        };
        let own = own.map(|it| it.parse::<IpAddr>().unwrap());
        let server = request.server(&card, |any| own.filter(|it| it.is_ipv4() == any.is_ipv4()));
        server.map_or("none".into(), |it| {
            it.to_string().replace("https://pir.example", "")
        })
    }

    #[test]
    fn the_link_leads_where_users_can_reach_the_server() {
        let (wild, public, private) = ("[::]:443 0.0.0.0:443", Some("192.0.2.1"), Some("10.0.0.1"));
        assert_eq!(
            server("127.0.0.1:1 192.0.2.7:2", public, false, None),
            ":2=192.0.2.7"
        );
        assert_eq!(server(wild, public, true, None), "=192.0.2.1");
        assert_eq!(
            server(wild, Some("2001:db8::1"), false, None),
            "=2001:db8::1"
        );
        assert_eq!(server(wild, private, false, None), "=10.0.0.1");
        assert_eq!(server(wild, private, true, None), "");
        assert_eq!(server(wild, private, true, public), "=192.0.2.1");
        assert_eq!(
            server(wild, private, false, Some("192.0.2.1:8")),
            ":8=192.0.2.1"
        );
        assert_eq!(server(wild, None, false, None), "none");
    }

    #[test]
    fn a_link_holds_every_public_address_of_one_port() {
        let listen = "[2001:db8::1]:443 10.0.0.1:443 192.0.2.1:443 192.0.2.2:8443";
        assert_eq!(server(listen, None, true, None), "=192.0.2.1,2001:db8::1");
        let nodes = Some("192.0.2.7 192.0.2.8:8");
        assert_eq!(server(listen, None, true, nodes), ":8=192.0.2.7,192.0.2.8");
        assert_eq!(
            server(listen, None, true, Some("192.0.2.7:7 192.0.2.8:8")),
            "none"
        );
    }
}
