//! The values that flags take.

use std::net::{IpAddr, SocketAddr};
use std::time::Duration;

use clap::ValueEnum;
use hickory_proto::rr::{Name, RecordType};
use pdns_daemon::values;
use pdns_dns::text::{parse_name, parse_type};

use crate::resolver::Dns64;

pub(super) const DNS_PORT: u16 = 53;

#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::EnumString)]
#[strum(ascii_case_insensitive)]
pub(crate) enum OnMiss {
    Auto,
    Relayed,
    Iterate,
    Refuse,
    Odoh,
    Tor,
    Doh,
    Dot,
    #[strum(disabled)]
    Resolver(SocketAddr),
}

impl OnMiss {
    /// Whether it can hide a name from whoever sees the user's address.
    pub(crate) fn has_two_hops(self) -> bool {
        matches!(self, Self::Auto | Self::Relayed | Self::Odoh | Self::Tor)
    }

    pub(crate) fn resolver(self) -> Option<SocketAddr> {
        match self {
            Self::Resolver(address) => Some(address),
            _ => None,
        }
    }
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub(crate) enum OnOutage {
    /// Take the route of --on-miss if it has two hops (auto, relayed, odoh, tor), and else fail
    Auto,
    /// Take that route, whoever then sees the name
    Miss,
    /// Fail
    Refuse,
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub(crate) enum Shortcut {
    /// Take the resolver's word for the server; a resolver that names itself reads the question
    Trust,
    /// Start from the root
    Off,
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub(crate) enum Rebinding {
    /// Pass such an answer on
    Allow,
    /// Withhold it, unless the name is allowed
    Block,
}

pub(super) fn log_size(text: &str) -> Result<usize, &'static str> {
    let size = text.trim().parse().ok().filter(|&size| size <= 1_000_000);
    size.ok_or("write a number from 0 to 1000000")
}

pub(super) fn on_miss(text: &str) -> Result<OnMiss, &'static str> {
    let resolver = |_| name_server(text).map(OnMiss::Resolver);
    let route = text.parse().or_else(resolver);
    route.map_err(|_| "write auto, relayed, iterate, refuse, odoh, tor, doh, dot or ADDR:PORT")
}

pub(super) fn name_server(text: &str) -> Result<SocketAddr, &'static str> {
    let text = text.trim();
    let bare = text.trim_matches(['[', ']']).parse::<IpAddr>();
    let server = text.parse().or(bare.map(|it| (it, DNS_PORT).into()));
    server.map_err(|_| "write an IP address, with or without a port")
}

pub(super) fn dns64(text: &str) -> Result<Dns64, String> {
    match text.to_ascii_lowercase().as_str() {
        "off" => Ok(Dns64::Off),
        "auto" => Ok(Dns64::Auto),
        prefix => (prefix.parse().map(Dns64::Fixed)).map_err(|error| format!("{error}, or auto")),
    }
}

pub(super) fn forward(text: &str) -> Result<(Name, SocketAddr), String> {
    let (suffix, server) = text.split_once('=').ok_or("write SUFFIX=ADDR[:PORT]")?;
    // VPN clients and other resolvers write a suffix as `*.corp`, `.corp` or `~corp`.
    let suffix = suffix.trim().trim_start_matches(['*', '~']);
    let undotted = suffix.strip_prefix('.').filter(|rest| !rest.is_empty());
    let suffix = parse_name(undotted.unwrap_or(suffix)).map_err(|error| error.to_string())?;
    Ok((suffix.to_lowercase(), name_server(server)?))
}

pub(super) fn record_type(text: &str) -> Result<RecordType, &'static str> {
    parse_type(text).ok_or("write a type such as A, AAAA, MX or TYPE65280")
}

pub(super) fn cover(text: &str) -> Result<Duration, String> {
    values::duration_in(text, Duration::from_millis(10)..=Duration::from_secs(60))
}

pub(super) fn budget(text: &str) -> Result<u64, &'static str> {
    if text == "0" || text.eq_ignore_ascii_case("off") {
        Ok(0)
    } else {
        values::size(text)
    }
}

pub(super) fn cache_size(text: &str) -> Result<u64, &'static str> {
    Some(values::size(text)?)
        .filter(|bytes| (1 << 20..=16 << 30).contains(bytes))
        .ok_or("the size must be from 1MiB to 16GiB")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_suffix_reads_as_vpn_clients_write_it() {
        for text in [
            "corp.example=10.0.0.1",
            "*.Corp.example.=10.0.0.1:53",
            "~corp.example = 10.0.0.1",
            ".corp.example=10.0.0.1",
        ] {
            assert_eq!(
                forward(text),
                Ok((
                    parse_name("corp.example").unwrap(),
                    "10.0.0.1:53".parse().unwrap()
                ))
            );
        }
        assert_eq!(
            forward(".=[::1]"),
            Ok((Name::root(), "[::1]:53".parse().unwrap()))
        );
    }
}
