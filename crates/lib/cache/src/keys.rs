//! Which clients' keys stay within a budget, and which goes when there is no room. It does no I/O.

use hashlink::LinkedHashMap;
use pdns_wire::{KeyId, Timestamp};

use crate::Error;

/// A key that served a query this many seconds ago or less is never evicted. Keys that are only
/// uploaded therefore compete with each other and with idle ones, and not with active users.
const ACTIVE_SECONDS: u32 = 300;
/// How long a new key has for its first query, before it is the first to go.
const NEW_SECONDS: u32 = 60;

/// Clients' keys within a budget of bytes, each with a `V`. A [`Cache`](crate::Cache) has one for
/// its memory, and a program that keeps keys on a disk can have another.
///
/// The first to go is a key that has had no query in its first minute, so that a flood of uploads
/// mostly pushes out its own. Next is the longest idle. One in active use stays.
#[derive(Debug)]
pub struct KeyTable<V> {
    budget: u64,
    bytes: u64,
    /// Indexed by [`Line`], and each in the order of `touched`.
    lines: [LinkedHashMap<KeyId, Held<V>>; 3],
    latest: Timestamp,
}

/// Whether a key's loss would cost its client an upload.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Claim {
    /// It would, so the key stays while it is in use.
    Sole,
    /// The key can be fetched again, so it gives way even while in use.
    Spare,
}

#[derive(Clone, Copy, PartialEq)]
enum Line {
    Unused,
    Used,
    Spare,
}

const LINES: [Line; 3] = [Line::Unused, Line::Spare, Line::Used];

#[derive(Debug)]
struct Held<V> {
    value: V,
    bytes: u64,
    added: Timestamp,
    touched: Timestamp,
}

impl<V> KeyTable<V> {
    /// An empty table.
    pub fn new(budget: u64) -> Self {
        Self {
            budget,
            bytes: 0,
            lines: Default::default(),
            latest: Timestamp::default(),
        }
    }

    /// How many keys it has, and their bytes.
    pub fn usage(&self) -> (usize, u64) {
        (self.lines.iter().map(LinkedHashMap::len).sum(), self.bytes)
    }

    /// The value of a key. This does not count as a use.
    pub fn get(&self, id: &KeyId) -> Option<&V> {
        self.lines
            .iter()
            .find_map(|line| Some(&line.get(id)?.value))
    }

    /// The value of a key, which now counts as in use.
    pub fn touch(&mut self, id: &KeyId, now: Timestamp) -> Option<&V> {
        match self.take(id)? {
            (Line::Spare, held) => self.put(Line::Spare, *id, held, now),
            (_, held) => self.put(Line::Used, *id, held, now),
        }
        self.get(id)
    }

    /// Seconds until a key of so many `bytes` might find room, unless it would now.
    pub fn wait_for_room(&mut self, bytes: u64, now: Timestamp) -> Option<u32> {
        self.redate(now);
        if self.bytes + bytes <= self.budget || self.victim(now).is_some() {
            return None;
        }
        let oldest = self.lines[Line::Used as usize].front();
        Some(oldest.map_or(ACTIVE_SECONDS, |(_, held)| held.until_idle(now)))
    }

    /// Adds a key, and tells `evicted` of each that makes room. One that is there already keeps its
    /// value, and takes the claim.
    pub fn insert(
        &mut self,
        (id, value): (KeyId, V),
        bytes: u64,
        claim: Claim,
        now: Timestamp,
        mut evicted: impl FnMut(KeyId),
    ) -> Result<(), Error> {
        self.redate(now);
        let (was, held) = self.take(&id).unzip();
        let held = held.unwrap_or(Held {
            value,
            bytes,
            added: now,
            touched: now,
        });
        while self.bytes + held.bytes > self.budget {
            let victim = self.victim(now).ok_or(Error::KeysFull)?;
            self.remove(&victim);
            evicted(victim);
        }
        let line = match (claim, was) {
            (Claim::Spare, _) => Line::Spare,
            (Claim::Sole, Some(Line::Used)) => Line::Used,
            (Claim::Sole, _) => Line::Unused,
        };
        self.put(line, id, held, now);
        Ok(())
    }

    /// Forgets a key.
    pub fn remove(&mut self, id: &KeyId) {
        self.take(id);
    }

    /// Removes and returns the keys that were added more than `seconds` ago.
    pub fn expire(&mut self, seconds: u32, now: Timestamp) -> Vec<KeyId> {
        self.redate(now);
        let all = self.lines.iter().flatten();
        let old = all.filter(|(_, held)| now.since(held.added) > seconds);
        let old: Vec<_> = old.map(|(id, _)| *id).collect();
        old.iter().for_each(|id| self.remove(id));
        old
    }

    fn victim(&self, now: Timestamp) -> Option<KeyId> {
        let first = |line| {
            let (id, held) = self.lines[line as usize].front()?;
            let is_wanted = line != Line::Unused || now.since(held.touched) < NEW_SECONDS;
            (line != Line::Used || held.until_idle(now) == 0)
                .then_some(((is_wanted, held.touched), *id))
        };
        let firsts = LINES.into_iter().filter_map(first);
        let least = firsts.min_by_key(|&(worth, _)| worth);
        least.map(|(_, id)| id)
    }

    fn take(&mut self, id: &KeyId) -> Option<(Line, Held<V>)> {
        let found = |line| Some((line, self.lines[line as usize].remove(id)?));
        let (line, held) = LINES.into_iter().find_map(found)?;
        self.bytes -= held.bytes;
        Some((line, held))
    }

    fn put(&mut self, line: Line, id: KeyId, mut held: Held<V>, now: Timestamp) {
        (self.bytes, self.latest) = (self.bytes + held.bytes, self.latest.max(now));
        held.touched = now;
        self.lines[line as usize].insert(id, held);
    }

    /// After the clock was set back, a key would count as active until the clock had caught up.
    fn redate(&mut self, now: Timestamp) {
        if now < std::mem::replace(&mut self.latest, now) {
            for (_, held) in self.lines.iter_mut().flatten() {
                (held.added, held.touched) = (held.added.min(now), held.touched.min(now));
            }
        }
    }
}

impl<V> Held<V> {
    fn until_idle(&self, now: Timestamp) -> u32 {
        self.touched.plus(ACTIVE_SECONDS + 1).since(now)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const START: Timestamp = Timestamp::from_secs(1000);

    fn id(number: u8) -> KeyId {
        KeyId::new([number; 16])
    }

    /// Adds a key of ten bytes, and returns those that it evicts.
    fn add(
        keys: &mut KeyTable<()>,
        number: u8,
        claim: Claim,
        now: Timestamp,
    ) -> Option<Vec<KeyId>> {
        let mut evicted = Vec::new();
        let added = keys.insert((id(number), ()), 10, claim, now, |id| evicted.push(id));
        added.ok().map(|()| evicted)
    }

    /// A table whose one key has just served a query.
    fn in_use(budget: u64, now: Timestamp) -> KeyTable<()> {
        let mut keys = KeyTable::new(budget);
        add(&mut keys, 0, Claim::Sole, now).unwrap();
        keys.touch(&id(0), now).unwrap();
        keys
    }

    #[test]
    fn a_flood_of_uploads_pushes_out_its_own_keys_and_no_active_or_idle_users() {
        for seconds_apart in [1, 30] {
            let mut keys = in_use(50, START);
            for number in 1..200 {
                let now = START.plus(seconds_apart * u32::from(number));
                add(&mut keys, number, Claim::Sole, now).unwrap();
            }
            assert!(keys.get(&id(0)).and(keys.get(&id(199))).is_some());
            assert_eq!(keys.usage(), (5, 50));
        }
    }

    #[test]
    fn a_newcomer_waits_until_an_active_key_falls_idle_and_a_clock_set_back_adds_nothing() {
        for ahead in [0, 7200] {
            let mut keys = in_use(15, START.plus(ahead));
            assert_eq!(keys.wait_for_room(10, START), Some(ACTIVE_SECONDS + 1));
            assert_eq!(
                add(&mut keys, 1, Claim::Sole, START.plus(ACTIVE_SECONDS)),
                None
            );
            let later = START.plus(ACTIVE_SECONDS + 1);
            assert_eq!(keys.wait_for_room(10, later), None);
            assert_eq!(add(&mut keys, 1, Claim::Sole, later), Some(vec![id(0)]));
        }
    }

    #[test]
    fn spare_keys_give_way_in_the_order_of_their_use_and_leave_a_sole_one_alone() {
        let mut keys = in_use(30, START);
        for number in [1, 2] {
            assert_eq!(add(&mut keys, number, Claim::Spare, START), Some(vec![]));
        }
        keys.touch(&id(1), START).unwrap();
        assert_eq!(keys.wait_for_room(10, START), None);
        let evicted = [3, 4, 5].map(|number| add(&mut keys, number, Claim::Spare, START).unwrap());
        assert_eq!(evicted, [[id(2)], [id(1)], [id(3)]]);
    }

    #[test]
    fn a_key_that_was_dated_by_a_clock_that_ran_ahead_has_its_time_from_now() {
        let mut keys = in_use(10, START.plus(1_000_000));
        assert_eq!(keys.expire(100, START), []);
        assert_eq!(keys.expire(100, START.plus(100)), []);
        assert_eq!(keys.expire(100, START.plus(101)), [id(0)]);
        assert_eq!(keys.usage(), (0, 0));
    }
}
