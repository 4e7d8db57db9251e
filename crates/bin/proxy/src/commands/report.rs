//! What `query` and `status` show, as text and as JSON.

use std::fmt;
use std::net::IpAddr;
use std::time::{Duration, Instant};

use bytesize::ByteSize;
use hickory_proto::rr::{Name, RecordType};
use jiff::civil::Date;
use pdns_dns::text::record_to_text;
use pdns_lists::block::ListStatus;
use serde::{Deserialize, Serialize};

use crate::observe::{DAYS, Status};
use crate::outcome::Route;
use crate::resolver::Resolver;
use crate::rules::whom;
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
    /// Looks a name up past the cache, as the device at `from` would.
    pub(super) async fn make(
        resolver: &Resolver,
        from: IpAddr,
        name: &Name,
        kind: RecordType,
    ) -> Self {
        let started = Instant::now();
        let outcome = resolver.explain(from, &name.to_lowercase(), kind).await;
        let elapsed = started.elapsed();
        let failed = outcome.verdict.is_failure();
        let response = outcome.verdict.records().filter(|_| !failed);
        let records = response.iter().flat_map(|response| &response.answers);
        let is_shown = |found| found != RecordType::RRSIG || kind == found;
        let records = records.filter(|record| is_shown(record.record_type()));
        let block = outcome.verdict.block().map(ToString::to_string);
        Self {
            rcode: code_text(outcome.verdict.code()).into(),
            answers: records.map(record_to_text).collect(),
            route: outcome.route,
            milliseconds: (elapsed.as_secs_f64() * 1e4).round() / 10.0,
            validated: response.is_some_and(|response| response.authentic_data),
            failed,
            error: outcome.note().map(|note| note.text.into_owned()),
            detail: block.or(outcome.detail),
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
        let mut line = |label: &str, text: String| writeln!(f, "{label:<10}{text}");
        let time = |seconds| humantime::format_duration(Duration::from_secs(seconds));
        line("running", format!("for {}", time(self.uptime_seconds)))?;
        for server in &self.servers {
            let (url, condition) = (&server.url, server.error.as_deref().unwrap_or("connected"));
            let protocol = (server.protocol).map_or(String::new(), |it| format!(", protocol {it}"));
            line("server", format!("{url}: {condition}{protocol}"))?;
        }
        for (suffix, server) in &self.forwards {
            line("forward", format!("{suffix} to {server}"))?;
        }
        if let Some(it) = &self.relays {
            let from = format!("from {} relays and {} servers", it.relays, it.servers);
            let pairs = it.working_pairs;
            line("relays", format!("{pairs} working pairs, {from}"))?;
            if let Some(error) = &it.download_error {
                let failure = format!("the last download of the directory failed: {error}");
                line("", failure)?;
            }
        }
        let it = self.outward;
        let all = format!("{} names that could have left the house", it.names);
        let private = format!("{} of {all}: seen by nobody", it.private);
        line("private", private)?;
        let relayed = format!("{}: seen by a server, but without your address", it.relayed);
        line("relayed", relayed)?;
        line("exposed", format!("{}: seen with your address", it.exposed))?;
        let others = format!(
            "{} blocked, {} answered here, {} forwarded",
            self.blocked_names, self.local_names, self.forwarded_names
        );
        line("others", others)?;
        let month = self.history.since(Date::MIN);
        let (it, blocked) = (month.outward, month.blocked);
        let month = format!(
            "{} private of {}, {} relayed, {} exposed, {blocked} blocked; the other counts are since the start",
            it.private, it.names, it.relayed, it.exposed
        );
        line(&format!("{DAYS} days"), month)?;
        let (lookups, failures) = (self.lookups(), self.failures);
        line("lookups", format!("{lookups}, of which {failures} failed"))?;
        for it in &self.routes {
            let (label, count, mean) = (it.route.label(), it.lookups, it.mean_milliseconds);
            let route = format!("{label:<10}{count:>8}, {mean:.1} ms on average");
            line("", route)?;
        }
        let (hits, entries) = (self.cache_hits, self.cache_entries);
        let cache = format!("{hits} more queries answered, from {entries} entries");
        line("cache", cache)?;
        line("hot list", format!("{} names", self.hot_names))?;
        let traffic = ByteSize(self.resolver_bytes);
        line("traffic", format!("{traffic} to and from the resolvers"))?;
        for list in &self.lists {
            let (verb, text) = describe_list(list);
            line(verb, text)?;
        }
        if self.own_rules > 0 {
            line("your own", counted(self.own_rules as u64, "rule"))?;
        }
        if let Some(left) = self.paused_seconds.map(time) {
            line("paused", format!("nothing is blocked for {left} more"))?;
        }
        if let Some(advice) = self.refused.advice() {
            line("refused", advice)?;
        }
        if let Some(last) = self.history.outages.last() {
            let count = self.history.outages.len();
            line("outages", format!("{count} in {DAYS} days. The last:"))?;
            let mut sentences = [last.when()].into_iter().chain(last.effects());
            sentences.try_for_each(|sentence| line("", sentence))?;
        }
        (self.problems.iter()).try_for_each(|problem| line("PROBLEM", problem.clone()))
    }
}

/// What a list is for, and how it stands.
pub(super) fn describe_list(list: &ListStatus) -> (&'static str, String) {
    let rules = counted(list.rules as u64, "rule");
    let skipped = counted(list.skipped as u64, "line");
    let old = |age| format!(", {} old", roughly(Duration::from_secs(age)));
    let age = list.age_seconds.map(old).unwrap_or_default();
    let reach = match list.has_domains {
        true => "all below it",
        false => "only itself",
    };
    let standing = match (list.is_paused, list.is_loaded) {
        (true, _) => "paused".into(),
        (_, false) => "not in force".into(),
        _ => format!("{rules}, {skipped} skipped{age}"),
    };
    let (source, whom) = (&list.source, whom(list));
    let text = format!("{source}: {standing}; a bare name covers {reach}; {whom}");
    (if list.allows { "allow" } else { "block" }, text)
}
