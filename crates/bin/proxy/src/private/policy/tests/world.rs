//! The policy, joined in memory to resolvers that have troubles, on a clock that is stepped.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::time::{Duration, Instant};

use hickory_proto::op::{Message, OpCode, Query};
use hickory_proto::rr::{Name, Record, RecordType};
use pdns_client::{Error, Hit, Lookup, Reading};
use pdns_wire::{Entry, Salt, Timestamp};

use crate::observe::Event;
use crate::private::policy::{Action, Found, Policy, Timing};

pub(super) const ROUND_TRIP: Duration = Duration::from_millis(40);

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Trouble {
    /// Everything is served when it ends.
    Stall,
    /// 503, with a pause of one second.
    Busy,
    /// Connections are refused, and the key is lost.
    Restart,
    /// Queries vanish, and connections come about when it ends.
    Cut,
    /// It takes no new key, and has lost the old one.
    Full,
    /// It takes connections and keys, and never answers.
    Mute,
}

#[derive(Clone, Copy, Debug)]
pub(super) enum Slot {
    /// With this TTL.
    Hit(u32),
    Miss,
    Spoiled,
}

/// What the resolvers can see.
#[derive(Clone, Debug, PartialEq)]
pub(super) enum Sent {
    Connect(usize),
    Abandon(usize),
    /// The name is encrypted, but must not depend on a slot either.
    Query(usize, Name),
    HotList(usize),
    NewKey,
}

enum Arrival {
    Connected(usize, Result<(), Error>),
    Uploading(usize),
    Reply(u64, Name, Result<(), Error>),
    Opened(u64, Reading),
    Refreshed(Instant),
}

#[derive(Default)]
pub(super) struct Server {
    /// Each from one time to another.
    pub(super) troubles: Vec<(Duration, Duration, Trouble)>,
    pub(super) upload_time: Duration,
    /// What it says to everything, if the set-up is at fault.
    pub(super) refusal: Option<Error>,
    /// When its key had arrived.
    registered: Option<Duration>,
}

pub(super) struct World {
    pub(super) policy: Policy<usize>,
    pub(super) servers: Vec<Server>,
    pub(super) slots: HashMap<Name, Slot>,
    pub(super) sent: Vec<(Duration, Sent)>,
    /// For each lookup, what it came to and when.
    pub(super) found: Vec<Option<(Duration, Found)>>,
    pub(super) outages: Vec<(Duration, bool)>,
    pub(super) lost_names: usize,
    pub(super) now: Duration,
    start: Instant,
    arrivals: BTreeMap<(Duration, usize), Arrival>,
    scheduled: usize,
}

pub(super) fn name(number: usize) -> Name {
    Name::from_ascii(format!("n{number}.example.")).unwrap()
}

impl World {
    pub(super) fn new(servers: usize, timing: Timing) -> Self {
        let start = Instant::now();
        Self {
            policy: Policy::new(servers, timing, start),
            servers: (0..servers).map(|_| Server::default()).collect(),
            slots: HashMap::new(),
            sent: Vec::new(),
            found: Vec::new(),
            outages: Vec::new(),
            lost_names: 0,
            now: Duration::ZERO,
            start,
            arrivals: BTreeMap::new(),
            scheduled: 0,
        }
    }

    pub(super) fn instant(&self) -> Instant {
        self.start + self.now
    }

    pub(super) fn want(&mut self, number: usize, kind: RecordType) {
        self.policy
            .want(name(number), kind, self.found.len(), self.instant());
        self.found.push(None);
    }

    pub(super) fn run_until(&mut self, end: Duration) {
        loop {
            let (actions, wake) = self.policy.step(self.instant());
            actions.into_iter().for_each(|action| self.perform(action));
            let wake = end.min(wake - self.start);
            self.open_until(wake);
            match self.arrivals.first_entry().filter(|it| it.key().0 <= wake) {
                Some(entry) => {
                    let ((time, _), arrival) = entry.remove_entry();
                    self.now = time;
                    self.deliver(arrival);
                }
                None if self.now == end => return,
                None => self.now = wake,
            }
        }
    }

    /// When each thing of a kind was sent.
    pub(super) fn times(&self, is_meant: impl Fn(&Sent) -> bool) -> Vec<Duration> {
        let meant = self.sent.iter().filter(|(_, sent)| is_meant(sent));
        meant.map(|&(time, _)| time).collect()
    }

    /// As in the driver, an answer that is opened causes no step.
    fn open_until(&mut self, wake: Duration) {
        while let Some(first) = self.arrivals.first_entry()
            && first.key().0 <= wake
            && matches!(first.get(), Arrival::Opened(..))
        {
            let ((time, _), arrival) = first.remove_entry();
            self.now = time;
            self.deliver(arrival);
        }
    }

    fn deliver(&mut self, arrival: Arrival) {
        let now = self.instant();
        match arrival {
            Arrival::Connected(server, result) => self.policy.connected(server, result, now),
            Arrival::Uploading(server) => self.policy.uploading(server, now),
            Arrival::Reply(flight, name, result) => {
                if result.is_ok() {
                    let (time, reading) = self.read(&name);
                    self.schedule(self.now + time, Arrival::Opened(flight, reading));
                }
                self.policy.replied(flight, result, now);
            }
            Arrival::Opened(flight, reading) => {
                let replies = self.policy.opened(flight, reading);
                replies.into_iter().for_each(|reply| self.perform(reply));
            }
            Arrival::Refreshed(began) => self.policy.refreshed(began),
        }
    }

    fn perform(&mut self, action: Action<usize>) {
        let now = self.now;
        let sent = match action {
            Action::Connect(server) => {
                let (time, result) = self.reach(server);
                self.schedule(time, Arrival::Connected(server, result));
                Sent::Connect(server)
            }
            Action::Ask(server, name, flight) => {
                let (time, result) = match self.servers[server].trouble(now) {
                    Some((_, Trouble::Cut | Trouble::Mute)) => {
                        (now + Duration::from_secs(15), Err(Error::Timeout))
                    }
                    Some((_, Trouble::Busy)) => (
                        now + ROUND_TRIP,
                        Err(Error::Overloaded(Duration::from_secs(1))),
                    ),
                    _ => self.reach(server),
                };
                self.schedule(time, Arrival::Reply(flight, name.clone(), result));
                Sent::Query(server, name)
            }
            Action::RefreshHot(server) => {
                self.schedule(now + ROUND_TRIP, Arrival::Refreshed(self.instant()));
                Sent::HotList(server)
            }
            Action::Renew => {
                self.arrivals
                    .retain(|_, it| matches!(it, Arrival::Opened(..)));
                self.servers.iter_mut().for_each(|it| it.registered = None);
                Sent::NewKey
            }
            Action::Abandon(server) => Sent::Abandon(server),
            Action::Reply(lookup, found) => {
                return assert!(self.found[lookup].replace((now, found)).is_none());
            }
            Action::Report(Event::Outage(begins)) => return self.outages.push((now, begins)),
            Action::Report(Event::Unanswered(_, is_new)) => {
                return self.lost_names += usize::from(is_new);
            }
            Action::Report(_) => return,
        };
        self.sent.push((now, sent));
    }

    /// When a request that needs a registered key ends, and how. As a client does, it uploads a key
    /// that the server lacks.
    fn reach(&mut self, number: usize) -> (Duration, Result<(), Error>) {
        let (server, mut time) = (&mut self.servers[number], self.now);
        if let Some(refusal) = server.refusal.clone() {
            return (time + ROUND_TRIP, Err(refusal));
        }
        while let Some((end, trouble)) = server.trouble(time) {
            match trouble {
                Trouble::Stall | Trouble::Cut => time = end,
                Trouble::Busy | Trouble::Mute => break,
                Trouble::Full => {
                    return (
                        time + ROUND_TRIP,
                        Err(Error::Overloaded(Duration::from_secs(1))),
                    );
                }
                Trouble::Restart => {
                    let refused = std::io::Error::from(std::io::ErrorKind::ConnectionRefused);
                    return (time + ROUND_TRIP, Err(Error::Connection(Arc::new(refused))));
                }
            }
        }
        let wipes = |registered: Duration, &(start, _, trouble): &(Duration, _, _)| {
            matches!(trouble, Trouble::Restart | Trouble::Full)
                && (registered..=time).contains(&start)
        };
        server
            .registered
            .take_if(|&mut it| server.troubles.iter().any(|trouble| wipes(it, trouble)));
        let is_new = server.registered.is_none();
        let registered = *server.registered.get_or_insert(time + server.upload_time);
        while is_new && time < registered {
            self.schedule(time, Arrival::Uploading(number));
            time += Duration::from_millis(250);
        }
        (time.max(registered) + ROUND_TRIP, Ok(()))
    }

    /// With the time that it takes, which is different for each kind of slot.
    fn read(&self, name: &Name) -> (Duration, Reading) {
        let mut reading = Reading::failed();
        let slot = self.slots.get(name).copied().unwrap_or(Slot::Hit(300));
        reading.slot = (!matches!(slot, Slot::Spoiled)).then(Vec::new);
        if let Slot::Hit(ttl) = slot {
            let (mut response, time) =
                (Message::response(0, OpCode::Query), Timestamp::from_secs(1));
            response.add_query(Query::query(name.clone(), RecordType::A));
            response.add_answer(Record::from_rdata(
                name.clone(),
                ttl,
                std::net::Ipv4Addr::LOCALHOST.into(),
            ));
            let entry = Entry::builder(name, time)
                .response(&response)
                .build(&Salt::new([0; 16]));
            reading.lookup = Lookup::Hit(Hit::new(name.clone(), entry.unwrap(), time));
        }
        let milliseconds = match slot {
            Slot::Hit(_) => 0,
            Slot::Miss => 3,
            Slot::Spoiled => 70,
        };
        (Duration::from_millis(milliseconds), reading)
    }

    fn schedule(&mut self, time: Duration, arrival: Arrival) {
        self.scheduled += 1;
        self.arrivals.insert((time, self.scheduled), arrival);
    }
}

impl Server {
    /// The trouble at `time`, and when it ends.
    fn trouble(&self, time: Duration) -> Option<(Duration, Trouble)> {
        let present = self
            .troubles
            .iter()
            .find(|(start, end, _)| (start..end).contains(&&time));
        present.map(|&(_, end, trouble)| (end, trouble))
    }
}
