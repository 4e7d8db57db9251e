//! The command line, which is also the configuration file.

mod command;
mod household;
mod parse;

use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::path::PathBuf;
use std::time::Duration;

use clap::Parser;
use hickory_proto::rr::Name;
use ipnet::IpNet;
use pdns_attestation::PublicKey;
use pdns_daemon::{Flags, Source, TlsFlags, values};
use pdns_https::{Endpoint, Pin};
use pdns_net::DotServer;

pub(super) use self::command::{Command, ForwardCommand, LogFlags, Setup};
pub(super) use self::household::{DeviceCommand, ListCommand, ListUse, OwnRule};
use self::parse::{DNS_PORT, budget, cache_size, cover, dns64, forward, log_size, on_miss};
pub(super) use self::parse::{OnMiss, OnOutage, Rebinding, Shortcut};
use crate::miss::DirectoryKey;
use crate::resolver::Dns64;
use crate::rules::Device;

pub(super) const PROGRAM: &str = "pdns-proxy";
pub(super) const DEFAULT_LISTEN: SocketAddr =
    SocketAddr::new(IpAddr::V4(Ipv4Addr::LOCALHOST), DNS_PORT);
/// The public directory of DNSCrypt relays and servers, as its lists name themselves.
const DIRECTORY: [&str; 3] = [
    "https://raw.githubusercontent.com/DNSCrypt/dnscrypt-resolvers/master/v3/",
    "https://download.dnscrypt.info/resolvers-list/v3/",
    "https://cdn.jsdelivr.net/gh/DNSCrypt/dnscrypt-resolvers@master/v3/",
];
const DIRECTORY_KEY: &str = "RWQf6LRCGA9i53mlYecO4IzT51TGPpvWucNSCh1CBM0QTaLn73Y7GFO3";

/// A DNS resolver for this machine, whose server never learns the names
#[derive(Clone, Parser)]
#[command(name = PROGRAM, version)]
pub(super) struct Args {
    #[command(subcommand)]
    pub(super) command: Option<Command>,

    /// A PDNS resolver, and its addresses so that it need not be looked up; repeatable, for failover
    #[arg(long, global = true, value_name = "URL[=IP]")]
    pub(super) server: Vec<Endpoint>,

    /// Trust this server key instead of a CA; repeatable
    #[arg(long, global = true, value_name = "HASH")]
    pub(super) pin: Vec<Pin>,

    /// A file with the access token of a private resolver
    #[arg(long, global = true, value_name = "FILE")]
    pub(super) token_file: Option<PathBuf>,

    /// What a miss does: auto, relayed, iterate, refuse, odoh, tor, doh, dot, or the ADDR:PORT of a resolver
    #[arg(long, global = true, value_name = "ROUTE", default_value = "auto", value_parser = on_miss)]
    pub(super) on_miss: OnMiss,

    /// What a lookup does in an outage, and when its slot fails the check
    #[arg(long, global = true, value_name = "POLICY")]
    #[arg(default_value = "auto", ignore_case = true)]
    pub(super) on_outage: OnOutage,

    /// How long the servers may make no progress before that is an outage; lookups wait meanwhile
    #[arg(long, global = true, value_name = "TIME", default_value = "10s")]
    #[arg(value_parser = values::seconds::<1, { values::DAY }>)]
    pub(super) outage_after: Duration,

    /// Whether to go straight to the name server that an expired entry names
    #[arg(long, global = true, value_name = "POLICY")]
    #[arg(default_value = "off", ignore_case = true)]
    pub(super) shortcut: Shortcut,

    /// The folder of the signed lists of relays and servers; repeatable, for mirrors
    #[arg(long, global = true, value_name = "URL[=IP]", default_values = DIRECTORY)]
    pub(super) directory: Vec<Endpoint>,

    /// The minisign key that signs those lists
    #[arg(long, global = true, value_name = "KEY", default_value = DIRECTORY_KEY)]
    pub(super) directory_key: DirectoryKey,

    /// Use only the directory's relays of this name, which may end in *; repeatable
    #[arg(long, global = true, value_name = "NAME")]
    pub(super) relay: Vec<String>,

    /// Use only the directory's servers of this name, which may end in *; repeatable
    #[arg(long, global = true, value_name = "NAME")]
    pub(super) relay_server: Vec<String>,

    /// The relay for --on-miss odoh; it may be an RFC 9230 template
    #[arg(long, global = true, value_name = "URL[=IP]")]
    pub(super) odoh_relay: Option<Endpoint>,

    /// The target for --on-miss odoh
    #[arg(long, global = true, value_name = "URL")]
    pub(super) odoh_target: Option<Endpoint>,

    /// If the relay has no tunnel, fetch the target's keys directly, which shows it your address
    #[arg(long, global = true)]
    pub(super) odoh_direct_keys: bool,

    /// The SOCKS5 proxy for --on-miss tor
    #[arg(long, global = true, value_name = "ADDR:PORT")]
    pub(super) socks: Option<SocketAddr>,

    /// A DoH server for --on-miss doh and tor; repeatable, for failover
    #[arg(long, global = true, value_name = "URL[=IP]")]
    pub(super) doh: Vec<Endpoint>,
    /// A DoT server for --on-miss dot; repeatable, for failover
    #[arg(long, global = true, value_name = "tls://HOST[=IP]")]
    pub(super) dot: Vec<DotServer>,
    /// Trust this key of a DoT server instead of a CA; repeatable
    #[arg(long, global = true, value_name = "HASH")]
    pub(super) dot_pin: Vec<Pin>,
    /// What the DoT server or ODoH target must prove that it runs, before it gets any query
    #[arg(long, global = true, value_name = "FILE")]
    pub(super) attest_policy: Option<PathBuf>,
    /// An attestation service, whose list says what such a server may run
    #[arg(long, global = true, value_name = "URL[=IP]")]
    #[arg(requires = "attest_service_key")]
    pub(super) attest_service: Option<Endpoint>,
    /// The key of the publisher who signs that list's references
    #[arg(long, global = true, value_name = "KEY", requires = "attest_service")]
    pub(super) attest_service_key: Option<PublicKey>,

    /// Send one PIR query in each such interval, real or dummy, and none between
    #[arg(long, global = true, value_name = "TIME", value_parser = cover)]
    pub(super) cover: Option<Duration>,

    /// The most traffic that the hot list may cost in a day; 0 turns it off
    #[arg(long, global = true, value_name = "SIZE", default_value = "100MB", value_parser = budget)]
    pub(super) hot_budget: u64,

    /// The memory for the local cache
    #[arg(long, global = true, value_name = "SIZE", default_value = "12MiB", value_parser = cache_size)]
    pub(super) cache_size: u64,

    /// A hosts file; repeatable
    #[arg(long, global = true, value_name = "FILE")]
    pub(super) hosts: Vec<PathBuf>,

    /// A list of names to block, in a file or at an HTTPS URL; repeatable
    #[arg(long, global = true, value_name = "FILE|URL", value_parser = Source::parser())]
    pub(super) block: Vec<Source>,

    /// As --block, but a bare name covers all below it, as in dnscrypt-proxy's lists; repeatable
    #[arg(long, global = true, value_name = "FILE|URL", value_parser = Source::parser())]
    pub(super) block_domains: Vec<Source>,

    /// A list of names that no list blocks; repeatable
    #[arg(long, global = true, value_name = "FILE|URL", value_parser = Source::parser())]
    pub(super) allow: Vec<Source>,

    /// A device's name, addresses, and block and allow lists, as [[device]] in the file; repeatable
    #[arg(long, global = true, value_name = "TABLE")]
    pub(super) device: Vec<Device>,

    /// Whether a public name may point to a private address
    #[arg(long, global = true, value_name = "POLICY")]
    #[arg(default_value = "allow", ignore_case = true)]
    pub(super) rebinding: Rebinding,

    /// Keep the last N queries in memory, for `log` and the dashboard
    #[arg(long, global = true, value_name = "N", default_value = "0", value_parser = log_size)]
    pub(super) query_log: usize,

    /// Serve the dashboard here, over HTTPS if there is a certificate; `dashboard` prints its address
    #[arg(long, global = true, value_name = "ADDR:PORT")]
    pub(super) dashboard: Option<SocketAddr>,

    /// Send the names under a suffix to this server, unvalidated, and nowhere else; repeatable
    #[arg(long, global = true, value_name = "SUFFIX=ADDR[:PORT]", value_parser = forward)]
    pub(super) forward: Vec<(Name, SocketAddr)>,

    /// Give hosts that have only IPv4 an address under a NAT64's prefix; auto asks the network for it
    #[arg(long, global = true, value_name = "PREFIX|auto", default_value = "off", value_parser = dns64)]
    pub(super) dns64: Dns64,

    /// Also answer clients in this network, such as 100.64.0.0/10 for Tailscale; repeatable
    #[arg(long, global = true, value_name = "PREFIX", value_parser = values::network)]
    pub(super) allow_client: Vec<IpNet>,

    /// Refuse clients in this network, even a private one; repeatable. The longest prefix decides
    #[arg(long, global = true, value_name = "PREFIX", value_parser = values::network)]
    pub(super) deny_client: Vec<IpNet>,

    /// Serve DoT here; repeatable
    #[arg(long, global = true, value_name = "ADDR:PORT")]
    pub(super) listen_tls: Vec<SocketAddr>,

    /// Serve DoH here, at /dns-query; repeatable
    #[arg(long, global = true, value_name = "ADDR:PORT")]
    pub(super) listen_https: Vec<SocketAddr>,

    /// Serve DoH here to the devices that have a secret address, and to nobody else; repeatable
    #[arg(long, global = true, value_name = "ADDR:PORT")]
    pub(super) listen_away: Vec<SocketAddr>,

    #[command(flatten)]
    pub(super) tls: TlsFlags,

    #[command(flatten)]
    pub(super) flags: Flags,
}

#[cfg(test)]
mod tests {
    use clap::CommandFactory;

    use super::*;

    #[test]
    fn the_flags_are_consistent() {
        Args::command().debug_assert();
    }
}
