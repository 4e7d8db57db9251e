//! The program's commands, and the command line that only they see.

mod args;
mod control;
mod doctor;
mod examine;
mod household;
mod log;
mod output;
mod probe;
mod query;
mod reload;
mod report;
mod running;
mod serve;
mod settings;
mod setup;

use std::iter::once_with;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use hickory_proto::rr::RecordType;
use pdns_dns::text::name_to_text;

use self::args::{Args, Command, DEFAULT_LISTEN, ForwardCommand, PROGRAM};
use self::control::{Request, ask};
use self::output::{print, show};
use crate::machine;
use crate::observe::Status;
use crate::rules::{Account, Change, Forward, Role, is_outside, reaches};
use crate::text::Subject;

/// Runs the program.
pub fn main() -> ExitCode {
    let args: Args = pdns_daemon::parse();
    pdns_daemon::run(&args.flags, run(&args))
}

async fn run(args: &Args) -> Result<()> {
    let Some(command) = args.command.as_ref().filter(|_| !args.flags.check_config) else {
        return serve::run(args).await;
    };
    match command {
        Command::Query {
            name,
            kind,
            from,
            json,
        } => {
            let kind = kind.unwrap_or(match name {
                Subject::Name(_) => RecordType::A,
                Subject::Address(_) => RecordType::PTR,
            });
            let lookup = query::run(args, &name.to_name(), kind, *from).await?;
            show(&lookup, *json)?;
            ensure!(!lookup.failed, "the lookup failed");
            Ok(())
        }
        Command::Doctor => doctor::run(args).await,
        Command::Setup(request) => setup::run(args, request).await,
        Command::Status { json } => {
            let mut status: Status = ask(args, Request::Status).await?;
            status.problems.extend(doctor::bypasses(args).await?);
            show(&status, *json)?;
            ensure!(status.problems.is_empty(), "{}", status.problems.join("; "));
            Ok(())
        }
        Command::Flush { name } => {
            let name = name.as_ref().map(|it| name_to_text(&it.to_name()));
            ask(args, Request::Flush { name }).await
        }
        Command::Allow(rule) => household::rule(args, rule, Role::Allow).await,
        Command::Block(rule) => household::rule(args, rule, Role::Block).await,
        Command::List { command } => household::list(args, command.as_ref()).await,
        Command::Device { command } => household::device(args, command.as_ref()).await,
        Command::Pause { end: true, .. } => pause(args, None).await,
        &Command::Pause { duration, .. } => {
            pause(args, Some(duration)).await?;
            let duration = humantime::format_duration(duration);
            print(format_args!(
                "Nothing is blocked for {duration}, or until you run: {PROGRAM} pause --end\n"
            ))
        }
        Command::Reload => {
            ask::<()>(args, Request::Reload).await?;
            print("The configuration, the hosts files and the lists are reloaded.\n")
        }
        Command::Log(flags) => log::run(args, flags).await,
        &Command::Dashboard { new_token } => {
            let request = Request::Dashboard { new_token };
            let (url, advice): (String, Option<String>) = ask(args, request).await?;
            print(url + "\n")?;
            advice.inspect(|advice| eprintln!("{advice}"));
            Ok(())
        }
        Command::Forward(ForwardCommand::Add { rules }) => {
            let as_text = |(suffix, server): &(_, _)| (name_to_text(suffix), *server);
            let rules = rules.iter().map(as_text).collect();
            ask(args, Request::Forward(Forward::Add(rules))).await
        }
        Command::Forward(ForwardCommand::Remove { suffix }) => {
            let change = Forward::Remove(name_to_text(suffix));
            ask(args, Request::Forward(change)).await
        }
        Command::Portal { end: true, .. } => ask(args, Request::EndPortal).await,
        &Command::Portal {
            resolver, duration, ..
        } => {
            let own = args.flags.listen_or(DEFAULT_LISTEN);
            let mut announced = once_with(machine::network_resolvers).flatten();
            let resolver = resolver.or_else(|| announced.find(|&it| is_outside(it, &own)));
            let lack =
                "cannot find the network's resolver; give its address: pdns-proxy portal ADDR";
            let resolver = resolver.context(lack)?;
            ensure!(
                !reaches(resolver, &own),
                "{resolver} is the proxy's own address; give the network's resolver"
            );
            ask::<()>(args, Request::BeginPortal { resolver, duration }).await?;
            let duration = humantime::format_duration(duration);
            print(format_args!(
                "For {duration}, {resolver} answers and sees every name. Log in, then run: {PROGRAM} portal --end\n"
            ))
        }
    }
}

async fn pause(args: &Args, time: Option<Duration>) -> Result<()> {
    let request = Request::Change(Change::Pause(time));
    ask::<Account>(args, request).await.map(drop)
}
