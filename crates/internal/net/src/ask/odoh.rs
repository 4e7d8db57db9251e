//! The client's side of Oblivious DoH (RFC 9230).

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use bytes::Bytes;
use hickory_proto::op::Message;
use http::{Response, StatusCode, header};
use odoh_rs::{
    ODOH_HTTP_HEADER, ObliviousDoHConfigContents as TargetKey, ObliviousDoHMessagePlaintext,
};
use pdns_dns::message::{self, QUERY_BLOCK};
use pdns_https::Error::Status;
use pdns_https::{Client, Connection, Dialer, Endpoint, Trust};
use tokio::sync::{Notify, watch};
use tokio::time::{sleep, timeout};

use super::handshake::{Belief, Handshake, Secured};
use super::post::{post, successful};
use super::relay_uri::relay_path;
use crate::Error;

/// Where a target publishes its keys.
pub const ODOH_CONFIGS_PATH: &str = "/.well-known/odohconfigs";
/// The longest ODoH message: its type, and two fields with 16-bit lengths, the first a short id.
pub const ODOH_MAX_BYTES: usize = message::MAX_BYTES + 256;

const FETCH_TIMEOUT: Duration = Duration::from_secs(15);
/// For the handshake with the target, in a tunnel that has never worked.
const TRIAL_TIMEOUT: Duration = Duration::from_secs(5);
/// After a failed fetch. It is also the least time between two, whatever a target asks.
const RETRY: Duration = Duration::from_secs(2);
/// Keys that come through the relay can be fetched again as soon as they are refused.
const TUNNELLED_REFRESH: Duration = Duration::from_secs(3600);
/// Keys that come directly cannot, so this bounds how long an unannounced rotation breaks lookups.
const DIRECT_REFRESH: Duration = Duration::from_secs(300);

/// For keys that come with a proof, which must be renewed well before it lapses.
const PROVEN_REFRESH: Duration = Duration::from_secs(120);
/// After a proof has failed. Each attempt costs the target a report from its chip.
const REFUSED_RETRY: Duration = Duration::from_secs(15);

enum Key {
    Awaited,
    Held(Arc<TargetKey>, Belief),
    /// The target's proof failed, for this reason.
    Refused(String),
    /// There is no way to it but the direct one, which is not allowed.
    OutOfReach,
}

impl Key {
    /// `None` while a fetch must be waited for.
    fn usable(&self) -> Option<Result<Arc<TargetKey>, Error>> {
        match self {
            Self::Awaited => None,
            Self::Held(key, belief) => belief.check().is_ok().then(|| Ok(Arc::clone(key))),
            Self::Refused(reason) => Some(Err(Error::Unproven(reason.clone()))),
            Self::OutOfReach => Some(Err(Error::NoTunnel)),
        }
    }
}

/// A connection to the target, over which its keys come.
enum Visit {
    Ordinary(Connection),
    Proven(Secured),
}

/// Queries that a relay carries but cannot read, to a target that cannot tell who sent them.
pub struct OdohClient {
    relay: Client,
    /// At the relay.
    path: String,
    target: Endpoint,
    trust: Trust,
    dialer: Dialer,
    proof: Option<Arc<dyn Handshake>>,
    may_dial: bool,
    key: watch::Sender<Key>,
    /// Whether the relay has ever opened a tunnel that led to the target. If so, the target is never dialled.
    tunnels: AtomicBool,
    outdated: Notify,
}

impl OdohClient {
    /// A client that has no keys until [`keep_keys_fresh`](Self::keep_keys_fresh) runs.
    ///
    /// The relay's path may be a URI template over `targethost` and `targetpath`. If it is none,
    /// they become its query.
    pub fn new(
        relay: Endpoint,
        target: Endpoint,
        trust: Trust,
        dialer: Dialer,
    ) -> Result<Self, Error> {
        Ok(Self {
            path: relay_path(&relay, &target)?,
            relay: Client::new(relay, trust.clone(), dialer.clone()),
            target,
            trust,
            dialer,
            proof: None,
            may_dial: false,
            key: watch::Sender::new(Key::Awaited),
            tunnels: AtomicBool::new(false),
            outdated: Notify::new(),
        })
    }

    /// Takes only keys that the target presents in this handshake.
    #[must_use]
    pub fn proven_by(self, proof: Arc<dyn Handshake>) -> Self {
        let proof = Some(proof);
        Self { proof, ..self }
    }

    /// Whether keys may be fetched directly where the relay has no tunnel. The target then sees the
    /// client's address, and can give it a key of its own by which to know its queries.
    #[must_use]
    pub fn direct_keys(self, may_dial: bool) -> Self {
        Self { may_dial, ..self }
    }

    /// The target.
    pub fn target(&self) -> &Endpoint {
        &self.target
    }

    /// The HTTPS client for the relay.
    pub fn relay(&self) -> &Client {
        &self.relay
    }

    /// Connects anew and fetches the keys again, as after sleep, in which timers stand still.
    ///
    /// Nothing that the target can cause may lead here: it would learn the address behind a query.
    pub fn start_afresh(&self) {
        self.relay.reset();
        self.outdated.notify_one();
    }

    /// Fetches the target's keys now and on a timer, for ever, and reports each outcome.
    pub async fn keep_keys_fresh(&self, mut report: impl FnMut(Result<(), &Error>)) {
        loop {
            let fetched = self.fetch_key_in_time().await;
            match &fetched {
                Err(Error::Unproven(reason)) => {
                    _ = self.key.send_replace(Key::Refused(reason.clone()))
                }
                Err(Error::NoTunnel) => _ = self.key.send_replace(Key::OutOfReach),
                _ => {}
            }
            report(fetched.as_ref().map(drop));
            sleep(RETRY).await;
            let pause = match fetched {
                Ok(lifetime) => lifetime,
                Err(Error::Unproven(_) | Error::NoTunnel) => REFUSED_RETRY,
                Err(_) => continue,
            };
            tokio::select! {
                () = sleep(pause.saturating_sub(RETRY)) => {}
                () = self.outdated.notified() => {}
                () = self.lapse() => {}
            }
        }
    }

    /// Fetches the target's keys once, and says how long they may be kept.
    pub async fn fetch_key_in_time(&self) -> Result<Duration, Error> {
        timeout(FETCH_TIMEOUT, self.fetch_key()).await?
    }

    /// Ends when the key is no longer believed. A timer finds that out, and never a query.
    async fn lapse(&self) {
        if self.proof.is_none() {
            return std::future::pending().await;
        }
        while self.key.borrow().usable().is_some() {
            sleep(RETRY).await;
        }
    }

    /// Asks, once there is a key. The caller sets the deadline.
    pub async fn exchange(&self, query: &Message) -> Result<Message, Error> {
        let mut keys = self.key.subscribe();
        let key = loop {
            if let Some(key) = keys.borrow_and_update().usable() {
                break key?;
            }
            keys.changed().await.or(Err(Error::Closed))?;
        };
        let outcome = self.exchange_under(&key, query).await;
        // A direct fetch now would show the target the address behind the query that it refused.
        let may_be_stale = outcome.as_ref().is_err_and(may_mean_a_stale_key);
        if !may_be_stale || !self.tunnels.load(Ordering::Relaxed) {
            return outcome;
        }
        if !keys.has_changed().unwrap_or(false) {
            self.outdated.notify_one();
        }
        keys.changed().await.or(Err(Error::Closed))?;
        let fetched = keys.borrow().usable().transpose()?;
        match fetched.filter(|fetched| *fetched != key) {
            Some(key) => self.exchange_under(&key, query).await,
            None => outcome,
        }
    }

    async fn exchange_under(&self, key: &TargetKey, query: &Message) -> Result<Message, Error> {
        let mut bytes = message::encode(query)?;
        message::set_id(&mut bytes, 0);
        let padding = bytes.len().next_multiple_of(QUERY_BLOCK) - bytes.len();
        let plaintext = ObliviousDoHMessagePlaintext::new(bytes, padding);
        let (sealed, secret) = odoh_rs::encrypt_query(&plaintext, key, &mut rand::rng())?;
        let sealed = odoh_rs::compose(&sealed)?.freeze();
        let (relay, path) = (&self.relay, &self.path);
        let mut body = post(relay, path, ODOH_HTTP_HEADER, sealed, ODOH_MAX_BYTES).await?;
        let reply = odoh_rs::decrypt_response(&plaintext, &odoh_rs::parse(&mut body)?, secret)?;
        Ok(message::decode_reply(&reply.into_msg(), query)?)
    }

    /// Stores the target's key, and returns how long to keep it.
    async fn fetch_key(&self) -> Result<Duration, Error> {
        let relay = self.relay.connection().await?;
        let (visit, longest) = match self.tunnel(&relay).await {
            Ok(visit) => {
                self.tunnels.store(true, Ordering::Relaxed);
                (visit, TUNNELLED_REFRESH)
            }
            Err(error) if self.tunnels.load(Ordering::Relaxed) || is_passing(&error) => {
                return Err(error);
            }
            Err(_) if self.may_dial => (self.dial().await?, DIRECT_REFRESH),
            Err(_) => return Err(Error::NoTunnel),
        };
        let (configs, belief, lifetime) = match visit {
            Visit::Proven(secured) => (secured.odoh_configs.into(), secured.belief, PROVEN_REFRESH),
            Visit::Ordinary(connection) => {
                let response =
                    successful(connection.get(ODOH_CONFIGS_PATH, ODOH_MAX_BYTES).await?)?;
                let lifetime = max_age(&response).map_or(longest, |age| age.min(longest));
                (response.into_body(), Belief::lasting(), lifetime)
            }
        };
        let key = first_usable_key(&configs).ok_or(odoh_rs::Error::InvalidParameter)?;
        self.key.send_replace(Key::Held(Arc::new(key), belief));
        Ok(lifetime)
    }

    async fn dial(&self) -> Result<Visit, Error> {
        let (target, dialer) = (&self.target, &self.dialer);
        Ok(match &self.proof {
            Some(proof) => Visit::Proven(proof.secure(dialer.dial(target).await?, target).await?),
            None => Visit::Ordinary(Connection::open(target, &self.trust, dialer).await?),
        })
    }

    /// Only a handshake shows that a tunnel is one: Caddy says 200 to CONNECT, and nothing more.
    async fn tunnel(&self, relay: &Connection) -> Result<Visit, Error> {
        let stream = relay.tunnel(&self.target).await?;
        let handshake = async {
            Ok(match &self.proof {
                Some(proof) => Visit::Proven(proof.secure(stream, &self.target).await?),
                None => Visit::Ordinary(Connection::over(stream, &self.target, &self.trust).await?),
            })
        };
        match self.tunnels.load(Ordering::Relaxed) {
            true => handshake.await,
            false => timeout(TRIAL_TIMEOUT, handshake).await?,
        }
    }
}

/// RFC 9230 says 401. Some targets say 400, and some relays turn any refusal into an empty 200.
fn may_mean_a_stale_key(error: &Error) -> bool {
    matches!(
        error,
        Error::Connection(Status(StatusCode::UNAUTHORIZED | StatusCode::BAD_REQUEST))
            | Error::Oblivious(_)
    )
}

/// Whether a relay whose tunnel failed so does offer them.
fn is_passing(error: &Error) -> bool {
    match error {
        Error::Connection(Status(status)) => matches!(status.as_u16(), 429 | 502..=504),
        Error::Connection(pdns_https::Error::Certificate(_)) | Error::Unproven(_) => true,
        _ => false,
    }
}

fn max_age(response: &Response<Bytes>) -> Option<Duration> {
    let value = response.headers().get(header::CACHE_CONTROL)?;
    let mut directives = value.to_str().ok()?.split(',');
    let seconds = directives.find_map(|part| part.trim().strip_prefix("max-age="))?;
    seconds.parse().ok().map(Duration::from_secs)
}

/// odoh-rs refuses a whole list for one unknown version or suite, where the RFC says to skip it.
fn first_usable_key(configs: &[u8]) -> Option<TargetKey> {
    let mut rest = configs.get(2..)?;
    loop {
        let (&[v0, v1, l0, l1], after) = rest.split_first_chunk()?;
        let (mut contents, after) = after.split_at_checked(u16::from_be_bytes([l0, l1]).into())?;
        if u16::from_be_bytes([v0, v1]) == odoh_rs::ODOH_VERSION
            && let Ok(key) = odoh_rs::parse(&mut contents)
        {
            return Some(key);
        }
        rest = after;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn keys_of_unknown_versions_and_suites_are_skipped() {
        let pair = odoh_rs::ObliviousDoHKeyPair::new(&mut rand::rng());
        let config = odoh_rs::ObliviousDoHConfig::from(pair.public().clone());
        let known = odoh_rs::compose(&config).unwrap();
        let list = [&[0, 0, 0xff, 6, 0, 1, 9, 0, 1, 0, 2, 9, 9][..], &known].concat();
        assert_eq!(first_usable_key(&list).as_ref(), Some(pair.public()));
        assert_eq!(first_usable_key(&list[..list.len() - 1]), None);
    }
}
