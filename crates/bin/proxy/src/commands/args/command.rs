//! The subcommands.

use std::net::{IpAddr, SocketAddr};
use std::path::PathBuf;
use std::time::Duration;

use clap::Subcommand;
use hickory_proto::rr::{Name, RecordType};
use pdns_daemon::values;
use pdns_dns::text::parse_name;

use super::household::{DeviceCommand, ListCommand, OwnRule};
use super::parse::{forward, name_server, record_type};
use crate::text::Subject;

#[derive(Clone, Subcommand)]
pub(crate) enum Command {
    /// Look one name up, and show the answer, its route, and who could see what
    ///
    /// Without --server it asks the running proxy.
    Query {
        /// A name, a URL whose host is meant, or an address to look up in reverse
        #[arg(value_parser = Subject::parse)]
        name: Subject,
        /// The record type [default: A, or PTR for an address]
        #[arg(value_name = "TYPE", value_parser = record_type)]
        kind: Option<RecordType>,
        /// Apply the lists of the device that has this address
        #[arg(long, value_name = "ADDR", default_value = "127.0.0.1")]
        from: IpAddr,
        /// Print one JSON object
        #[arg(long)]
        json: bool,
    },
    /// Show how the running proxy is doing; fails if lookups are not private
    Status {
        /// Print one JSON object
        #[arg(long)]
        json: bool,
    },
    /// Make the running proxy forget one name, or all
    Flush {
        /// The name
        #[arg(value_parser = Subject::parse)]
        name: Option<Subject>,
    },
    /// Let a name and all below it through, whatever the lists say
    Allow(OwnRule),
    /// Block a name and all below it, whatever the lists say
    Block(OwnRule),
    /// Show the lists and whom each applies to, or add, pause or remove one
    List {
        #[command(subcommand)]
        command: Option<ListCommand>,
    },
    /// Show the devices, or name one, or give it an address for away from home
    Device {
        #[command(subcommand)]
        command: Option<DeviceCommand>,
    },
    /// Block nothing for a while
    Pause {
        /// How long, at most a week
        #[arg(value_name = "TIME", default_value = "5m", value_parser = values::duration)]
        duration: Duration,
        /// End the pause now
        #[arg(long, conflicts_with = "duration")]
        end: bool,
    },
    /// Read the configuration, the hosts files and the lists again, and download those with a URL
    Reload,
    /// Show the last queries, if the proxy runs with --query-log
    Log(LogFlags),
    /// Print the dashboard's address, with its token
    Dashboard {
        /// Make a new token, and so lock out whoever has the old address
        #[arg(long)]
        new_token: bool,
    },
    /// Change where the running proxy forwards, as from a VPN's hook
    #[command(subcommand)]
    Forward(ForwardCommand),
    /// Use the network's own resolver for a few minutes, to log in to a hotspot
    Portal {
        /// The network's resolver [default: the one from DHCP, or the gateway]
        #[arg(value_name = "ADDR[:PORT]", value_parser = name_server)]
        resolver: Option<SocketAddr>,
        /// How long, at most an hour
        #[arg(long = "for", value_name = "TIME", default_value = "5m", value_parser = values::duration)]
        duration: Duration,
        /// End it now
        #[arg(long, conflicts_with = "resolver")]
        end: bool,
    },
    /// Find what is wrong, and say what to do
    ///
    /// Without --server it examines the running proxy.
    Doctor,
    /// Try an operator's link, and write a configuration or make this the machine's resolver
    ///
    /// The configuration also holds the other flags given.
    Setup(Setup),
}

#[derive(Clone, clap::Args)]
pub(crate) struct Setup {
    /// The pdns:// link. Without it, it is asked for, which keeps its token out of sudo's log
    pub(crate) link: Option<String>,
    /// Write the configuration here, and the token beside it
    #[arg(long, value_name = "FILE", conflicts_with = "system")]
    pub(crate) write: Option<PathBuf>,
    /// Install the service, start it at boot, and point the machine at it
    #[arg(long)]
    pub(crate) system: bool,
    /// Put back all that --system has changed
    #[arg(long, conflicts_with = "write")]
    pub(crate) undo: bool,
    /// Print each step, and change nothing
    #[arg(long)]
    pub(crate) dry_run: bool,
}

#[derive(Clone, Subcommand)]
pub(crate) enum ForwardCommand {
    /// Forward a suffix until it is removed or the proxy stops
    Add {
        /// The suffix and its server; give several for several servers
        #[arg(required = true, value_name = "SUFFIX=ADDR[:PORT]", value_parser = forward)]
        rules: Vec<(Name, SocketAddr)>,
    },
    /// Take back what `forward add` did for a suffix
    Remove {
        /// The suffix
        #[arg(value_parser = parse_name)]
        suffix: Name,
    },
}

#[derive(Clone, clap::Args)]
pub(crate) struct LogFlags {
    /// Print one JSON object a line
    #[arg(long)]
    pub(crate) json: bool,
    /// Only the queries that were blocked
    #[arg(long, conflicts_with = "missed")]
    pub(crate) blocked: bool,
    /// Only the names that the resolver lacked, each once, as a list for its operator
    #[arg(long)]
    pub(crate) missed: bool,
    /// Go on with new queries as they come
    #[arg(long)]
    pub(crate) follow: bool,
}
