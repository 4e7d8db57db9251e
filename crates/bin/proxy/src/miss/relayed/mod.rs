//! The route `relayed`: Anonymized DNSCrypt, through relays and servers from a signed directory.
//!
//! `mirrors` fetches each `list`, `directory` says who runs what, and `pairs` chooses among the
//! paths that work. `upkeep` keeps all those current, and this file carries the queries.

mod directory;
mod list;
mod mirrors;
mod pairs;
mod upkeep;

use std::net::SocketAddr;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::BoxFuture;
use futures_util::stream::{FuturesUnordered, StreamExt};
use hickory_proto::op::{Message, ResponseCode};
use hickory_proto::rr::Name;
use pdns_dns::domain_of;
use pdns_https::{Clock, Dialer};
use pdns_net::dnscrypt::Probe;
use pdns_net::{Error, Network};
use pdns_recursor::{Flights, Forwarder};
use tokio::sync::{Mutex, Notify, watch};
use tokio::time::{Instant, sleep_until, timeout};

pub(crate) use self::directory::Selection;
pub(crate) use self::list::DirectoryKey;
use self::mirrors::Mirrors;
pub(crate) use self::mirrors::Source;
use self::pairs::Pairs;
use crate::observe::{Observer, RelayStatus};

/// A silent pair is probed after the first, and is dead if the probe takes the second. Together they
/// stay under a second, unless the pair is known to be slower than that allows.
const SUSPICION: Duration = Duration::from_millis(300);
const VERDICT: Duration = Duration::from_millis(450);
/// When a query is sent again through a pair that lives.
const RESEND: Duration = Duration::from_millis(700);
/// How long a server that lives has a name to itself, before a second one hears it too.
const SLOW: Duration = Duration::from_millis(2500);
/// For one query: the servers that may refuse it or be slow, and the pairs in all.
const MAX_SERVERS: usize = 2;
const MAX_ATTEMPTS: usize = 6;
/// How long a query waits for a first pair, and for one after a search has found none.
const FIRST_WAIT: Duration = Duration::from_secs(10);
const LATER_WAIT: Duration = Duration::from_millis(1500);

type Pair = pairs::Pair<Probe>;

pub(crate) struct Relays {
    state: watch::Sender<State>,
    mirrors: Mutex<Mirrors>,
    wants_download: Notify,
    wants_search: Notify,
    /// By relay and server.
    probes: Flights<[SocketAddr; 2], Option<Probe>>,
    network: Network,
    clock: Clock,
    observer: Arc<Observer>,
}

#[derive(Default)]
struct State {
    pairs: Pairs<Probe>,
    /// Why there is no pair, once that is known.
    trouble: Option<String>,
    download_trouble: Option<String>,
}

impl Relays {
    /// It sends nothing until [`Self::maintain`] runs. `dialer` reaches the mirrors.
    pub(super) fn new(
        source: Source,
        dialer: Dialer,
        network: Network,
        clock: Clock,
        observer: Arc<Observer>,
    ) -> Self {
        Self {
            state: watch::Sender::default(),
            mirrors: Mirrors::new(source, dialer).into(),
            wants_download: Notify::new(),
            wants_search: Notify::new(),
            probes: Flights::default(),
            network,
            clock,
            observer,
        }
    }

    pub(crate) fn status(&self) -> RelayStatus {
        let state = self.state.borrow();
        RelayStatus {
            relays: state.pairs.directory().relays.len(),
            servers: state.pairs.directory().servers.len(),
            working_pairs: state.pairs.len(),
            download_error: state.download_trouble.clone(),
        }
    }

    /// Why there is no pair, if there is none.
    pub(crate) fn trouble(&self) -> Option<String> {
        self.state.borrow().trouble.clone()
    }

    /// Waits until there is a pair, or a reason why not.
    pub(crate) async fn settled(&self) {
        let is_known = |it: &State| it.pairs.len() > 0 || it.trouble.is_some();
        let _ = self.state.subscribe().wait_for(is_known).await;
    }

    /// Has the directory downloaded again soon.
    pub(crate) fn refresh(&self) {
        self.wants_download.notify_one();
    }

    /// What is near has changed, and a certificate could link this network to the last.
    pub(crate) fn start_afresh(&self) {
        self.state.send_modify(|it| it.pairs.forget());
        self.wants_search.notify_one();
    }

    async fn ask(&self, query: &Message, mut avoided: Vec<SocketAddr>) -> Result<Message, Error> {
        let (domain, mut asked) = (domain_in(query), FuturesUnordered::new());
        let mut last = Err(Error::Timeout);
        for _ in 0..MAX_ATTEMPTS {
            if avoided.is_empty() && asked.is_empty() {
                self.await_pair().await?;
            }
            let may_ask_another = avoided.len() < MAX_SERVERS;
            let pair = self.choose(&domain, &avoided).filter(|_| may_ask_another);
            let server = pair.as_ref().map(|it| it.path.server.address);
            asked.extend(pair.map(|pair| self.attempt(pair, query)));
            match timeout(SLOW, asked.next()).await {
                Ok(Some(Ok(reply))) if is_answer(&reply) => return Ok(reply),
                Ok(Some(Ok(refusal))) => last = Ok(refusal),
                Ok(Some(Err(_))) => continue,
                Ok(None) => break,
                Err(_) => {}
            }
            avoided.extend(server);
        }
        last
    }

    fn choose(&self, domain: &Name, avoided: &[SocketAddr]) -> Option<Pair> {
        self.state.borrow().pairs.choose(domain, avoided).cloned()
    }

    async fn await_pair(&self) -> Result<(), Error> {
        let _ = timeout(FIRST_WAIT, self.settled()).await;
        let mut state = self.state.subscribe();
        if state.borrow().pairs.len() == 0 {
            // The network may have just come back.
            if state.borrow().pairs.directory().has_pair() {
                self.wants_search.notify_one();
                let _ = timeout(LATER_WAIT, state.wait_for(|it| it.pairs.len() > 0)).await;
            } else {
                self.refresh();
            }
        }
        let state = state.borrow();
        match (state.pairs.len(), &state.trouble) {
            (0, Some(trouble)) => Err(Error::NoRelay(trouble.clone())),
            (0, None) => Err(Error::Timeout),
            _ => Ok(()),
        }
    }

    /// Silence may be a dead pair or a slow name. A probe tells which, so that slowness alone shows
    /// the name to no further server.
    async fn attempt(&self, pair: Pair, query: &Message) -> Result<Message, Error> {
        let (Pair { path, probe, .. }, start) = (&pair, Instant::now());
        let mut first = pin!(path.exchange(&self.network, probe, query));
        let suspicion = SUSPICION.max(probe.time * 3 / 2);
        let has_failed = match timeout(suspicion, &mut first).await {
            Ok(Ok(reply)) => return Ok(reply),
            outcome => outcome.is_ok(),
        };
        let second = async {
            let fresh = self.probe(&pair).await.ok_or(Error::Timeout)?;
            if fresh.carrier == probe.carrier && !has_failed {
                sleep_until(start + RESEND).await;
            }
            path.exchange(&self.network, &fresh, query).await
        };
        tokio::select! {
            Ok(reply) = first, if !has_failed => Ok(reply),
            outcome = second => outcome,
        }
    }

    /// Notes whether a pair in use still works, and by which carrier.
    async fn probe(&self, Pair { path, probe, .. }: &Pair) -> Option<Probe> {
        let check = async {
            let head_start = (probe.time + VERDICT / 10).min(VERDICT / 2);
            let fresh = path.probe(&self.network, &probe.certificate, head_start);
            let fresh = timeout(VERDICT.max(probe.time * 3), fresh).await;
            let fresh = fresh.ok().and_then(Result::ok);
            match &fresh {
                Some(fresh) if fresh.carrier == probe.carrier => {}
                _ => self.wants_search.notify_one(),
            }
            self.state.send_modify(|it| match &fresh {
                Some(fresh) => it.pairs.works(path.clone(), fresh.clone(), fresh.time),
                None => it.pairs.dies(path),
            });
            fresh
        };
        let ends = [path.relay, path.server.address];
        self.probes.join(ends, check).await
    }
}

impl Forwarder for Relays {
    fn forward<'a>(&'a self, query: &'a Message) -> BoxFuture<'a, Result<Message, Error>> {
        Box::pin(self.ask(query, Vec::new()))
    }

    /// One server that strips signatures, or holds old ones, must not fail its share of the domains.
    fn forward_elsewhere<'a>(&'a self, query: &'a Message) -> BoxFuture<'a, Option<Message>> {
        Box::pin(async {
            let usual = self.choose(&domain_in(query), &[])?.path.server.address;
            self.ask(query, vec![usual]).await.ok()
        })
    }
}

/// A name, and the DS and DNSKEY sets of its domain, all go to one server.
fn domain_in(query: &Message) -> Name {
    (query.queries.first()).map_or_else(Name::root, |it| domain_of(it.name()))
}

fn is_answer(reply: &Message) -> bool {
    use ResponseCode::{NXDomain, NoError, YXDomain};
    matches!(reply.response_code, NoError | NXDomain | YXDomain) && !reply.truncation
}

#[cfg(fuzzing)]
pub(crate) fn fuzz(bytes: &[u8]) {
    let text = String::from_utf8_lossy(bytes);
    let key = format!("RW{}", "Q".repeat(54)).parse().unwrap();
    let _ = list::List::verify("relays.md", &text, &key);
    let listings = list::listings(&text);
    let directory = directory::Directory::new(&Vec::from_iter(&listings), &Selection::default());
    let mut pairs = Pairs::<()>::default();
    pairs.adopt(directory);
    pairs.next_round(|_| true, &mut rand::rng());
}
