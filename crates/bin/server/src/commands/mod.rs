//! The command line, and the wiring of the other rooms, none of which sees a flag.

mod args;
mod bench;
mod control;
mod crawl;
mod entry;
mod fit;
mod invite;
mod settings;
mod start;
mod status;

use std::io::Write;

use anyhow::{Context, Result};
use pdns_daemon::Tls;

use self::args::{Args, Command, DEFAULT_LISTEN, PROGRAM};
use self::invite::Card;

/// Runs the program with the process's arguments.
pub fn main() -> std::process::ExitCode {
    let args: Args = pdns_daemon::parse();
    pdns_daemon::run(&args.flags, async {
        match &args.command {
            Some(Command::Crawl(crawl)) => crawl.run(&args.flags, PROGRAM).await,
            // A check must make no token and change no entry.
            Some(Command::Invite(_) | Command::Entry(_)) if args.flags.check_config => {
                start::run(&args).await
            }
            Some(Command::Bench(bench)) => bench::run(bench),
            Some(Command::Entry(request)) => ask_and_print(&args, &request.to_line()).await,
            Some(Command::Invite(request)) => print(&invite(&args, request).await?),
            Some(Command::Status { json: false }) => ask_and_print(&args, "status").await,
            Some(Command::Status { json: true }) => ask_and_print(&args, "status json").await,
            None => start::run(&args).await,
        }
    })
}

/// A server that runs knows its own settings best, and must hear of a new token.
async fn invite(args: &Args, request: &invite::Request) -> Result<String> {
    let state = args.flags.running_state(PROGRAM)?;
    let running = control::ask(&state, "card").await;
    let card = match &running {
        Ok(card) => serde_json::from_str(card)?,
        Err(error) => {
            let tls = match args.tls.load()? {
                Some(tls) => tls,
                None => Tls::self_made(&args.flags.open_state(PROGRAM)?, &args.name)?,
            };
            tracing::warn!(
                "the link is made from the flags alone, for a server that is yet to start: {error:#}"
            );
            let (addresses, tokens) = (args.flags.listen_or(DEFAULT_LISTEN), &args.clients.tokens);
            Card::new(&args.name, &addresses, &tls, tokens.as_deref())?
        }
    };
    let link = request.link(&card)?;
    if running.is_ok() && link.token.is_some() {
        let heard = control::ask(&state, "tokens").await;
        heard.context("the token is written, but the server cannot read its file")?;
    }
    Ok(link.to_text() + "\n")
}

async fn ask_and_print(args: &Args, line: &str) -> Result<()> {
    print(&control::ask(&args.flags.running_state(PROGRAM)?, line).await?)
}

fn print(text: &str) -> Result<()> {
    Ok(std::io::stdout().write_all(text.as_bytes())?)
}
