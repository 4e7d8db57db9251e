//! The devices that have a name, and those that have been seen and need one.

use std::net::IpAddr;

use maud::{Markup, html};

use super::Scene;
use super::parts::{name, refusal, text_box};
use crate::dashboard::view::{Page, View};
use crate::roster::{Roster, Sighting};
use crate::rules::Member;
use crate::text::counted;

pub(super) fn render(scene: &Scene<'_>) -> Markup {
    let (view, roster) = (scene.view, Roster::new(&scene.rules, scene.observer));
    let refused = Some(view.entry("addresses")).filter(|_| view.entry("do") == "add-device");
    let is_refused = |address: &IpAddr| refused == Some(&address.to_string());
    let is_refused_below =
        refused.is_some() && !roster.unnamed.iter().any(|(it, _)| is_refused(it));
    html! {
        section.card {
            h2 { "Devices" }
            @if roster.named.is_empty() { p.quiet { "No device has a name yet. With one, it can have rules and lists of its own." } }
            ul.rows { @for (member, sighting) in &roster.named { (named(scene, member, *sighting)) } }
        }
        @if !roster.unnamed.is_empty() {
            section.card {
                h2 { "Seen since the proxy started" }
                ul.rows {
                    @for (address, sighting) in &roster.unnamed { (unnamed(scene, *address, *sighting, is_refused(address))) }
                }
            }
        }
        section.card {
            h2 { "Add another device" }
            (form(view, ["", ""], is_refused_below, html! { button.primary name="do" value="add-device" { "Add the device" } }))
        }
    }
}

/// The boxes for a name and addresses. After a refusal they hold what was typed.
pub(super) fn form(view: &View, values: [&str; 2], is_refused: bool, rest: Markup) -> Markup {
    let [name, addresses] = if is_refused {
        ["name", "addresses"].map(|it| view.entry(it))
    } else {
        values
    };
    html! {
        @if is_refused { (refusal(view)) }
        form.row method="post" {
            (text_box("name", "Its name", "Tablet", name, is_refused))
            (text_box("addresses", "Its addresses at home", "192.168.1.20, fd00::20", addresses, false))
            (rest)
        }
    }
}

fn named(scene: &Scene<'_>, member: &Member, sighting: Option<Sighting>) -> Markup {
    let lists = scene
        .status
        .lists
        .iter()
        .filter(|it| it.devices.contains(&member.name));
    html! {
        li {
            div {
                span.name { (member.name) }
                @if scene.rules.device_name(scene.peer.into()) == Some(&member.name) { " " (this_one()) }
                @if member.own.secret.and(scene.away).is_some() {
                    " " span.tag.fair { "Secret address" }
                } @else if member.addresses.is_empty() {
                    " " span.tag.warn { "No address" }
                }
                small { (member.address_texts().join(", ")) }
                small {
                    (counted(member.own.share.rules.len() as u64, "rule")) " · " (counted(lists.count() as u64, "list"))
                    @if let Some(sighting) = sighting { " · " (sighting) }
                }
            }
            a.button href=(Page::Device.link([("name", &*member.name)])) aria-label={ "Open " (member.name) } { "Open" }
        }
    }
}

fn unnamed(scene: &Scene<'_>, address: IpAddr, sighting: Sighting, is_refused: bool) -> Markup {
    let (view, text) = (scene.view, address.to_string());
    html! {
        li {
            div {
                (name(&text))
                @if address == scene.peer { " " (this_one()) }
                small {
                    (sighting)
                    @if scene.observer.log().capacity() > 0 {
                        " · " a href=(Page::Log.link([("device", &*text)])) aria-label={ "Log of " (text) } { "its log" }
                    }
                }
                @if is_refused { (refusal(view)) }
            }
            form.row method="post" {
                input type="hidden" name="addresses" value=(text);
                input name="name" required placeholder="A name" aria-label={ "A name for " (text) } autofocus[is_refused]
                    value=[is_refused.then(|| view.entry("name"))] autocomplete="off";
                button name="do" value="add-device" aria-label={ "Name " (text) } { "Name it" }
            }
        }
    }
}

fn this_one() -> Markup {
    html! { span.tag.good { "You are here" } }
}
