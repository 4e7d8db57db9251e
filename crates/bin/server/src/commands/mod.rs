//! The command line, and the wiring of the other rooms, none of which sees a flag.

mod args;
mod bench;
mod control;
mod crawl;
mod doctor;
mod engine;
mod entry;
mod examine;
mod fit;
mod invitation;
mod invite;
mod settings;
mod setup;
mod start;
mod status;

use std::io::Write;

use anyhow::{Result, ensure};

use self::args::{Args, Command, PROGRAM};

/// Runs the program with the process's arguments.
pub fn main() -> std::process::ExitCode {
    let args: Args = pdns_daemon::parse();
    pdns_daemon::run(&args.flags, async {
        let state = || args.flags.running_state(PROGRAM);
        match &args.command {
            Some(Command::Crawl(crawl)) => crawl.run(&args.flags, PROGRAM).await,
            // A check must make no token and change nothing.
            Some(Command::Invite(_) | Command::Entry(_) | Command::Setup(_))
                if args.flags.check_config =>
            {
                start::run(&args).await
            }
            Some(Command::Setup(request)) => request.run(&args).await,
            Some(Command::Doctor) => doctor::run(&args, &state()?).await,
            Some(Command::Bench(bench)) => bench::run(bench),
            Some(Command::Entry(request)) => {
                print(&control::ask(&state()?, &request.to_line()).await?)
            }
            Some(Command::Invite(request)) => print(&invite::run(request, &args, &state()?).await?),
            Some(Command::Status { json }) => {
                let status = control::status(&state()?).await?;
                match json {
                    true => print(&(serde_json::to_string(&status)? + "\n"))?,
                    false => print(&status.to_string())?,
                }
                ensure!(status.problems.is_empty(), "{}", status.problems.join("; "));
                Ok(())
            }
            None => start::run(&args).await,
        }
    })
}

fn print(text: &str) -> Result<()> {
    Ok(std::io::stdout().write_all(text.as_bytes())?)
}
