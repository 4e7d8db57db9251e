//! The names of each hour or day, as bars.

use maud::{Markup, html};

use crate::observe::Counts;
use crate::text::grouped;

/// From the bottom of a bar up: the class that gives the colour, and the words.
const KEYS: [(&str, &str); 4] = [
    ("good", "seen by nobody"),
    ("fair", "relayed"),
    ("warn", "with your address"),
    ("bad", "refused"),
];

/// Each bar has its label, and the oldest is first.
pub(super) fn render(bars: &[(String, Counts)]) -> Markup {
    let most = bars
        .iter()
        .map(|(_, it)| it.outward.names)
        .max()
        .unwrap_or(0);
    let [first, last] = [bars.first(), bars.last()].map(|bar| bar.map_or("", |it| &it.0));
    let summary = format!(
        "From {first} to {last}. The tallest bar is {}.",
        grouped(most)
    );
    html! {
        svg.chart viewBox={ "0 0 " (10 * bars.len()) " 100" } preserveAspectRatio="none" role="img" aria-label=(summary) {
            @for (place, (label, counts)) in bars.iter().enumerate() { (bar(10 * place + 1, label, counts, most)) }
        }
        div.axis { span { (first) } span { "tallest bar: " (grouped(most)) } span { (last) } }
        div.legend { @for (tone, words) in KEYS { span { span class={ "key " (tone) } {} (words) } } }
    }
}

fn bar(x: usize, label: &str, counts: &Counts, most: u64) -> Markup {
    let it = counts.answered();
    let parts = [it.private, it.relayed, it.exposed, counts.refused];
    let height = |count: u64| 100.0 * count as f32 / most.max(1) as f32;
    html! {
        g {
            title { (label) @for (count, (_, words)) in parts.iter().zip(KEYS) { " · " (grouped(*count)) " " (words) } }
            rect.idle x=(x) y="98" width="8" height="2" {}
            @for (index, (tone, _)) in KEYS.iter().enumerate().filter(|(index, _)| parts[*index] > 0) {
                rect class=(tone) x=(x) y=(100.0 - height(parts[..=index].iter().sum())) width="8" height=(height(parts[index])) {}
            }
        }
    }
}

/// Rounded down, so that 100 means all.
pub(super) fn percent(part: u64, whole: u64) -> Option<u64> {
    (100 * part).checked_div(whole)
}
