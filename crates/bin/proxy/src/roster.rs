//! The devices that have a name, and the addresses that have asked and have none.

use std::net::IpAddr;

use jiff::Timestamp;

use crate::observe::Observer;
use crate::rules::{Member, Ruleset};
use crate::text::clock;

pub(crate) struct Roster<'a> {
    pub(crate) named: Vec<(&'a Member, Option<Sighting>)>,
    pub(crate) unnamed: Vec<(IpAddr, Sighting)>,
}

/// A client's last query.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Sighting {
    time: Timestamp,
    is_away: bool,
}

impl<'a> Roster<'a> {
    pub(crate) fn new(rules: &'a Ruleset, observer: &Observer) -> Self {
        let mut named = Vec::from_iter(rules.devices().iter().map(|member| (member, None)));
        let mut unnamed = Vec::new();
        for (client, time) in observer.seen() {
            let (name, is_away) = (rules.device_name(client), client.pass.is_some());
            let sighting = Sighting { time, is_away };
            match named.iter_mut().find(|(it, _)| Some(&*it.name) == name) {
                Some((_, last)) => *last = Some(sighting).max(*last),
                None => unnamed.extend((!is_away).then_some((client.address, sighting))),
            }
        }
        Self { named, unnamed }
    }
}

impl std::fmt::Display for Sighting {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let place = if self.is_away {
            " by its secret address"
        } else {
            ""
        };
        write!(f, "last asked at {}{place}", clock(self.time))
    }
}
