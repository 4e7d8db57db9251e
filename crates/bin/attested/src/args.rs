//! The command line, which is also the configuration file.

use std::path::PathBuf;
use std::time::{Duration, SystemTime};

use pdns_attestation::{AttestFlags, Kind, List, PublicKey};
use pdns_daemon::values::{self, DAY, duration_in};
use pdns_daemon::{Flags, TlsFlags};
use pdns_https::{Endpoint, Pin};
use pdns_net::DotServer;
use pdns_upstream::HandoverFlags;

/// A DoT resolver that proves what it runs, and the tools around it
#[derive(clap::Parser)]
#[command(name = "pdns-attested", version)]
pub(crate) struct Args {
    #[command(subcommand)]
    pub(crate) command: Command,
    #[command(flatten)]
    pub(crate) attest: AttestFlags,
    #[command(flatten)]
    pub(crate) tls: TlsFlags,
    #[command(flatten)]
    pub(crate) flags: Flags,
}

#[derive(clap::Subcommand)]
pub(crate) enum Command {
    /// Resolve names over DoT, and prove to each client that asks what this machine runs
    Resolver(ResolverArgs),
    /// Give everyone a publisher's references, and verdicts on the servers that are watched
    Service(ServiceArgs),
    /// Show what a server proves that it runs
    Inspect(InspectArgs),
    /// Check a saved report from an SEV-SNP or TDX chip; fails if it is not genuine
    Verify(VerifyArgs),
    /// Print a publisher's public key, and create the secret one if its file is absent
    Publisher {
        /// The secret key
        #[arg(long, value_name = "FILE")]
        key: PathBuf,
    },
    /// Print references for a service: policies, signed by a publisher
    Sign(SignArgs),
}

#[derive(clap::Args)]
pub(crate) struct ResolverArgs {
    /// How answers are kept
    #[arg(long, value_name = "MODE", default_value = "scan", ignore_case = true)]
    pub(crate) cache: CacheMode,
    /// Let queries and replies out only at this interval, shuffled, and hold hits back like misses
    #[arg(long, value_name = "TIME", value_parser = mix)]
    pub(crate) mix: Option<Duration>,
    #[command(flatten)]
    pub(crate) handover: HandoverFlags,
}

#[derive(Clone, Copy, clap::ValueEnum)]
pub(crate) enum CacheMode {
    /// In a small table that every lookup reads whole, so that the host cannot see which entry is used
    Scan,
    /// In a large hash table
    Plain,
    /// Not at all
    Off,
}

#[derive(clap::Args)]
pub(crate) struct ServiceArgs {
    /// What `sign` printed; read again for each list, and on SIGHUP
    #[arg(long, value_name = "FILE")]
    pub(crate) references: PathBuf,
    /// The public key that signs the references
    #[arg(long, value_name = "KEY")]
    pub(crate) publisher: PublicKey,
    /// A resolver (tls://) or ODoH target (https://) to check and give verdicts on; repeatable
    #[arg(long, value_name = "URL[=IP]", value_parser = server)]
    pub(crate) watch: Vec<Endpoint>,
    /// How long each list is believed
    #[arg(long, value_name = "TIME", default_value = "10m", value_parser = lifetime)]
    pub(crate) lifetime: Duration,
}

#[derive(clap::Args)]
pub(crate) struct InspectArgs {
    /// A resolver (tls://), or a service or ODoH target (https://)
    #[arg(value_name = "URL[=IP]", value_parser = server)]
    pub(crate) server: Endpoint,
    /// Print a policy that accepts just this
    #[arg(long)]
    pub(crate) policy: bool,
    /// Print one JSON object
    #[arg(long, conflicts_with = "policy")]
    pub(crate) json: bool,
    /// Trust this server key instead of a CA; repeatable
    #[arg(long, value_name = "HASH")]
    pub(crate) pin: Vec<Pin>,
}

#[derive(clap::Args)]
pub(crate) struct VerifyArgs {
    /// The kind of chip
    #[arg(long, value_name = "snp|tdx", value_parser = kind)]
    pub(crate) kind: Kind,
    /// The report or quote, as the chip gave it
    #[arg(long, value_name = "FILE")]
    pub(crate) report: PathBuf,
    /// AMD's certificates as PEM, or Intel's collateral as JSON
    #[arg(long, value_name = "FILE")]
    pub(crate) collateral: PathBuf,
    /// The time to check it for, such as 2025-07-01T00:00:00Z [default: now]
    #[arg(long, value_name = "TIME", value_parser = moment)]
    pub(crate) at: Option<SystemTime>,
    /// Print one JSON object
    #[arg(long)]
    pub(crate) json: bool,
}

#[derive(clap::Args)]
pub(crate) struct SignArgs {
    /// The policies of all servers that are to be accepted, the service's own among them
    #[arg(value_name = "POLICY", required = true)]
    pub(crate) policies: Vec<PathBuf>,
    /// The publisher's secret key
    #[arg(long, value_name = "FILE")]
    pub(crate) key: PathBuf,
    /// How long they are believed; a dishonest service can hide a revocation for so long
    #[arg(long, value_name = "TIME", default_value = "7days", value_parser = values::seconds::<60, { 365 * DAY }>)]
    pub(crate) valid: Duration,
}

fn server(text: &str) -> Result<Endpoint, String> {
    match text.trim().split_once("://") {
        Some((scheme, _)) if scheme.eq_ignore_ascii_case("tls") => {
            Ok(text.parse::<DotServer>()?.endpoint().clone())
        }
        Some((scheme, _)) if scheme.eq_ignore_ascii_case("https") => {
            text.parse::<Endpoint>().map_err(|error| error.to_string())
        }
        _ => Err("the URL must begin with tls:// or https://".into()),
    }
}

fn kind(text: &str) -> Result<Kind, &'static str> {
    match text.to_ascii_lowercase().as_str() {
        "snp" => Ok(Kind::Snp),
        "tdx" => Ok(Kind::Tdx),
        _ => Err("write snp or tdx; a TPM's quote has no maker's chain, so use `inspect`"),
    }
}

fn moment(text: &str) -> Result<SystemTime, &'static str> {
    let parse = |text: &str| humantime::parse_rfc3339_weak(text.trim());
    let moment = parse(text).or_else(|_| parse(&format!("{}T00:00:00Z", text.trim())));
    moment.or(Err(
        "write a date, or a time in UTC such as 2025-07-01T00:00:00Z",
    ))
}

/// A cold lookup waits for a dozen turns, and has twelve seconds.
fn mix(text: &str) -> Result<Duration, String> {
    duration_in(text, Duration::from_millis(5)..=Duration::from_millis(500))
}

/// A list's times are whole seconds, and it is renewed at a quarter of its life.
fn lifetime(text: &str) -> Result<Duration, String> {
    duration_in(text, Duration::from_secs(8)..=List::MAX_LIFETIME)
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
