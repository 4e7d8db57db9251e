//! What every PDNS program needs around its work. This crate is internal to PDNS: its API may
//! change in any release.
//!
//! ```no_run
//! use pdns_daemon::{Flags, Starting};
//!
//! #[derive(clap::Parser)]
//! struct Args {
//!     #[command(flatten)]
//!     flags: Flags,
//! }
//!
//! fn main() -> std::process::ExitCode {
//!     let args: Args = pdns_daemon::parse();
//!     pdns_daemon::run(&args.flags, async {
//!         let starting = Starting::new()?;
//!         let trust = args.flags.trust()?; // read every file first
//!         if args.flags.check_config {
//!             return pdns_daemon::config_is_valid();
//!         }
//!         let daemon = starting.start(&args.flags)?;
//!         daemon.has_started();
//!         daemon.wait().await
//!     })
//! }
//! ```

mod admin;
mod config;
pub mod control;
mod daemon;
pub mod file;
mod flags;
mod health;
mod hosts;
mod logs;
pub mod os;
mod resolvers;
mod source;
mod state;
mod tasks;
pub mod text;
mod tls;
pub mod values;

pub use config::{Draft, MAX_CONFIG_BYTES, Started, given, parse, try_parse_from};
pub use daemon::{Daemon, STARTING, Starting, config_is_valid, run, start_again};
pub use flags::{Flags, bind};
pub use health::Health;
pub use hosts::Lookup;
pub use resolvers::resolvers;
pub use source::{Source, shown};
pub use state::StateDir;
pub use tasks::{Tasks, in_background};
pub use tls::{Tls, TlsFlags};
