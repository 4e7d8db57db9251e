//! Which of the log's queries the user is looking for.

use std::net::IpAddr;

use super::view::View;
use crate::observe::{Filter, Record};
use crate::rules::Ruleset;
use crate::text::{host_text, international, rule_name};

/// Each filter: its word in the address, and its label.
pub(super) const FILTERS: [(Filter, &str, &str); 4] = [
    (Filter::All, "all", "Everything"),
    (Filter::Blocked, "blocked", "Blocked"),
    (Filter::Failed, "failed", "No answer"),
    (Filter::Exposed, "exposed", "Not private"),
];
/// Each is compared with every record.
const MAX_WORDS: usize = 12;

pub(super) struct Search<'a> {
    pub(super) filter: Filter,
    /// Names of devices, and addresses. If there are none, any will do.
    pub(super) devices: Vec<String>,
    /// Whether they were read from the text, and not chosen.
    pub(super) is_guessed: bool,
    /// A name must hold them all.
    pub(super) parts: Vec<String>,
    addresses: Vec<IpAddr>,
    rules: &'a Ruleset,
}

impl<'a> Search<'a> {
    pub(super) fn new(view: &View, rules: &'a Ruleset) -> Self {
        let text = view.field("q").to_lowercase();
        let words = text.split_whitespace().take(MAX_WORDS);
        let chosen = Some(view.field("device")).filter(|it| !it.is_empty());
        let has_word =
            |name: &str, word: &str| name.to_lowercase().split_whitespace().any(|it| it == word);
        let names = || rules.devices().iter().map(|it| &*it.name);
        let is_device = |word: &&str| {
            (chosen.is_none() && view.field("only") != "names")
                && (word.parse::<IpAddr>().is_ok() || names().any(|name| has_word(name, word)))
        };
        let (guessed, parts): (Vec<_>, Vec<_>) = words.partition(is_device);
        let fitting = |fits: &dyn Fn(&str) -> bool| Vec::from_iter(names().filter(|it| fits(it)));
        let devices = [
            Vec::from_iter(chosen),
            fitting(&|name| name.to_lowercase() == guessed.join(" ")),
            fitting(&|name| !guessed.is_empty() && guessed.iter().all(|word| has_word(name, word))),
            guessed.clone(),
        ];
        let devices = devices
            .into_iter()
            .find(|it| !it.is_empty())
            .unwrap_or_default();
        let filter = FILTERS.iter().find(|it| it.1 == view.field("show"));
        Self {
            filter: filter.map_or(Filter::All, |it| it.0),
            addresses: devices.iter().filter_map(|it| it.parse().ok()).collect(),
            devices: devices.into_iter().map(String::from).collect(),
            is_guessed: !guessed.is_empty(),
            parts: parts.into_iter().map(as_in_log).collect(),
            rules,
        }
    }

    pub(super) fn finds(&self, record: &Record) -> bool {
        let (client, name) = (record.client, &*record.summary.name);
        let is_named = |name: &str| self.devices.iter().any(|it| it == name);
        let holds = |part: &String| {
            name.contains(part) || international(name).is_some_and(|it| it.contains(part))
        };
        record.summary.is(self.filter)
            && (self.devices.is_empty()
                || self.addresses.contains(&client.address)
                || self.rules.device_name(client).is_some_and(is_named))
            && self.parts.iter().all(holds)
    }
}

/// A word without what the log leaves out: a final dot, or the rest of a link.
fn as_in_log(word: &str) -> String {
    let Ok(name) = rule_name(word).as_ref().map(host_text) else {
        return word.into();
    };
    international(&name)
        .filter(|_| !word.is_ascii())
        .unwrap_or(name)
}
