//! What all pages share: the tabs, the pause, and what is wrong.

use maud::{Markup, html};

use super::Scene;
use super::parts::{button, outage, refusal, with_code};
use crate::dashboard::document::brand;
use crate::dashboard::view::Page;
use crate::text::{clock, plainly};

pub(super) fn render(scene: &Scene<'_>, content: Markup) -> Markup {
    let page = scene.view.page;
    let tab = if page == Page::Device {
        Page::Devices
    } else {
        page
    };
    // There a second tap must find no other action under the finger.
    let is_bare = matches!(page, Page::Site | Page::Done);
    html! {
        a.skip href="#content" { "Skip to the content" }
        header {
            (brand())
            nav aria-label="Pages" {
                @for it in Page::TABS {
                    a href=(it.link([])) aria-current=[(it == tab).then_some("page")] { (it.title()) }
                }
            }
            @if !is_bare { (pause()) }
        }
        main #content {
            h1.unseen { (page.title()) }
            (refusal(scene.view))
            @if !is_bare { (banners(scene)) }
            (content)
        }
    }
}

/// It looks the same during a pause, so that no other button takes its place.
fn pause() -> Markup {
    html! {
        form.pause method="post" {
            input type="hidden" name="do" value="pause";
            span.quiet #pause { "Pause blocking" }
            @for (time, label) in [("5m", "5 min"), ("1h", "1 hour")] {
                button name="for" value=(time) aria-describedby="pause" { (label) }
            }
        }
    }
}

fn banners(scene: &Scene<'_>) -> Markup {
    let status = &scene.status;
    let ongoing = status.history.outages.last().filter(|it| it.is_ongoing());
    html! {
        @if let Some(end) = scene.rules.pause_end() {
            div.banner.warn.spread {
                strong { "Blocking is paused until " (clock(end)) "." }
                (button("resume", "Block again", "", &[]))
            }
        }
        @if !status.problems.is_empty() {
            section.banner.bad aria-labelledby="problems" {
                h2 #problems { "Needs attention" }
                ul { @for problem in &status.problems { li { (with_code(&plainly(problem))) } } }
                @if let (Some(ongoing), Page::Overview) = (ongoing, scene.view.page) { (outage(ongoing)) }
            }
        }
        @if let Some(advice) = status.refused.advice() {
            p.banner.warn { "Since it started, the proxy has refused " (advice) "." }
        }
    }
}
