//! The counts that outlast a restart. They hold no name, and nothing that is made from one.

use std::collections::BTreeMap;

use anyhow::{Result, ensure};
use jiff::civil::Date;
use jiff::{ToSpan, ZonedDateTime};
use serde::{Deserialize, Serialize};

use super::counts::Counts;
use super::outage::Outage;

pub(crate) const DAYS: i32 = 30;
/// Days after today stay, since the clock may be behind. So the number has a limit of its own.
const MAX_DAYS: usize = 2 * DAYS as usize;
const MAX_OUTAGES: usize = 20;

#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct History {
    /// By this machine's calendar.
    pub(crate) days: BTreeMap<Date, Day>,
    /// The oldest first.
    pub(crate) outages: Vec<Outage>,
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct Day {
    pub(crate) counts: Counts,
    /// Each name is in the hour of its first lookup. Only today has them.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub(crate) hours: BTreeMap<i8, Counts>,
}

impl History {
    pub(crate) fn parse(bytes: &[u8]) -> Result<Self> {
        let mut history: Self = serde_json::from_slice(bytes)?;
        let days = history.days.values();
        let counts = days.flat_map(|day| day.hours.values().chain([&day.counts]));
        let counts = counts.chain(history.outages.iter().map(|it| &it.counts));
        ensure!(
            counts.into_iter().all(Counts::are_possible),
            "its counts do not add up"
        );
        (history.outages.iter_mut()).for_each(Outage::note_restart);
        history.keep_to_limits();
        Ok(history)
    }

    /// The first of the last so many days, today included.
    pub(crate) fn first_of(days: i32, today: Date) -> Date {
        today.saturating_sub((days - 1).days())
    }

    /// The sum of the days from this one on.
    pub(crate) fn since(&self, first: Date) -> Counts {
        self.days.range(first..).map(|(_, day)| day.counts).sum()
    }

    pub(super) fn forget_the_old(&mut self, now: &ZonedDateTime) {
        let (today, first) = (now.date(), Self::first_of(DAYS, now.date()));
        self.days.retain(|&date, _| date >= first);
        (self.days.range_mut(..today)).for_each(|(_, day)| day.hours.clear());
        let zone = now.time_zone();
        let is_old = |it: &&Outage| !it.is_ongoing() && zone.to_datetime(it.until).date() < first;
        // From the front only, so that the last stays the last.
        let old = self.outages.iter().take_while(is_old).count();
        self.outages.drain(..old);
        self.keep_to_limits();
    }

    pub(super) fn keep_to_limits(&mut self) {
        while self.days.len() > MAX_DAYS {
            self.days.pop_last();
        }
        let excess = self.outages.len().saturating_sub(MAX_OUTAGES);
        self.outages.drain(..excess);
    }
}
