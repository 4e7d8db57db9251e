use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use bytes::Bytes;
use http::HeaderValue;
use parking_lot::Mutex;
use pdns_cache::{Hit, Reading};
use pdns_https::{Dialer, Endpoint, Trust};
use pdns_wire::hickory_proto::rr::Name;
use pdns_wire::http::{NAMES_PATH, NAMES_TYPE, PUSH_PATH, PUSH_TYPE};
use pdns_wire::{Acknowledgement, Manifest, NameBatch, Push, Timestamp};

use crate::Error;
use crate::hot::Hot;
use crate::link::{Link, REFUSAL_BYTES, Route, SHORT_DEADLINE};
use crate::sealed::{MAX_FAILED_CHECKS, Sealed};
use crate::session::Session;

/// A public key identifies its user, so none is used for longer.
const KEY_LIFETIME: Duration = Duration::from_secs(86_400);

/// A connection to one resolver. Its clones share the connection, the key and the hot list.
#[derive(Clone)]
pub struct Client(Arc<Shared>);

struct Shared {
    route: Arc<Route>,
    session: Mutex<Arc<Session>>,
    hot: Hot,
}

/// The settings of a [`Client`].
#[must_use]
pub struct Builder {
    route: Route,
    token: Option<String>,
    hot_budget: u64,
}

/// The resolver's reply to a push, with all that is needed to hold it to its word.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Receipt {
    /// What it says, already checked.
    pub acknowledgement: Acknowledgement,
    /// The signed bytes.
    pub signed: Vec<u8>,
    /// The manifest whose key signed them.
    pub manifest: Manifest,
}

impl Builder {
    /// How to reach the resolver. The default is TCP, with the system's lookup of its address.
    pub fn dialer(mut self, dialer: Dialer) -> Self {
        self.route.dialer = dialer;
        self
    }

    /// The access token of a private resolver. It links all of its holder's queries.
    pub fn token(mut self, token: impl Into<String>) -> Self {
        self.token = Some(token.into());
        self
    }

    /// The most traffic that the hot list may cost in a day: 100 MB by default, none for zero.
    pub fn hot_budget(mut self, bytes: u64) -> Self {
        self.hot_budget = bytes;
        self
    }

    /// Makes the client. It sends nothing yet.
    pub fn build(mut self) -> Result<Client, Error> {
        if let Some(token) = self.token {
            let mut value =
                HeaderValue::try_from(format!("Bearer {token}")).map_err(|_| Error::Token)?;
            value.set_sensitive(true);
            self.route.authorization = Some(value);
        }
        let route = Arc::new(self.route);
        let session = Mutex::new(Session::new(Arc::clone(&route)));
        Ok(Client(Arc::new(Shared {
            route,
            session,
            hot: Hot::new(self.hot_budget),
        })))
    }
}

impl Client {
    /// Starts a client for the resolver at `endpoint`, whose certificate `trust` must accept.
    pub fn builder(endpoint: Endpoint, trust: Trust) -> Builder {
        let route = Route {
            endpoint,
            trust,
            dialer: Dialer::default(),
            authorization: None,
        };
        Builder {
            route,
            token: None,
            hot_budget: 100_000_000,
        }
    }

    /// The resolver's URL.
    pub fn endpoint(&self) -> &Endpoint {
        &self.0.route.endpoint
    }

    /// Connects and registers a key, as far as that is not done. Calling it from a timer keeps both,
    /// and the daily renewal, out of the way of lookups.
    pub async fn connect(&self) -> Result<(), Error> {
        self.session().ready().await.map(drop)
    }

    /// Whether a lookup could be sent at once.
    pub fn is_connected(&self) -> bool {
        self.session().open_key().is_some()
    }

    /// The time by the resolver's clock, while it is connected.
    pub fn resolver_time(&self) -> Option<Timestamp> {
        Some(self.session().open_link()?.clock().now())
    }

    /// Whether the key is on its way. It takes a slow link many seconds, and is no sign of trouble.
    pub fn is_uploading_key(&self) -> bool {
        self.session().uploading.load(Relaxed)
    }

    /// Gives up on a connection that has gone silent. The key is kept.
    pub fn reconnect(&self) {
        if let Some(link) = self.session().open_link() {
            link.channel.abandon();
        }
    }

    /// Becomes a stranger to the resolver: what follows uses a new connection, manifest and key.
    /// This also happens by itself once a day.
    pub fn renew(&self) {
        *self.0.session.lock() = Session::new(Arc::clone(&self.0.route));
    }

    /// The resolver's manifest, as fetched over the open connection. It needs no key.
    pub async fn manifest(&self) -> Result<Manifest, Error> {
        Ok(self.session().link().await?.manifest.clone())
    }

    /// Retrieves the slot for `name` without revealing it. The hot list is not consulted.
    ///
    /// A slot that fails its check is a miss, not an error, and changes nothing that is sent.
    /// Dropping the future cancels the query, but not a connection or upload that is under way.
    pub async fn lookup(&self, name: &Name) -> Result<Reading, Error> {
        self.fetch(name).await?.open().await
    }

    /// The first half of [`lookup`](Self::lookup), which ends when the answer has come.
    ///
    /// The second half takes a time that depends on the slot. So if you limit the queries that are
    /// under way, count only this one.
    pub async fn fetch(&self, name: &Name) -> Result<Sealed, Error> {
        Sealed::fetch(self.session(), name).await
    }

    /// Sends a query that the resolver cannot tell from a real one, and discards the answer.
    pub async fn dummy(&self) -> Result<(), Error> {
        self.fetch(&Name::root()).await.map(drop)
    }

    /// How many slots have failed their check under the present key.
    pub fn failed_checks(&self) -> u32 {
        self.session().failed_checks.load(Relaxed)
    }

    /// Whether so many checks have failed that every lookup is a miss until the key's renewal.
    pub fn is_ignoring_answers(&self) -> bool {
        self.failed_checks() >= MAX_FAILED_CHECKS
    }

    /// Brings the hot list up to date, if the resolver has one, and returns the traffic in bytes.
    ///
    /// Call it every [`HotList::INTERVAL`](pdns_wire::HotList::INTERVAL) seconds. A list that is
    /// stale, rolled back or badly signed is an error, and is not used.
    pub async fn refresh_hot(&self) -> Result<u64, Error> {
        self.0.hot.refresh(&self.session()).await
    }

    /// The live entry for `name` in the hot list, or that of a pattern that covers it. It sends nothing.
    pub fn hot(&self, name: &Name) -> Option<Hit> {
        self.0.hot.find(name)
    }

    /// What the last hot list said of `name`, for up to a day after it came. It stands in when no
    /// fresh answer can be had (RFC 8767), and sends nothing.
    pub fn hot_expired(&self, name: &Name) -> Option<Hit> {
        self.0.hot.find_expired(name)
    }

    /// How many names the hot list holds; none while it is stale.
    pub fn hot_names(&self) -> usize {
        self.0.hot.len()
    }

    /// Pushes an authoritative server's responses. It needs no key. A refusal is a [`Receipt`] too.
    pub async fn push(&self, push: &Push) -> Result<Receipt, Error> {
        let (link, signed) = self.deliver(PUSH_PATH, PUSH_TYPE, push.to_vec()?).await?;
        // A bad signature may mean a new key, which the next link's manifest will have.
        let acknowledgement =
            Acknowledgement::verify(&signed, link.manifest.layout.verifying_key())
                .inspect_err(|_| link.channel.abandon())?;
        if !acknowledgement.is_for(&push.name) {
            return Err(pdns_wire::Error::Malformed("acknowledgement").into());
        }
        Ok(Receipt {
            acknowledgement,
            signed: signed.into(),
            manifest: link.manifest.clone(),
        })
    }

    /// Hands over names, in clear to the resolver, for it to look up. It needs no key.
    pub async fn suggest(&self, names: &NameBatch) -> Result<(), Error> {
        self.deliver(NAMES_PATH, NAMES_TYPE, names.to_vec())
            .await
            .map(drop)
    }

    /// Posts `body`, and again on a new connection if a kept one turns out to be dead.
    async fn deliver(
        &self,
        path: &str,
        media_type: &str,
        body: Vec<u8>,
    ) -> Result<(Arc<Link>, Bytes), Error> {
        let (session, body) = (self.session(), Bytes::from(body));
        let mut kept = session.open_link().is_some();
        loop {
            let link = session.link().await?;
            let (channel, body) = (&link.channel, body.clone());
            let reply = channel.post(path, media_type, body, REFUSAL_BYTES, SHORT_DEADLINE);
            match reply.await {
                Err(Error::Connection(_)) if std::mem::take(&mut kept) => {}
                reply => return Ok((link, reply?)),
            }
        }
    }

    fn session(&self) -> Arc<Session> {
        let mut session = self.0.session.lock();
        if session.age.elapsed() >= KEY_LIFETIME {
            *session = Session::new(Arc::clone(&self.0.route));
        }
        Arc::clone(&session)
    }
}

impl std::fmt::Debug for Client {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_tuple("Client").field(self.endpoint()).finish()
    }
}
