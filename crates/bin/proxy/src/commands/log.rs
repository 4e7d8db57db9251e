//! The `log` command: the running proxy gives its records a page at a time, and they are printed.

use std::collections::HashSet;
use std::fmt;
use std::net::IpAddr;
use std::time::Duration;

use anyhow::{Result, ensure};
use pdns_dns::text::type_to_text;
use serde::{Deserialize, Serialize};
use tokio::time::sleep;

use super::args::{Args, LogFlags};
use super::control::{Request, ask};
use super::output::is_read;
use crate::observe::{Filter, Log, Record, Served};
use crate::outcome::{Block, Detour, Route};
use crate::rules::Ruleset;
use crate::text::code_text;

/// So many of the longest rows fit one reply of the control socket.
const PAGE_ROWS: usize = 100;
const FOLLOW_INTERVAL: Duration = Duration::from_millis(250);
/// Beyond so many, `--missed --follow` may print a name again.
const MAX_REMEMBERED: usize = 1_000_000;

#[derive(Serialize, Deserialize)]
pub(super) struct Page {
    rows: Vec<Row>,
    /// The number of the first record that was not looked at, and the one that the next will get.
    next: u64,
    end: u64,
}

#[derive(Serialize, Deserialize)]
struct Row {
    time: String,
    name: String,
    r#type: String,
    client: IpAddr,
    device: Option<String>,
    route: Route,
    rcode: String,
    blocked: Option<Block>,
    cause: Option<Detour>,
    cached: bool,
    late: bool,
}

pub(super) fn page(log: &Log, rules: &Ruleset, first: u64, filter: Filter) -> Result<Page> {
    ensure!(
        log.capacity() > 0,
        "the query log is off; add `query-log = 10000` to the configuration, and run `pdns-proxy reload`"
    );
    let end = log.numbers().end;
    let mut records = log.read(first..end).filter(|(_, it)| it.summary.is(filter));
    let row = |(_, record): (_, Record)| Row {
        time: humantime::format_rfc3339_seconds(record.time).to_string(),
        name: record.summary.name.to_string(),
        r#type: type_to_text(record.summary.kind),
        client: record.client.address,
        device: rules.device_name(record.client).map(Into::into),
        route: record.summary.route,
        rcode: code_text(record.summary.code).into(),
        blocked: record.summary.block.as_deref().cloned(),
        cause: record.summary.detour,
        cached: record.served == Served::Cached,
        late: record.served == Served::Late,
    };
    let rows = records.by_ref().take(PAGE_ROWS).map(row).collect();
    let next = records.next().map_or(end, |(number, _)| number);
    Ok(Page { rows, next, end })
}

pub(super) async fn run(args: &Args, flags: &LogFlags) -> Result<()> {
    let filter = match (flags.blocked, flags.missed) {
        (true, _) => Filter::Blocked,
        (_, true) => Filter::Missed,
        _ => Filter::All,
    };
    let (mut first, mut last, mut printed) = (0, None, HashSet::new());
    loop {
        let Page { rows, next, end } = ask(args, Request::Log(first, filter)).await?;
        let mut text = String::new();
        for row in rows {
            match (flags.json, flags.missed) {
                (true, _) => text += &(serde_json::to_string(&row)? + "\n"),
                (_, true) if printed.insert(row.name.clone()) => text += &(row.name + "\n"),
                (_, true) => {}
                _ => text += &format!("{row}\n"),
            }
        }
        // A busy proxy's log has no end but the one that it had at first.
        let is_done = next >= *last.get_or_insert(end) && !flags.follow;
        if !is_read(text)? || is_done {
            return Ok(());
        }
        if printed.len() > MAX_REMEMBERED {
            printed.clear();
        }
        if next == end {
            sleep(FOLLOW_INTERVAL).await;
        }
        first = next;
    }
}

impl fmt::Display for Row {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (time, name, kind, rcode) = (&self.time, &self.name, &self.r#type, &self.rcode);
        let who = self.device.clone().unwrap_or(self.client.to_string());
        let route = self.route.label();
        write!(
            f,
            "{time}  {who:<15} {route:<9} {rcode:<8} {kind:<5} {name}"
        )?;
        let marks = [(self.cached, "cached"), (self.late, "late")];
        for (_, mark) in marks.iter().filter(|(applies, _)| *applies) {
            write!(f, "  ({mark})")?;
        }
        self.blocked.iter().try_for_each(|it| write!(f, "  {it}"))
    }
}
