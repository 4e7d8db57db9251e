use std::time::Duration;

use ipnet::IpNet;
use pdns_attestation::AttestFlags;
use pdns_daemon::{Flags, TlsFlags, values};
use pdns_https::Endpoint;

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
    #[arg(long, value_name = "TIME", default_value = "24h", value_parser = interval)]
    pub(crate) rotate: Duration,

    #[command(flatten)]
    pub(crate) handover: HandoverFlags,
}

/// The flags of a resolver that hands its names on.
#[derive(clap::Args)]
#[command(about = None, long_about = None)]
pub struct HandoverFlags {
    /// A PDNS resolver to hand the resolved names to; repeatable
    #[arg(long, value_name = "URL[=IP]")]
    pub(crate) resolver: Vec<Endpoint>,

    /// The time between two batches of names; a name waits for one to two of them
    #[arg(long, value_name = "TIME", default_value = "60s", value_parser = interval)]
    pub(crate) batch_interval: Duration,
}

fn interval(text: &str) -> Result<Duration, &'static str> {
    let allowed = Duration::from_secs(1)..=Duration::from_secs(30 * 86_400);
    Some(values::duration(text)?)
        .filter(|time| allowed.contains(time))
        .ok_or("it must be from 1s to 30days")
}
