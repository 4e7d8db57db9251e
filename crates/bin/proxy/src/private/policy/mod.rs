//! What is sent to the resolvers, and when. It does no I/O: it is told what happened and the time,
//! and says what to do.
//!
//! A query ends when its answer has come, still encrypted. The slot's content goes later to
//! `readings` and to those who wait, and nowhere else. So neither it nor the time of its check can
//! change what is sent.

mod health;
mod readings;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, HashSet};
use std::time::{Duration, Instant};

use hickory_proto::rr::{Name, RecordType};
use pdns_client::{Error, Lookup, Reading};
use pdns_wire::HotList;

use self::health::Health;
pub(crate) use self::readings::Found;
use self::readings::{Readings, speak};
use crate::fault;
use crate::observe::Event;

/// A public key identifies its user. This is a minute short of the day at which a client would
/// replace it unasked.
const KEY_LIFETIME: Duration = Duration::from_secs(86_340);
const HOT_INTERVAL: Duration = Duration::from_secs(HotList::INTERVAL as u64);
/// A turn under cover that is further off would serve neither the stub nor its retries.
const LONGEST_WAIT_FOR_TURN: Duration = Duration::from_secs(15);
/// How often the time is looked at while a server is waited for, and otherwise.
const BUSY_STEP: Duration = Duration::from_millis(50);
const IDLE_STEP: Duration = Duration::from_millis(500);
/// Such a wait: for a fresh attempt to begin, and for a handshake and two answers.
const HOPE: Duration = Duration::from_millis(1500);
/// Names of one outage that are told apart. Beyond these, one may be counted twice.
const MAX_COUNTED_NAMES: usize = 4096;

#[derive(Clone, Copy)]
pub(crate) struct Timing {
    /// How long trouble must last to be an outage.
    pub(crate) outage_after: Duration,
    /// If set, one query leaves in each such interval, real or dummy, and none between.
    pub(crate) cover: Option<Duration>,
    /// Whether a lookup in an outage first waits a moment for a connection that is being made. That
    /// pays unless it has a route that is as good as private.
    pub(crate) is_hopeful: bool,
}

pub(super) type FlightId = u64;

/// What the policy wants done. A server is known by its number, and `W` stands for one who waits.
pub(super) enum Action<W> {
    /// Connect and register the key, as far as that is not done; then call `connected`.
    Connect(usize),
    /// Stop using the present connection. Its queries may still be answered.
    Abandon(usize),
    /// Send a server a query; then call `replied` with this flight, and `opened` after an answer.
    Ask(usize, Name, FlightId),
    /// Bring the hot list up to date; then call `refreshed`.
    RefreshHot(usize),
    /// Drop all that is under way, and become a stranger to every server.
    Renew,
    Reply(W, Found),
    Report(Event<'static>),
}

pub(super) struct Policy<W> {
    timing: Timing,
    servers: Vec<Health>,
    /// Both by the order of their numbers.
    wanted: BTreeMap<u64, Wanted<W>>,
    flights: BTreeMap<FlightId, Flight>,
    /// Answers that are being opened: their server, when they came, and who waits.
    sealed: BTreeMap<FlightId, (usize, Instant, Wanted<W>)>,
    last_number: u64,
    readings: Readings,
    /// During an outage, the names that it has cost.
    outage: Option<HashSet<Name>>,
    next_renewal: Instant,
    next_turn: Instant,
    /// `None` while a refresh is under way.
    next_refresh: Option<Instant>,
    actions: Vec<Action<W>>,
}

struct Wanted<W> {
    name: Name,
    waiters: Vec<(RecordType, W)>,
    since: Instant,
    /// If so, its slot serves those who already wait and nobody else.
    forgotten: bool,
}

struct Flight {
    server: usize,
    /// `None` for a dummy.
    wanted: Option<u64>,
    /// An abandoned query is sent again, but the first answer to come is taken.
    abandoned: bool,
}

impl<W> Policy<W> {
    pub(super) fn new(servers: usize, timing: Timing, now: Instant) -> Self {
        // Under cover, a server can show progress only at a turn.
        let patience = timing.outage_after + timing.cover.unwrap_or_default() * 2;
        Self {
            timing,
            servers: (0..servers).map(|_| Health::new(patience, now)).collect(),
            wanted: BTreeMap::new(),
            flights: BTreeMap::new(),
            sealed: BTreeMap::new(),
            last_number: 0,
            readings: Readings::default(),
            outage: None,
            next_renewal: now + KEY_LIFETIME,
            next_turn: now,
            next_refresh: Some(now),
            actions: Vec::new(),
        }
    }

    /// Someone wants a name. All its types, and a stub's retries, share one query.
    pub(super) fn want(&mut self, name: Name, kind: RecordType, waiter: W, now: Instant) {
        if let Some(found) = self.readings.get(&name, kind, now) {
            return self.actions.push(Action::Reply(waiter, found));
        }
        if let Some(same) = self.awaited().find(|it| it.name == name && !it.forgotten) {
            return same.waiters.push((kind, waiter));
        }
        let turn = self.timing.cover.unwrap_or_default() * self.wanted.len() as u32;
        if turn > LONGEST_WAIT_FOR_TURN {
            return self.actions.push(Action::Reply(waiter, Found::Crowded));
        }
        if self.outage.is_some() && self.timing.cover.is_none() {
            self.servers.iter_mut().for_each(|server| server.retry(now));
        }
        self.last_number += 1;
        let wanted = Wanted {
            name,
            waiters: vec![(kind, waiter)],
            since: now,
            forgotten: false,
        };
        self.wanted.insert(self.last_number, wanted);
    }

    pub(super) fn forget(&mut self, is_meant: impl Fn(&Name) -> bool) {
        for wanted in self.awaited() {
            wanted.forgotten |= is_meant(&wanted.name);
        }
        self.readings.forget(is_meant);
    }

    /// The machine has changed network, or has slept. Nothing learned before holds any more.
    pub(super) fn moved(&mut self, now: Instant) {
        let fresh = Self::new(self.servers.len(), self.timing, now);
        (self.servers, self.readings, self.next_renewal) = (fresh.servers, fresh.readings, now);
        self.sealed
            .values_mut()
            .for_each(|(.., wanted)| wanted.forgotten = true);
    }

    pub(super) fn connected(&mut self, server: usize, result: Result<(), Error>, now: Instant) {
        match result {
            Ok(()) => self.servers[server].connected(now),
            Err(error) => {
                self.servers[server].failed(now);
                return self.fail(server, error, now);
            }
        }
        if !self.servers[server].owes_answer {
            self.report(Event::Server(server, None));
        }
    }

    /// The connection has ended, or the server has lost the key.
    pub(super) fn disconnected(&mut self, server: usize, now: Instant) {
        if self.servers[server].is_up() {
            self.servers[server].disconnected(now);
        }
    }

    /// More of the key has left.
    pub(super) fn uploading(&mut self, server: usize, now: Instant) {
        self.servers[server].uploading(now);
    }

    pub(super) fn replied(&mut self, id: FlightId, result: Result<(), Error>, now: Instant) {
        let Some(flight) = self.flights.remove(&id) else {
            return;
        };
        let server = flight.server;
        match result {
            Ok(()) => {}
            Err(_) if flight.abandoned => return,
            Err(error) => return self.fail(server, error, now),
        }
        let in_flight = self.in_flight(server);
        self.servers[server].answered(in_flight, now);
        self.report(Event::Server(server, None));
        if let Some(wanted) = flight.wanted.and_then(|number| self.wanted.remove(&number)) {
            self.sealed.insert(id, (server, now, wanted));
        }
    }

    /// The replies that a slot makes possible. Do not `step` because of this: it comes at a time
    /// that depends on the slot.
    pub(super) fn opened(&mut self, id: FlightId, reading: Reading) -> Vec<Action<W>> {
        let Some((server, came, wanted)) = self.sealed.remove(&id) else {
            return Vec::new();
        };
        let is_hit = matches!(reading.lookup, Lookup::Hit(_));
        let mut actions = vec![Action::Report(Event::Slot(is_hit))];
        let lookup = reading.slot.is_some().then_some(reading.lookup);
        let mut slot = reading.slot.filter(|_| !is_hit);
        for (kind, waiter) in wanted.waiters {
            let mut found = speak(lookup.as_ref(), kind, Duration::ZERO);
            if let Found::Miss { evidence, .. } = &mut found {
                *evidence = slot.take().map(|slot| (server, slot));
            }
            actions.push(Action::Reply(waiter, found));
        }
        if !wanted.forgotten {
            self.readings.insert(wanted.name, lookup, came);
        }
        actions
    }

    pub(super) fn refreshed(&mut self, began: Instant) {
        self.next_refresh = Some(began + HOT_INTERVAL);
    }

    pub(super) fn is_in_outage(&self) -> bool {
        self.outage.is_some()
    }

    pub(super) fn is_unsuitable(&self) -> bool {
        self.servers.iter().all(|server| server.is_unsuitable)
    }

    /// What to do now, and when to ask again at the latest.
    pub(super) fn step(&mut self, now: Instant) -> (Vec<Action<W>>, Instant) {
        self.readings.expire(now);
        self.renew_if_due(now);
        (0..self.servers.len()).for_each(|server| self.keep_connected(server, now));
        self.judge_outage(now);
        self.ask(now);
        if self.next_refresh.is_some_and(|due| now >= due)
            && let Some(server) = self.servers.iter().position(Health::is_up)
        {
            self.next_refresh = None;
            self.actions.push(Action::RefreshHot(server));
        }

        let is_idle = self.wanted.is_empty() && self.outage.is_some()
            || self.servers.iter().all(Health::is_idle);
        let step = now + if is_idle { IDLE_STEP } else { BUSY_STEP };
        // These two keep their exact time, which must say nothing of how busy the user is.
        let exact = [self.timing.cover.map(|_| self.next_turn), self.next_refresh];
        let coming = exact.into_iter().flatten().filter(|&due| due > now);
        let wake = coming.fold(step, Instant::min);
        (std::mem::take(&mut self.actions), wake)
    }

    fn renew_if_due(&mut self, now: Instant) {
        if now >= self.next_renewal {
            (self.next_renewal, self.next_refresh) = (now + KEY_LIFETIME, Some(now));
            self.servers.iter_mut().for_each(|it| it.disconnected(now));
            self.flights.clear();
            self.actions.push(Action::Renew);
        }
    }

    fn keep_connected(&mut self, server: usize, now: Instant) {
        if self.servers[server].is_silent(now) && self.in_flight(server) > 0 {
            self.fail(server, Error::Timeout, now);
            self.actions.push(Action::Abandon(server));
        } else if !self.servers[server].is_due_to_connect(now) {
            return;
        }
        self.servers[server].connecting(now);
        self.actions.push(Action::Connect(server));
    }

    fn fail(&mut self, server: usize, error: Error, now: Instant) {
        let in_flight = self.in_flight(server);
        let health = &mut self.servers[server];
        health.is_unsuitable |= fault::is_in_set_up(&error);
        if let Error::Overloaded(pause) = error {
            health.refused(pause, in_flight, now);
            // A busy moment is no news.
            if health.stalled_for(now) < self.timing.outage_after / 2 {
                return;
            }
        } else {
            health.failed(now);
            let flights = self.flights.values_mut();
            flights.for_each(|flight| flight.abandoned |= flight.server == server);
        }
        self.report(Event::Server(server, Some(error)));
    }

    /// Only here does a name that no slot has spoken for leave the private path.
    fn judge_outage(&mut self, now: Instant) {
        // A user whose pin or token is wrong does not mean to send names in clear instead.
        let is_unsuitable = self.is_unsuitable();
        if is_unsuitable {
            let wanted = std::mem::take(&mut self.wanted).into_values();
            let reply = |(_, waiter)| Action::Reply(waiter, Found::Unsuitable);
            let replies = wanted.flat_map(|it| it.waiters).map(reply);
            self.actions.extend(replies);
        }
        let is_out = !is_unsuitable && self.servers.iter().all(|server| server.is_out(now));
        if is_out != self.outage.is_some() {
            self.outage = is_out.then(HashSet::new);
            self.report(Event::Outage(is_out));
        }
        let is_on_retrial = self.servers.iter().any(|server| server.is_on_retrial(now));
        let Some(names) = self.outage.as_mut().filter(|_| !is_on_retrial) else {
            return;
        };
        let may_return = self.timing.is_hopeful && self.servers.iter().any(|it| it.may_return(now));
        let is_lost = |_: &_, it: &mut Wanted<W>| !may_return || now >= it.since + HOPE;
        for (_, wanted) in self.wanted.extract_if(.., is_lost) {
            if names.len() >= MAX_COUNTED_NAMES {
                names.clear();
            }
            let (is_new, lookups) = (names.insert(wanted.name), wanted.waiters.len());
            self.actions
                .push(Action::Report(Event::Unanswered(lookups, is_new)));
            let reply = |(_, waiter)| Action::Reply(waiter, Found::Outage);
            self.actions.extend(wanted.waiters.into_iter().map(reply));
        }
    }

    fn ask(&mut self, now: Instant) {
        // The first that does not lag, or else the first.
        let willing = (0..self.servers.len()).filter(|&it| self.servers[it].takes_queries(now));
        let preferred = willing.min_by_key(|&it| self.servers[it].is_lagging(now));

        match self.timing.cover {
            None => {
                while let Some(server) = preferred.filter(|&server| self.has_room(server))
                    && let Some(wanted) = self.next_for(server, now)
                {
                    self.send(server, Some(wanted), now);
                }
            }
            Some(interval) if now >= self.next_turn => {
                // A late turn does not move the ones after it.
                self.next_turn +=
                    interval * ((now - self.next_turn).div_duration_f64(interval) as u32 + 1);
                if let Some(server) = preferred.filter(|&server| self.has_room(server)) {
                    self.send(server, self.next_for(server, now), now);
                }
            }
            Some(_) => {}
        }
        // A server that failed a query is trusted again once it has answered one.
        for server in 0..self.servers.len() {
            let health = &self.servers[server];
            let gets_turns = self.timing.cover.is_some() && preferred == Some(server);
            let is_suspect = health.owes_answer && health.takes_queries(now);
            if is_suspect && !gets_turns && self.in_flight(server) == 0 {
                self.send(server, None, now);
            }
        }
    }

    /// The oldest name that neither `server` nor one that keeps up is being asked for.
    fn next_for(&self, server: usize, now: Instant) -> Option<u64> {
        let serves = |it: &&Flight| it.server == server || !self.servers[it.server].is_lagging(now);
        let flights = self.flights.values().filter(|flight| !flight.abandoned);
        let asked = Vec::from_iter(flights.filter(serves).filter_map(|flight| flight.wanted));
        self.wanted.keys().copied().find(|it| !asked.contains(it))
    }

    fn send(&mut self, server: usize, wanted: Option<u64>, now: Instant) {
        // A dummy takes the path of a real query, decryption included.
        let name = wanted.map_or_else(Name::root, |number| self.wanted[&number].name.clone());
        let flight = Flight {
            server,
            wanted,
            abandoned: false,
        };
        self.last_number += 1;
        self.flights.insert(self.last_number, flight);
        self.servers[server].asked(now);
        self.actions
            .push(Action::Ask(server, name, self.last_number));
    }

    fn awaited(&mut self) -> impl Iterator<Item = &mut Wanted<W>> {
        let answered = self.sealed.values_mut().map(|(.., wanted)| wanted);
        self.wanted.values_mut().chain(answered)
    }

    fn in_flight(&self, server: usize) -> usize {
        let is_there = |flight: &&Flight| flight.server == server && !flight.abandoned;
        self.flights.values().filter(is_there).count()
    }

    fn has_room(&self, server: usize) -> bool {
        self.in_flight(server) < self.servers[server].window
    }

    fn report(&mut self, event: Event<'static>) {
        self.actions.push(Action::Report(event));
    }
}
