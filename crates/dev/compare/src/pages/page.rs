//! A page, as DNS sees it: host names, each first needed at some time.

use std::collections::HashSet;
use std::time::Duration;

use rand::{SeedableRng, rngs::StdRng, seq::SliceRandom};

use super::domain;

/// Hosts that a recording first requested within this of each other are taken to be independent.
const STEP: Duration = Duration::from_millis(100);
/// A host that is first requested later than this belongs to the visit, and not to the page's load.
const LATEST_REQUEST: Duration = Duration::from_secs(60);

#[derive(Clone, Debug, PartialEq)]
pub(super) struct Page {
    /// Never empty. Each host once, by the time since the first request.
    hosts: Vec<(String, Duration)>,
}

impl Page {
    /// From requests in any order, with times from any origin. `None` if none needs the public DNS.
    pub(super) fn new(requests: impl IntoIterator<Item = (String, Duration)>) -> Option<Self> {
        let (mut hosts, mut seen) = (Vec::from_iter(requests), HashSet::new());
        hosts.sort_by_key(|&(_, time)| time);
        hosts.retain(|(host, _)| domain::of(host).is_some() && seen.insert(host.clone()));
        let start = hosts.first()?.1;
        hosts.iter_mut().for_each(|(_, time)| *time -= start);
        hosts.retain(|&(_, time)| time <= LATEST_REQUEST);
        Some(Self { hosts })
    }

    pub(super) fn hosts(&self) -> &[(String, Duration)] {
        &self.hosts
    }

    pub(super) fn names(&self) -> impl Iterator<Item = &str> {
        self.hosts.iter().map(|(name, _)| name.as_str())
    }

    /// The host of the document.
    pub(super) fn first(&self) -> &str {
        &self.hosts[0].0
    }

    /// The other hosts, in groups that are requested together.
    pub(super) fn steps(&self) -> Vec<Vec<&str>> {
        let (mut steps, mut rest) = (Vec::new(), &self.hosts[1..]);
        while let Some(&(_, start)) = rest.first() {
            let step;
            (step, rest) = rest.split_at(rest.partition_point(|&(_, time)| time < start + STEP));
            steps.push(step.iter().map(|(name, _)| name.as_str()).collect());
        }
        steps
    }
}

/// At most `count` pages, at even steps from the fewest hosts to the most, in a fixed shuffle.
pub(super) fn sample(pages: &[Page], count: usize) -> Vec<Page> {
    let (mut by_size, count) = (Vec::from_iter(pages), count.min(pages.len()));
    by_size.sort_by_key(|page| page.hosts.len());
    let step = |at: usize| by_size[(2 * at + 1) * pages.len() / (2 * count)].clone();
    let mut sample = Vec::from_iter((0..count).map(step));
    sample.shuffle(&mut StdRng::seed_from_u64(1));
    sample
}

/// Pages for a trial, and a list that holds all of the first page's hosts and some of the others'.
pub(super) fn made_up() -> (Vec<Page>, String) {
    let page = |site: u64| {
        let own = (0..=site).map(|host| (format!("own{host}.site{site}.example"), 150 * host));
        let shared = (0..3).map(|host| (format!("cdn{host}.shared.example"), 200));
        let requests = own.chain(shared);
        Page::new(requests.map(|(host, millis)| (host, Duration::from_millis(millis))))
    };
    let pages = Vec::from_iter((0..3).filter_map(page));
    let list = pages[0].names().map(|name| format!("{name}\n")).collect();
    (pages, list)
}

#[cfg(test)]
pub(super) mod tests {
    use super::*;

    pub(in crate::pages) fn page(requests: &[(&str, u64)]) -> Page {
        let request = |&(host, millis): &(&str, _)| (host.into(), Duration::from_millis(millis));
        Page::new(requests.iter().map(request)).unwrap()
    }

    #[test]
    fn a_host_counts_at_its_first_request_and_only_if_it_is_public() {
        let requests = [
            ("b.com", 900),
            ("nas.internal", 0),
            ("a.com", 500),
            ("b.com", 700),
        ];
        let times = [("a.com", 0), ("b.com", 200)];
        let times = times.map(|(host, millis)| (host.to_owned(), Duration::from_millis(millis)));
        assert_eq!(page(&requests).hosts(), times);
        assert_eq!(Page::new([("nas.internal".into(), Duration::ZERO)]), None);
    }

    #[test]
    fn a_trickle_of_hosts_does_not_become_one_step() {
        let page = page(&[("a.com", 0), ("b.com", 10), ("c.com", 70), ("d.com", 130)]);
        assert_eq!(page.first(), "a.com");
        assert_eq!(page.steps(), [vec!["b.com", "c.com"], vec!["d.com"]]);
    }

    #[test]
    fn a_sample_spans_the_sizes_and_repeats_no_page() {
        let of_size = |size| Page::new((0..size).map(|at| (format!("h{at}.com"), Duration::ZERO)));
        let pages = Vec::from_iter((1..=9).rev().filter_map(of_size));
        let sizes = |count| {
            let mut sizes = Vec::from_iter(sample(&pages, count).iter().map(|it| it.hosts.len()));
            sizes.sort();
            sizes
        };
        assert_eq!(sizes(3), [2, 5, 8]);
        assert_eq!(sizes(50), Vec::from_iter(1..=9));
    }
}
