//! `pdns-attested` is a DoT resolver that proves what it runs, the attestation service, and the
//! commands with which people look at such proofs and publish references for them.
//!
//! This crate is internal to PDNS: its API may change in any release. `docs/attestation.md` is the
//! program's manual.

mod args;
mod inspect;
mod publish;
mod resolver;
mod server;
mod service;

use std::io::Write;
use std::process::ExitCode;

use crate::args::{Args, Command};

/// Runs the program with the process's arguments.
pub fn main() -> ExitCode {
    let args: Args = pdns_daemon::parse();
    pdns_daemon::run(&args.flags, async {
        let output = match &args.command {
            Command::Resolver(own) => return resolver::run(&args, own).await,
            Command::Service(own) => return service::run(&args, own).await,
            _ if args.flags.check_config => {
                anyhow::bail!("--check-config is for `resolver` and `service`")
            }
            Command::Inspect(own) => inspect::server(own, &args.flags).await?,
            Command::Verify(own) => inspect::report(own)?,
            Command::Publisher { key } => publish::public_key(key)?,
            Command::Sign(own) => publish::references(own)?,
        };
        Ok(std::io::stdout().write_all(output.as_bytes())?)
    })
}
