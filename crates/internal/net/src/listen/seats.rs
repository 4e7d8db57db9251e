//! Who counts as one client, and how much one may hold.

use std::collections::HashMap;
use std::net::{IpAddr, Ipv6Addr};
use std::sync::Arc;

use parking_lot::Mutex;

/// A home or small site is given a /56 (RFC 6177), and can use any address in it.
const IPV6_PREFIX_BITS: u32 = 56;

/// One client, as limits see it: an IPv4 address or an IPv6 /56.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ClientPrefix(IpAddr);

impl From<IpAddr> for ClientPrefix {
    fn from(address: IpAddr) -> Self {
        Self(match address.to_canonical() {
            IpAddr::V6(address) => {
                Ipv6Addr::from_bits(address.to_bits() & !(u128::MAX >> IPV6_PREFIX_BITS)).into()
            }
            address => address,
        })
    }
}

/// Bounds how many of something are held at once: in all, and by one client.
pub struct Seats {
    total: usize,
    per_client: usize,
    taken: Arc<Mutex<Taken>>,
}

#[derive(Default)]
struct Taken {
    total: usize,
    by_client: HashMap<ClientPrefix, usize>,
}

/// Given back when dropped.
pub struct Seat {
    taken: Arc<Mutex<Taken>>,
    client: ClientPrefix,
}

impl Seats {
    /// All are free.
    pub fn new(total: usize, per_client: usize) -> Self {
        Self {
            total,
            per_client,
            taken: Arc::default(),
        }
    }

    /// A seat for `client`, if both bounds allow one.
    pub fn take(&self, client: ClientPrefix) -> Option<Seat> {
        let mut taken = self.taken.lock();
        let own = taken.by_client.get(&client).copied().unwrap_or(0);
        (taken.total < self.total && own < self.per_client).then(|| {
            taken.total += 1;
            taken.by_client.insert(client, own + 1);
            let taken = Arc::clone(&self.taken);
            Seat { taken, client }
        })
    }
}

impl Seat {
    /// Keeps the seat until `work` ends.
    pub async fn during<T>(self, work: impl Future<Output = T>) -> T {
        work.await
    }
}

impl Drop for Seat {
    fn drop(&mut self) {
        let mut taken = self.taken.lock();
        taken.total -= 1;
        if let Some(own @ 2..) = taken.by_client.remove(&self.client) {
            taken.by_client.insert(self.client, own - 1);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn both_bounds_hold_until_a_seat_is_given_back() {
        let [a, b] =
            [1, 2].map(|host| ClientPrefix::from(std::net::IpAddr::from([192, 0, 2, host])));
        let seats = Seats::new(3, 2);
        let mut held = Vec::from_iter([a, a, a, b, b].map(|client| seats.take(client)));
        assert_eq!(
            Vec::from_iter(held.iter().map(Option::is_some)),
            [true, true, false, true, false]
        );
        held[0] = None;
        assert!(seats.take(b).is_some());
        held.clear();
        assert!(seats.taken.lock().by_client.is_empty());
    }

    #[test]
    fn one_site_is_one_client() {
        let client = |text: &str| ClientPrefix::from(text.parse::<IpAddr>().unwrap());
        assert_eq!(client("2001:db8:0:1::1"), client("2001:db8:0:ff::2"));
        assert_ne!(client("2001:db8:0:1::1"), client("2001:db8:0:100::1"));
        assert_eq!(client("::ffff:192.0.2.1"), client("192.0.2.1"));
        assert_ne!(client("192.0.2.1"), client("192.0.2.2"));
    }
}
