//! Which relay and server carry a domain's queries, and which to try next. It does no I/O.

use std::collections::{BTreeSet, HashSet};
use std::hash::{BuildHasher, RandomState};
use std::net::SocketAddr;
use std::time::Duration;

use hickory_proto::rr::Name;
use pdns_net::dnscrypt::Path;
use rand::seq::{IndexedRandom, IteratorRandom};
use rand::{Rng, RngExt};

use super::directory::{Directory, Operator};

/// The servers that share the domains. With more, each sees less, but more of them are far away.
const SPREAD: usize = 4;
/// However far away the second is, no server gets every domain.
const LEAST_SPREAD: usize = 2;
/// The working pairs that are kept, and how many of them may share a relay or a server.
const MAX_PAIRS: usize = 16;
const MAX_WITH_RELAY: usize = 4;
const MAX_WITH_SERVER: usize = 3;
/// New pairs that one round of a search tries, and the draws that it may take to find them.
const ROUND: usize = 24;
const MAX_DRAWS: usize = 512;
/// Differences in time that are small beside this hardly count.
const SLACK: Duration = Duration::from_millis(20);

/// A path that has worked. `P` is what it takes to use it.
#[derive(Clone)]
pub(super) struct Pair<P> {
    pub(super) path: Path,
    pub(super) probe: P,
    time: Duration,
    /// The server's.
    operator: Operator,
    /// Whether it shares an end with a pair that has died, and has not been tried since.
    is_suspect: bool,
}

pub(super) struct Pairs<P> {
    directory: Directory,
    /// The nearest first.
    working: Vec<Pair<P>>,
    /// In this search.
    tried: HashSet<[SocketAddr; 2]>,
    /// So that no server can tell which domains are its share, or know a user by them.
    secret: RandomState,
}

impl<P> Default for Pairs<P> {
    fn default() -> Self {
        Self {
            directory: Directory::default(),
            working: Vec::new(),
            tried: HashSet::new(),
            secret: RandomState::new(),
        }
    }
}

impl<P> Pairs<P> {
    pub(super) fn directory(&self) -> &Directory {
        &self.directory
    }

    pub(super) fn len(&self) -> usize {
        self.working.len()
    }

    /// Whether the domains are spread over fewer servers than they could be.
    pub(super) fn is_thin(&self) -> bool {
        self.in_use(&[]).len() < LEAST_SPREAD.min(self.directory.servers.len())
    }

    /// Takes a new directory, and keeps the pairs that it still allows.
    pub(super) fn adopt(&mut self, directory: Directory) {
        self.directory = directory;
        for pair in std::mem::take(&mut self.working) {
            self.works(pair.path, pair.probe, pair.time);
        }
    }

    /// Forgets all but the directory, as on another network.
    pub(super) fn forget(&mut self) {
        self.directory = std::mem::take(self).directory;
    }

    /// The pair for `domain`, with a server that is not to be avoided.
    ///
    /// This is weighted rendezvous hashing: a server's share goes with its speed, and a domain stays
    /// with its server while others come and go.
    pub(super) fn choose(&self, domain: &Name, avoided: &[SocketAddr]) -> Option<&Pair<P>> {
        let score = |pair: &Pair<P>| {
            let draw = self.secret.hash_one((domain, pair.path.server.address));
            -(draw as f64 / u64::MAX as f64).ln() * (pair.time + SLACK).as_secs_f64()
        };
        (self.in_use(avoided).into_iter()).min_by(|a, b| score(a).total_cmp(&score(b)))
    }

    /// The nearest pair of each of a few servers. Each operator has one before any has two.
    fn in_use(&self, avoided: &[SocketAddr]) -> Vec<&Pair<P>> {
        let mut pairs = Vec::from_iter(&self.working);
        pairs.retain(|it| !avoided.contains(&it.path.server.address));
        if pairs.iter().any(|it| !it.is_suspect) {
            pairs.retain(|it| !it.is_suspect);
        }
        let (mut servers, mut operators) = (HashSet::new(), HashSet::new());
        pairs.retain(|it| servers.insert(it.path.server.address));
        let is_first = |it: &&Pair<P>| operators.insert(it.operator);
        let (mut chosen, others): (Vec<_>, Vec<_>) = pairs.into_iter().partition(is_first);
        chosen.extend(others);
        let far = chosen.first().map(|it| 3 * (it.time + SLACK));
        let kept = (chosen.into_iter().enumerate())
            .filter(|(place, it)| *place < LEAST_SPREAD || Some(it.time) < far);
        kept.map(|(_, it)| it).take(SPREAD).collect()
    }

    /// Notes a reply that took `time`. A path whose ends are one operator's is never kept.
    pub(super) fn works(&mut self, path: Path, probe: P, time: Duration) {
        let Directory { relays, servers } = &self.directory;
        let relay = relays.iter().find(|(relay, _)| *relay == path.relay);
        let server = servers.iter().find(|(server, _)| *server == path.server);
        let Some((_, &(_, operator))) = relay.zip(server).filter(|(a, b)| a.1 != b.1) else {
            return;
        };
        self.working.retain(|it| it.path != path);
        let place = self.working.partition_point(|it| it.time <= time);
        let pair = Pair {
            path,
            probe,
            time,
            operator,
            is_suspect: false,
        };
        self.working.insert(place, pair);

        // Pairs with other ends must be at hand when one dies, and other operators for the spread.
        for pair in std::mem::take(&mut self.working) {
            let sharing = |is_shared: &dyn Fn(&Pair<P>) -> bool| {
                self.working.iter().filter(|it| is_shared(it)).count()
            };
            if sharing(&|it| it.path.relay == pair.path.relay) < MAX_WITH_RELAY
                && sharing(&|it| it.path.server == pair.path.server) < MAX_WITH_SERVER
                && sharing(&|it| it.operator == pair.operator) < MAX_PAIRS / 2
                && self.working.len() < MAX_PAIRS
            {
                self.working.push(pair);
            }
        }
    }

    /// Notes that a path has not replied.
    pub(super) fn fails(&mut self, path: &Path) {
        self.working.retain(|it| it.path != *path);
    }

    /// The same for one that was in use. Nothing shows which of its ends has died.
    pub(super) fn dies(&mut self, path: &Path) {
        self.fails(path);
        for pair in &mut self.working {
            pair.is_suspect |= pair.path.relay == path.relay || pair.path.server == path.server;
        }
    }

    /// Begins a search, and returns the paths that are to be tried again.
    pub(super) fn begin_search(&mut self) -> Vec<Path> {
        let paths = Vec::from_iter(self.working.iter().map(|it| it.path.clone()));
        let ends = |it: &Path| [it.relay, it.server.address];
        self.tried = paths.iter().map(ends).collect();
        paths
    }

    /// Paths that this search has not tried. Of thousands, few are near. But the ends of a near pair
    /// are near themselves, so most draws keep an end of one and change the other.
    pub(super) fn next_round(
        &mut self,
        has_route: impl Fn(SocketAddr) -> bool,
        rng: &mut impl Rng,
    ) -> Vec<Path> {
        let mut paths = Vec::new();
        for _ in 0..MAX_DRAWS {
            if paths.len() < ROUND
                && let Some(path) = self.draw(rng)
                && self.tried.insert([path.relay, path.server.address])
                && has_route(path.relay)
            {
                paths.push(path);
            }
        }
        paths
    }

    fn draw(&self, rng: &mut impl Rng) -> Option<Path> {
        let Directory { relays, servers } = &self.directory;
        let near = &self.working[..SPREAD.min(self.working.len())];
        let (relay, relays_operator) = match near.choose(rng).filter(|_| rng.random_bool(0.5)) {
            Some(near) => relays.iter().find(|it| it.0 == near.path.relay),
            None => relays.choose(rng),
        }?;
        let others = servers.iter().filter(|it| it.1 != *relays_operator);
        let (server, _) = match (near.choose(rng), rng.random_range(0..3)) {
            (Some(near), 0) => others.clone().find(|it| it.0 == near.path.server),
            // Two operators run most servers, and would crowd the others out of every draw.
            (_, 1) => {
                let operators = BTreeSet::from_iter(others.clone().map(|it| it.1));
                let operator = operators.into_iter().choose(rng)?;
                others.filter(|it| it.1 == operator).choose(rng)
            }
            _ => others.choose(rng),
        }?;
        let (relay, server) = (*relay, server.clone());
        Some(Path { relay, server })
    }
}

#[cfg(test)]
mod tests {
    use std::collections::HashMap;

    use rand::SeedableRng;
    use rand::rngs::StdRng;

    use super::super::directory::tests::directory;
    use super::*;

    /// A host's number is its distance from the user in milliseconds, and its operator is one of five.
    fn host(address: SocketAddr) -> u64 {
        address
            .ip()
            .to_string()
            .rsplit('.')
            .next()
            .unwrap()
            .parse()
            .unwrap()
    }

    fn time(path: &Path) -> Duration {
        let [relay, server] = [path.relay, path.server.address].map(host);
        Duration::from_millis(relay + relay.abs_diff(server))
    }

    /// After five rounds, with a relay and a server on each of these hosts.
    fn searched(hosts: impl Iterator<Item = u8>, seed: u64) -> Pairs<()> {
        let name = |host: u8, kind| {
            (
                format!("{}-{kind}{host}", char::from(b'a' + host % 5)),
                host,
            )
        };
        let names = Vec::from_iter(hosts.flat_map(|host| [name(host, "anon"), name(host, "")]));
        let entries = Vec::from_iter(names.iter().map(|(name, host)| (&**name, "", *host)));
        let (mut pairs, rng) = (Pairs::default(), &mut StdRng::seed_from_u64(seed));
        pairs.adopt(directory(&entries, &Default::default()));
        for _ in 0..5 {
            for path in pairs.next_round(|_| true, rng) {
                assert_ne!(host(path.relay) % 5, host(path.server.address) % 5);
                pairs.works(path.clone(), (), time(&path));
            }
        }
        pairs
    }

    fn chosen(pairs: &Pairs<()>) -> Vec<Path> {
        let domain = |number| Name::from_ascii(format!("d{number}.example.")).unwrap();
        (0..400)
            .map(|it| pairs.choose(&domain(it), &[]).unwrap().path.clone())
            .collect()
    }

    #[test]
    fn a_search_finds_near_pairs_of_two_operators_and_no_server_gets_most_domains() {
        for seed in 0..10 {
            let paths = chosen(&searched(1..=250, seed));
            // A pair that is drawn at random takes 208 ms on average.
            let mean = paths.iter().map(time).sum::<Duration>() / 400;
            assert!(mean < Duration::from_millis(90), "seed {seed}: {mean:?}");
            let mut shares = HashMap::<_, usize>::new();
            paths
                .iter()
                .for_each(|it| *shares.entry(it.server.address).or_default() += 1);
            assert!(
                shares.values().all(|&share| share < 340),
                "seed {seed}: {shares:?}"
            );
        }
    }

    #[test]
    fn a_far_server_gets_a_small_share_where_there_is_only_one_other() {
        let mut pairs = searched([1, 2, 200].into_iter(), 0);
        let paths = pairs.begin_search();
        paths
            .iter()
            .filter(|it| host(it.server.address) == 2)
            .for_each(|it| pairs.fails(it));
        let paths = chosen(&pairs);
        let far = paths.iter().filter(|it| host(it.server.address) == 200);
        assert!((5..100).contains(&far.count()));
    }

    #[test]
    fn after_a_death_neither_end_is_used_until_it_has_replied_again() {
        let mut pairs = searched(1..=3, 0);
        let dead = chosen(&pairs)[0].clone();
        pairs.dies(&dead);
        assert!(
            chosen(&pairs)
                .iter()
                .all(|it| it.relay != dead.relay && it.server != dead.server)
        );
        for path in pairs.begin_search() {
            pairs.works(path.clone(), (), time(&path));
        }
        assert!(
            chosen(&pairs)
                .iter()
                .any(|it| it.relay == dead.relay || it.server == dead.server)
        );
    }

    #[test]
    fn a_new_directory_ends_the_pairs_that_it_no_longer_allows() {
        let mut pairs = searched(1..=2, 0);
        assert_eq!(pairs.len(), 2);
        pairs.adopt(directory(
            &[("b-anon", "", 1), ("c", "", 2)],
            &Default::default(),
        ));
        assert_eq!(pairs.len(), 1);
        pairs.adopt(directory(
            &[("c-anon", "", 1), ("c", "", 2)],
            &Default::default(),
        ));
        assert_eq!(pairs.len(), 0);
    }
}
