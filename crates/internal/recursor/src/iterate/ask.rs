//! One question to a zone's servers: the best first, the next when it dawdles, and each in the
//! plainer ways that broken servers and paths need.

use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

use futures_util::stream::{FuturesUnordered, StreamExt};
use hickory_proto::op::Message;
use pdns_dns::message::{self, UDP_PAYLOAD, query};
use pdns_net::Error;
use tokio::time::{Instant, sleep_until};

use super::question::Question;
use super::reply::{Worth, worth};
use super::schedule::{Manner, Schedule};
use super::servers::{Servers, TLS_WAIT};
use crate::scope::Scope;
use crate::{Builder, Exchange, Flights, Pacer, Source, Transport};

/// Bounds the packets that one question sends to a zone that does not answer.
const MAX_ATTEMPTS: usize = 16;
/// The least time between two attempts at one server.
const RETRY_DELAY: Duration = Duration::from_millis(450);
/// How long the other servers have to better a last resort.
const LAST_RESORT_WAIT: Duration = Duration::from_millis(500);
/// A DoT server that takes longer is asked in clear.
const TLS_LIMIT: Duration = Duration::from_millis(1500);
/// So small that a large reply is truncated, where a path would lose it.
const SMALL_PAYLOAD: u16 = 512;

pub(super) struct Reply {
    message: Message,
    source: Source,
    pub(super) worth: Worth,
}

impl Reply {
    fn new(message: Message, source: Source, question: &Question) -> Self {
        let mut reply = Self {
            message,
            source,
            worth: Worth::Lame,
        };
        reply.worth = worth(reply.scope(), question);
        reply
    }

    pub(super) fn scope(&self) -> Scope<'_> {
        Scope {
            reply: &self.message,
            zone: &self.source.zone,
            source: Some(&self.source),
        }
    }
}

pub(super) struct Asker {
    exchange: Arc<dyn Exchange>,
    pacer: Option<Arc<dyn Pacer>>,
    opportunistic_tls: bool,
    servers: Servers,
    pub(super) flights: Flights<(Question, Vec<IpAddr>), Option<Arc<Reply>>>,
}

impl Asker {
    pub(super) fn new(settings: &Builder, exchange: Arc<dyn Exchange>) -> Self {
        Self {
            exchange,
            pacer: settings.pacer.clone(),
            opportunistic_tls: settings.opportunistic_tls,
            servers: Servers::new(settings.cache_bytes / 8),
            flights: Flights::default(),
        }
    }

    /// The first usable reply. Equal questions share one; this never waits for another lookup, so
    /// sharing cannot deadlock.
    pub(super) async fn ask(
        &self,
        mut servers: Vec<IpAddr>,
        question: &Question,
    ) -> Option<Arc<Reply>> {
        servers.sort_unstable();
        servers.dedup();
        let key = (question.clone(), servers.clone());
        let race = async { self.race(servers, question).await.map(Arc::new) };
        self.flights.join(key, race).await
    }

    async fn race(&self, mut servers: Vec<IpAddr>, question: &Question) -> Option<Reply> {
        self.servers.rank(&mut servers);
        // Waiting for the pacer is no sign of a slow server, so the clock starts after it.
        self.admit(*servers.first()?).await;
        // Without EDNS there are no signatures, which a signed zone's answer is worthless without.
        let needs_edns = question.signed || question.zone.is_root();
        let mut queue = Schedule::new(&servers, needs_edns);
        let mut deadline = Instant::now() + question.patience.limit();
        let mut attempts = FuturesUnordered::new();
        let (mut launched, mut latest, mut last_resort) = (0, None, None);
        let mut next = Instant::now();
        loop {
            while next <= Instant::now()
                && launched < MAX_ATTEMPTS
                && let Some((server, manner)) = queue.take()
            {
                attempts.push(self.attempt(server, manner, question, latest.is_some(), deadline));
                // A second try must not keep an untried server waiting.
                if manner == Manner::Usual || !queue.has_untried() {
                    next = Instant::now() + self.patience(server, !queue.has_untried());
                }
                latest = Some(server);
                launched += 1;
            }
            let more = !queue.is_empty() && launched < MAX_ATTEMPTS;
            tokio::select! {
                biased;
                outcome = attempts.next() => {
                    let Some((server, outcome)) = outcome else { return last_resort };
                    // An address family with no route costs no packet.
                    let unroutable = matches!(&outcome, Err(Error::Io(error)) if is_unroutable(error));
                    launched -= usize::from(unroutable);
                    if outcome.is_ok() || unroutable || question.certified.is_some() {
                        queue.remove(server);
                    }
                    match outcome {
                        Ok(reply) if reply.worth == Worth::Good => return Some(reply),
                        Ok(reply) if reply.worth == Worth::LastResort => {
                            last_resort.get_or_insert(reply);
                            deadline = deadline.min(Instant::now() + LAST_RESORT_WAIT);
                        }
                        _ => self.servers.failed(server),
                    }
                    next = Instant::now();
                }
                () = sleep_until(deadline) => return last_resort,
                () = sleep_until(next), if more => latest.into_iter().for_each(|server| self.servers.failed(server)),
            }
        }
    }

    fn patience(&self, server: IpAddr, before_retry: bool) -> Duration {
        let mut patience = self.servers.get(server).patience();
        if before_retry {
            patience = patience.max(RETRY_DELAY);
        }
        if self.opportunistic_tls && !self.servers.is_tls_known(server) {
            patience = patience.max(TLS_WAIT + Duration::from_millis(100));
        }
        patience
    }

    async fn admit(&self, server: IpAddr) {
        if let Some(pacer) = &self.pacer {
            pacer.admit(server).await;
        }
    }

    async fn attempt(
        &self,
        server: IpAddr,
        manner: Manner,
        question: &Question,
        paced: bool,
        deadline: Instant,
    ) -> (IpAddr, Result<Reply, Error>) {
        if paced {
            self.admit(server).await;
        }
        let converse = |edns| self.converse(server, manner, edns, question, deadline);
        let plain = manner == Manner::WithoutEdns
            || (!question.signed && self.servers.get(server).without_edns);
        let mut outcome = converse(!plain).await;
        if !plain && chokes_on_edns(&outcome) {
            self.admit(server).await;
            outcome = converse(false).await;
            if outcome.as_ref().is_ok_and(|it| it.worth == Worth::Good) {
                self.servers.needs_plain_dns(server);
            }
        }
        (server, outcome)
    }

    async fn converse(
        &self,
        server: IpAddr,
        manner: Manner,
        edns: bool,
        question: &Question,
        deadline: Instant,
    ) -> Result<Reply, Error> {
        let (payload, mut transport) = match manner {
            Manner::Small => (SMALL_PAYLOAD, Transport::Udp),
            Manner::Stream => (UDP_PAYLOAD, Transport::Tcp),
            Manner::Usual | Manner::WithoutEdns => (UDP_PAYLOAD, Transport::Udp),
        };
        let query = query(&question.name, question.kind, edns.then_some(payload));
        let left = || deadline.saturating_duration_since(Instant::now());
        let (certified, exchange) = (&question.certified, &self.exchange);
        if certified.is_some()
            || self.opportunistic_tls && self.servers.speaks_tls(server, exchange).await
        {
            transport = Transport::Tls;
        }
        loop {
            let started = Instant::now();
            let message = match (certified, transport) {
                (Some(hosts), _) => exchange.exchange_certified(server, hosts, &query, left()),
                (None, Transport::Tls) => exchange.exchange(server, transport, &query, TLS_LIMIT),
                (None, _) => exchange.exchange(server, transport, &query, left()),
            };
            let source = Source {
                zone: question.zone.clone(),
                server,
                encrypted: transport == Transport::Tls,
                certified: certified.clone(),
            };
            let outcome = message.await.map(|it| Reply::new(it, source, question));
            transport = match (transport, &outcome) {
                (_, Ok(reply)) if reply.worth == Worth::LastResort => {
                    self.servers.failed(server);
                    return outcome;
                }
                (_, Ok(reply)) if reply.worth == Worth::Good => {
                    self.servers.replied(server, started.elapsed());
                    return outcome;
                }
                _ if certified.is_some() => return outcome,
                // Port 853 of a name server may be a resolver's, which knows nothing of the zone.
                (Transport::Tls, _) => {
                    self.servers.tls_failed(server);
                    Transport::Udp
                }
                (Transport::Udp, Ok(reply)) if reply.message.truncation => Transport::Tcp,
                _ => return outcome,
            };
            self.admit(server).await;
        }
    }
}

fn chokes_on_edns(outcome: &Result<Reply, Error>) -> bool {
    match outcome {
        Ok(reply) => reply.worth == Worth::Lame && message::rejects_edns(&reply.message),
        Err(Error::Message(message::Error::Malformed)) => true,
        _ => false,
    }
}

fn is_unroutable(error: &std::io::Error) -> bool {
    use std::io::ErrorKind::{AddrNotAvailable, NetworkUnreachable};
    matches!(error.kind(), NetworkUnreachable | AddrNotAvailable)
}
