use pdns_daemon::Daemon;
use prometheus_client::metrics::{counter::Counter, family::Family};

/// A counter with one label, whose values are constants: no name or address can get into it.
#[derive(Clone)]
pub(crate) struct Outcomes(Family<[(&'static str, &'static str); 1], Counter>);

impl Outcomes {
    pub(crate) fn counter(&self, outcome: &'static str) -> Counter {
        self.0.get_or_create(&[("outcome", outcome)]).clone()
    }

    pub(crate) fn count(&self, outcome: &'static str) {
        self.counter(outcome).inc();
    }
}

#[derive(Clone)]
pub(crate) struct Metrics {
    pub(crate) queries: Outcomes,
    /// That of `queries` which nearly every query counts, kept to spare the lookup.
    pub(crate) passed: Counter,
    pub(crate) pushes: Outcomes,
    pub(crate) proofs: Outcomes,
}

impl Metrics {
    pub(crate) fn new(daemon: &Daemon) -> Self {
        let outcomes = |name, help| Outcomes(daemon.metric(name, help, Family::default()));
        let queries = outcomes("auth_queries", "Queries, by what became of them");
        Self {
            passed: queries.counter("passed"),
            queries,
            pushes: outcomes("auth_pushes", "Requests for a push, by what became of them"),
            proofs: outcomes("auth_proofs", "Miss proofs, by verdict"),
        }
    }
}
