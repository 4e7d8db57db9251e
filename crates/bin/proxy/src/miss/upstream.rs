//! The routes on which a recursive resolver does the lookup. Its answers are validated all the same.

use std::sync::Arc;
use std::time::Duration;

use futures_util::future::{BoxFuture, join_all};
use hickory_proto::op::Message;
use pdns_attestation::Subscription;
use pdns_https::Dialer;
use pdns_net::Error;
use pdns_recursor::Forwarder;
use tokio::time::sleep;

use super::failover::Failover;
use super::server::Server;
use crate::observe::{Event, Observer};
use crate::outcome::Route;

/// How often a server whose proof failed is asked again, even if another does the work.
const RETRIAL: Duration = Duration::from_secs(15);

pub(crate) struct Upstream {
    pub(super) route: Route,
    /// At least one.
    pub(super) servers: Vec<Server>,
    pub(super) failover: Failover,
    /// With the way to its service.
    pub(super) subscription: Option<(Arc<Subscription>, Dialer)>,
    pub(super) observer: Arc<Observer>,
}

impl Upstream {
    pub(super) async fn maintain(&self) {
        tokio::join!(self.follow_service(), self.prepare());
    }

    pub(super) async fn examine(&self) -> Vec<(String, Result<(), Error>)> {
        let mut findings = Vec::new();
        if let Some((subscription, dialer)) = &self.subscription {
            let fetched = subscription.refresh(dialer).await;
            findings.push((subscription.service().to_string(), fetched.map(drop)));
        }
        for server in &self.servers {
            let proof = match server {
                Server::Odoh(client) => client.fetch_key_in_time().await.map(drop),
                _ => server.connect().await,
            };
            findings.push((server.to_string(), proof));
        }
        findings
    }

    async fn follow_service(&self) {
        let Some((subscription, dialer)) = &self.subscription else {
            return;
        };
        let service = format!("the attestation service at {}", subscription.service());
        let report = |fetched: Result<(), &Error>| {
            let trouble = fetched.err().map(ToString::to_string);
            self.observer.note(Event::Proof(&service, trouble));
        };
        subscription.keep_fresh(dialer, report).await;
    }

    /// The first miss need not wait for a circuit, a handshake or a key.
    async fn prepare(&self) {
        match &self.servers[0] {
            Server::Plain(_) => {}
            Server::Doh(_) => {
                let (count, connect) = (self.servers.len(), |at: usize| self.servers[at].connect());
                let connected = self.failover.ask(count, connect, async |_| Ok(())).await;
                // Tor may take longer than `connect` waits, and goes on meanwhile.
                let error = connected.err().filter(|it| !matches!(it, Error::Timeout));
                self.note(error.as_ref());
            }
            target @ Server::Odoh(client) => {
                let report = |fetched: Result<(), &Error>| {
                    self.note_proof(target, fetched);
                    self.note(fetched.err());
                };
                client.keep_keys_fresh(report).await;
            }
            Server::Dot(_) => {
                let outcomes =
                    join_all(self.servers.iter().map(|server| self.connect(server))).await;
                let all_fail = outcomes.iter().all(Result::is_err);
                self.note(outcomes[0].as_ref().err().filter(|_| all_fail));
                self.retry_the_unproven().await;
            }
        }
    }

    async fn retry_the_unproven(&self) {
        loop {
            sleep(RETRIAL).await;
            for server in &self.servers {
                let is_unproven = self.observer.is_unproven(&server.to_string());
                if is_unproven && self.connect(server).await.is_ok() {
                    self.note(None);
                }
            }
        }
    }

    async fn connect(&self, server: &Server) -> Result<(), Error> {
        let connected = server.connect().await;
        if let Server::Dot(_) = server {
            self.note_proof(server, connected.as_ref().copied());
        }
        connected
    }

    fn note(&self, error: Option<&Error>) {
        self.observer
            .note(Event::MissRoute(error.map(ToString::to_string)));
    }

    /// A server that cannot be reached has not mended its proof.
    fn note_proof(&self, server: &Server, outcome: Result<(), &Error>) {
        if let Ok(()) | Err(Error::Unproven(_)) = outcome {
            let trouble = outcome.err().map(ToString::to_string);
            self.observer
                .note(Event::Proof(&server.to_string(), trouble));
        }
    }
}

impl Forwarder for Upstream {
    fn forward<'a>(&'a self, query: &'a Message) -> BoxFuture<'a, Result<Message, Error>> {
        Box::pin(async move {
            let connect = |at: usize| self.connect(&self.servers[at]);
            let exchange = |at: usize| self.servers[at].exchange(query);
            let count = self.servers.len();
            let outcome = self.failover.ask(count, connect, exchange).await;
            self.note(outcome.as_ref().err());
            outcome
        })
    }
}
