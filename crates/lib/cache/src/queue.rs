//! One slot's entries: a priority queue on expiry, which counts each at the least that it takes.

use std::cmp::Reverse;
use std::ops::Range;

use pdns_wire::{Digest, Entry, Slot, Timestamp};

use crate::Error;

/// One group holds no more than this part of a slot, or else a single entry.
const GROUP_SHARE: usize = 3;
/// An entry counts for at least this part of its whole size. That bounds the memory of a cache
/// whose entries are nearly all signatures.
const LEAST_PART: usize = 16;

/// An entry's claim to room in a full slot.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Standing {
    /// The operator chose it, with this rank; 0 is the first. It may evict anything that is not
    /// listed or has expired, and then what ranks no better.
    Listed(u32),
    /// Someone else sent it. It may evict only what was pushed too. The number stands for a group,
    /// such as a registrable domain, whose entries together get at most a third of a slot,
    /// unless it has only one.
    Pushed(u32),
    /// As [`Pushed`](Self::Pushed), but asked for repeatedly. While it is live, nothing that was only
    /// pushed evicts it. It never evicts what is listed.
    Learned(u32),
}

impl Standing {
    fn group(self) -> Option<u32> {
        match self {
            Self::Listed(_) => None,
            Self::Pushed(group) | Self::Learned(group) => Some(group),
        }
    }
}

#[derive(Default)]
pub(crate) struct Queue {
    /// The entries, one after another.
    bytes: Vec<u8>,
    /// One for each, in the same order.
    marks: Vec<Mark>,
    /// Likewise. A search reads these few cache lines, and then only the entry that it wants.
    tags: Vec<u16>,
    /// The sum of their room.
    used: usize,
    evicted: Timestamp,
    /// Whether it has changed since it was last signed.
    pub(crate) is_dirty: bool,
}

#[derive(Clone, Copy)]
struct Mark {
    length: u16,
    room: u16,
    standing: Standing,
    expires: Timestamp,
}

impl Queue {
    /// The entries, those with the best claim to room first.
    pub(crate) fn by_claim(&self, now: Timestamp) -> impl Iterator<Item = &[u8]> {
        let mut entries = Vec::from_iter(self.spans().zip(&self.marks));
        entries.sort_by_key(|(_, mark)| Reverse(mark.worth(now)));
        entries.into_iter().map(|(span, _)| &self.bytes[span])
    }

    /// How many entries it has, their room, and their whole bytes.
    pub(crate) fn counts(&self) -> [usize; 3] {
        [self.marks.len(), self.used, self.bytes.len()]
    }

    /// The latest expiry of any entry that had to make room.
    pub(crate) fn evicted(&self) -> Timestamp {
        self.evicted
    }

    pub(crate) fn get(&self, digest: &Digest) -> Option<(Entry, Standing)> {
        let (index, span) = self.find(digest)?;
        Some((
            Entry::parse(&self.bytes[span]).ok()?,
            self.marks[index].standing,
        ))
    }

    pub(crate) fn entries(&self) -> Vec<(Entry, Standing)> {
        let entry = |(span, mark): (Range<usize>, &Mark)| {
            Some((Entry::parse(&self.bytes[span]).ok()?, mark.standing))
        };
        self.spans().zip(&self.marks).filter_map(entry).collect()
    }

    pub(crate) fn standings(&self) -> Vec<(Digest, Standing)> {
        let of = |(span, mark): (Range<usize>, &Mark)| {
            Some((Digest::new(*self.bytes[span].first_chunk()?), mark.standing))
        };
        self.spans().zip(&self.marks).filter_map(of).collect()
    }

    pub(crate) fn remove(&mut self, digest: &Digest) -> bool {
        let found = self.find(digest);
        found.map(|(index, span)| self.cut(index, span)).is_some()
    }

    fn cut(&mut self, index: usize, span: Range<usize>) {
        self.used -= usize::from(self.marks.remove(index).room);
        self.tags.remove(index);
        self.bytes.drain(span);
    }

    /// Adds or replaces `entry`, and returns what it evicted. A refusal changes nothing.
    pub(crate) fn insert(
        &mut self,
        entry: &Entry,
        standing: Standing,
        capacity: usize,
        now: Timestamp,
    ) -> Result<Vec<Digest>, Error> {
        let (digest, room) = (entry.digest(), room_for(entry));
        let old = self.find(&digest);
        let index = old.as_ref().map(|&(index, _)| index);
        let victims = self.victims(index, room, standing, capacity, now)?;

        let evicted = Vec::from_iter(victims.iter().filter_map(|&index| self.digest_at(index)));
        let expiries = victims.iter().map(|&index| self.marks[index].expires);
        self.evicted = expiries.fold(self.evicted, Ord::max);
        let (bytes, expires) = (entry.as_bytes(), entry.expires());
        let mark = Mark {
            length: bytes.len() as u16,
            room: room as u16,
            standing,
            expires,
        };
        self.used += room;
        // Most renewals keep the length, and then no other entry moves.
        let is_in_place = old
            .as_ref()
            .is_some_and(|(_, span)| span.len() == bytes.len());
        match old {
            Some((index, span)) if is_in_place => {
                self.used -= usize::from(std::mem::replace(&mut self.marks[index], mark).room);
                self.bytes[span].copy_from_slice(bytes);
            }
            Some((index, span)) => self.cut(index, span),
            None => {}
        }
        for gone in &evicted {
            self.remove(gone);
        }
        if !is_in_place {
            self.push(&digest, mark, bytes);
        }
        Ok(evicted)
    }

    fn push(&mut self, digest: &Digest, mark: Mark, bytes: &[u8]) {
        reserve(&mut self.bytes, bytes.len(), 512);
        reserve(&mut self.marks, 1, 8);
        reserve(&mut self.tags, 1, 32);
        self.bytes.extend_from_slice(bytes);
        self.marks.push(mark);
        self.tags.push(tag(digest));
    }

    /// Which entries, beside `old`, must go before one that needs `room` fits.
    fn victims(
        &self,
        old: Option<usize>,
        room: usize,
        standing: Standing,
        capacity: usize,
        now: Timestamp,
    ) -> Result<Vec<usize>, Error> {
        let size = |index: usize| usize::from(self.marks[index].room);
        let mut needed = self.used + room - old.map_or(0, size);
        if needed <= capacity && matches!(standing, Standing::Listed(_)) {
            return Ok(Vec::new());
        }
        let mut others: Vec<_> = (0..self.marks.len())
            .filter(|&index| Some(index) != old)
            .collect();
        others.sort_by_key(|&index| self.marks[index].worth(now));

        let mut victims = Vec::new();
        if standing.group().is_some() {
            let is_kin = |&index: &usize| self.marks[index].standing.group() == standing.group();
            let group = || others.iter().copied().filter(is_kin);
            let mut share = room + group().map(size).sum::<usize>();
            let limit = room.max(capacity / GROUP_SHARE);
            for index in group() {
                if share > limit && self.marks[index].yields_to(standing, now) {
                    share -= size(index);
                    needed -= size(index);
                    victims.push(index);
                }
            }
            if share > limit {
                return Err(Error::SlotFull);
            }
        }
        for index in others {
            if needed > capacity
                && !victims.contains(&index)
                && self.marks[index].yields_to(standing, now)
            {
                needed -= size(index);
                victims.push(index);
            }
        }
        (needed <= capacity)
            .then_some(victims)
            .ok_or(Error::SlotFull)
    }

    fn spans(&self) -> impl Iterator<Item = Range<usize>> {
        self.marks.iter().scan(0, |end, mark| {
            let start = *end;
            *end += usize::from(mark.length);
            Some(start..*end)
        })
    }

    fn span(&self, index: usize) -> Range<usize> {
        let length = |mark: &Mark| usize::from(mark.length);
        let start = self.marks[..index].iter().map(length).sum();
        start..start + length(&self.marks[index])
    }

    fn find(&self, digest: &Digest) -> Option<(usize, Range<usize>)> {
        let tagged = (0..self.tags.len()).filter(|&index| self.tags[index] == tag(digest));
        tagged
            .map(|index| (index, self.span(index)))
            .find(|(_, span)| self.bytes[span.clone()].starts_with(digest.as_bytes()))
    }

    fn digest_at(&self, index: usize) -> Option<Digest> {
        let entry = &self.bytes[self.span(index)];
        entry.first_chunk().copied().map(Digest::new)
    }
}

/// Grows in whole `step`s, so that what one slot frees fits another. Doubling would leave a full
/// cache with up to twice its size in plain text.
fn reserve<T>(items: &mut Vec<T>, more: usize, step: usize) {
    let wanted = (items.len() + more).next_multiple_of(step);
    items.reserve_exact(wanted - items.len());
}

fn tag(digest: &Digest) -> u16 {
    let [first, second, ..] = *digest.as_bytes();
    u16::from_le_bytes([first, second])
}

fn room_for(entry: &Entry) -> usize {
    Slot::room_for(entry).max(entry.as_bytes().len() / LEAST_PART)
}

impl Mark {
    /// The least goes first: the expired, the pushed, the learned, then the least popular; and among
    /// equals, what expires soonest.
    fn worth(&self, now: Timestamp) -> impl Ord + use<> {
        let rank = match self.standing {
            Standing::Pushed(_) => (0, Reverse(0)),
            Standing::Learned(_) => (1, Reverse(0)),
            Standing::Listed(rank) => (2, Reverse(rank)),
        };
        (self.expires > now, rank, self.expires)
    }

    fn yields_to(&self, newcomer: Standing, now: Timestamp) -> bool {
        match (self.standing, newcomer) {
            (Standing::Pushed(_), _) => true,
            (Standing::Learned(_), Standing::Pushed(_)) => self.expires <= now,
            (Standing::Learned(_), _) => true,
            (Standing::Listed(_), Standing::Pushed(_) | Standing::Learned(_)) => false,
            (Standing::Listed(own), Standing::Listed(other)) => own >= other || self.expires <= now,
        }
    }
}

#[cfg(test)]
mod tests {
    use pdns_wire::Salt;
    use pdns_wire::hickory_proto::op::{Message, OpCode, Query};
    use pdns_wire::hickory_proto::rr::rdata::NULL;
    use pdns_wire::hickory_proto::rr::{Name, RData, Record, RecordType};
    use proptest::collection::vec;
    use proptest::prelude::*;
    use proptest::test_runner::{Config, RngSeed};

    use super::*;

    const CAPACITY: usize = 11_900;

    fn entry(number: u8, bytes: usize, expires: u32) -> Entry {
        let name = Name::from_ascii(format!("n{number}.example.")).unwrap();
        let mut response = Message::response(0, OpCode::Query);
        response.add_query(Query::query(name.clone(), RecordType::NULL));
        response.add_answer(Record::from_rdata(
            name.clone(),
            expires,
            RData::NULL(NULL::with(vec![0; bytes])),
        ));
        Entry::builder(&name, Timestamp::default())
            .response(&response)
            .build(&Salt::new([0; 16]))
            .unwrap()
    }

    type Held = Vec<(Entry, Standing)>;

    /// The rules, one eviction at a time, on a plain list. `None` is a refusal.
    fn model(held: &Held, new: &Entry, standing: Standing, now: Timestamp) -> Option<(Held, Held)> {
        let is_same = |(old, _): &(Entry, Standing)| {
            (old.digest(), old.as_bytes().len()) == (new.digest(), new.as_bytes().len())
        };
        let before = &held[..held.iter().position(is_same).unwrap_or(held.len())];
        let mut held: Held = held
            .iter()
            .filter(|(old, _)| old.digest() != new.digest())
            .cloned()
            .collect();
        let mut evicted = Vec::new();
        loop {
            let bytes = |counts: &dyn Fn(Standing) -> bool| {
                let counted = held.iter().filter(|(_, own)| counts(*own));
                new.as_bytes().len()
                    + counted
                        .map(|(entry, _)| entry.as_bytes().len())
                        .sum::<usize>()
            };
            let over_share = standing.group().is_some()
                && bytes(&|own| own.group() == standing.group()) > room_for(new).max(CAPACITY / 3);
            if !over_share && bytes(&|_| true) <= CAPACITY {
                let place = held.iter().take_while(|it| before.contains(it)).count();
                held.insert(place, (new.clone(), standing));
                return Some((held, evicted));
            }
            let may_go = |&index: &usize| match (held[index].1, standing) {
                (own, _) if over_share && own.group() != standing.group() => false,
                (Standing::Listed(_), Standing::Pushed(_) | Standing::Learned(_)) => false,
                (Standing::Learned(_), Standing::Pushed(_)) => !held[index].0.is_live(now),
                (Standing::Learned(_), _) => true,
                (Standing::Listed(own), Standing::Listed(rank)) => {
                    own >= rank || !held[index].0.is_live(now)
                }
                (Standing::Pushed(_), _) => true,
            };
            let worth = |&index: &usize| match &held[index] {
                (entry, Standing::Pushed(_)) => (entry.is_live(now), 0, entry.expires()),
                (entry, Standing::Learned(_)) => (entry.is_live(now), 1, entry.expires()),
                (entry, Standing::Listed(rank)) => {
                    (entry.is_live(now), 100 - rank, entry.expires())
                }
            };
            let victim = (0..held.len()).filter(may_go).min_by_key(worth)?;
            evicted.push(held.remove(victim));
        }
    }

    proptest! {
        #![proptest_config(Config { cases: 100, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

        #[test]
        fn a_queue_behaves_like_a_plain_list(steps in vec((0..30u8, 1..4050usize, 1..100u32, 0..9u32), 1..80)) {
            let (mut queue, mut held, mut latest) = (Queue::default(), Held::new(), Timestamp::default());
            for ((number, bytes, expires, action), now) in steps.into_iter().zip((0..).map(Timestamp::from_secs)) {
                let new = entry(number, bytes, expires);
                if action == 8 {
                    let before = held.len();
                    held.retain(|(old, _)| old.digest() != new.digest());
                    prop_assert_eq!(queue.remove(&new.digest()), held.len() < before);
                    continue;
                }
                let standing = match action {
                    ..3 => Standing::Listed(action),
                    3..6 => Standing::Pushed(action),
                    _ => Standing::Learned(action - 2),
                };
                let outcome = queue.insert(&new, standing, CAPACITY, now).ok();
                let wanted = model(&held, &new, standing, now).map(|(after, evicted)| {
                    held = after;
                    latest = evicted.iter().map(|(entry, _)| entry.expires()).fold(latest, Ord::max);
                    evicted.iter().map(|(entry, _)| entry.digest()).collect()
                });
                prop_assert_eq!(outcome, wanted);
                prop_assert_eq!((&queue.entries(), queue.evicted()), (&held, latest));
                prop_assert!(queue.used <= CAPACITY);
            }
        }
    }

    #[test]
    fn among_equals_what_expires_soonest_goes_first() {
        let (mut queue, now) = (Queue::default(), Timestamp::default());
        let mut insert = |number, expires| {
            queue
                .insert(
                    &entry(number, 3900, expires),
                    Standing::Listed(0),
                    CAPACITY,
                    now,
                )
                .unwrap()
        };
        assert!(insert(1, 50).is_empty() && insert(2, 10).is_empty() && insert(3, 90).is_empty());
        assert_eq!(insert(4, 5), [entry(2, 1, 1).digest()]);
        assert_eq!(queue.evicted(), Timestamp::from_secs(10));
    }
}
