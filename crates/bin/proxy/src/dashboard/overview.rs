//! The first page: how private the house is, and the quickest way to mend a site.

use std::collections::HashSet;
use std::time::Duration;

use bytesize::ByteSize;
use maud::{Markup, html};

use super::activity::{label, row, tone};
use super::chart::{self, percent};
use super::frame::{log_is_off, rule_form};
use crate::observe::{Counts, Filter, Log, Status};
use crate::rules::Ruleset;
use crate::text::{counted, grouped, roughly};

const LATELY_BLOCKED: usize = 4;

pub(super) fn render(status: &Status, history: &[Counts], log: &Log, rules: &Ruleset) -> Markup {
    html! {
        section.card.hero {
            (share(status))
            div {
                h2 { "Private share over time" }
                (chart::render(history))
            }
        }
        div.columns {
            section.card { h2 { "Mend a site" } (mend(log, rules)) }
            section.card { h2 { "Routes" } (routes(status)) }
        }
        section.card { h2 { "Resolvers" } (resolvers(status)) }
    }
}

fn share(status: &Status) -> Markup {
    let (private, outward) = (status.outward.private, status.outward.names);
    let others = [
        (status.outward.relayed, "relayed"),
        (status.outward.exposed, "seen with your address"),
        (status.blocked_names, "blocked"),
        (status.local_names, "answered here"),
        (status.forwarded_names, "forwarded"),
    ];
    html! {
        div {
            h2 { "Names that stayed private" }
            @if let Some(share) = percent(private, outward) {
                p.big { (share) "%" }
                p { (grouped(private)) " of the " (counted(outward, "name")) " that could have left the house were seen by nobody." }
            } @else {
                p.big { "–" }
                p { "No device has asked for a name on the internet yet." }
            }
            dl.figures {
                @for (count, label) in others { div { dt { (label) } dd { (grouped(count)) } } }
            }
        }
    }
}

fn mend(log: &Log, rules: &Ruleset) -> Markup {
    let mut seen = HashSet::new();
    let blocked = log.read(log.numbers()).rev().map(|(_, record)| record);
    let blocked =
        blocked.filter(|it| it.summary.is(Filter::Blocked) && seen.insert(it.summary.name.clone()));
    let blocked = Vec::from_iter(blocked.take(LATELY_BLOCKED));
    html! {
        (rule_form())
        @if log.capacity() == 0 {
            (log_is_off())
        } @else if blocked.is_empty() {
            p.quiet { "Nothing in the log was blocked." }
        } @else {
            ul.rows.brief { @for record in &blocked { (row(record, rules)) } }
            a href="./log?show=blocked" { "All that was blocked" }
        }
    }
}

fn routes(status: &Status) -> Markup {
    let all = status.lookups();
    html! {
        ul.rows {
            @for route in &status.routes {
                li.stack {
                    div.spread {
                        strong { (label(route.route)) }
                        span.quiet { (counted(route.lookups, "lookup")) " · " (format!("{:.0}", route.mean_milliseconds)) " ms" }
                    }
                    svg.meter viewBox="0 0 100 1" preserveAspectRatio="none" aria-hidden="true" {
                        rect class=(tone(route.route.exposure()))
                            width=(percent(route.lookups, all).unwrap_or(0).max(1)) height="1" {}
                    }
                    small { "Seen by " (route.route.seen_by()) "." }
                }
            }
        }
        p.quiet { "Answers from the cache: " (grouped(status.cache_hits)) ". Failed lookups: " (grouped(status.failures)) "." }
    }
}

fn resolvers(status: &Status) -> Markup {
    let time = |seconds| roughly(Duration::from_secs(seconds));
    let outages = &status.outages;
    html! {
        ul.rows {
            @for server in &status.servers {
                li {
                    div { span.name { (server.url) } @if let Some(error) = &server.error { small { (error) } } }
                    @if server.error.is_some() { span.tag.bad { "Not in use" } } @else { span.tag.good { "Connected" } }
                }
            }
        }
        p.quiet {
            "Running for " (time(status.uptime_seconds)) ", with " (ByteSize(status.resolver_bytes))
            " of traffic and " (counted(status.hot_names as u64, "name")) " on the hot list. "
            @if outages.count > 0 {
                (counted(outages.count, "outage")) " lasted " (time(outages.seconds)) " and cost "
                (counted(outages.names, "name")) "."
            }
        }
    }
}
