//! The pieces that several pages are built of.

use maud::{Markup, html};

use super::Scene;
use crate::dashboard::view::{Page, View};
use crate::observe::Outage;
use crate::text::{international, plainly};

const JOINTS: [char; 3] = ['.', '/', ':'];

/// A text whose names and addresses break at their joints if they must.
pub(super) fn prose(text: &str) -> Markup {
    html! { @for part in text.split_inclusive(JOINTS) { (part) @if part.ends_with(JOINTS) { wbr; } } }
}

pub(super) fn name(text: &str) -> Markup {
    html! { span.name { (prose(text)) } }
}

/// A host, and beside its Punycode how it is written.
pub(super) fn host(text: &str) -> Markup {
    html! { (name(text)) @if let Some(written) = international(text) { " (" bdi { (prose(&written)) } ")" } }
}

/// A message, with what stands between backticks set as a command.
pub(super) fn with_code(text: &str) -> Markup {
    html! {
        @for (index, part) in text.split('`').enumerate() {
            @if index % 2 == 1 { code { (prose(part)) } } @else { (prose(part)) }
        }
    }
}

/// A form of one button. `object` completes its label for those who hear the page.
pub(super) fn button(action: &str, label: &str, object: &str, fields: &[(&str, &str)]) -> Markup {
    html! {
        form method="post" {
            @for (key, value) in fields { input type="hidden" name=(key) value=(value); }
            button name="do" value=(action) aria-label=(format!("{label} {object}").trim_end()) { (label) }
        }
    }
}

/// Why the form was refused, if no other part of the page has said so.
pub(super) fn refusal(view: &View) -> Markup {
    html! {
        @if let Some(reason) = view.take_refusal() {
            p.banner.bad role="alert" { strong { "Nothing was changed. " } (prose(&plainly(&reason))) }
        }
    }
}

/// A box to type in, which is no place for a phone's corrections.
pub(super) fn text_box(
    key: &str,
    label: &str,
    hint: &str,
    value: &str,
    is_refused: bool,
) -> Markup {
    html! {
        label.field {
            span { (label) }
            input name=(key) value=(value) placeholder=(hint) autofocus[is_refused] maxlength="4096"
                autocomplete="off" autocapitalize="none" spellcheck="false";
        }
    }
}

/// A choice of the whole house or one device, the unnamed among them if they are given.
pub(super) fn device_choice(
    scene: &Scene<'_>,
    label: &str,
    others: &[String],
    chosen: &str,
) -> Markup {
    let named = scene.rules.devices().iter().map(|it| &it.name);
    html! {
        label.field {
            span { (label) }
            select name="device" {
                option value="" { "Every device" }
                @for device in named.chain(others) { option value=(device) selected[device == chosen] { (device) } }
            }
        }
    }
}

/// The form for a site that is typed or pasted. It changes nothing, but leads to the question.
pub(super) fn site_form(back: &str, device: &str, refused: Option<&str>) -> Markup {
    html! {
        form.row action=(Page::Site.link([])) {
            input type="hidden" name="back" value=(back);
            input type="hidden" name="device" value=(device);
            (text_box("site", "A site's name, or a link", "video.example", refused.unwrap_or_default(), refused.is_some()))
            button.primary { "Block or allow…" }
        }
    }
}

/// What stands in for names while the log is off.
pub(super) fn log_is_off() -> Markup {
    html! {
        p.quiet {
            "The query log is off, so no name that a device asked for is shown. To turn it on, add "
            code { "query-log = 10000" } " to the configuration and run "
            code { "pdns-proxy reload" } ". The log stays in memory, and is never written to a disk."
        }
    }
}

pub(super) fn outage(outage: &Outage) -> Markup {
    html! {
        div.outage {
            strong { (outage.when()) }
            ul { @for effect in outage.effects() { li { (effect) } } }
        }
    }
}
