//! What a change did, and the way back. It is told from the rules as they stand when it is read,
//! so that it claims nothing that is not so.

use std::sync::Arc;

use hickory_proto::rr::Name;
use pdns_daemon::Source;
use serde::{Deserialize, Serialize};

use super::members::Member;
use super::own::{Own, Role};
use super::ruleset::{Pause, Ruleset};
use crate::site::Breadth;
use crate::text::{clock, counted, host_text, plainly};

pub(crate) struct Receipt {
    pub(super) deed: Deed,
    pub(super) before: Memento,
    pub(super) after: Memento,
}

/// The part of the rules that a change is to.
#[derive(Clone, PartialEq)]
pub(super) enum Memento {
    Own(Arc<Own>),
    Pause(Option<Pause>),
}

pub(super) struct Deed {
    /// Such as "blocking ads.example on every device".
    pub(super) title: String,
    pub(super) effect: Effect,
}

pub(super) enum Effect {
    /// What is so whatever the other rules say.
    Plain(String),
    Rule {
        name: Name,
        role: Role,
        device: Option<String>,
        has_reversed: bool,
    },
    List(Source),
    /// With the words that say from whom.
    ListRemoved(Source, String),
    Device(String),
    Pause,
}

/// A receipt in words.
#[derive(Serialize, Deserialize)]
pub(crate) struct Account {
    pub(crate) standing: Standing,
    pub(crate) headline: String,
    pub(crate) notes: Vec<String>,
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Standing {
    InForce,
    /// It is saved, but does not do all that the user may think.
    Limited,
    Downloading,
    Failed,
}

impl Deed {
    pub(super) fn plain(title: String, said: String) -> Self {
        let effect = Effect::Plain(said);
        Self { title, effect }
    }

    pub(super) fn of_device(verb: &str, name: String) -> Self {
        Self {
            title: format!("{verb} {name}"),
            effect: Effect::Device(name),
        }
    }
}

impl Memento {
    pub(super) fn same_part_of(&self, rules: &Ruleset) -> Self {
        match self {
            Self::Own(_) => Self::Own(rules.own.clone()),
            Self::Pause(_) => Self::Pause(rules.pause),
        }
    }
}

impl Receipt {
    pub(crate) fn title(&self) -> &str {
        &self.deed.title
    }

    /// Whether nothing has changed its part of the rules since.
    pub(crate) fn is_current(&self, rules: &Ruleset) -> bool {
        self.after.same_part_of(rules) == self.after
    }

    pub(crate) fn can_be_undone(&self, rules: &Ruleset) -> bool {
        self.is_current(rules) && self.before != self.after
    }

    pub(crate) fn account(&self, rules: &Ruleset) -> Account {
        match &self.deed.effect {
            Effect::Pause => match rules.pause_end() {
                Some(end) => Account::new(format!("Blocking is paused until {}.", clock(end)))
                    .note("A device may remember a block for ten seconds."),
                None => Account::new("Blocking is on.".into()),
            },
            _ if !self.is_current(rules) => {
                Account::new(format!("Something has changed since {}.", self.title())).limited()
            }
            Effect::Plain(said) => Account::new(said.clone()),
            Effect::Rule {
                name,
                role,
                device,
                has_reversed,
            } => {
                let account = of_rule(name, *role, device, rules);
                let earlier = match role {
                    Role::Block => "This replaces your rule that allowed it.",
                    Role::Allow => "This replaces your rule that blocked it.",
                };
                has_reversed
                    .then_some(earlier)
                    .into_iter()
                    .fold(account, Account::note)
            }
            Effect::List(source) => of_list(source, rules),
            Effect::ListRemoved(source, from) => {
                let account = Account::new(format!("The list {source} is removed{from}."));
                let rest = rules
                    .listings()
                    .into_iter()
                    .filter(|it| it.key.0 == *source);
                let still = rest.map(|it| format!("It is still set {}.", it.whom()));
                still.fold(account, |account, note| account.note(note).limited())
            }
            Effect::Device(name) => match rules.devices.named(name).map(Member::address_texts) {
                Some(addresses) if !addresses.is_empty() => {
                    Account::new(format!("{name} is the device at {}.", addresses.join(", ")))
                        .note("Reserve its address in your router, so that it keeps it.")
                }
                _ => Account::new(format!("{name} is saved, with no address at home.")),
            },
        }
    }
}

impl Account {
    fn new(headline: String) -> Self {
        Self {
            standing: Standing::InForce,
            headline,
            notes: Vec::new(),
        }
    }

    fn note(mut self, note: impl Into<String>) -> Self {
        self.notes.push(note.into());
        self
    }

    fn standing(self, standing: Standing) -> Self {
        Self { standing, ..self }
    }

    fn limited(self) -> Self {
        self.standing(Standing::Limited)
    }
}

/// Whom something is for.
pub(super) fn on(device: &Option<String>) -> String {
    format!("on {}", device.as_deref().unwrap_or("every device"))
}

fn of_rule(name: &Name, role: Role, device: &Option<String>, rules: &Ruleset) -> Account {
    let (text, breadth, done) = (host_text(name), Breadth::of(name), role.participle());
    let subject = match breadth {
        Breadth::Part | Breadth::Site => format!("{text} and all names below it"),
        Breadth::Suffix | Breadth::Word => format!("All names that end in .{text}"),
    };
    let member = device.as_ref().and_then(|it| rules.devices.named(it));
    let share = member.map_or(&rules.own.house, |it| &it.own.share);
    let is_within = |(other, its): &(&Name, &Role)| **its != role && name.zone_of(other);
    // A device's rules come before the house's.
    let dissents = |it: &&Member| {
        let above = it.own.share.rule_on(name).filter(|(_, its)| *its != role);
        device.is_none() && (above.is_some() || it.own.share.rules.iter().any(|it| is_within(&it)))
    };
    let dissenters = Vec::from_iter(rules.devices().iter().filter(dissents).map(|it| &*it.name));
    let whom = match dissenters[..] {
        [] => on(device),
        _ => format!("{} but {}", on(device), dissenters.join(", ")),
    };
    let mut caveats = Vec::new();
    let tense = match rules.pause_end().filter(|_| role == Role::Block) {
        Some(end) => {
            caveats.push(format!("Blocking is paused until {}.", clock(end)));
            "will be"
        }
        None => "are",
    };
    if !dissenters.is_empty() {
        caveats.push("A device's own rules come first.".into());
    }
    if let Some((other, its)) = share.rules.iter().find(is_within) {
        let (other, its) = (host_text(other), its.participle());
        caveats.push(format!("{other} stays {its} by another rule of yours."));
    }
    if let Some(member) = member.filter(|it| it.addresses.is_empty() && it.own.secret.is_none()) {
        caveats.push(format!("{} has no address yet.", member.name));
    }
    if matches!(breadth, Breadth::Suffix | Breadth::Word) && name.iter().len() == 1 {
        caveats.push(format!(
            "That is an ending, and no site's name. A site has a name such as example.{}.",
            if breadth == Breadth::Word {
                "com"
            } else {
                &text
            }
        ));
    }
    let account = Account::new(format!("{subject} {tense} {done} {whom}."));
    (caveats.into_iter()).fold(account, |account, caveat| account.note(caveat).limited())
}

fn of_list(source: &Source, rules: &Ruleset) -> Account {
    let listings = rules.listings();
    let listings = Vec::from_iter(listings.iter().filter(|it| it.key.0 == *source));
    let Some(status) = listings.first().map(|it| &it.status) else {
        return Account::new(format!("The list {source} is no longer set.")).limited();
    };
    let said = |what: &str| Account::new(format!("The list {source} {what}."));
    let account = match (&status.error, status.is_loaded) {
        _ if status.is_paused => return said("is paused, for every device"),
        (None, false) => return said("is being downloaded").standing(Standing::Downloading),
        (Some(error), false) => {
            let account = said("is saved, but not in force").note(plainly(error));
            return account
                .note("The proxy will try again.")
                .standing(Standing::Failed);
        }
        (_, true) if status.rules == 0 => said("has no rules").limited(),
        (_, true) => said(&format!(
            "is loaded, with {}",
            counted(status.rules as u64, "rule")
        )),
    };
    let uses = listings.iter().map(|it| {
        let verb = if it.status.allows { "allows" } else { "blocks" };
        format!("It {verb} its names {}.", it.whom())
    });
    let account = uses.fold(account, Account::note);
    let pause = rules
        .pause_end()
        .map(|end| format!("But blocking is paused until {}.", clock(end)));
    let caveats = status
        .error
        .as_deref()
        .map(plainly)
        .into_iter()
        .chain(pause);
    caveats.fold(account, |account, caveat| account.note(caveat).limited())
}
