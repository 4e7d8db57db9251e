//! Who gets in.
//!
//! The token is the first part of every path. In a cookie it would also go to every other service
//! on the same host, since cookies know no ports.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};

use anyhow::{Result, anyhow};
use bytes::Bytes;
use data_encoding::HEXLOWER;
use http::uri::Authority;
use http::{Method, Request, header};
use parking_lot::RwLock;
use pdns_daemon::StateDir;
use pdns_net::default_sources;
use ring::rand::{SecureRandom, SystemRandom};
use subtle::ConstantTimeEq;

/// It is kept, so that a bookmark outlives a restart.
const TOKEN_FILE: &str = "dashboard-token";
const TOKEN_BYTES: usize = 16;

const NO_TOKEN: &str = "This address lacks the token. On the proxy's machine, `pdns-proxy dashboard` prints the right one.\n";
const BY_NAME: &str =
    "Open the dashboard by its IP address, as `pdns-proxy dashboard` prints it.\n";
const FOREIGN: &str = "Another site cannot use the dashboard.\n";

pub(crate) struct Door {
    address: SocketAddr,
    state: StateDir,
    token: RwLock<String>,
}

impl Door {
    pub(crate) fn new(address: SocketAddr, state: StateDir) -> Result<Self> {
        let kept = state.read(TOKEN_FILE).ok().flatten();
        let kept = kept.and_then(|text| HEXLOWER.decode(text.trim_ascii()).ok());
        let kept = kept.filter(|token| token.len() == TOKEN_BYTES);
        let is_new = kept.is_none();
        let token = kept.map_or_else(new_token, |token| Ok(HEXLOWER.encode(&token)))?;
        // A full disk must not keep the house's DNS from starting.
        if is_new && let Err(error) = state.write(TOKEN_FILE, token.as_bytes()) {
            tracing::warn!("{error:#}; the dashboard's address will change at a restart");
        }
        Ok(Self {
            address,
            state,
            token: token.into(),
        })
    }

    pub(crate) fn renew_token(&self) -> Result<()> {
        let (new, mut token) = (new_token()?, self.token.write());
        self.state.write(TOKEN_FILE, new.as_bytes())?;
        *token = new;
        Ok(())
    }

    /// For a wildcard listener, it has the address by which other devices know this machine.
    pub(crate) fn url(&self) -> String {
        let [v4, v6] = default_sources();
        let host = match self.address.ip() {
            IpAddr::V4(Ipv4Addr::UNSPECIFIED) => v4.unwrap_or(Ipv4Addr::LOCALHOST.into()),
            IpAddr::V6(Ipv6Addr::UNSPECIFIED) => v6.unwrap_or(Ipv6Addr::LOCALHOST.into()),
            host => host,
        };
        let address = SocketAddr::new(host, self.address.port());
        format!("http://{address}/{}/", self.token.read())
    }

    /// The path after the token, or why the request is refused.
    pub(super) fn admit<'a>(&self, request: &'a Request<Bytes>) -> Result<&'a str, &'static str> {
        let header = |name| Some(request.headers().get(name)?.to_str().unwrap_or_default());
        // Any site can point a name of its own at this address, and so share the page's origin.
        let host = header(header::HOST.as_str());
        let host = host.filter(|it| is_literal(it)).ok_or(BY_NAME)?;
        let is_own = |origin: &str| origin.strip_prefix("http://") == Some(host);
        let is_sent_by_other = header("sec-fetch-site").is_some_and(|it| it.ends_with("-site"));
        // A link from elsewhere, as in a message to a phone, may open a page.
        let is_link =
            request.method() == Method::GET && header("sec-fetch-mode") == Some("navigate");
        if !header(header::ORIGIN.as_str()).is_none_or(is_own) || (is_sent_by_other && !is_link) {
            return Err(FOREIGN);
        }
        let path = request.uri().path().strip_prefix('/');
        let (token, rest) = path.and_then(|it| it.split_once('/')).ok_or(NO_TOKEN)?;
        let is_right = bool::from(token.as_bytes().ct_eq(self.token.read().as_bytes()));
        is_right.then_some(rest).ok_or(NO_TOKEN)
    }
}

fn is_literal(host: &str) -> bool {
    host.parse().is_ok_and(|authority: Authority| {
        let name = authority.host().trim_matches(['[', ']']);
        !host.contains('@') && (name == "localhost" || name.parse::<IpAddr>().is_ok())
    })
}

fn new_token() -> Result<String> {
    let mut token = [0; TOKEN_BYTES];
    let filled = SystemRandom::new().fill(&mut token);
    filled.map_err(|_| anyhow!("the system gives no random bytes"))?;
    Ok(HEXLOWER.encode(&token))
}
