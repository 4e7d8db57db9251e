//! Where devices find a listener.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};

use pdns_daemon::Tls;
use pdns_net::default_sources;

pub(crate) struct Origin {
    pub(super) address: SocketAddr,
    pub(super) tls: Option<Tls>,
    /// That of `--name`.
    name: String,
}

impl Origin {
    pub(crate) fn new(address: SocketAddr, tls: Option<Tls>, name: &str) -> Self {
        let name = name.into();
        Self { address, tls, name }
    }

    /// The name that its certificate is for, if it has one.
    pub(super) fn name(&self) -> Option<String> {
        let certified = self.tls.as_ref()?.names().unwrap_or_default();
        let mut names = [self.name.clone()].into_iter().chain(certified);
        names.find(|name| name != "localhost")
    }

    /// For a wildcard listener, the address by which other devices know this machine.
    pub(super) fn ip(&self) -> IpAddr {
        let [v4, v6] = default_sources();
        match self.address.ip() {
            IpAddr::V4(Ipv4Addr::UNSPECIFIED) => v4.unwrap_or(Ipv4Addr::LOCALHOST.into()),
            IpAddr::V6(Ipv6Addr::UNSPECIFIED) => v6.unwrap_or(Ipv6Addr::LOCALHOST.into()),
            host => host,
        }
    }

    /// With no slash at its end.
    pub(super) fn url(&self) -> String {
        let host = self.name().unwrap_or_else(|| self.ip().to_string());
        let host = match host.contains(':') {
            true => format!("[{host}]"),
            false => host,
        };
        match (&self.tls, self.address.port()) {
            (Some(_), 443) => format!("https://{host}"),
            (Some(_), port) => format!("https://{host}:{port}"),
            (None, port) => format!("http://{host}:{port}"),
        }
    }
}
