//! Counts for `status` and Prometheus. The only label is the route, so no name can get in.

use std::time::Duration;

use hickory_proto::rr::RecordType;
use parking_lot::Mutex;
use pdns_daemon::Daemon;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use serde::{Deserialize, Serialize};
use strum::VariantArray;

use super::problems::Outages;
use crate::outcome::{Outcome, Route};

#[derive(Default)]
pub(super) struct Metrics {
    pub(super) cache_hits: Counter,
    pub(super) strangers: Counter,
    pub(super) unanswered: Counter,
    pub(super) failures: Counter,
    pub(super) blocked: Counter,
    /// A validating stub asks for these, and they all take the route for misses.
    pub(super) key_lookups: Counter,
    pub(super) loop_probes: Counter,
    pub(super) resolver_bytes: Counter,
    /// How many, the names that they cost, and their seconds.
    outages: [Counter; 3],
    healthy: Gauge,
    seconds: Seconds,
    /// For each route, the lookups, those of them that failed, and their time.
    totals: Mutex<[(u64, u64, Duration); Route::VARIANTS.len()]>,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct RouteStatus {
    pub(crate) route: Route,
    pub(crate) lookups: u64,
    #[serde(default)]
    pub(crate) failures: u64,
    pub(crate) mean_milliseconds: f64,
}

struct Seconds(Family<[(&'static str, &'static str); 1], Histogram>);

impl Default for Seconds {
    fn default() -> Self {
        Self(Family::new_with_constructor(|| {
            Histogram::new(exponential_buckets(0.001, 2.0, 14))
        }))
    }
}

impl Metrics {
    pub(super) fn publish(&self, daemon: &Daemon) {
        let count = |name: &str, counter: &Counter, help| {
            daemon.metric(&format!("proxy_{name}"), help, counter.clone());
        };
        let [periods, names, seconds] = &self.outages;
        count("outage_periods", periods, "Outages");
        count("outage_names", names, "Names that outages cost");
        count("outage_seconds", seconds, "Time in outages");
        count("outages", &self.unanswered, "Lookups in an outage");
        count("failures", &self.failures, "Lookups that failed");
        count("blocked", &self.blocked, "Lookups that were blocked");
        count("cache_hits", &self.cache_hits, "Answers from the cache");
        count("refused_clients", &self.strangers, "Strangers' queries");
        count("resolver_bytes", &self.resolver_bytes, "PIR traffic");
        let help = "Whether the status command would succeed";
        daemon.metric("proxy_healthy", help, self.healthy.clone());
        let help = "Lookups that the local cache could not answer, by route";
        daemon.metric("proxy_lookup_seconds", help, self.seconds.0.clone());
    }

    pub(super) fn record(&self, outcome: &Outcome, kind: RecordType, elapsed: Duration) {
        let Outcome { route, verdict, .. } = outcome;
        let label = [("route", route.label())];
        let seconds = elapsed.as_secs_f64();
        self.seconds.0.get_or_create(&label).observe(seconds);
        let (lookups, failures, time) = &mut self.totals.lock()[*route as usize];
        (*lookups, *time) = (*lookups + 1, *time + elapsed);
        *failures += u64::from(verdict.is_failure());
        self.failures.inc_by(verdict.is_failure().into());
        self.blocked.inc_by(verdict.block().is_some().into());
        let is_key = matches!(kind, RecordType::DS | RecordType::DNSKEY);
        self.key_lookups
            .inc_by((is_key && !route.is_private()).into());
    }

    /// Brings the values that are not counted here up to date.
    pub(super) fn sample(&self, healthy: bool, outages: Outages) {
        self.healthy.set(healthy.into());
        let totals = [outages.count, outages.names, outages.seconds];
        for (counter, total) in self.outages.iter().zip(totals) {
            counter.inc_by(total.saturating_sub(counter.get()));
        }
    }

    /// Those that any lookup took.
    pub(super) fn routes(&self) -> Vec<RouteStatus> {
        let totals = Route::VARIANTS.iter().zip(*self.totals.lock());
        let status = |(&route, (lookups, failures, time)): (_, (u64, u64, Duration))| RouteStatus {
            route,
            lookups,
            failures,
            mean_milliseconds: time.as_secs_f64() * 1e3 / lookups as f64,
        };
        totals.map(status).filter(|it| it.lookups > 0).collect()
    }
}
