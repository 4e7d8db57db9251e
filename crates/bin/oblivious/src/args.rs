use std::time::Duration;

use ipnet::IpNet;
use pdns_attestation::AttestFlags;
use pdns_daemon::values::{self, DAY};
use pdns_daemon::{Flags, TlsFlags};
use pdns_https::Endpoint;
use pdns_upstream::HandoverFlags;

/// Either half of Oblivious DoH (RFC 9230). Different parties must run the two
#[derive(clap::Parser)]
#[command(name = "pdns-oblivious", version)]
pub(crate) struct Args {
    #[command(subcommand)]
    pub(crate) role: Role,

    /// The most requests in a second from one address [default: 200 for a relay, 5000 for a target]
    #[arg(long, global = true, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    pub(crate) rate: Option<u32>,

    /// A reverse proxy, whose X-Forwarded-For says whose rate a request counts against; repeatable
    #[arg(long, global = true, value_name = "PREFIX", value_parser = values::network)]
    pub(crate) reverse_proxy: Vec<IpNet>,

    #[command(flatten)]
    pub(crate) attest: AttestFlags,
    #[command(flatten)]
    pub(crate) tls: TlsFlags,

    #[command(flatten)]
    pub(crate) flags: Flags,
}

#[derive(clap::Subcommand)]
pub(crate) enum Role {
    /// Forward sealed queries to the listed targets, with nothing about who sent them
    Relay(RelayArgs),
    /// Open and resolve the queries that relays forward
    Target(TargetArgs),
}

#[derive(clap::Args)]
pub(crate) struct RelayArgs {
    /// A target to forward to; repeatable. No other is ever contacted
    #[arg(long, value_name = "URL[=IP]", required = true)]
    pub(crate) target: Vec<Endpoint>,
}

#[derive(clap::Args)]
pub(crate) struct TargetArgs {
    /// How long a key is published; it is accepted for as long again
    #[arg(long, value_name = "TIME", default_value = "24h", value_parser = values::seconds::<1, { 30 * DAY }>)]
    pub(crate) rotate: Duration,

    #[command(flatten)]
    pub(crate) handover: HandoverFlags,
}
