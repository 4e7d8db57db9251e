use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::num::{NonZeroU32, NonZeroUsize};
use std::path::PathBuf;
use std::time::Duration;

use clap::Args as _;
use ipnet::IpNet;
use pdns_daemon::{Flags, Source, TlsFlags, values};
use pdns_lists::ranking::Preset;
use pdns_pir::Kernel;
use pdns_wire::{Entry, Manifest};

use super::engine::{self, Engine};
use super::invitation::Invitation;
use super::{crawl, entry, fit};

/// Names the program's folder in the user's state folder.
pub(crate) const PROGRAM: &str = "pdns-server";
const DEFAULT_LISTEN: SocketAddr = SocketAddr::new(IpAddr::V4(Ipv4Addr::LOCALHOST), 8443);

/// A DNS resolver that answers a question without learning it
#[derive(clap::Parser)]
#[command(name = PROGRAM, version)]
pub(crate) struct Args {
    #[command(flatten)]
    pub(crate) cache: CacheFlags,

    #[command(flatten)]
    pub(crate) tls: TlsFlags,

    #[command(flatten)]
    pub(crate) flags: Flags,

    #[command(flatten)]
    pub(crate) clients: ClientFlags,

    #[command(flatten)]
    pub(crate) pushes: PushFlags,

    #[command(subcommand)]
    pub(crate) command: Option<Command>,
}

impl Args {
    /// Where it serves TLS: nowhere by default, if a web server does so for it.
    pub(super) fn listen(&self) -> Vec<SocketAddr> {
        match self.clients.listen_plain.is_empty() {
            true => self.flags.listen_or(DEFAULT_LISTEN),
            false => self.flags.listen.clone(),
        }
    }
}

#[derive(clap::Subcommand)]
pub(crate) enum Command {
    /// Make this machine a public resolver: write the configuration, start the service, print a link
    #[command(args = passed_over())]
    Setup(SetupArgs),
    /// Check the running server or a configuration, and say what to do
    #[command(args = passed_over())]
    Doctor,
    /// Measure what this machine will do with a full cache
    Bench(BenchArgs),
    /// Load sites in a browser, and print the hosts that they use as a ranking
    Crawl(crawl::Args),
    /// Inspect, renew or drop one entry of the server that runs on --state-dir
    Entry(entry::Request),
    /// Print a link with which a user sets up a proxy
    #[command(args = passed_over())]
    Invite(Invitation),
    /// Show what the running server holds, what is overdue, its users and its load
    #[command(args = passed_over())]
    Status {
        /// Print one JSON object
        #[arg(long)]
        json: bool,
    },
}

/// The server's own flags, so that a command can be added to its command line on either side.
fn passed_over() -> Vec<clap::Arg> {
    let server = CacheFlags::augment_args(clap::Command::new(PROGRAM));
    let server = PushFlags::augment_args(ClientFlags::augment_args(server));
    let own = server.get_arguments().filter(|flag| !flag.is_global_set());
    own.map(|flag| flag.clone().hide(true)).collect()
}

#[derive(clap::Args)]
pub(crate) struct CacheFlags {
    /// How much the slots hold, at least; auto is what the names need. Memory is about six times this
    #[arg(long, value_name = "SIZE|auto", default_value = "auto", value_parser = size_or_auto)]
    pub(crate) cache_size: Size,

    /// What answers queries; auto takes a graphics card if there is one and the build has the feature
    #[arg(long, default_value = "auto", ignore_case = true, value_parser = engine::parser())]
    pub(crate) engine: Engine,

    /// Threads that answer queries [default: one for each core]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u16).range(1..=1024))]
    pub(crate) threads: Option<u16>,

    /// Let those threads move between cores, which is faster beside other busy programs
    #[arg(long)]
    pub(crate) unpinned: bool,

    /// Names to keep fresh, most popular first: one a line, or a ranking as CSV; repeatable
    #[arg(long, value_name = "FILE|URL")]
    pub(crate) names: Vec<Source>,

    /// A list that keeps itself current: the hosts of the pages that people open, in a country or all
    #[arg(long, value_name = "web[:COUNTRY]")]
    preset: Option<Preset>,

    /// The most names to take from all lists [default: all, or with --preset what --query-rate keeps fresh]
    #[arg(long, value_name = "N")]
    top: Option<NonZeroUsize>,

    /// Whether a listed example.com brings www.example.com with it
    #[arg(long, value_name = "WHEN", default_value = "auto", ignore_case = true)]
    pub(crate) www: Www,

    /// The shortest lifetime given to a listed name
    #[arg(long, value_name = "TIME", default_value = "60s", value_parser = min_ttl)]
    pub(crate) min_ttl: u32,

    /// Let an answer live for a tenth of the time that it has stayed the same, up to this
    #[arg(long, value_name = "TIME", default_value = "0", value_parser = min_ttl)]
    pub(crate) stretch: u32,

    /// The most queries a second to name servers, all together
    #[arg(long, value_name = "N", default_value = "10000")]
    pub(crate) query_rate: NonZeroU32,

    /// Look names up through this resolver, and validate its answers; repeatable
    #[arg(long, value_name = "ADDR:PORT")]
    pub(crate) upstream: Vec<SocketAddr>,

    /// Learn the names that three clients of another resolver ask for, from its dnstap at this socket
    #[arg(long, value_name = "SOCKET")]
    pub(crate) dnstap: Option<PathBuf>,

    /// A master file whose records, glue too, are served for as long as this runs; repeatable
    #[arg(long, value_name = "[ORIGIN=]FILE")]
    pub(crate) zone: Vec<PathBuf>,

    /// How many of the listed names go out as the hot list; auto is none of a list under 1,000,
    /// and else as many as fit a proxy's default budget
    #[arg(long, value_name = "N|auto", default_value = "auto")]
    pub(crate) hot: pdns_serve::HotSize,

    /// A NATS server with JetStream, shared by the nodes
    #[arg(long, value_name = "URL")]
    pub(crate) cluster: Option<String>,
}

/// A size, or `None` for `auto`.
#[derive(Clone, Copy)]
pub(crate) struct Size(pub(crate) Option<u64>);

impl CacheFlags {
    pub(super) fn sources(&self) -> Vec<Source> {
        let preset = self.preset.iter().flat_map(Preset::sources);
        self.names.iter().cloned().chain(preset).collect()
    }

    pub(super) fn top(&self) -> usize {
        let affordable = || fit::affordable(self.query_rate.get(), self.min_ttl);
        let top = self.top.map(NonZeroUsize::get);
        (top.or(self.preset.as_ref().map(|_| affordable()))).unwrap_or(usize::MAX)
    }
}

#[derive(clap::Args)]
#[command(next_help_heading = "Clients")]
pub(crate) struct ClientFlags {
    /// Serve only the holders of these access tokens, one a line; read again on SIGHUP
    #[arg(long, global = true, value_name = "FILE")]
    pub(crate) tokens: Option<PathBuf>,

    /// A load balancer, which must send the PROXY protocol's header; repeatable
    #[arg(long, value_name = "PREFIX", value_parser = values::network)]
    pub(crate) proxy_from: Vec<IpNet>,

    /// Serve HTTP without TLS here, behind a web server; repeatable
    #[arg(long, value_name = "ADDR:PORT")]
    pub(crate) listen_plain: Vec<SocketAddr>,

    /// A web server whose X-Forwarded-For names the client; repeatable [default: with --listen-plain, loopback]
    #[arg(long, value_name = "PREFIX", value_parser = values::network)]
    pub(crate) reverse_proxy: Vec<IpNet>,

    /// The most open connections
    #[arg(long, value_name = "N", default_value = "10000")]
    pub(crate) max_connections: NonZeroUsize,

    /// The most open connections from one address
    #[arg(long, value_name = "N", default_value = "512")]
    pub(crate) connections_per_address: NonZeroUsize,

    /// The most queries that may wait; beyond each user's first, no more than two seconds' work
    #[arg(long, value_name = "N", default_value = "512")]
    pub(crate) max_waiting: NonZeroU32,

    /// The most key uploads from one address in an hour
    #[arg(long, value_name = "N", default_value = "600")]
    pub(crate) keys_per_hour: NonZeroU32,

    /// The most memory for the unpacked keys of the latest clients
    #[arg(long, value_name = "SIZE", default_value = "256MiB", value_parser = key_memory)]
    pub(crate) key_memory: u64,

    /// The most disk for clients' keys, of 1.5 MB or less each; 0 keeps them in memory only
    #[arg(long, value_name = "SIZE", default_value = "8GiB", value_parser = values::size)]
    pub(crate) key_disk: u64,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Pushes")]
pub(crate) struct PushFlags {
    /// The most pushes a second from one address that serves the names' zones
    #[arg(long, value_name = "N", default_value_t = 100)]
    pub(crate) push_rate: u32,

    /// The most names a minute from any other address
    #[arg(long, value_name = "N", default_value_t = 60)]
    pub(crate) stranger_rate: u32,

    /// A sender that neither rate applies to, such as your own ODoH target; repeatable
    #[arg(long, value_name = "PREFIX", value_parser = values::network)]
    pub(crate) trusted_sender: Vec<IpNet>,

    /// The most names to keep fresh because senders have reported them twice; 0 for none
    #[arg(long, value_name = "N", default_value_t = 100_000, value_parser = clap::value_parser!(u32).range(..=1_000_000))]
    pub(crate) learn: u32,

    /// Ask senders to delay pushes this long on average; a quiet resolver needs longer
    #[arg(long, value_name = "TIME", default_value = "0s", value_parser = push_delay)]
    pub(crate) push_delay: Duration,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub(crate) enum Www {
    /// In a list that is nine tenths registrable domains, as Tranco, Majestic and Radar are
    Auto,
    Always,
    Never,
}

impl Www {
    /// `None` leaves it to each list.
    pub(super) fn choice(self) -> Option<bool> {
        (self != Self::Auto).then_some(self == Self::Always)
    }
}

#[derive(clap::Args)]
pub(crate) struct SetupArgs {
    /// Check the name and the ports, show the configuration, and change nothing
    #[arg(long)]
    pub(super) dry_run: bool,

    #[command(flatten)]
    pub(super) invitation: Invitation,
}

#[derive(clap::Args)]
pub(crate) struct BenchArgs {
    /// The one size to measure [default: several, or with --json 64MiB]
    #[arg(long, value_name = "SIZE", value_parser = cache_size)]
    pub(crate) cache_size: Option<u64>,

    /// What to measure; auto is what the server would take, or with --threads or --kernel the processor
    #[arg(long, default_value = "auto", ignore_case = true, value_parser = engine::parser())]
    pub(crate) engine: Engine,

    /// Threads that answer queries [default: one for each core]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u16).range(1..=1024))]
    pub(crate) threads: Option<u16>,

    /// Queries that wait together [default: a full batch for the table's rate, or with --json 1]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u8).range(1..=64))]
    pub(crate) batch: Option<u8>,

    /// avx512, avx2, neon or portable [default: the fastest that this processor runs]
    #[arg(long, value_name = "NAME", value_parser = kernel)]
    pub(crate) kernel: Option<Kernel>,

    /// Print one JSON object instead of a table
    #[arg(long)]
    pub(crate) json: bool,
}

fn kernel(name: &str) -> Result<Kernel, String> {
    let kernels = Kernel::available();
    let found = kernels
        .iter()
        .find(|kernel| kernel.to_string().eq_ignore_ascii_case(name));
    found.copied().ok_or_else(|| {
        let names: Vec<_> = kernels.iter().map(Kernel::to_string).collect();
        format!("this processor runs {}", names.join(", "))
    })
}

fn size_or_auto(text: &str) -> Result<Size, String> {
    let is_fixed = !text.trim().eq_ignore_ascii_case("auto");
    is_fixed.then(|| cache_size(text)).transpose().map(Size)
}

fn cache_size(text: &str) -> Result<u64, String> {
    let size = values::size(text)?;
    if size < 1 << 20 {
        return Err("the least is 1MiB".into());
    }
    pdns_pir::Shape::for_capacity(size)
        .map(|_| size)
        .map_err(|error| error.to_string())
}

fn key_memory(text: &str) -> Result<u64, &'static str> {
    Some(values::size(text)?)
        .filter(|&size| size >= 16 << 20)
        .ok_or("the least is 16MiB")
}

fn min_ttl(text: &str) -> Result<u32, &'static str> {
    let seconds = u32::try_from(values::duration(text)?.as_secs()).ok();
    seconds
        .filter(|&seconds| seconds <= Entry::MAX_LIFETIME)
        .ok_or("the most is a day")
}

fn push_delay(text: &str) -> Result<Duration, &'static str> {
    Some(values::duration(text)?)
        .filter(|&delay| delay <= Manifest::MAX_PUSH_DELAY)
        .ok_or("the most is ten minutes")
}
