//! The subcommands for the user's own rules, lists and devices.

use clap::{Subcommand, ValueEnum};
use hickory_proto::rr::Name;
use pdns_daemon::Source;

use crate::text::rule_name;

#[derive(Clone, clap::Args)]
pub(crate) struct OwnRule {
    /// The name, or a URL that has it. Without one, your rules are listed
    #[arg(value_parser = rule_name)]
    pub(crate) name: Option<Name>,
    /// Only on the device with this name or address
    #[arg(long, value_name = "DEVICE")]
    pub(crate) on: Option<String>,
    /// Take the rule back
    #[arg(long, requires = "name")]
    pub(crate) remove: bool,
}

#[derive(Clone, Subcommand)]
pub(crate) enum ListCommand {
    /// Add a list, beside those of the configuration
    Add {
        /// Its HTTPS URL, or a file that the proxy can read
        #[arg(value_name = "FILE|URL", value_parser = Source::parser())]
        source: Source,
        /// What it is for, as with the flag of the same name
        #[arg(
            long = "as",
            value_name = "USE",
            default_value = "block",
            ignore_case = true
        )]
        r#use: ListUse,
        /// Only on the device with this name or address
        #[arg(long, value_name = "DEVICE")]
        on: Option<String>,
    },
    /// Take back what `list add` or the dashboard added
    Remove {
        /// The list
        #[arg(value_name = "FILE|URL", value_parser = Source::parser())]
        source: Source,
        /// Only from the device with this name or address
        #[arg(long, value_name = "DEVICE")]
        on: Option<String>,
    },
    /// Set a list aside for every device until it is resumed, even one of the configuration
    Pause {
        /// The list
        #[arg(value_name = "FILE|URL", value_parser = Source::parser())]
        source: Source,
    },
    /// Put a paused list in force again
    Resume {
        /// The list
        #[arg(value_name = "FILE|URL", value_parser = Source::parser())]
        source: Source,
    },
}

#[derive(Clone, Copy, ValueEnum)]
pub(crate) enum ListUse {
    Block,
    BlockDomains,
    Allow,
}

#[derive(Clone, Subcommand)]
pub(crate) enum DeviceCommand {
    /// Name a device, or give one more addresses
    Add {
        /// Its name
        name: String,
        /// Its addresses or prefixes at home
        #[arg(value_name = "ADDR")]
        addresses: Vec<String>,
    },
    /// Rename a device, or replace its addresses
    #[command(group = clap::ArgGroup::new("what").required(true).multiple(true))]
    Change {
        /// Its name now
        name: String,
        /// Its new name
        #[arg(long, value_name = "NAME", group = "what")]
        rename: Option<String>,
        /// Its address or prefix at home; repeatable
        #[arg(long, value_name = "ADDR", group = "what")]
        at: Vec<String>,
    },
    /// Remove a device, with its rules, its lists and its address for away from home
    Remove {
        /// Its name
        name: String,
    },
    /// Print a device's secret DoH address at --listen-away, and make one if it has none
    Away {
        /// Its name
        name: String,
        /// Make a new address, and withdraw the old one
        #[arg(long, conflicts_with = "withdraw")]
        new: bool,
        /// Withdraw the address
        #[arg(long)]
        withdraw: bool,
    },
}
