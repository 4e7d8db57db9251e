//! What all pages share: the address's parts, the head, the pause, and what is wrong.

use std::time::Duration;

use maud::{DOCTYPE, Markup, html};
use url::form_urlencoded;

use super::action::confirmation;
use crate::observe::{Filter, Status};
use crate::text::roughly;

/// Each filter of the log: its word in the address, and its label.
pub(super) const FILTERS: [(Filter, &str, &str); 3] = [
    (Filter::All, "all", "Everything"),
    (Filter::Blocked, "blocked", "Blocked"),
    (Filter::Exposed, "exposed", "Not private"),
];

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Page {
    Overview,
    Log,
    Rules,
}

/// Each page, its path after the token, and its title.
const PAGES: [(Page, &str, &str); 3] = [
    (Page::Overview, "", "Overview"),
    (Page::Log, "log", "Log"),
    (Page::Rules, "rules", "Rules"),
];

impl Page {
    pub(super) fn at(path: &str) -> Option<Self> {
        PAGES.iter().find(|it| it.1 == path).map(|it| it.0)
    }
}

pub(super) enum Notice {
    Done(&'static str),
    Failed(String),
}

/// What an address asks to see.
pub(super) struct View {
    pub(super) page: Page,
    pub(super) search: String,
    pub(super) filter: Filter,
    /// The log's records before this number.
    pub(super) before: u64,
    pub(super) notice: Option<Notice>,
}

impl View {
    pub(super) fn new(page: Page, query: &str) -> Self {
        let field = |wanted| {
            let mut fields = form_urlencoded::parse(query.as_bytes());
            fields.find(|(key, _)| key == wanted).unwrap_or_default().1
        };
        let filter = FILTERS.iter().find(|it| it.1 == field("show"));
        Self {
            page,
            search: field("q").trim().into(),
            filter: filter.map_or(Filter::All, |it| it.0),
            before: field("before").parse().unwrap_or(u64::MAX),
            notice: confirmation(&field("done")).map(Notice::Done),
        }
    }

    /// The address of this search, with one more field.
    pub(super) fn link(&self, (key, value): (&str, String)) -> String {
        let mut query = form_urlencoded::Serializer::new(String::new());
        if self.page == Page::Log {
            query.append_pair("q", &self.search);
            query.append_pair("show", FILTERS[self.filter as usize].1);
        }
        let query = query.append_pair(key, &value).finish();
        format!("./{}?{query}", PAGES[self.page as usize].1)
    }
}

pub(super) fn render(view: &View, status: &Status, content: Markup) -> Markup {
    let title = PAGES[view.page as usize].2;
    html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                meta name="color-scheme" content="light dark";
                title { (title) " · PDNS" }
                link rel="stylesheet" href="style.css";
                link rel="icon" href="icon.svg";
            }
            body {
                a.skip href="#content" { "Skip to the content" }
                header {
                    span.brand { img src="icon.svg" alt="" width="28" height="28"; "PDNS" }
                    nav aria-label="Pages" {
                        @for (page, path, label) in PAGES {
                            a href={ "./" (path) } aria-current=[(page == view.page).then_some("page")] { (label) }
                        }
                    }
                    (pause(status))
                }
                main #content {
                    h1.unseen { (title) }
                    @match &view.notice {
                        Some(Notice::Done(text)) => p.banner.good role="status" { (text) },
                        Some(Notice::Failed(text)) => p.banner.bad role="alert" { "Nothing was changed: " (with_code(text)) "." },
                        None => {},
                    }
                    (problems(status))
                    (content)
                }
            }
        }
    }
}

fn pause(status: &Status) -> Markup {
    html! {
        form.pause method="post" {
            @if let Some(left) = status.paused_seconds {
                span.tag.warn { "Paused for " (roughly(Duration::from_secs(left))) }
                button.primary name="do" value="resume" { "Block again" }
            } @else {
                input type="hidden" name="do" value="pause";
                span.quiet #pause { "Pause blocking" }
                @for (time, label) in [("5m", "5 min"), ("1h", "1 hour")] {
                    button name="for" value=(time) aria-describedby="pause" { (label) }
                }
            }
        }
    }
}

fn problems(status: &Status) -> Markup {
    html! {
        @if !status.problems.is_empty() {
            section.banner.bad aria-labelledby="problems" {
                h2 #problems { "Needs attention" }
                ul { @for problem in &status.problems { li { (with_code(problem)) } } }
            }
        }
        @if let Some(advice) = status.refused.advice() {
            p.banner.warn { "The proxy has refused " (advice) "." }
        }
    }
}

/// A message, with what stands between backticks set as a command.
fn with_code(text: &str) -> Markup {
    html! {
        @for (index, part) in text.split('`').enumerate() {
            @if index % 2 == 1 { code { (part) } } @else { (part) }
        }
    }
}

/// What stands in for names while the log is off.
pub(super) fn log_is_off() -> Markup {
    html! {
        p {
            "The query log is off, so no names are shown. To turn it on, add "
            code { "query-log = 10000" } " to the configuration and run "
            code { "pdns-proxy reload" } ". The log stays in memory, and is never written to a disk."
        }
    }
}

/// A button that makes or removes the user's own rule for `name`.
pub(super) fn rule_button(action: &str, label: &str, name: &str) -> Markup {
    html! {
        form method="post" {
            input type="hidden" name="exact" value=(name);
            button name="do" value=(action) aria-label={ (label) " " (name) } { (label) }
        }
    }
}

/// A name that breaks at its dots if it must.
pub(super) fn name(text: &str) -> Markup {
    html! { span.name { @for part in text.split_inclusive('.') { (part) wbr; } } }
}

/// The form for a name that is typed or pasted.
pub(super) fn rule_form() -> Markup {
    html! {
        form.row method="post" {
            input name="name" required placeholder="A name, or a pasted link" aria-label="Name or link"
                autocomplete="off" autocapitalize="none" spellcheck="false";
            button.primary name="do" value="allow" { "Allow" }
            button name="do" value="block" { "Block" }
        }
    }
}
