//! Which keys are on the disk, and which goes when there is no room. It does no I/O.

use std::collections::HashMap;

use pdns_wire::{KeyId, Timestamp};

use crate::replicas::KEY_SECONDS;

/// A key that served a query this many seconds ago or less is not removed for another.
const ACTIVE_SECONDS: u32 = 300;
/// How long a new key has for its first query, before it is the first to go.
const NEW_SECONDS: u32 = 60;

pub(super) struct Catalogue {
    budget: u64,
    bytes: u64,
    keys: HashMap<KeyId, Filed>,
}

struct Filed {
    bytes: u64,
    uploaded: Timestamp,
    used: Option<Timestamp>,
}

impl Filed {
    fn until_idle(&self, now: Timestamp) -> u32 {
        (self.used).map_or(0, |used| used.plus(ACTIVE_SECONDS + 1).since(now))
    }

    /// The least goes first. So a flood of uploads mostly pushes out its own keys.
    fn worth(&self, now: Timestamp) -> impl Ord + use<> {
        let is_wanted = self.used.is_some() || now.since(self.uploaded) < NEW_SECONDS;
        (is_wanted, self.used.unwrap_or(self.uploaded))
    }
}

impl Catalogue {
    pub(super) fn new(budget: u64) -> Self {
        Self {
            budget,
            bytes: 0,
            keys: HashMap::new(),
        }
    }

    /// How many keys there are, and their bytes.
    pub(super) fn usage(&self) -> (usize, u64) {
        (self.keys.len(), self.bytes)
    }

    /// Whether the key is there. If so, it counts as in use.
    pub(super) fn touch(&mut self, id: &KeyId, now: Timestamp) -> bool {
        self.keys
            .get_mut(id)
            .map(|key| key.used = Some(now))
            .is_some()
    }

    pub(super) fn contains(&self, id: &KeyId) -> bool {
        self.keys.contains_key(id)
    }

    /// Seconds until a key of so many `bytes` would find room, unless it would now.
    pub(super) fn wait_for_room(&self, bytes: u64, now: Timestamp) -> Option<u32> {
        let active = || self.keys.values().filter(|key| key.until_idle(now) > 0);
        if self.bytes + bytes <= self.budget
            || active().map(|key| key.bytes).sum::<u64>() + bytes <= self.budget
        {
            return None;
        }
        Some(
            active()
                .map(|key| key.until_idle(now))
                .min()
                .unwrap_or(ACTIVE_SECONDS),
        )
    }

    /// Adds a new key and returns those that it replaces, or `None` if there is no room.
    pub(super) fn add(
        &mut self,
        id: KeyId,
        bytes: u64,
        uploaded: Timestamp,
        now: Timestamp,
    ) -> Option<Vec<KeyId>> {
        if self.wait_for_room(bytes, now).is_some() {
            return None;
        }
        let mut replaced = Vec::new();
        while self.bytes + bytes > self.budget {
            let idle = self.keys.iter().filter(|(_, key)| key.until_idle(now) == 0);
            let (&least, _) = idle.min_by_key(|(_, key)| key.worth(now))?;
            self.remove(&least);
            replaced.push(least);
        }
        self.bytes += bytes;
        self.keys.insert(
            id,
            Filed {
                bytes,
                uploaded,
                used: None,
            },
        );
        Some(replaced)
    }

    pub(super) fn remove(&mut self, id: &KeyId) {
        self.bytes -= self.keys.remove(id).map_or(0, |key| key.bytes);
    }

    /// Removes and returns the keys that their clients have given up. One that was dated by a clock
    /// that ran ahead has its day from now.
    pub(super) fn expire(&mut self, now: Timestamp) -> Vec<KeyId> {
        let mut old = Vec::new();
        for (id, key) in &mut self.keys {
            (key.uploaded, key.used) = (key.uploaded.min(now), key.used.min(Some(now)));
            old.extend((now.since(key.uploaded) > KEY_SECONDS).then_some(*id));
        }
        old.iter().for_each(|id| self.remove(id));
        old
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const START: Timestamp = Timestamp::from_secs(1000);

    fn id(number: u8) -> KeyId {
        KeyId::new([number; 16])
    }

    #[test]
    fn a_slow_flood_of_uploads_pushes_out_its_own_keys_and_no_idle_users() {
        let mut keys = Catalogue::new(50);
        keys.add(id(0), 10, START, START).unwrap();
        keys.touch(&id(0), START);
        for number in 1..200 {
            let now = START.plus(30 * u32::from(number));
            keys.add(id(number), 10, now, now).unwrap();
        }
        assert!(keys.contains(&id(0)) && keys.contains(&id(199)));
        assert_eq!(keys.usage(), (5, 50));
    }

    #[test]
    fn a_newcomer_waits_until_an_active_key_falls_idle() {
        let mut keys = Catalogue::new(15);
        keys.add(id(0), 10, START, START).unwrap();
        keys.touch(&id(0), START);
        assert_eq!(keys.wait_for_room(10, START), Some(ACTIVE_SECONDS + 1));
        assert_eq!(keys.add(id(1), 10, START, START), None);
        let later = START.plus(ACTIVE_SECONDS + 1);
        assert_eq!(keys.add(id(1), 10, later, later), Some(vec![id(0)]));
    }

    #[test]
    fn a_key_is_kept_for_a_day_also_when_the_clock_is_set_back() {
        let (mut keys, ahead) = (Catalogue::new(10), START.plus(1_000_000));
        keys.add(id(0), 10, ahead, ahead).unwrap();
        assert_eq!(keys.expire(START), []);
        assert_eq!(keys.expire(START.plus(KEY_SECONDS)), []);
        assert_eq!(keys.expire(START.plus(KEY_SECONDS + 1)), [id(0)]);
        assert_eq!(keys.usage(), (0, 0));
    }
}
