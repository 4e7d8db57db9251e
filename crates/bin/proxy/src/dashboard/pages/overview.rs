//! The first page: how private the house is, and the quickest way to mend a site.

use std::collections::HashSet;
use std::time::Duration;

use bytesize::ByteSize;
use jiff::civil::Date;
use jiff::{Timestamp, ToSpan, ZonedDateTime};
use maud::{Markup, html};

use super::Scene;
use super::chart::{self, percent};
use super::log::{label, row};
use super::parts::{log_is_off, name, outage, prose, site_form};
use crate::dashboard::view::Page;
use crate::observe::{Counts, DAYS, Filter, History, Status};
use crate::outcome::Exposure;
use crate::text::{clock, counted, grouped, plainly};

const LATELY_BLOCKED: usize = 4;
/// The others are folded away.
const OUTAGES_SHOWN: usize = 2;
/// Each period: its days, its label, and its words in a sentence.
const PERIODS: [(i32, &str, &str); 3] = [
    (1, "Today", "today"),
    (7, "7 days", "in the last 7 days"),
    (DAYS, "30 days", "in the last 30 days"),
];

pub(super) fn render(scene: &Scene<'_>) -> Markup {
    let (status, now) = (&scene.status, ZonedDateTime::now());
    let chosen = PERIODS
        .iter()
        .find(|it| scene.view.field("days").parse() == Ok(it.0));
    let &(days, _, period) = chosen.unwrap_or(&PERIODS[1]);
    let first = History::first_of(days, now.date());
    let started = now
        .timestamp()
        .saturating_sub(Duration::from_secs(status.uptime_seconds));
    let started = clock(started.unwrap_or(Timestamp::UNIX_EPOCH));
    html! {
        section.card.hero {
            (share(status.history.since(first), period))
            div {
                nav.periods aria-label="Period" {
                    @for (its, label, _) in PERIODS {
                        a href=(Page::Overview.link([("days", &*its.to_string())])) aria-current=[(its == days).then_some("true")] { (label) }
                    }
                }
                h2 { (if days == 1 { "New names by the hour" } else { "Names by the day" }) }
                (chart::render(&bars(&status.history, first, now.date())))
            }
        }
        (outages(&status.history))
        div.columns {
            section.card { h2 { "Mend a site" } (mend(scene)) }
            section.card { h2 { "Routes since the start, at " (started) } (routes(status)) }
        }
        section.card { h2 { "Resolvers" } (resolvers(status)) }
        p.quiet { "Times are those of the proxy's machine: " (now.strftime("%H:%M %Z")) " now. A name counts once a day." }
    }
}

fn bars(history: &History, first: Date, today: Date) -> Vec<(String, Counts)> {
    let day = |date| history.days.get(&date).cloned().unwrap_or_default();
    if first == today {
        let hours = day(today).hours;
        let bar = |hour| {
            (
                format!("{hour:02}:00"),
                hours.get(&hour).copied().unwrap_or_default(),
            )
        };
        return (0..24).map(bar).collect();
    }
    let dates = first.series(1.day()).take_while(|&date| date <= today);
    dates
        .map(|date| (date.strftime("%-d %b").to_string(), day(date).counts))
        .collect()
}

fn share(counts: Counts, period: &str) -> Markup {
    let it = counts.answered();
    let others = [
        (it.relayed, "relayed"),
        (it.exposed, "seen with your address"),
        (counts.failed, "got no answer"),
        (counts.blocked, "blocked"),
        (counts.local, "answered here"),
        (counts.forwarded, "forwarded"),
    ];
    html! {
        div {
            h2 { "Private " (period) }
            @if let Some(share) = percent(it.private, it.names) {
                p.big.plain[share < 50] { (share) "%" }
                p { (grouped(it.private)) " of the " (counted(it.names, "name")) " looked up on the internet " (period) " stayed unseen." }
            } @else {
                p.big.plain { "–" }
                p { "No name on the internet was answered " (period) "." }
            }
            dl.figures { @for (count, label) in others { div { dt { (label) } dd { (grouped(count)) } } } }
        }
    }
}

/// Those that are over. One that goes on is among the problems.
fn outages(history: &History) -> Markup {
    let past = Vec::from_iter(history.outages.iter().rev().filter(|it| !it.is_ongoing()));
    let (shown, folded) = past.split_at(past.len().min(OUTAGES_SHOWN));
    html! {
        @if !past.is_empty() {
            section.card {
                h2 { "Outages in the last " (DAYS) " days" }
                @for it in shown { (outage(it)) }
                @if !folded.is_empty() { details { summary { "Earlier ones" } @for it in folded { (outage(it)) } } }
            }
        }
    }
}

fn mend(scene: &Scene<'_>) -> Markup {
    let (log, mut seen) = (scene.observer.log(), HashSet::new());
    let blocked = log.read(log.numbers()).rev().map(|(_, record)| record);
    let blocked =
        blocked.filter(|it| it.summary.is(Filter::Blocked) && seen.insert(it.summary.name.clone()));
    let blocked = Vec::from_iter(blocked.take(LATELY_BLOCKED));
    html! {
        (site_form(&scene.view.link(), "", None))
        @if log.capacity() == 0 {
            (log_is_off())
        } @else if blocked.is_empty() {
            p.quiet { "Nothing in the log was blocked." }
        } @else {
            ul.rows { @for record in &blocked { (row(scene, record)) } }
            a href=(Page::Log.link([("show", "blocked")])) { "All that was blocked" }
        }
    }
}

fn routes(status: &Status) -> Markup {
    let share = |lookups: u64| {
        percent(lookups, status.lookups())
            .unwrap_or(0)
            .max(lookups.min(1))
    };
    let tone = |exposure| match exposure {
        Exposure::Private => "good",
        Exposure::Relayed => "fair",
        Exposure::WithAddress => "warn",
    };
    html! {
        ul.rows {
            @for it in &status.routes {
                li {
                    div {
                        div.spread {
                            strong { (label(it.route)) }
                            span.quiet {
                                (counted(it.lookups, "lookup"))
                                @if it.failures > 0 { ", " (grouped(it.failures)) " failed" }
                                " · " (format!("{:.0}", it.mean_milliseconds)) " ms"
                            }
                        }
                        svg.meter viewBox="0 0 100 1" preserveAspectRatio="none" aria-hidden="true" {
                            rect class=(tone(it.route.exposure())) width=(share(it.lookups)) height="1" {}
                            rect.bad width=(share(it.failures)) height="1" {}
                        }
                        small { "Seen by " (it.route.seen_by()) "." }
                    }
                }
            }
        }
        @if status.routes.is_empty() { p.quiet { "Nothing has been looked up yet." } }
        p.quiet { "Answers from memory in that time: " (grouped(status.cache_hits)) "." }
    }
}

fn resolvers(status: &Status) -> Markup {
    html! {
        ul.rows {
            @for server in &status.servers {
                li {
                    div { (name(&server.url)) @if let Some(error) = &server.error { small { (prose(&plainly(error))) } } }
                    @if server.error.is_some() { span.tag.bad { "Not in use" } } @else { span.tag.good { "Connected" } }
                }
            }
        }
        p.quiet {
            "Traffic since the start: " (ByteSize(status.resolver_bytes))
            ". On the hot list now: " (counted(status.hot_names as u64, "name")) "."
        }
    }
}
