//! The query log.

use hickory_proto::op::ResponseCode;
use hickory_proto::rr::RecordType;
use jiff::Timestamp;
use maud::{Markup, html};
use pdns_dns::text::{parse_name, type_to_text};

use super::Scene;
use super::parts::{device_choice, host, log_is_off, prose, text_box};
use crate::dashboard::search::{FILTERS, Search};
use crate::dashboard::view::Page;
use crate::observe::{Filter, Record, Served, Summary};
use crate::outcome::{Detour, Exposure, Route};
use crate::rules::{Role, check_rulable};
use crate::text::{capitalized, exact_clock, grouped};

const PAGE_ROWS: usize = 100;

pub(super) fn render(scene: &Scene<'_>) -> Markup {
    let (view, log) = (scene.view, scene.observer.log());
    if log.capacity() == 0 {
        return html! { section.card { h2 { "Log" } (log_is_off()) } };
    }
    let (search, numbers) = (Search::new(view, &scene.rules), log.numbers());
    let before = view.field("before").parse().unwrap_or(u64::MAX);
    let (mut rows, mut count) = (Vec::new(), 0);
    for (number, record) in log
        .read(numbers.clone())
        .rev()
        .filter(|(_, it)| search.finds(it))
    {
        count += 1;
        if number < before && rows.len() <= PAGE_ROWS {
            rows.push((number, record));
        }
    }
    let older = rows
        .get(PAGE_ROWS)
        .map(|(number, _)| (number + 1).to_string());
    let oldest = log.read(numbers.clone()).next();
    html! {
        section.card {
            (form(scene, &search))
            p role="status" {
                strong { (grouped(count)) " of " (grouped(numbers.end - numbers.start)) " queries" }
                @if let Some((_, oldest)) = oldest { " since " (time(&oldest)) }
                @if !search.devices.is_empty() { ", from " (search.devices.join(" or ")) }
                @if !search.parts.is_empty() { ", for names with " (prose(&search.parts.join(" and "))) }
                "."
                @if search.is_guessed { " " a href=(view.link_with("only", "names")) { "Search the names instead" } }
            }
            ul.rows { @for (_, record) in rows.iter().take(PAGE_ROWS) { (row(scene, record)) } }
            @if let Some(older) = older { a href=(view.link_with("before", &older)) { "Older queries" } }
        }
    }
}

fn form(scene: &Scene<'_>, search: &Search<'_>) -> Markup {
    html! {
        form.row role="search" action=(Page::Log.link([])) {
            (text_box("q", "Search the log", "A name or a device", scene.view.field("q"), false))
            (device_choice(scene, "From", &scene.unnamed(), scene.view.field("device")))
            label.field {
                span { "Show" }
                select name="show" {
                    @for (filter, word, label) in FILTERS { option value=(word) selected[filter == search.filter] { (label) } }
                }
            }
            button.primary { "Search" }
        }
    }
}

pub(super) fn row(scene: &Scene<'_>, record: &Record) -> Markup {
    let (summary, client, rules) = (&*record.summary, record.client, &*scene.rules);
    let device = rules
        .device_name(client)
        .map_or_else(|| client.address.to_string(), String::from);
    let (tone, verdict) = verdict(record);
    html! {
        li.long {
            div { (host(&summary.name)) " " span class={ "tag " (tone) } { (verdict) } }
            (mend(scene, record, &device))
            div.details {
                small {
                    (time(record)) " · " bdi { (device) } @if client.pass.is_some() { ", by its secret address" }
                    " · " (kind(summary.kind))
                }
                small { (prose(&account(record))) }
            }
        }
    }
}

/// The way to a rule for this name on this device, unless there is one by now.
fn mend(scene: &Scene<'_>, record: &Record, device: &str) -> Markup {
    let (rules, text) = (&*scene.rules, &*record.summary.name);
    let name = parse_name(text)
        .ok()
        .filter(|it| !it.is_root() && check_rulable(it).is_ok());
    let Some(name) = name else { return html! {} };
    let own = rules.own_rule_on(&name, rules.profile_of(record.client));
    let link = |to, label| {
        let back = scene.view.link();
        let link = Page::Site.link([
            ("name", text),
            ("to", to),
            ("device", device),
            ("back", &back),
        ]);
        html! { a.button href=(link) aria-label={ (label) " " (text) " on " (device) } { (label) "…" } }
    };
    html! {
        @match (own, &record.summary.block) {
            (Some((_, Role::Allow)), Some(_)) => span.tag.good { "Now allowed" },
            (Some((_, Role::Block)), None) if rules.pause_end().is_some() => span.tag.idle { "Blocked after the pause" },
            (Some((_, Role::Block)), None) => span.tag.bad { "Now blocked" },
            (_, Some(_)) => (link("allow", "Allow")),
            (_, None) => (link("block", "Block")),
        }
    }
}

fn time(record: &Record) -> String {
    exact_clock(Timestamp::try_from(record.time).unwrap_or_default())
}

fn verdict(record: &Record) -> (&'static str, &'static str) {
    let summary = &record.summary;
    match summary.route {
        _ if summary.block.is_some() => ("bad", "Blocked"),
        _ if summary.is(Filter::Failed) => ("bad", "No answer"),
        route if route.exposure() == Exposure::Relayed => ("fair", "Relayed"),
        _ if summary.is(Filter::Exposed) => ("warn", "Exposed"),
        Route::Local => ("idle", "Local"),
        Route::Forward => ("idle", "Forwarded"),
        _ if summary.failure.is_some() => ("idle", "Old answer"),
        _ if record.served == Served::Late => ("idle", "Too late"),
        _ => ("good", "Private"),
    }
}

/// What the device was told, and who saw the name.
fn account(record: &Record) -> String {
    let summary = &*record.summary;
    let result = match (&summary.block, &summary.failure, summary.code) {
        (Some(block), ..) if summary.route.is_private() => return capitalized(block.to_string()),
        (Some(block), ..) => capitalized(block.to_string()),
        (_, Some(note), ResponseCode::ServFail) => format!("Failed: {}", note.text),
        (_, Some(note), _) => format!("An old answer stood in: {}", note.text),
        (.., ResponseCode::NoError) if summary.has_records => "Answered".into(),
        (.., ResponseCode::NoError) => "The name has no such record".into(),
        (.., ResponseCode::NXDomain) => "There is no such name".into(),
        _ => "Failed".into(),
    };
    let served = match record.served {
        Served::Fresh => "",
        Served::Cached if summary.failure.is_some() => "",
        Served::Cached => ", from memory",
        Served::Late => ", too late for the device",
    };
    format!("{result}{served}. {}.", way(summary))
}

fn way(summary: &Summary) -> String {
    let cause = match summary.detour {
        Some(Detour::Miss) => ", since the resolver lacks it",
        Some(Detour::Outage) => ", in an outage",
        Some(Detour::Spoiled) => ", since the resolver's answer failed its check",
        Some(Detour::Key) => ", as all keys are",
        Some(Detour::Portal) => ", in portal mode",
        Some(Detour::Forwarded) | None => "",
    };
    let seen = match summary.route.exposure() {
        Exposure::Private if summary.failure.is_some() => return "Seen by nobody".into(),
        Exposure::Private => "seen by nobody",
        Exposure::Relayed => "seen without your address",
        Exposure::WithAddress => "seen with your address",
    };
    format!("{}{cause}: {seen}", label(summary.route))
}

fn kind(kind: RecordType) -> String {
    match kind {
        RecordType::A => "IPv4 address".into(),
        RecordType::AAAA => "IPv6 address".into(),
        other => format!("{} record", type_to_text(other)),
    }
}

pub(super) fn label(route: Route) -> &'static str {
    match route {
        Route::Local => "Local rules",
        Route::Hot => "Hot list",
        Route::Pir => "Encrypted lookup",
        Route::Shortcut => "Shortcut",
        Route::Iterative => "The proxy's own lookup",
        Route::Relayed => "Relayed",
        Route::Odoh => "Oblivious DoH",
        Route::Tor => "Tor",
        Route::Doh => "DoH",
        Route::Dot => "DoT",
        Route::Forward => "Forwarded",
    }
}
