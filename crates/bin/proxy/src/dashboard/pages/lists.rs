//! The lists, and whom each applies to.

use std::time::Duration;

use maud::{Markup, html};

use super::Scene;
use super::parts::{button, device_choice, name, refusal, text_box};
use crate::dashboard::action::PURPOSES;
use crate::rules::Listing;
use crate::text::{counted, roughly};

pub(super) fn render(scene: &Scene<'_>) -> Markup {
    let listings = scene.rules.listings();
    html! {
        section.card { h2 { "Add a list" } (form(scene, None)) }
        section.card {
            h2 { "Lists" }
            @if listings.is_empty() { p.quiet { "There is no list yet." } }
            ul.rows { @for listing in &listings { (row(scene, listing, actions(listing))) } }
        }
    }
}

fn actions(listing: &Listing) -> Markup {
    let (id, source) = (listing.id(), &listing.status.source);
    let button = |action, label| button(action, label, source, &[("list", &id)]);
    html! {
        @if listing.status.is_paused { (button("resume-list", "Resume")) } @else { (button("pause-list", "Pause")) }
        @if listing.is_own { (button("remove-list", "Remove")) }
    }
}

/// The form for a new list, for one device or for whom the user chooses.
pub(super) fn form(scene: &Scene<'_>, device: Option<&str>) -> Markup {
    let (view, is_refused) = (scene.view, scene.view.entry("do") == "add-list");
    let value = |key| {
        if is_refused {
            view.entry(key)
        } else {
            view.field(key)
        }
    };
    let unnamed =
        Some(value("device")).filter(|it| !it.is_empty() && scene.rules.find_device(it).is_err());
    html! {
        @if is_refused { (refusal(view)) }
        form.row method="post" {
            (text_box("url", "The list's address", "https://lists.example/ads.txt", value("url"), is_refused))
            label.field {
                span { "What for" }
                select name="as" {
                    @for (_, word, label) in PURPOSES { option value=(word) selected[word == value("as")] { (label) } }
                }
            }
            @match device {
                Some(device) => input type="hidden" name="device" value=(device);,
                None => (device_choice(scene, "On", &Vec::from_iter(unnamed.map(String::from)), value("device"))),
            }
            button.primary name="do" value="add-list" { "Add the list" }
        }
    }
}

pub(super) fn row(scene: &Scene<'_>, listing: &Listing, actions: Markup) -> Markup {
    let list = &listing.status;
    let (tone, standing) = match (&list.error, list.is_loaded) {
        _ if list.is_paused => ("idle", "Paused"),
        (None, false) => ("fair", "Downloading"),
        (Some(_), false) => ("bad", "Not in force"),
        (Some(_), true) => ("warn", "Last good copy"),
        _ if list.rules == 0 => ("idle", "Empty"),
        _ if scene.rules.pause_end().is_some() => ("idle", "Waits for the pause"),
        _ => ("good", "In force"),
    };
    html! {
        li.long {
            div { (name(&list.source)) " " span class={ "tag " (tone) } { (standing) } }
            span.actions { (actions) }
            div.details {
                small { (if list.allows { "Allow list " } else { "Block list " }) (listing.whom()) }
                small {
                    (if listing.is_configured { "From the configuration" } else { "Added by you" })
                    @if list.is_loaded { " · " (counted(list.rules as u64, "rule")) }
                    @if list.skipped > 0 { " · " (counted(list.skipped as u64, "line")) " skipped" }
                    @if let Some(age) = list.age_seconds { " · " (roughly(Duration::from_secs(age))) " old" }
                }
            }
        }
    }
}
