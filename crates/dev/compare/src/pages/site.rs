//! The model of a host's addresses, which is that of `benches/hot.rs`: short lifetimes, and a new pair
//! of addresses from a /16 after one lifetime in four. Its times are since the run began.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::net::Ipv4Addr;
use std::time::Duration;

const LIFETIMES: [u32; 6] = [60, 60, 60, 60, 300, 3600];
const LIFETIMES_A_MOVE: u64 = 4;

fn draw(what: impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    what.hash(&mut hasher);
    hasher.finish()
}

pub(super) fn ttl(name: &str) -> u32 {
    LIFETIMES[draw(name) as usize % LIFETIMES.len()]
}

/// Every pair of addresses that `name` has had, the latest first.
fn history(name: &str, now: Duration) -> impl Iterator<Item = [Ipv4Addr; 2]> {
    let ttl = u64::from(ttl(name));
    // Each name has its own phase, or all would move at once.
    let lifetimes = (now.as_secs() + draw((name, "phase")) % ttl) / ttl;
    let moves = move |&at: &u64| at == 0 || draw((name, at)).is_multiple_of(LIFETIMES_A_MOVE);
    (0..=lifetimes).rev().filter(moves).map(move |at| {
        [0, 1].map(|which| {
            let [third, last, ..] = draw((name, at, which)).to_le_bytes();
            Ipv4Addr::new(198, 19, third, last.clamp(1, 254))
        })
    })
}

pub(super) fn addresses(name: &str, now: Duration) -> [Ipv4Addr; 2] {
    history(name, now)
        .next()
        .expect("the first lifetime counts as a move")
}

pub(super) fn has_had(name: &str, address: Ipv4Addr, now: Duration) -> bool {
    history(name, now).any(|pair| pair.contains(&address))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn one_name_in_four_moves_in_a_lifetime_and_its_old_address_is_still_known_as_its_own() {
        let names = (0..6000).map(|number| format!("h{number}.com"));
        let names = Vec::from_iter(names.filter(|name| ttl(name) == 60));
        assert!((3800..4200).contains(&names.len()));
        let [before, after] = [600, 660].map(Duration::from_secs);
        let has_moved = |name: &&String| addresses(name, before) != addresses(name, after);
        let moved = Vec::from_iter(names.iter().filter(has_moved));
        assert!((900..1100).contains(&moved.len()), "{}", moved.len());
        let name = moved[0];
        assert!(has_had(name, addresses(name, before)[0], after));
        assert!(!has_had(name, addresses(name, after)[0], before));
    }
}
