//! Who counts as one client, and how much one may hold.

use std::collections::HashMap;
use std::hash::Hash;
use std::net::{IpAddr, Ipv6Addr};
use std::sync::Arc;

use parking_lot::Mutex;
use tokio::sync::Notify;

/// A home or small site is given a /56 (RFC 6177), and can use any address in it.
const IPV6_PREFIX_BITS: u32 = 56;
/// Under [`Seats::elastic`] a client may hold so many seats for each that is free.
const HELD_PER_FREE: usize = 4;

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
///
/// On the Internet a client is a [`ClientPrefix`]. On a LAN it is an [`IpAddr`], since the devices
/// share their prefix.
pub struct Seats<C = ClientPrefix>(Arc<Room<C>>);

struct Room<C> {
    share: Share,
    taken: Mutex<Taken<C>>,
    freed: Notify,
}

enum Share {
    Fixed(usize),
    Elastic,
}

struct Taken<C> {
    free: usize,
    by_client: HashMap<C, Holder>,
}

#[derive(Default)]
struct Holder {
    seats: usize,
    /// Keeps the client's waiters in order. Only the first is woken when a seat is freed.
    line: Arc<tokio::sync::Mutex<()>>,
}

/// Given back when dropped.
pub struct Seat<C: Copy + Eq + Hash = ClientPrefix> {
    room: Arc<Room<C>>,
    client: C,
}

impl<C: Copy + Eq + Hash> Seats<C> {
    /// All are free. A `total` of `usize::MAX` bounds only each client.
    pub fn new(total: usize, per_client: usize) -> Self {
        Self::with(total, Share::Fixed(per_client))
    }

    /// A client that is alone gets `most` seats, and there is a quarter more for the others. This
    /// suits one client that speaks for a household as well as many.
    pub fn elastic(most: usize) -> Self {
        Self::with(most + most / HELD_PER_FREE, Share::Elastic)
    }

    fn with(free: usize, share: Share) -> Self {
        let by_client = HashMap::new();
        Self(Arc::new(Room {
            share,
            taken: Taken { free, by_client }.into(),
            freed: Notify::new(),
        }))
    }

    /// A seat for `client`, if both bounds allow one.
    pub fn take(&self, client: C) -> Option<Seat<C>> {
        let mut taken = self.0.taken.lock();
        let share = match self.0.share {
            Share::Fixed(share) => share,
            Share::Elastic => taken.free * HELD_PER_FREE,
        };
        let own = taken.by_client.get(&client).map_or(0, |own| own.seats);
        (taken.free > 0 && own < share).then(|| {
            taken.free -= 1;
            taken.by_client.entry(client).or_default().seats += 1;
            let room = Arc::clone(&self.0);
            Seat { room, client }
        })
    }

    /// Waits, behind the client's earlier waiters, until [`take`](Self::take) succeeds.
    pub async fn wait(&self, client: C) -> Seat<C> {
        let line = (self.0.taken.lock().by_client.get(&client)).map(|own| Arc::clone(&own.line));
        let _first = line.unwrap_or_default().lock_owned().await;
        loop {
            let freed = self.0.freed.notified();
            if let Some(seat) = self.take(client) {
                return seat;
            }
            freed.await;
        }
    }
}

impl<C: Copy + Eq + Hash> Seat<C> {
    /// Keeps the seat until `work` ends.
    pub async fn during<T>(self, work: impl Future<Output = T>) -> T {
        work.await
    }
}

impl<C: Copy + Eq + Hash> Drop for Seat<C> {
    fn drop(&mut self) {
        let mut taken = self.room.taken.lock();
        taken.free += 1;
        match taken.by_client.get_mut(&self.client) {
            Some(own) if own.seats > 1 => own.seats -= 1,
            _ => drop(taken.by_client.remove(&self.client)),
        }
        drop(taken);
        self.room.freed.notify_waiters();
    }
}

#[cfg(test)]
mod tests {
    use futures_util::FutureExt;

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
        assert!(seats.0.taken.lock().by_client.is_empty());
    }

    #[test]
    fn each_noisy_client_leaves_elastic_seats_for_the_next() {
        let seats = Seats::elastic(512);
        let flood = |client| Vec::from_iter(std::iter::from_fn(|| seats.take(client)));
        let held = [1, 2, 3].map(flood);
        assert_eq!(held.each_ref().map(Vec::len), [512, 103, 20]);
        assert!(seats.take(4).is_some());

        let mut waiting = Box::pin(seats.wait(1));
        assert!((&mut waiting).now_or_never().is_none());
        drop(held);
        assert!(waiting.now_or_never().is_some());
        assert!(seats.0.taken.lock().by_client.is_empty());
    }

    #[test]
    fn a_flood_waits_behind_itself_in_order_and_not_before_another_client() {
        let seats = Seats::new(usize::MAX, 2);
        let mut flood = Vec::from_iter(std::iter::from_fn(|| seats.wait('a').now_or_never()));
        assert!(flood.len() == 2 && seats.wait('b').now_or_never().is_some());

        let mut earlier = Box::pin(seats.wait('a'));
        assert!((&mut earlier).now_or_never().is_none());
        flood.pop();
        assert!(seats.wait('a').now_or_never().is_none());
        assert!(earlier.now_or_never().is_some());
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
