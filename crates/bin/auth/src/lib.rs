//! `pdns-auth` stands before an unchanged authoritative server. It passes queries through, and
//! when a client says that its PDNS resolver lacked the name, pushes the name there a little later.
//!
//! This crate is internal to PDNS: its API may change in any release. `docs/authoritative.md` is
//! the program's manual.

mod args;
mod backend;
mod challenge;
mod delay;
mod edit;
mod evidence;
mod front;
mod ledger;
mod metrics;
mod pusher;
mod serve;
mod wish;

use std::process::ExitCode;

use crate::args::{Args, Command};
pub use crate::delay::Delay;

/// Runs the program with the process's arguments.
pub fn main() -> ExitCode {
    let args: Args = pdns_daemon::parse();
    pdns_daemon::run(&args.flags, async {
        match &args.command {
            Some(_) if args.flags.check_config => {
                anyhow::bail!("--check-config is for the front itself; leave out `evidence`")
            }
            Some(Command::Evidence { files, manifest }) => {
                evidence::check(files, manifest.as_deref())
            }
            None => serve::serve(&args).await,
        }
    })
}

/// One entry point for each parser.
#[cfg(fuzzing)]
pub mod fuzz {
    /// A query or a reply, as far as the front reads it.
    pub fn packet(bytes: &[u8]) {
        if let Some(packet) = pdns_dns::Packet::parse(bytes) {
            let _ = crate::edit::for_backend(&packet);
            let _ = crate::edit::for_client(&packet, None, true);
        }
    }

    /// A file of evidence.
    pub fn evidence(bytes: &[u8]) {
        let _ =
            crate::evidence::Evidence::parse(&String::from_utf8_lossy(bytes)).map(|it| it.judge());
    }
}
