//! What several lists together say of a name.

use std::sync::Arc;

use hickory_proto::rr::Name;
use pdns_daemon::Source;

use super::dialects::Effect;
use super::list::{List, Match, Probe, Role};

/// The lists that the user has named, for the house or for one device.
#[derive(Clone, Debug, Default)]
pub struct Choice {
    /// Those whose names are blocked.
    pub block: Vec<Source>,
    /// Those whose names no list blocks.
    pub allow: Vec<Source>,
}

/// Lists that are weighed against each other, each with its name.
#[derive(Clone, Default)]
pub struct Lists(pub(super) Vec<(String, Arc<List>)>);

/// What lists say of a name.
#[derive(Debug, PartialEq, Eq)]
pub enum Ruling {
    /// By this list, this line of it, and this rule.
    Blocked(String, u32, String),
    /// A block list makes an exception of it.
    Excepted,
    /// It is on an allow list.
    Allowed,
}

impl Choice {
    /// Each list, and what it is for.
    pub fn keys(&self) -> impl Iterator<Item = (Source, Role)> {
        let block = self.block.iter().map(|it| (it.clone(), Role::Block));
        block.chain(self.allow.iter().map(|it| (it.clone(), Role::Allow)))
    }
}

impl Lists {
    /// Whether there is no list.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// `None` if no rule applies.
    pub fn rule_on(&self, name: &Name) -> Option<Ruling> {
        let probe = (!self.is_empty()).then(|| Probe::new(name))?;
        let matches = (self.0.iter().rev())
            .flat_map(|(title, list)| list.matching(&probe).map(move |it| (title, it)))
            .filter(|(_, it)| !self.0.iter().any(|(_, list)| list.retracts(it.rule)));
        let weight = |it: &Match<'_>| match it.rule.effect {
            // Between these two the longer name decides.
            Effect::Lift => (Effect::Block, it.length, true),
            effect => (effect, it.length, false),
        };
        let (title, found) = matches.max_by_key(|(_, it)| weight(it))?;
        match found.rule.effect {
            Effect::Block | Effect::ImportantBlock => {
                let line = found.rule.line;
                Some(Ruling::Blocked(title.clone(), line, found.text()))
            }
            Effect::Lift => None,
            Effect::Except | Effect::ImportantExcept => Some(Ruling::Excepted),
            Effect::Allow => Some(Ruling::Allowed),
        }
    }
}
