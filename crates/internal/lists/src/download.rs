//! Fetches a list over HTTP/1.1, since some of the lists' hosts speak nothing newer.

use std::fmt;
use std::io::{ErrorKind, Read};
use std::net::{IpAddr, SocketAddr};
use std::path::PathBuf;
use std::str::FromStr;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, ensure};
use clap::builder::{PathBufValueParser, TypedValueParser};
use data_encoding::HEXLOWER;
use http::Uri;
use pdns_https::nat64::detour;
use pdns_https::{HostLookup, Trust};
use ring::digest::{SHA256, digest};
use tokio::runtime::Handle;
use ureq::config::Config;
use ureq::tls::{Certificate, TlsConfig};
use ureq::unversioned::resolver::{ResolvedSocketAddrs, Resolver};
use ureq::unversioned::transport::{DefaultConnector, NextTimeout};
use url::Url;

use pdns_daemon::text::{bounded, check_size};

/// Majestic's 80 MB at 1 Mbit/s.
const DEADLINE: Duration = Duration::from_secs(720);
/// For each step up to the head of a response. A host that is down must not hold up the start.
const STEP_DEADLINE: Duration = Duration::from_secs(20);
const MAX_REDIRECTS: u32 = 5;

/// Where a list comes from.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Source {
    /// A file.
    File(PathBuf),
    /// An HTTPS URL.
    Url(Url),
}

impl Source {
    /// For clap's `value_parser`. A path need not be Unicode.
    pub fn parser() -> impl TypedValueParser<Value = Self> {
        PathBufValueParser::new().try_map(|path| match path.to_str() {
            Some(text) => text.parse(),
            None => Ok(Self::File(path)),
        })
    }
}

impl FromStr for Source {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        if !text.contains("://") {
            return Ok(Self::File(text.into()));
        }
        match Url::parse(text).map_err(|error| error.to_string())? {
            url if url.scheme() == "https" => Ok(Self::Url(url)),
            _ => Err("a list's URL must begin with https://".into()),
        }
    }
}

impl fmt::Display for Source {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::File(path) => path.display().fmt(f),
            Self::Url(url) => f.write_str(&shown(url)),
        }
    }
}

/// The way to files on the web.
#[derive(Clone)]
pub struct Downloader {
    /// Its authorities are trusted beside the system's.
    pub trust: Trust,
    /// Finds the hosts. The system's resolver may be the very program that downloads.
    pub hosts: Arc<dyn HostLookup>,
}

impl Downloader {
    /// The body as it was sent, which fails beyond `limit` bytes. It blocks.
    pub fn open(&self, url: &Url, limit: u64) -> Result<impl Read + use<>> {
        // Whoever names a private authority for a server of their own still takes public lists.
        let system = Trust::system();
        let roots = self.trust.authorities().iter().chain(system.authorities());
        let roots = roots.map(|der| Certificate::from_der(der).to_owned());
        let tls = TlsConfig::builder()
            .unversioned_rustls_crypto_provider(pdns_net::provider())
            .root_certs(roots.into());
        let config = ureq::Agent::config_builder()
            .tls_config(tls.build())
            .https_only(true)
            .proxy(None)
            .max_redirects(MAX_REDIRECTS)
            .http_status_as_error(false)
            .user_agent(concat!("pdns/", env!("CARGO_PKG_VERSION")))
            .timeout_connect(Some(STEP_DEADLINE))
            .timeout_send_request(Some(STEP_DEADLINE))
            .timeout_recv_response(Some(STEP_DEADLINE))
            .timeout_recv_body(Some(DEADLINE));
        let hosts = Hosts(Arc::clone(&self.hosts));
        let agent = ureq::Agent::with_parts(config.build(), DefaultConnector::default(), hosts);
        let response = agent.get(url.as_str()).call()?;
        let status = response.status();
        ensure!(status == 200, "the server answered {status}");
        let body = response.into_body();
        check_size(body.content_length().unwrap_or(0), limit)?;
        Ok(bounded(body.into_reader(), limit))
    }
}

/// A URL without its login and its query, which may hold an API key.
pub fn shown(url: &Url) -> String {
    format!("{}{}", url.origin().ascii_serialization(), url.path())
}

/// What tells the copy of this URL from other copies in a state folder.
pub fn fingerprint(url: &Url) -> String {
    HEXLOWER.encode(&digest(&SHA256, url.as_str().as_bytes()).as_ref()[..8])
}

struct Hosts(Arc<dyn HostLookup>);

impl Resolver for Hosts {
    fn resolve(
        &self,
        uri: &Uri,
        _: &Config,
        _: NextTimeout,
    ) -> Result<ResolvedSocketAddrs, ureq::Error> {
        let host = uri.host().unwrap_or_default().trim_matches(['[', ']']);
        let addresses = match host.parse::<IpAddr>() {
            Ok(address) => vec![address],
            Err(_) => {
                let lookup =
                    async { tokio::time::timeout(STEP_DEADLINE, self.0.addresses(host)).await };
                Handle::current().block_on(lookup).unwrap_or_default()
            }
        };
        let mut found = self.empty();
        for address in addresses {
            let direct = SocketAddr::new(address, uri.port_u16().unwrap_or(443));
            let translated = detour(direct, ErrorKind::NetworkUnreachable.into());
            for address in [direct].into_iter().chain(translated) {
                // More than fit would not get their turn.
                let _ = found.try_push(address);
            }
        }
        match found.is_empty() {
            true => Err(ureq::Error::HostNotFound),
            false => Ok(found),
        }
    }
}

impl fmt::Debug for Hosts {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Hosts").finish_non_exhaustive()
    }
}
