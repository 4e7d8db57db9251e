//! The clients that have asked, so that the user can name them. It holds no name, and is only ever
//! in memory.

use std::collections::BTreeMap;
use std::net::{IpAddr, Ipv6Addr};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use jiff::Timestamp;
use parking_lot::Mutex;

use crate::clients::Client;

/// Beyond it, the one that has been silent longest is forgotten.
const MAX_CLIENTS: usize = 256;
const MARKS: usize = 1024;

pub(super) struct Seen {
    /// Those noted since the last tick. Most queries read one of these, and take no lock.
    marks: Box<[AtomicU64; MARKS]>,
    last: Mutex<BTreeMap<Client, Timestamp>>,
}

impl Default for Seen {
    fn default() -> Self {
        Self {
            marks: Box::new([const { AtomicU64::new(0) }; MARKS]),
            last: Mutex::default(),
        }
    }
}

impl Seen {
    #[inline]
    pub(super) fn note(&self, client: Client) {
        let mark = match (client.pass, client.address) {
            (Some(pass), _) => pass.to_bits(),
            (None, IpAddr::V4(address)) => address.to_bits().into(),
            (None, IpAddr::V6(address)) => address.to_bits() as u64,
        };
        let place = &self.marks[mark as usize % MARKS];
        if place.load(Relaxed) != mark {
            place.store(mark, Relaxed);
            self.insert(client);
        }
    }

    /// Has each client noted anew at its next query.
    pub(super) fn tick(&self) {
        self.marks.iter().for_each(|mark| mark.store(0, Relaxed));
    }

    pub(super) fn list(&self) -> Vec<(Client, Timestamp)> {
        self.last.lock().clone().into_iter().collect()
    }

    #[cold]
    fn insert(&self, mut client: Client) {
        // Where a device has been is nobody's business here.
        if client.pass.is_some() {
            client.address = Ipv6Addr::UNSPECIFIED.into();
        }
        let mut last = self.last.lock();
        last.insert(client, Timestamp::now());
        if last.len() > MAX_CLIENTS
            && let Some((&oldest, _)) = last.iter().min_by_key(|(_, time)| **time)
        {
            last.remove(&oldest);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_flood_of_addresses_takes_no_more_than_the_limit() {
        let seen = Seen::default();
        for host in 1..=2000_u32 {
            seen.note(IpAddr::V4(host.into()).into());
        }
        assert_eq!(seen.list().len(), MAX_CLIENTS);
    }
}
