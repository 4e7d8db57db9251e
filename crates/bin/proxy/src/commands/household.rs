//! The commands for the user's own rules, lists and devices.

use std::fmt::Write;
use std::path::absolute;

use anyhow::{Context, Result, ensure};
use pdns_daemon::Source;
use pdns_lists::block::Purpose;

use super::args::{Args, DeviceCommand, ListCommand, ListUse, OwnRule, PROGRAM};
use super::control::{Request, ask};
use super::output::print;
use super::report::describe_list;
use crate::observe::Status;
use crate::roster::Roster;
use crate::rules::{Account, Change, Edit, Role, Standing, whole_text};
use crate::site::without_front;
use crate::text::{counted, host_text};

pub(super) async fn rule(args: &Args, rule: &OwnRule, role: Role) -> Result<()> {
    let device = rule.on.clone();
    let Some(host) = &rule.name else {
        let names: Vec<String> = ask(args, Request::OwnRules(role, device)).await?;
        return print(String::from_iter(names.into_iter().map(|name| name + "\n")));
    };
    let (name, site) = (host_text(host), without_front(host));
    if rule.remove {
        return edit(args, Edit::RemoveRule { name, role, device }).await;
    }
    edit(args, Edit::SetRule { name, role, device }).await?;
    match site == *host {
        true => Ok(()),
        false => print(format_args!(
            "That is only a part of the site. For all of it, give {}.\n",
            host_text(&site)
        )),
    }
}

pub(super) async fn list(args: &Args, command: Option<&ListCommand>) -> Result<()> {
    let Some(command) = command.cloned() else {
        let status: Status = ask(args, Request::Status).await?;
        let lines = status.lists.iter().map(describe_list);
        return print(String::from_iter(
            lines.map(|(verb, text)| format!("{verb}  {text}\n")),
        ));
    };
    let pause = |source, is_paused| {
        let source = for_proxy(source)?;
        anyhow::Ok(Edit::PauseList { source, is_paused })
    };
    let change = match command {
        ListCommand::Add { source, r#use, on } => Edit::AddList {
            source: for_proxy(source)?,
            purpose: match r#use {
                ListUse::Block => Purpose::Block,
                ListUse::BlockDomains => Purpose::BlockDomains,
                ListUse::Allow => Purpose::Allow,
            },
            device: on,
        },
        ListCommand::Remove { source, on } => Edit::RemoveList {
            source: for_proxy(source)?,
            device: on,
        },
        ListCommand::Pause { source } => pause(source, true)?,
        ListCommand::Resume { source } => pause(source, false)?,
    };
    edit(args, change).await
}

pub(super) async fn device(args: &Args, command: Option<&DeviceCommand>) -> Result<()> {
    let change = match command.cloned() {
        None => return print(ask::<String>(args, Request::Devices).await?),
        Some(DeviceCommand::Add { name, addresses }) => Edit::AddDevice { name, addresses },
        Some(DeviceCommand::Change { name, rename, at }) => Edit::ChangeDevice {
            device: name,
            name: rename,
            addresses: Some(at).filter(|it| !it.is_empty()),
        },
        Some(DeviceCommand::Remove { name }) => Edit::RemoveDevice { device: name },
        Some(DeviceCommand::Away { name, withdraw, .. }) if withdraw => Edit::SetAway {
            device: name,
            secret: None,
        },
        Some(DeviceCommand::Away { name, new, .. }) => {
            return print(ask::<String>(args, Request::Away { name, new }).await? + "\n");
        }
    };
    edit(args, change).await
}

/// What `device` prints.
pub(super) fn describe_devices(roster: &Roster<'_>) -> Result<String> {
    let mut text = String::new();
    for (member, sighting) in &roster.named {
        let mut facts = member.address_texts();
        facts.push(counted(member.own.share.rules.len() as u64, "rule"));
        facts.extend(member.own.secret.map(|_| "an address for away".into()));
        facts.extend(sighting.map(|it| it.to_string()));
        writeln!(text, "{}: {}", member.name, facts.join(", "))?;
    }
    for (address, sighting) in &roster.unnamed {
        writeln!(text, "{address}: no name, {sighting}")?;
    }
    Ok(text)
}

async fn edit(args: &Args, edit: Edit) -> Result<()> {
    let account: Account = ask(args, Request::Change(Change::Edit(edit))).await?;
    let lines = [account.headline].into_iter().chain(account.notes);
    print(String::from_iter(lines.map(|line| line + "\n")))?;
    ensure!(
        account.standing != Standing::Failed,
        "the list is not in force; check its URL, or take it back with `{PROGRAM} list remove`"
    );
    Ok(())
}

/// The proxy has another working folder.
fn for_proxy(source: Source) -> Result<String> {
    let Source::File(path) = &source else {
        return Ok(whole_text(&source));
    };
    let path = absolute(path)?.into_os_string().into_string();
    path.ok()
        .context("the file's path is not Unicode; rename it")
}
