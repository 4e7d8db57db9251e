//! Puts each lookup into the counts: since the start, for its day and hour, and for an outage.

use hickory_proto::rr::Name;
use jiff::civil::Date;
use jiff::{Timestamp, ZonedDateTime};

use super::counts::{Counts, Fates};
use super::history::History;
use super::outage::{Outage, State};
use crate::outcome::{Detour, Outcome};

#[derive(Default)]
pub(super) struct Census {
    total: Counts,
    history: History,
    today: Date,
    /// A name counts once a day.
    of_today: Fates,
    /// And once in the last outage, if this run has had one.
    of_outage: Option<Fates>,
}

impl Census {
    pub(super) fn recall(&mut self, history: History) {
        *self = Self {
            history,
            ..Self::default()
        };
    }

    pub(super) fn count(&mut self, name: &Name, outcome: &Outcome, now: &ZonedDateTime) {
        self.advance(now);
        let shift = self.of_today.meet(name, outcome, now.hour());
        let day = self.history.days.entry(self.today).or_default();
        let hour = day.hours.entry(shift.hour).or_default();
        for counts in [&mut self.total, &mut day.counts, hour] {
            shift.apply(counts);
        }
        // A lookup that an outage sent elsewhere may end after it.
        if let Some((fates, outage)) = self.of_outage.as_mut().zip(self.history.outages.last_mut())
            && (outage.is_ongoing() || outcome.detour == Some(Detour::Outage))
            && outcome.detour != Some(Detour::Forwarded)
        {
            fates.meet(name, outcome, 0).apply(&mut outage.counts);
            if !outcome.route.is_private() && !outage.routes.contains(&outcome.route) {
                outage.routes.push(outcome.route);
            }
        }
    }

    pub(super) fn set_outage(&mut self, is_on: bool, now: Timestamp) {
        if let Some(outage) = self.ongoing() {
            (outage.until, outage.state) = (now, State::Over);
        }
        if is_on {
            self.history.outages.push(Outage::begin(now));
            self.history.keep_to_limits();
            self.of_outage = Some(Fates::default());
        }
    }

    pub(super) fn total(&self) -> Counts {
        self.total
    }

    pub(super) fn history(&mut self, now: &ZonedDateTime) -> History {
        self.advance(now);
        if let Some(outage) = self.ongoing() {
            outage.until = now.timestamp();
        }
        self.history.clone()
    }

    fn ongoing(&mut self) -> Option<&mut Outage> {
        self.history.outages.last_mut().filter(|it| it.is_ongoing())
    }

    fn advance(&mut self, now: &ZonedDateTime) {
        if self.today != now.date() {
            (self.today, self.of_today) = (now.date(), Fates::default());
            self.history.forget_the_old(now);
        }
    }
}

#[cfg(test)]
mod tests {
    use jiff::ToSpan;
    use jiff::tz::{TimeZone, offset};
    use pdns_dns::text::parse_name;

    use super::*;
    use crate::outcome::{Block, Route, note};

    /// So many hours after a midnight that is not UTC's.
    fn at(hours: i32) -> ZonedDateTime {
        let midnight = Date::constant(2027, 1, 1).to_zoned_datetime(TimeZone::fixed(offset(9)));
        &midnight.unwrap() + hours.hours()
    }

    fn count(census: &mut Census, name: &str, route: Route, hours: i32) {
        let name = parse_name(name).unwrap();
        let outcome = Outcome {
            route,
            ..Outcome::local(&name, [])
        };
        census.count(&name, &outcome, &at(hours));
    }

    fn fail(census: &mut Census, name: &str, route: Route) {
        let outcome = Outcome::failure(route, note::OUTAGE);
        census.count(&parse_name(name).unwrap(), &outcome, &at(0));
    }

    fn share(counts: Counts) -> (u64, u64) {
        (counts.outward.private, counts.outward.names)
    }

    fn restart(census: &mut Census, hours: i32) {
        let stored = serde_json::to_vec(&census.history(&at(hours))).unwrap();
        census.recall(History::parse(&stored).unwrap());
    }

    #[test]
    fn a_name_counts_once_a_day_and_is_not_private_if_any_lookup_let_it_out() {
        let mut census = Census::default();
        for route in [Route::Hot, Route::Pir, Route::Hot] {
            count(&mut census, "a.example", route, 0);
            count(&mut census, "b.example", route, 0);
            count(&mut census, "nas.lan", Route::Local, 0);
        }
        assert_eq!((share(census.total()), census.total().local), ((2, 2), 1));
        count(&mut census, "a.example", Route::Iterative, 2);
        count(&mut census, "a.example", Route::Pir, 2);
        count(&mut census, "c.example", Route::Pir, 23);
        let hours = &census.history(&at(23)).days[&at(0).date()].hours;
        let hours = Vec::from_iter(hours.iter().map(|(&hour, &it)| (hour, share(it))));
        assert_eq!(hours, [(0, (1, 2)), (23, (1, 1))]);

        count(&mut census, "b.example", Route::Pir, 24);
        assert_eq!(share(census.total()), (3, 4));
    }

    #[test]
    fn the_counts_outlast_restarts_and_a_clock_that_is_behind_for_thirty_days() {
        let mut census = Census::default();
        for day in 0..45 {
            count(&mut census, "a.example", Route::Pir, 24 * day);
            restart(&mut census, 24 * day);
        }
        restart(&mut census, -24 * 365 * 50);
        let history = census.history(&at(24 * 44));
        assert_eq!(history.days.keys().next(), Some(&at(24 * 15).date()));
        assert_eq!(share(history.since(Date::MIN)), (30, 30));
        assert_eq!(history.days.values().flat_map(|it| &it.hours).count(), 1);
    }

    #[test]
    fn a_name_counts_as_relayed_only_if_no_lookup_showed_it_with_the_address() {
        let mut census = Census::default();
        for route in [Route::Pir, Route::Relayed, Route::Odoh, Route::Tor] {
            count(&mut census, "a.example", route, 0);
            count(&mut census, "b.example", route, 0);
        }
        count(&mut census, "b.example", Route::Doh, 0);
        let it = census.total().outward;
        assert_eq!([it.private, it.relayed, it.exposed], [0, 1, 1]);
    }

    #[test]
    fn a_name_that_is_blocked_only_after_it_has_left_counts_as_both() {
        let mut census = Census::default();
        for (name, route) in [("a.example", Route::Local), ("b.example", Route::Doh)] {
            let name = parse_name(name).unwrap();
            let block = Block::new(String::new(), String::new(), None);
            census.count(&name, &Outcome::blocked(route, &name, block), &at(0));
        }
        let total = census.total();
        assert_eq!((share(total), total.blocked, total.local), ((0, 1), 2, 0));
    }

    #[test]
    fn an_outage_tells_what_became_of_its_own_names_and_of_no_others() {
        let mut census = Census::default();
        count(&mut census, "before.example", Route::Doh, 0);
        census.set_outage(true, at(0).timestamp());
        count(&mut census, "hot.example", Route::Hot, 0);
        count(&mut census, "relayed.example", Route::Odoh, 0);
        fail(&mut census, "refused.example", Route::Pir);
        fail(&mut census, "lost.example", Route::Odoh);
        census.set_outage(false, at(3).timestamp());
        count(&mut census, "after.example", Route::Doh, 3);
        assert_eq!(census.total().answered().private, 1);
        census.set_outage(true, at(4).timestamp());
        restart(&mut census, 5);
        count(&mut census, "later.example", Route::Doh, 6);

        let outages = census.history(&at(6)).outages;
        assert!(outages[0].when().contains("for 3 hours"));
        let wanted = [
            "1 name got an answer, seen by nobody.",
            "1 name got no answer, and stayed unseen",
            "2 names left without your address, seen by the ODoH target",
            "1 name of those that left got no answer",
            "Nobody saw a name with your address.",
        ];
        let effects = &outages[0].effects()[1..];
        assert_eq!(effects.len(), wanted.len(), "{effects:?}");
        assert!((effects.iter().zip(wanted)).all(|(it, wanted)| it.starts_with(wanted)));
        assert!(outages[1].when().contains("until the proxy stopped"));
        assert_eq!(outages[1].counts.outward.names, 0);
        assert!(census.history(&at(24 * 30)).outages.is_empty());
    }
}
