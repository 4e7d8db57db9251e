//! What `query` and `status` show, as text and as JSON.

use std::fmt;
use std::time::Duration;

use bytesize::ByteSize;
use hickory_proto::rr::RecordType;
use pdns_dns::text::record_to_text;
use serde::{Deserialize, Serialize};

use crate::front::{Outward, Status};
use crate::miss::RelayStatus;
use crate::observe::{Outages, ServerStatus};
use crate::outcome::{Outcome, Route};
use crate::text::{code_text, counted, roughly};

#[derive(Serialize, Deserialize)]
pub(super) struct Lookup {
    rcode: String,
    answers: Vec<String>,
    route: Route,
    milliseconds: f64,
    validated: bool,
    pub(super) failed: bool,
    error: Option<String>,
    detail: Option<String>,
    seen_by: String,
}

impl Lookup {
    pub(super) fn new(outcome: Outcome, kind: RecordType, elapsed: Duration) -> Self {
        let failed = outcome.verdict.is_failure();
        let response = outcome.verdict.records().filter(|_| !failed);
        let records = response.iter().flat_map(|response| &response.answers);
        Self {
            rcode: code_text(outcome.verdict.code()).into(),
            answers: records
                .filter(|record| {
                    record.record_type() != RecordType::RRSIG || kind == RecordType::RRSIG
                })
                .map(record_to_text)
                .collect(),
            route: outcome.route,
            milliseconds: (elapsed.as_secs_f64() * 1e4).round() / 10.0,
            validated: response.is_some_and(|response| response.authentic_data),
            failed,
            error: outcome.note().map(|note| note.text.into_owned()),
            detail: outcome
                .verdict
                .block()
                .map(ToString::to_string)
                .or(outcome.detail),
            seen_by: outcome.route.seen_by().into(),
        }
    }
}

impl fmt::Display for Lookup {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.answers.iter().try_for_each(|it| writeln!(f, "{it}"))?;
        let validated = self.validated.then_some(", validated by DNSSEC");
        writeln!(f, "result   {}{}", self.rcode, validated.unwrap_or(""))?;
        for line in self.error.iter().chain(&self.detail) {
            writeln!(f, "         {line}")?;
        }
        let (route, milliseconds) = (self.route.label(), self.milliseconds);
        writeln!(f, "route    {route}, {milliseconds} ms")?;
        writeln!(f, "seen by  {}", self.seen_by)
    }
}

impl fmt::Display for Status {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let time = |seconds| humantime::format_duration(Duration::from_secs(seconds));
        writeln!(f, "running   for {}", time(self.uptime_seconds))?;
        for ServerStatus {
            url,
            error,
            protocol,
        } in &self.servers
        {
            let condition = error.as_deref().unwrap_or("connected");
            let protocol = protocol.map_or(String::new(), |it| format!(", protocol {it}"));
            writeln!(f, "server    {url}: {condition}{protocol}")?;
        }
        for (suffix, server) in &self.forwards {
            writeln!(f, "forward   {suffix} to {server}")?;
        }
        if let Some(RelayStatus {
            relays,
            servers,
            working_pairs,
            download_error,
        }) = &self.relays
        {
            writeln!(
                f,
                "relays    {working_pairs} working pairs, from {relays} relays and {servers} servers"
            )?;
            if let Some(error) = download_error {
                writeln!(
                    f,
                    "          the last download of the directory failed: {error}"
                )?;
            }
        }
        let Outward {
            names,
            private,
            relayed,
            exposed,
        } = self.outward;
        writeln!(
            f,
            "private   {private} of {names} names that could have left the house: seen by nobody"
        )?;
        writeln!(
            f,
            "relayed   {relayed}: seen by a server, but without your address"
        )?;
        writeln!(f, "exposed   {exposed}: seen with your address")?;
        let (blocked, local, forwarded) =
            (self.blocked_names, self.local_names, self.forwarded_names);
        writeln!(
            f,
            "others    {blocked} blocked, {local} answered here, {forwarded} forwarded"
        )?;
        writeln!(
            f,
            "lookups   {}, of which {} failed",
            self.lookups(),
            self.failures
        )?;
        for route in &self.routes {
            let (label, count, mean) =
                (route.route.label(), route.lookups, route.mean_milliseconds);
            writeln!(
                f,
                "          {label:<10}{count:>8}, {mean:.1} ms on average"
            )?;
        }
        let (hits, entries) = (self.cache_hits, self.cache_entries);
        writeln!(
            f,
            "cache     {hits} more queries answered, from {entries} entries"
        )?;
        writeln!(f, "hot list  {} names", self.hot_names)?;
        let traffic = ByteSize(self.resolver_bytes);
        writeln!(f, "traffic   {traffic} to and from the resolvers")?;
        for list in &self.lists {
            let role = if list.allows { "allow" } else { "block" };
            let (rules, skipped) = (
                counted(list.rules as u64, "rule"),
                counted(list.skipped as u64, "line"),
            );
            let age = list
                .age_seconds
                .map(|age| roughly(Duration::from_secs(age)));
            let age = age.map_or(String::new(), |age| format!(", {age} old"));
            writeln!(
                f,
                "{role}     {}: {rules}, {skipped} skipped{age}",
                list.source
            )?;
        }
        if self.own_rules > 0 {
            writeln!(f, "your own  {}", counted(self.own_rules as u64, "rule"))?;
        }
        if let Some(left) = self.paused_seconds {
            writeln!(f, "paused    nothing is blocked for {} more", time(left))?;
        }
        if let Some(advice) = self.refused.advice() {
            writeln!(f, "refused   {advice}")?;
        }
        if let Outages { count, names, .. } = self.outages
            && count > 0
        {
            let ago = self.outages.seconds_since_last.map(time);
            let end = ago.map_or("goes on".into(), |ago| format!("ended {ago} ago"));
            let all = time(self.outages.seconds);
            let cost = format!("for {all} in all, which cost {names} names");
            writeln!(f, "outages   {count}, {cost}; the last {end}")?;
        }
        self.problems
            .iter()
            .try_for_each(|problem| writeln!(f, "PROBLEM   {problem}"))
    }
}
