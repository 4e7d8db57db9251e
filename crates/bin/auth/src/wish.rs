//! What becomes of a request for a push: a delayed push, a challenge, or a repeat on proof of a miss.

use std::sync::Arc;
use std::time::{Duration, Instant};

use hickory_proto::rr::{Name, RecordType};
use parking_lot::Mutex;
use pdns_client::Receipt;
use pdns_net::ClientPrefix;
use pdns_wire::{Challenge, Error, MissProof, Outcome};
use tokio::sync::OwnedSemaphorePermit;
use tokio::time::sleep;

use crate::challenge::Challenges;
use crate::evidence::{Evidence, verdict_word};
use crate::ledger::{Ledger, Progress};
use crate::pusher::Pusher;

/// How long a name rests after its push failed or was refused.
const REST: Duration = Duration::from_secs(60);
/// Longer than a push takes once its delay is over.
const PUSH_TIME: Duration = Duration::from_secs(120);

/// The challenges of one connection. Each is about a resolver's number and a name.
pub(crate) type Session = Mutex<Challenges<(usize, Name), Wish>>;

/// A client's wish that a name be pushed.
pub(crate) struct Wish {
    pub(crate) pusher: Arc<Pusher>,
    pub(crate) name: Name,
    pub(crate) kind: RecordType,
    pub(crate) client: ClientPrefix,
}

impl Wish {
    /// Pushes a name that is new, and challenges the client for one that should have been a hit.
    pub(crate) fn ask(self, session: &Session) -> Option<Challenge> {
        let now = Instant::now();
        if let Progress::Promised(_) = self.progress(now) {
            self.pusher.shared.metrics.pushes.count("challenged");
            return session
                .lock()
                .open(self.subject(), Challenge::new(rand::random()), now);
        }
        let admitted = session.lock().admit(self, now);
        admitted?.push_if_new();
        None
    }

    /// Weighs the proof while the client gets its answer.
    pub(crate) fn prove(self, proof: MissProof, session: Arc<Session>) {
        let now = Instant::now();
        let subject = self.subject();
        if !session.lock().is_open(&subject, proof.challenge, now) {
            return self.pusher.shared.metrics.proofs.count("unasked");
        }
        let Some(permit) = self.pusher.admit(self.client, now) else {
            return;
        };
        tokio::spawn(async move {
            let (subject, metrics) = (self.subject(), self.pusher.shared.metrics.clone());
            let outcome = self.weigh(proof.slot, permit).await;
            metrics.proofs.count(outcome);
            // A slot that the resolver did sign may prove nothing, but shows an honest client.
            if outcome != "forged" {
                let released = session.lock().close(&subject);
                released.into_iter().for_each(Self::push_if_new);
            }
        });
    }

    async fn weigh(self, slot: Vec<u8>, permit: OwnedSemaphorePermit) -> &'static str {
        let Ok(manifest) = self.pusher.resolver.manifest().await else {
            return "resolver_unreachable";
        };
        // Held until the promise is spent, so that each acknowledgement repeats the push once.
        let pusher = Arc::clone(&self.pusher);
        let mut ledger = pusher.ledger.lock();
        let Progress::Promised(receipt) = ledger.progress(&self.name, Instant::now()) else {
            return "stale";
        };
        let evidence = Evidence::new(self.name.clone(), &receipt, slot, manifest);
        match evidence.judge() {
            Ok(verdict) => {
                self.schedule(&mut ledger, permit);
                let shared = Arc::clone(&pusher.shared);
                tokio::task::spawn_blocking(move || shared.archive.keep(&evidence, verdict));
                verdict_word(verdict)
            }
            Err(Error::StaleProof | Error::NoPromise) => "stale",
            Err(Error::ProofShowsHit) => "shows_hit",
            Err(_) => "forged",
        }
    }

    fn push_if_new(self) {
        let (pusher, now) = (Arc::clone(&self.pusher), Instant::now());
        let mut ledger = pusher.ledger.lock();
        if matches!(ledger.progress(&self.name, now), Progress::Unknown)
            && let Some(permit) = pusher.admit(self.client, now)
        {
            self.schedule(&mut ledger, permit);
        }
    }

    fn schedule(self, ledger: &mut Ledger<Name, Arc<Receipt>>, permit: OwnedSemaphorePermit) {
        let now = Instant::now();
        let delay = self.pusher.delay.lock().sample(&mut rand::rng());
        ledger.record(self.name.clone(), None, now + delay + PUSH_TIME, now);
        tokio::spawn(async move {
            sleep(delay).await;
            self.deliver().await;
            drop(permit);
        });
    }

    async fn deliver(self) {
        let Self {
            pusher, name, kind, ..
        } = self;
        let (outcome, promise, lifetime) = match pusher.push(&name, kind).await {
            Ok(receipt) => match receipt.acknowledgement.outcome {
                Outcome::Stored(expires) => {
                    let seconds = expires.since(receipt.acknowledgement.issued).max(1);
                    let lifetime = Duration::from_secs(seconds.into());
                    ("stored", Some(Arc::new(receipt)), lifetime)
                }
                _ => ("refused", None, REST),
            },
            Err(error) => {
                tracing::debug!("a push to {} failed: {error}", pusher.resolver.endpoint());
                ("failed", None, REST)
            }
        };
        let now = Instant::now();
        let until = now + lifetime;
        pusher.ledger.lock().record(name, promise, until, now);
        pusher.shared.metrics.pushes.count(outcome);
    }

    fn progress(&self, now: Instant) -> Progress<Arc<Receipt>> {
        self.pusher.ledger.lock().progress(&self.name, now)
    }

    fn subject(&self) -> (usize, Name) {
        (self.pusher.number, self.name.clone())
    }
}
