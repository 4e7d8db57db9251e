//! The private share over time, as bars.

use std::time::Duration;

use maud::{Markup, html};

use crate::observe::{Counts, Outward, PERIOD};
use crate::text::{grouped, roughly};

/// A bar is a period at first, and more of them as the day fills.
const BARS: usize = 30;

/// `history` ends with the current period.
pub(super) fn render(history: &[Counts]) -> Markup {
    let periods = history.len().div_ceil(BARS).max(1);
    let span = |bars: usize| PERIOD * (bars * periods) as u32;
    let sum = |counts: &[Counts]| counts.iter().copied().sum::<Counts>();
    let mut bars = Vec::from_iter(history.rchunks(periods).map(sum));
    bars.resize(BARS, Counts::default());
    let (all, time) = (sum(history), roughly(span(BARS)));
    let summary = match percent(all.outward.private, all.outward.names) {
        Some(share) => format!("Over the last {time}, {share}% stayed private"),
        None => "No names yet".into(),
    };
    html! {
        svg.chart viewBox={ "0 0 " (10 * BARS) " 100" } preserveAspectRatio="none" role="img" aria-label=(summary) {
            @for (age, &counts) in bars.iter().enumerate() {
                (bar(10 * (BARS - 1 - age) + 1, counts.outward, span(age)))
            }
        }
        div.axis {
            span { (time) " ago" }
            span { "now" }
            span.legend { span.key.good {} "seen by nobody" span.key.fair {} "relayed" span.key.warn {} "with your address" }
        }
    }
}

fn bar(x: usize, counts: Outward, age: Duration) -> Markup {
    let (private, outward) = (counts.private, counts.names);
    let hidden = percent(private + counts.relayed, outward).unwrap_or(0);
    html! {
        @if let Some(share) = percent(private, outward) {
            g {
                title { (roughly(age)) " ago: " (grouped(private)) " of " (grouped(outward)) " private, " (grouped(counts.relayed)) " relayed" }
                rect.warn x=(x) y="0" width="8" height=(100 - hidden) {}
                rect.fair x=(x) y=(100 - hidden) width="8" height=(hidden - share) {}
                rect.good x=(x) y=(100 - share) width="8" height=(share) {}
            }
        } @else {
            rect.idle x=(x) y="0" width="8" height="100" {}
        }
    }
}

/// Rounded down, so that 100 means all.
pub(super) fn percent(part: u64, whole: u64) -> Option<u64> {
    (100 * part).checked_div(whole)
}
