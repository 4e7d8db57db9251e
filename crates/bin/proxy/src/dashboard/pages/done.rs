//! What an action did, with the way back and an undo. No other action is on this page.

use http::header::{self, HeaderName, HeaderValue};
use maud::{Markup, html};

use super::Scene;
use super::device::away_address;
use super::parts::prose;
use crate::dashboard::view::Page;
use crate::rules::Standing;

pub(super) fn render(scene: &Scene<'_>) -> Markup {
    let Some(done) = &scene.done else {
        return html! {
            section.card.narrow {
                h2 { "That was a while ago" }
                p { "The other pages show how things stand now." }
                p { a.button.primary href=(Page::Overview.link([])) { "To the overview" } }
            }
        };
    };
    let (receipt, rules) = (&done.receipt, &*scene.rules);
    let account = receipt.account(rules);
    let tone = match account.standing {
        Standing::InForce => "good",
        Standing::Limited => "warn",
        Standing::Downloading => "fair",
        Standing::Failed => "bad",
    };
    let entry = |key: &str| done.form.iter().find(|it| it.0 == key).map(|it| &*it.1);
    let granted =
        entry("device").filter(|_| entry("do") == Some("grant") && receipt.is_current(rules));
    let granted = granted.and_then(|device| rules.find_device(device).ok()?.own.secret);
    html! {
        section.card.narrow {
            div class={ "banner " (tone) } role="status" {
                h2 { (prose(&account.headline)) }
                @for note in &account.notes { p { (prose(note)) } }
            }
            @match entry("do") {
                Some("block") => p.quiet { "A device that has just been there may remember its address for a while." },
                Some("allow") => p.quiet { "A device may remember a block for ten seconds." },
                _ => {},
            }
            form.row method="post" {
                a.button.primary href=(done.back) { "Go on" }
                @if receipt.can_be_undone(rules) && entry("undo").is_none() {
                    button name="undo" value=(done.id) aria-label={ "Undo " (receipt.title()) } { "Undo" }
                }
            }
            @if let Some((away, secret)) = scene.away.zip(granted) { (away_address(away, secret)) }
        }
    }
}

/// Has the page loaded again while a list is on its way.
pub(super) fn refresh(scene: &Scene<'_>) -> Option<(HeaderName, HeaderValue)> {
    let standing = scene.done.as_ref()?.receipt.account(&scene.rules).standing;
    (standing == Standing::Downloading).then(|| (header::REFRESH, HeaderValue::from_static("2")))
}
