//! Clients' public keys, within a memory budget.

use std::collections::HashMap;

use pdns_wire::{KeyId, Timestamp};

use crate::Error;

/// A key that served a query this many seconds ago or less is never evicted. Keys that are only
/// uploaded therefore compete with each other and with idle ones, and not with active users.
const ACTIVE_SECONDS: u32 = 300;

pub(crate) struct Keys<K> {
    budget: usize,
    bytes: usize,
    held: HashMap<KeyId, Held<K>>,
}

/// Whether a key's loss would cost its client an upload.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Claim {
    Sole,
    /// The caller can fetch it again, so it gives way even while in use.
    Spare,
}

struct Held<K> {
    key: K,
    bytes: usize,
    claim: Claim,
    queried: bool,
    touched: Timestamp,
}

impl<K> Held<K> {
    fn until_idle(&self, now: Timestamp) -> u32 {
        match self.queried && self.claim == Claim::Sole {
            true => self.touched.plus(ACTIVE_SECONDS + 1).since(now),
            false => 0,
        }
    }
}

impl<K> Keys<K> {
    pub(crate) fn new(budget: usize) -> Self {
        Self {
            budget,
            bytes: 0,
            held: HashMap::new(),
        }
    }

    pub(crate) fn len(&self) -> usize {
        self.held.len()
    }

    pub(crate) fn bytes(&self) -> usize {
        self.bytes
    }

    /// Whether the key is held. If so, it now has this claim.
    pub(crate) fn reclaim(&mut self, id: &KeyId, claim: Claim) -> bool {
        self.held
            .get_mut(id)
            .map(|held| held.claim = claim)
            .is_some()
    }

    pub(crate) fn for_query(&mut self, id: &KeyId, now: Timestamp) -> Option<&K> {
        let held = self.held.get_mut(id)?;
        (held.queried, held.touched) = (true, now);
        Some(&held.key)
    }

    /// Seconds until one more key of the usual size would find room, unless it would now.
    pub(crate) fn wait_for_room(&mut self, now: Timestamp) -> Option<u32> {
        let usual = self.bytes.checked_div(self.len())?;
        if self.bytes + usual <= self.budget {
            return None;
        }
        self.redate(now);
        let waits = self.held.values().map(|held| held.until_idle(now));
        waits.min().filter(|&seconds| seconds > 0)
    }

    /// After the clock was set back, a key would count as active until the clock had caught up.
    fn redate(&mut self, now: Timestamp) {
        for held in self.held.values_mut() {
            held.touched = held.touched.min(now);
        }
    }

    pub(crate) fn insert(
        &mut self,
        id: KeyId,
        key: K,
        bytes: usize,
        claim: Claim,
        now: Timestamp,
    ) -> Result<(), Error> {
        if self.reclaim(&id, claim) {
            return Ok(());
        }
        while self.bytes + bytes > self.budget {
            self.redate(now);
            let idle = self
                .held
                .iter()
                .filter(|(_, held)| held.until_idle(now) == 0);
            let (&oldest, _) = idle
                .min_by_key(|(_, held)| (held.touched, held.queried))
                .ok_or(Error::KeysFull)?;
            self.bytes -= self.held.remove(&oldest).map_or(0, |held| held.bytes);
        }
        self.bytes += bytes;
        self.held.insert(
            id,
            Held {
                key,
                bytes,
                claim,
                queried: false,
                touched: now,
            },
        );
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn id(number: u8) -> KeyId {
        KeyId::new([number; 16])
    }

    #[test]
    fn a_flood_of_keys_stays_in_budget_and_spares_an_active_one() {
        let (mut keys, start) = (Keys::new(30), Timestamp::from_secs(1000));
        keys.insert(id(0), (), 10, Claim::Sole, start).unwrap();
        keys.for_query(&id(0), start).unwrap();
        for number in 1..200 {
            keys.insert(id(number), (), 10, Claim::Sole, start.plus(number.into()))
                .unwrap();
        }
        assert!(keys.held.contains_key(&id(0)) && keys.held.contains_key(&id(199)));
        assert_eq!((keys.len(), keys.bytes()), (3, 30));
    }

    #[test]
    fn the_wait_for_room_is_known_beforehand_and_a_clock_set_back_does_not_lengthen_it() {
        let (mut keys, now) = (Keys::new(15), Timestamp::from_secs(1000));
        assert_eq!(keys.wait_for_room(now), None);
        keys.insert(id(0), (), 10, Claim::Sole, now).unwrap();
        assert_eq!(keys.wait_for_room(now), None);
        keys.for_query(&id(0), now.plus(7200)).unwrap();
        assert_eq!(keys.wait_for_room(now), Some(ACTIVE_SECONDS + 1));
        let later = now.plus(ACTIVE_SECONDS + 1);
        assert_eq!(keys.wait_for_room(later), None);
        keys.insert(id(1), (), 10, Claim::Sole, later).unwrap();
    }

    #[test]
    fn a_newcomer_waits_until_an_active_key_falls_idle() {
        let (mut keys, start) = (Keys::new(10), Timestamp::from_secs(1000));
        keys.insert(id(0), (), 10, Claim::Sole, start).unwrap();
        keys.for_query(&id(0), start).unwrap();
        let early = keys.insert(id(1), (), 10, Claim::Sole, start.plus(ACTIVE_SECONDS));
        assert!(matches!(early, Err(Error::KeysFull)));
        keys.insert(id(1), (), 10, Claim::Sole, start.plus(ACTIVE_SECONDS + 1))
            .unwrap();
        assert!(!keys.held.contains_key(&id(0)));
    }

    #[test]
    fn spare_keys_take_turns_and_leave_a_sole_one_alone() {
        let (mut keys, now) = (Keys::new(20), Timestamp::from_secs(1000));
        for number in 0..50 {
            let claim = if number == 0 {
                Claim::Sole
            } else {
                Claim::Spare
            };
            keys.insert(id(number), (), 10, claim, now).unwrap();
            keys.for_query(&id(number), now).unwrap();
            assert_eq!(keys.wait_for_room(now), None);
        }
        assert!(keys.held.contains_key(&id(0)) && keys.bytes() == 20);
    }
}
