//! Who gets in.
//!
//! The token is the first part of every path. In a cookie it would also go to every other service
//! on the same host, since cookies know no ports.

use std::net::IpAddr;

use anyhow::Result;
use bytes::Bytes;
use http::uri::Authority;
use http::{Method, Request, header};
use maud::{Markup, html};
use parking_lot::RwLock;
use pdns_daemon::StateDir;

use super::origin::Origin;
use crate::secret::Secret;

/// It is kept, so that a bookmark outlives a restart.
const TOKEN_FILE: &str = "dashboard-token";

pub(crate) struct Door {
    pub(super) origin: Origin,
    state: StateDir,
    token: RwLock<Secret>,
}

pub(super) enum Refusal {
    Stranger,
    ByName,
    Foreign,
    NoToken,
    /// All is right, but it came in clear text although there is a certificate.
    Unencrypted,
}

impl Door {
    pub(crate) fn new(origin: Origin, state: StateDir) -> Result<Self> {
        let kept = state.read(TOKEN_FILE).ok().flatten();
        let kept = kept.and_then(|text| str::from_utf8(&text).ok()?.parse().ok());
        let token = kept.map_or_else(Secret::random, Ok)?;
        // A full disk must not keep the house's DNS from starting.
        if kept.is_none()
            && let Err(error) = state.write(TOKEN_FILE, token.to_string().as_bytes())
        {
            tracing::warn!("{error:#}; the dashboard's address will change at a restart");
        }
        Ok(Self {
            origin,
            state,
            token: token.into(),
        })
    }

    pub(crate) fn renew_token(&self) -> Result<()> {
        let (new, mut token) = (Secret::random()?, self.token.write());
        self.state.write(TOKEN_FILE, new.to_string().as_bytes())?;
        *token = new;
        Ok(())
    }

    pub(crate) fn url(&self) -> String {
        format!("{}/{}/", self.origin.url(), self.token.read())
    }

    /// What the address needs, if it holds a name.
    pub(crate) fn advice(&self) -> Option<String> {
        let (name, ip) = (self.origin.name()?, self.origin.ip());
        Some(format!(
            "At home {name} must lead to this machine. If it does not, put the line \"{ip} {name}\" in one of the proxy's hosts files."
        ))
    }

    /// The path after the token, or why the request is refused.
    pub(super) fn admit<'a>(
        &self,
        request: &'a Request<Bytes>,
        is_encrypted: bool,
    ) -> Result<&'a str, Refusal> {
        let header = |name| Some(request.headers().get(name)?.to_str().unwrap_or_default());
        let host = request.uri().authority().map(Authority::as_str);
        let host = host.or(header(header::HOST.as_str()));
        // Any site can point a name of its own at this address, and so share the page's origin.
        // Under TLS the browser refuses that.
        let host = host.filter(|it| is_encrypted || is_literal(it));
        let host = host.ok_or(Refusal::ByName)?;
        let scheme = if is_encrypted { "https://" } else { "http://" };
        let is_own = |origin: &str| origin.strip_prefix(scheme) == Some(host);
        let is_sent_by_other = header("sec-fetch-site").is_some_and(|it| it.ends_with("-site"));
        // A link from elsewhere, as in a message to a phone, may open a page.
        let is_link =
            request.method() == Method::GET && header("sec-fetch-mode") == Some("navigate");
        if !header(header::ORIGIN.as_str()).is_none_or(is_own) || (is_sent_by_other && !is_link) {
            return Err(Refusal::Foreign);
        }
        let found = Secret::in_path(request.uri().path());
        let found = found.filter(|(token, _)| *token == *self.token.read());
        let (_, rest) = found.ok_or(Refusal::NoToken)?;
        // What goes to loopback crosses no network, or does so inside SSH.
        let needs_tls = self.origin.tls.is_some() && !self.origin.address.ip().is_loopback();
        match needs_tls && !is_encrypted {
            true => Err(Refusal::Unencrypted),
            false => Ok(rest),
        }
    }

    /// What whoever is refused reads.
    pub(super) fn explain(&self, refusal: &Refusal) -> Markup {
        let command = html! { " On the proxy's machine, " code { "pdns-proxy dashboard" } " prints the right address." };
        html! {
            @match refusal {
                Refusal::Stranger => p {
                    "This device is not on the house's network. If it is yours, give its network to "
                    code { "allow-client" } " in the configuration, and see that " code { "deny-client" } " does not hold it."
                },
                Refusal::ByName => p { "The dashboard does not open under this address." (command) },
                Refusal::Foreign => p { "Another site cannot use the dashboard. Open it from your bookmark." },
                Refusal::NoToken => p { "This address lacks the token, or has an old one." (command) },
                Refusal::Unencrypted => {
                    p { "The dashboard has a certificate, so it opens only over HTTPS. Bookmark its new address." }
                    p { a.button.primary href=(self.url()) { "Open it" } }
                    @if let Some(advice) = self.advice() { p.quiet { (advice) } }
                },
            }
        }
    }
}

fn is_literal(host: &str) -> bool {
    host.parse().is_ok_and(|authority: Authority| {
        let name = authority.host().trim_matches(['[', ']']);
        !host.contains('@') && (name == "localhost" || name.parse::<IpAddr>().is_ok())
    })
}
