//! The NATS servers of `--cluster`, and how to log in to each.

use anyhow::{Context, Result};
use async_nats::{ConnectOptions, ServerAddr, jetstream};
use pdns_https::Trust;
use percent_encoding::percent_decode_str;
use tokio::time::timeout;

use super::DEADLINE;

pub(super) struct Server {
    /// Without the login, so that it may be logged.
    pub(super) address: ServerAddr,
    /// A user and a password, or a token.
    login: Option<(String, Option<String>)>,
    needs_tls: bool,
}

impl Server {
    /// URLs with commas between. One with no login takes the first that is given, and if one has
    /// TLS, all do.
    pub(super) fn parse_all(urls: &str) -> Result<Vec<Self>> {
        let servers: Option<Vec<_>> = urls.split(',').map(str::trim).map(Self::parse).collect();
        let mut servers = servers.context(
            "--cluster takes nats://host:port or tls://host:port, or several with commas; in a password, write a comma as %2C",
        )?;
        let first = servers.iter().find_map(|server| server.login.clone());
        let needs_tls = servers.iter().any(|server| server.needs_tls);
        for server in &mut servers {
            server.login = server.login.take().or_else(|| first.clone());
            server.needs_tls = needs_tls;
        }
        Ok(servers)
    }

    /// The login is cut off by hand: a URL parser would escape `=` and `@`, and end it at `/` or `#`.
    fn parse(url: &str) -> Option<Self> {
        let (scheme, rest) = url.split_once("://").unwrap_or(("nats", url));
        let (login, host) = rest.rsplit_once('@').unwrap_or(("", rest));
        let decode = |text| {
            percent_decode_str(text)
                .decode_utf8()
                .map_or(text.to_owned(), String::from)
        };
        let login = (!login.is_empty()).then(|| match login.split_once(':') {
            Some((user, password)) => (decode(user), Some(decode(password))),
            None => (decode(login), None),
        });
        let address: ServerAddr = format!("{scheme}://{host}").parse().ok()?;
        let needs_tls = address.tls_required();
        Some(Self {
            address,
            login,
            needs_tls,
        })
    }

    pub(super) async fn connect(&self, trust: &Trust) -> Result<jetstream::Context> {
        // When a connection breaks, the session ends and begins again with every server.
        let mut options = ConnectOptions::new()
            .name("pdns-server")
            .connection_timeout(DEADLINE)
            .max_reconnects(1);
        options = match self.login.clone() {
            Some((user, Some(password))) => options.user_and_password(user, password),
            Some((token, None)) => options.token(token),
            None => options,
        };
        // Roots make the library insist on TLS, and --ca-file may be there for lists alone.
        if self.needs_tls {
            options = options.tls_client_config(trust.tls_config(rustls::DEFAULT_VERSIONS, &[]));
        }
        let mut nats =
            jetstream::new(timeout(2 * DEADLINE, options.connect(&self.address)).await??);
        nats.set_timeout(DEADLINE);
        Ok(nats)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_password_may_be_written_as_it_is_or_escaped() {
        for (written, meant) in [
            ("a=b@c", "a=b@c"),
            ("a/b+c#d?:", "a/b+c#d?:"),
            ("a%40b%2C", "a@b,"),
            ("100%", "100%"),
        ] {
            let urls =
                format!("nats://node:{written}@a.example:1, b.example, tls://token@c.example");
            let servers = Server::parse_all(&urls).unwrap();
            let login = Some(("node".into(), Some(meant.into())));
            assert!(
                servers[..2]
                    .iter()
                    .all(|server| server.login == login && server.needs_tls)
            );
            assert_eq!(servers[0].address.as_url_str(), "nats://a.example:1");
            assert_eq!(servers[2].login, Some(("token".into(), None)));
        }
    }
}
