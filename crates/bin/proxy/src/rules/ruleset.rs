//! The rules as they stand at one moment, and their order of precedence.

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use hickory_proto::rr::{Name, RecordType};
use jiff::Timestamp;
use pdns_client::Stopwatch;
use pdns_lists::block::{Choice, Lists, Ruling, Shelf};

use super::devices::Device;
use super::forward::Forwards;
use super::hosts::Hosts;
use super::members::{Devices, Member};
use super::own::{Own, Role, Share};
use super::{rebinding, special};
use crate::clients::{Client, Pass};
use crate::outcome::{Block, Outcome, Route};
use crate::secret::Secret;
use crate::text::host_text;

/// Which rules and lists apply to a client: the house's alone, or first a device's own.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Profile(Option<u16>);

impl Profile {
    pub(crate) const HOUSE: Self = Self(None);
}

/// Which blocks apply. Behind a name that is allowed, fewer do.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Blocking {
    On(Profile),
    /// The user's own, but no list's.
    OwnOnly(Profile),
    Off,
}

/// It lasts until it is ended, so that the cache can be cleared in the same step.
#[derive(Clone, Copy)]
pub(super) struct Pause {
    since: Stopwatch,
    time: Duration,
    /// For people to read.
    end: Timestamp,
}

impl Pause {
    pub(super) fn begin(time: Duration) -> Self {
        let (since, end) = (Stopwatch::start(), Timestamp::now() + time);
        Self { since, time, end }
    }
}

impl PartialEq for Pause {
    fn eq(&self, other: &Self) -> bool {
        self.end == other.end
    }
}

#[derive(Clone, Default)]
pub(crate) struct Ruleset {
    pub(super) forwards: Forwards,
    pub(super) configured: Arc<[Device]>,
    pub(super) devices: Arc<Devices>,
    pub(super) shelf: Shelf,
    pub(super) hosts: Arc<Hosts>,
    pub(super) own: Arc<Own>,
    /// Why the file of `own` is not in force.
    pub(super) own_trouble: Option<String>,
    pub(super) choice: Choice,
    pub(super) pause: Option<Pause>,
    pub(super) blocks_rebinding: bool,
    house_lists: Lists,
    device_lists: Vec<Lists>,
}

impl Ruleset {
    /// Takes `own` in place of the user's own part, and joins it with the configuration.
    pub(super) fn set_own(&mut self, own: Arc<Own>) {
        self.devices = Devices::new(&self.configured, &own).into();
        self.own = own;
    }

    /// Takes from the shelf what the house and each device have chosen. It may read a new list.
    pub(super) fn pick_lists(&mut self) {
        self.shelf.keep_to(&self.wanted_lists());
        let pick = |member| self.shelf.pick(self.lists_of(member).map(|(key, _)| key));
        let devices = self.devices().iter().map(Some).map(pick).collect();
        (self.house_lists, self.device_lists) = (pick(None), devices);
    }

    /// A device with nothing of its own shares the house's profile, and so its cached answers.
    pub(crate) fn profile_of(&self, client: Client) -> Profile {
        (self.devices.place_of(client)).map_or(Profile::HOUSE, |place| self.profile_at(place))
    }

    pub(crate) fn devices(&self) -> &[Member] {
        &self.devices.all
    }

    pub(crate) fn device_name(&self, client: Client) -> Option<&str> {
        Some(&self.devices()[self.devices.place_of(client)?].name)
    }

    /// By its name, or by an address.
    pub(crate) fn find_device(&self, text: &str) -> Result<&Member> {
        let lack = || format!("no device is named {text:?}; `pdns-proxy device` shows them");
        self.devices.find(text.trim()).with_context(lack)
    }

    /// The device whose address for away from home has this secret.
    pub(crate) fn holder_of(&self, secret: Secret) -> Option<(&Member, Pass)> {
        self.devices.holder_of(secret)
    }

    pub(crate) fn forwards(&self) -> Vec<(String, SocketAddr)> {
        self.forwards.list()
    }

    pub(super) fn profiles(&self) -> impl Iterator<Item = Profile> {
        let devices = (0..self.device_lists.len()).map(|place| self.profile_at(place));
        (devices.filter(|&it| it != Profile::HOUSE)).chain([Profile::HOUSE])
    }

    fn profile_at(&self, place: usize) -> Profile {
        let rules = &self.devices()[place].own.share.rules;
        let is_plain = self.device_lists[place].is_empty() && rules.is_empty();
        Profile(u16::try_from(place).ok().filter(|_| !is_plain))
    }

    /// Whether no device's own rules or lists say anything of `name`.
    pub(crate) fn is_alike_for_all(&self, name: &Name) -> bool {
        self.device_lists.iter().all(|it| it.are_silent_on(name))
            && (self.devices().iter()).all(|it| it.own.share.rule_on(name).is_none())
    }

    pub(crate) fn pause_left(&self) -> Option<Duration> {
        self.pause
            .map(|it| it.time.saturating_sub(it.since.elapsed()))
    }

    pub(crate) fn pause_end(&self) -> Option<Timestamp> {
        self.pause.map(|it| it.end)
    }

    /// During a pause no device may keep an answer beyond its end.
    pub(crate) fn ttl_to_give(&self, ttl: u32) -> u32 {
        (self.pause_left()).map_or(ttl, |left| ttl.min(left.as_secs() as u32))
    }

    /// The user's own rules and lists for the whole house.
    pub(crate) fn house(&self) -> &Share {
        &self.own.house
    }

    pub(crate) fn own_rule_count(&self) -> usize {
        self.own.rule_count()
    }

    /// The user's own rule that decides on `name`, and the name that it was made for. A device's
    /// come before the house's.
    pub(crate) fn own_rule_on(&self, name: &Name, profile: Profile) -> Option<(&Name, Role)> {
        let device = profile.0.and_then(|it| self.devices().get(usize::from(it)));
        let of_device = device.and_then(|it| it.own.share.rule_on(name));
        of_device.or_else(|| self.own.house.rule_on(name))
    }

    /// Whatever is not in force as the user meant it, and what to do.
    pub(crate) fn troubles(&self) -> Vec<String> {
        let lists = self.shelf.troubles(|_| true);
        lists.chain(self.own_trouble.clone()).collect()
    }

    /// The user's own rules come first, then the hosts files, then the lists.
    pub(super) fn answer(
        &self,
        name: &Name,
        kind: RecordType,
        blocking: Blocking,
    ) -> Option<Outcome> {
        let blocking = self.pause.map_or(blocking, |_| Blocking::Off);
        let blocked = |block| Some(Outcome::blocked(Route::Local, name, block));
        if let Blocking::On(profile) | Blocking::OwnOnly(profile) = blocking
            && let Some((ruled, Role::Block)) = self.own_rule_on(name, profile)
        {
            let rule = format!("block {}", host_text(ruled));
            return blocked(Block::new(rule, "your own rules".into(), None));
        }
        let listed = || match blocking {
            Blocking::On(_) if self.hosts.has(name) => None,
            Blocking::On(profile) => match self.ruling(name, kind, profile)? {
                Ruling::Blocked {
                    list,
                    line,
                    rule,
                    is_for_some_types,
                } => {
                    let blocked = blocked(Block::new(rule, list, Some(line)))?;
                    Some(if is_for_some_types {
                        blocked.of_existing_name()
                    } else {
                        blocked
                    })
                }
                Ruling::Excepted | Ruling::Allowed => None,
            },
            Blocking::OwnOnly(_) | Blocking::Off => None,
        };
        let is_let_through = || {
            self.blocking_behind(name, kind, Blocking::On(Profile::HOUSE))
                != Blocking::On(Profile::HOUSE)
        };
        (self.hosts.answer(name, kind))
            .or_else(listed)
            .or_else(|| special::canary(name).filter(|_| !is_let_through()))
    }

    /// Which blocks apply to the names that `name` is an alias of, if these apply to it.
    pub(crate) fn blocking_behind(
        &self,
        name: &Name,
        kind: RecordType,
        blocking: Blocking,
    ) -> Blocking {
        let (Blocking::On(profile) | Blocking::OwnOnly(profile)) = blocking else {
            return Blocking::Off;
        };
        match (self.own_rule_on(name, profile), blocking) {
            (Some((_, Role::Allow)), _) => Blocking::Off,
            (_, Blocking::On(_)) => match self.ruling(name, kind, profile) {
                Some(Ruling::Excepted | Ruling::Allowed) => Blocking::OwnOnly(profile),
                _ => blocking,
            },
            _ => blocking,
        }
    }

    /// A public name's outcome, or a block if it points into the house. Only the user can make an
    /// exception: a block list's author cannot.
    pub(crate) fn unless_rebinding(
        &self,
        name: &Name,
        profile: Profile,
        outcome: Outcome,
    ) -> Outcome {
        let records = outcome.verdict.records().filter(|_| self.blocks_rebinding);
        match records.and_then(rebinding::inward_address) {
            Some(address) if self.ruling(name, RecordType::A, profile) != Some(Ruling::Allowed) => {
                Outcome::rebinding(outcome.route, name, address)
            }
            _ => outcome,
        }
    }

    /// A device's lists outrank the house's, and the user's own `allow` outranks both.
    fn ruling(&self, name: &Name, kind: RecordType, profile: Profile) -> Option<Ruling> {
        if let Some((_, Role::Allow)) = self.own_rule_on(name, profile) {
            return Some(Ruling::Allowed);
        }
        let device = profile
            .0
            .and_then(|place| self.device_lists.get(usize::from(place)));
        let mut lists = device.into_iter().chain([&self.house_lists]);
        lists.find_map(|lists| lists.rule_on(name, kind))
    }
}
