//! The user's own rules.

use maud::{Markup, html};

use super::Scene;
use super::parts::{button, host, site_form};
use crate::rules::{Role, Share};

pub(super) fn render(scene: &Scene<'_>) -> Markup {
    let devices = scene.rules.devices().iter();
    html! {
        section.card {
            h2 { "Your own rules" }
            p.quiet { "A rule covers a name and all below it, and outranks every list. A device's rules come before those for every device." }
            (site_form(&scene.view.link(), "", None))
        }
        section.card { h2 { "On every device" } (rows(scene.rules.house(), "")) }
        @for device in devices.filter(|it| !it.own.share.rules.is_empty()) {
            section.card { h2 { "On " span.name { (device.name) } } (rows(&device.own.share, &device.name)) }
        }
    }
}

/// The rules of a device, or with no name those of the house.
pub(super) fn rows(share: &Share, device: &str) -> Markup {
    let kinds = [
        (Role::Block, "bad", "Blocked", "remove-block"),
        (Role::Allow, "good", "Allowed", "remove-allow"),
    ];
    html! {
        @if share.rules.is_empty() { p.quiet { "There is no rule yet." } }
        ul.rows {
            @for (role, tone, label, action) in kinds {
                @for name in share.names(role) {
                    li {
                        div { (host(&name)) " " span class={ "tag " (tone) } { (label) } }
                        (button(action, "Remove", &name, &[("name", &name), ("device", device)]))
                    }
                }
            }
        }
    }
}
