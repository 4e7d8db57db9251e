//! Iteration with no clear text, which `--on-miss auto` prefers where it is known to work.
//!
//! That is found out in the background, from the root down, and no further than the first zone
//! whose servers lack DoT with a certificate. Where the root lacks it, no server hears anything.

use std::sync::Arc;
use std::time::{Duration, Instant};

use hickory_proto::rr::{Name, RecordType};
use pdns_dns::domain_of;
use pdns_net::Network;
use pdns_recursor::{Builder, Flights};
use quick_cache::sync::Cache;
use tokio::sync::Semaphore;

use super::iterate::Iterate;

/// How long a finding holds, and how many are kept.
const MEMORY: Duration = Duration::from_secs(3600);
const MAX_FINDINGS: usize = 2048;
const MAX_EXPLORATIONS: usize = 16;
/// A name with more levels above it is relayed, as those for addresses in reverse are.
const MAX_LEVELS: usize = 6;
const CACHE_BYTES: u64 = 2 << 20;

pub(crate) struct Certified {
    pub(super) iterate: Iterate,
    findings: Arc<Findings>,
    flights: Flights<Name, bool>,
    explorations: Arc<Semaphore>,
}

/// For a name, whether every server down to its zone could be asked.
struct Findings(Cache<Name, (bool, Instant)>);

impl Findings {
    fn get(&self, level: &Name) -> Option<bool> {
        let (is_open, since) = self.0.get(level)?;
        (since.elapsed() < MEMORY).then_some(is_open)
    }

    fn is_open(&self, name: &Name) -> Option<bool> {
        if levels(name).count() > MAX_LEVELS || self.get(name) == Some(false) {
            return Some(false);
        }
        let mut findings = levels(name).map(|it| self.get(&it));
        findings.find(|&it| it != Some(true)).unwrap_or(Some(true))
    }
}

/// From the root down to the name's parent, or to its domain: wherever a zone above it may begin.
fn levels(name: &Name) -> impl Iterator<Item = Name> {
    let deepest = (name.base_name().iter().len()).max(domain_of(name).iter().len());
    (0..=deepest).map(|labels| name.trim_to(labels))
}

impl Certified {
    /// `network` must trust the authorities of name servers' certificates.
    pub(super) fn new(recursor: Builder, network: Network) -> Self {
        let findings = Arc::new(Findings(Cache::new(MAX_FINDINGS)));
        let known = Arc::clone(&findings);
        let recursor = (recursor.certified_tls().cache_bytes(CACHE_BYTES))
            .stop_at(move |target| known.is_open(target) != Some(true));
        Self {
            iterate: Iterate::new(recursor, network, false),
            findings,
            flights: Flights::default(),
            explorations: Semaphore::new(MAX_EXPLORATIONS).into(),
        }
    }

    /// Whether `name` is known to be within reach. If nothing is known, it begins to find out.
    pub(super) fn is_open(self: &Arc<Self>, name: &Name) -> bool {
        let known = self.findings.is_open(name);
        if known.is_none()
            && let Ok(permit) = Arc::clone(&self.explorations).try_acquire_owned()
        {
            let (this, name) = (Arc::clone(self), name.clone());
            tokio::spawn(async move { (this.explore(&name).await, permit) });
        }
        known == Some(true)
    }

    /// Finds out whether `name` is within reach. It asks only for the levels above it.
    pub(super) async fn explore(&self, name: &Name) -> bool {
        for level in levels(name) {
            if let Some(is_open) = self.findings.is_open(name) {
                return is_open;
            }
            let visit = async {
                let soa = self.iterate.recursor.resolve(&level, RecordType::SOA).await;
                self.note(&level, soa.is_ok());
                soa.is_ok()
            };
            if self.findings.get(&level).is_none() {
                self.flights.join(level.clone(), visit).await;
            }
        }
        self.findings.is_open(name) == Some(true)
    }

    pub(super) fn note(&self, name: &Name, is_open: bool) {
        let finding = (is_open, Instant::now());
        self.findings.0.insert(name.clone(), finding);
    }

    /// Another network may block port 853, or no longer do so.
    pub(super) fn start_afresh(&self) {
        self.findings.0.clear();
        self.iterate.network.reset();
    }
}
