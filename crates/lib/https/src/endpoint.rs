use std::fmt;
use std::hash::{Hash, Hasher};
use std::net::IpAddr;
use std::str::FromStr;

use http::Uri;
use rustls::pki_types::ServerName;

const HTTPS_PORT: u16 = 443;
const LOOKUP: &str = "lookup";

/// An HTTPS server, written `https://host[:port][/path][=IP[,IP…][,lookup]]`.
///
/// Addresses spare the lookup of the host. With `lookup` it is still made when none of them works.
#[derive(Clone, Debug)]
pub struct Endpoint {
    host: String,
    server_name: ServerName<'static>,
    port: u16,
    path: Option<String>,
    addresses: Box<[IpAddr]>,
    falls_back: bool,
}

/// Why a text is no [`Endpoint`].
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum EndpointError {
    /// The scheme is missing or another one.
    #[error("the URL must begin with https://")]
    Scheme,
    /// The host is neither a host name nor an address.
    #[error("the URL's host is not a host name or an IP address")]
    Host,
    /// The port is not a number from 1 to 65535.
    #[error("the URL's port is not a number from 1 to 65535")]
    Port,
    /// The path holds a space or a character outside ASCII.
    #[error("the URL's path holds a character that must be percent-encoded")]
    Path,
    /// What follows `=` is no address.
    #[error(
        "what follows `=` is not up to 8 IP addresses; write https://host[:port]=IP[,IP][,lookup]"
    )]
    Address,
}

impl Endpoint {
    /// The most addresses that it holds. More would not get their turn before a connection's deadline.
    pub const MAX_ADDRESSES: usize = 8;

    /// Reads what follows `://`, for any protocol over TLS. It still prints as `https`.
    pub fn without_scheme(rest: &str, usual_port: u16) -> Result<Self, EndpointError> {
        let (rest, (addresses, falls_back)) = match rest.rsplit_once('=') {
            None => (rest, Default::default()),
            Some((url, tail)) => match ways_in(tail) {
                Some(ways) => (url, ways),
                // A query string has equals signs of its own.
                None if url.contains('?') => (rest, Default::default()),
                None => return Err(EndpointError::Address),
            },
        };
        let (authority, path) = rest.split_at(rest.find('/').unwrap_or(rest.len()));
        if !path.bytes().all(|byte| byte.is_ascii_graphic()) {
            return Err(EndpointError::Path);
        }
        let (host, port) = match authority.rsplit_once(':') {
            Some((host, port)) if !port.ends_with(']') => {
                if host.contains(':') && !host.starts_with('[') {
                    return Err(EndpointError::Host);
                }
                let port = port.parse().ok().filter(|&port| port != 0);
                (host, port.ok_or(EndpointError::Port)?)
            }
            _ => (authority, usual_port),
        };
        let host = unbracket(host).trim_end_matches('.').to_ascii_lowercase();
        Ok(Self {
            server_name: ServerName::try_from(host.clone()).map_err(|_| EndpointError::Host)?,
            host,
            port,
            path: (!path.is_empty()).then(|| path.to_owned()),
            addresses: addresses.into(),
            falls_back,
        })
    }

    /// The host in lower case, with no final dot and no brackets.
    pub fn host(&self) -> &str {
        &self.host
    }

    /// The port, 443 unless another was written.
    pub fn port(&self) -> u16 {
        self.port
    }

    /// The path and query as written, unless empty or `/`. It may be a URI template.
    pub fn path(&self) -> Option<&str> {
        self.path.as_deref().filter(|&path| path != "/")
    }

    /// Whether the path was written as a bare `/`. Equality ignores this.
    pub fn has_root_path(&self) -> bool {
        self.path.as_deref() == Some("/")
    }

    /// The first of its [`addresses`](Self::addresses).
    pub fn address(&self) -> Option<IpAddr> {
        self.addresses().next()
    }

    /// The addresses after `=`, or else the host if that is an address.
    pub fn addresses(&self) -> impl Iterator<Item = IpAddr> {
        let host = self.host.parse().ok().filter(|_| self.addresses.is_empty());
        self.addresses.iter().copied().chain(host)
    }

    /// The same server, known to be at `address`.
    #[must_use]
    pub fn at(self, address: IpAddr) -> Self {
        self.at_any([address])
    }

    /// The same server, known to be at one or more of `addresses`. The first eight count.
    #[must_use]
    pub fn at_any(self, addresses: impl IntoIterator<Item = IpAddr>) -> Self {
        Self {
            addresses: addresses.into_iter().take(Self::MAX_ADDRESSES).collect(),
            falls_back: false,
            ..self
        }
    }

    /// The same server, whose host is looked up when none of its addresses works.
    #[must_use]
    pub fn or_by_name(self) -> Self {
        let falls_back = !self.addresses.is_empty();
        Self { falls_back, ..self }
    }

    /// Each way to it, in order: one address, or for the last perhaps none.
    pub(crate) fn ways(&self) -> impl Iterator<Item = Self> {
        let by_name = self.falls_back || self.addresses.is_empty();
        let addresses = self.addresses.iter().copied().map(Some);
        (addresses.chain(by_name.then_some(None))).map(|address| self.clone().at_any(address))
    }

    /// The host, and the port unless it is 443.
    pub fn authority(&self) -> String {
        match self.port {
            HTTPS_PORT => self.bracketed_host(),
            _ => self.host_and_port(),
        }
    }

    /// The host and the port, as CONNECT wants them.
    pub fn host_and_port(&self) -> String {
        format!("{}:{}", self.bracketed_host(), self.port)
    }

    /// The URI of `path` on this server.
    pub fn uri(&self, path: &str) -> Result<Uri, http::Error> {
        let origin = Uri::builder().scheme("https").authority(self.authority());
        origin.path_and_query(path).build()
    }

    /// The name that the server's certificate must hold.
    pub fn server_name(&self) -> ServerName<'static> {
        self.server_name.clone()
    }

    fn identity(&self) -> (&str, u16, Option<&str>, &[IpAddr], bool) {
        (
            &self.host,
            self.port,
            self.path(),
            &self.addresses,
            self.falls_back,
        )
    }

    fn bracketed_host(&self) -> String {
        match self.host.contains(':') {
            true => format!("[{}]", self.host),
            false => self.host.clone(),
        }
    }
}

impl PartialEq for Endpoint {
    fn eq(&self, other: &Self) -> bool {
        self.identity() == other.identity()
    }
}

impl Eq for Endpoint {}

impl Hash for Endpoint {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.identity().hash(state);
    }
}

impl FromStr for Endpoint {
    type Err = EndpointError;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        match text.trim().split_once("://") {
            Some((scheme, rest)) if scheme.eq_ignore_ascii_case("https") => {
                Self::without_scheme(rest, HTTPS_PORT)
            }
            _ => Err(EndpointError::Scheme),
        }
    }
}

/// The addresses, and whether [`LOOKUP`] follows them.
fn ways_in(text: &str) -> Option<(Vec<IpAddr>, bool)> {
    let mut words = Vec::from_iter(text.split(',').map(str::trim));
    let falls_back = words
        .pop_if(|last| last.eq_ignore_ascii_case(LOOKUP))
        .is_some();
    let addresses = words.iter().map(|word| unbracket(word).parse().ok());
    let addresses = addresses.collect::<Option<Vec<_>>>()?;
    (1..=Endpoint::MAX_ADDRESSES)
        .contains(&addresses.len())
        .then_some((addresses, falls_back))
}

impl fmt::Display for Endpoint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let path = self.path().unwrap_or("");
        write!(f, "https://{}{path}", self.authority())?;
        for (place, address) in self.addresses.iter().enumerate() {
            write!(f, "{}{address}", if place == 0 { '=' } else { ',' })?;
        }
        match self.falls_back {
            true => write!(f, ",{LOOKUP}"),
            false => Ok(()),
        }
    }
}

fn unbracket(text: &str) -> &str {
    text.strip_prefix('[')
        .and_then(|text| text.strip_suffix(']'))
        .unwrap_or(text)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_endpoint_prints_as_it_was_written() {
        for text in [
            "https://pir.example",
            "https://pir.example:8443=192.0.2.1",
            "https://pir.example=192.0.2.1,2001:db8::1,lookup",
            "https://[2001:db8::1]:8443/dns-query",
            "https://relay.example/proxy{?targethost,targetpath}=2001:db8::1",
            "https://relay.example/proxy?targethost={targethost}",
        ] {
            assert_eq!(text.parse::<Endpoint>().unwrap().to_string(), text);
        }
    }

    #[test]
    fn case_a_final_dot_and_a_bare_slash_do_not_matter() {
        assert_eq!(
            "HTTPS://Pir.Example.:443/".parse::<Endpoint>(),
            "https://pir.example".parse()
        );
    }

    #[test]
    fn each_mistake_has_its_error() {
        for (text, error) in [
            ("http://pir.example", EndpointError::Scheme),
            ("pir.example", EndpointError::Scheme),
            ("https://", EndpointError::Host),
            ("https://user@pir.example", EndpointError::Host),
            ("https://pir.example:0", EndpointError::Port),
            ("https://pir.example/a b", EndpointError::Path),
            ("https://pir.example=192.0.2.999", EndpointError::Address),
            ("https://pir.example=lookup", EndpointError::Address),
            ("https://pir.example=192.0.2.1,", EndpointError::Address),
        ] {
            assert_eq!(text.parse::<Endpoint>(), Err(error), "{text}");
        }
    }
}
