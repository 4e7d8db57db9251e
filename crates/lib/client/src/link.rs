//! One connection, and the manifest that was fetched over it.

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant, SystemTime};

use bytes::Bytes;
use http::{HeaderValue, Request, Response, StatusCode, header};
use parking_lot::Mutex;
use pdns_cache::Reader;
use pdns_https::{Connection, Dialer, Endpoint, Trust};
use pdns_wire::http::{KEY_WAIT_HEADER, MANIFEST_PATH, TIME_HEADER};
use pdns_wire::{Manifest, PROTOCOL, Timestamp};

use crate::Error;
use crate::clock::ResolverClock;

/// For a request of a few packets. The resolver sheds load long before.
pub(crate) const SHORT_DEADLINE: Duration = Duration::from_secs(15);
/// For a key or a hot list: 2 MB at 150 kbit/s.
pub(crate) const LONG_DEADLINE: Duration = Duration::from_secs(120);
/// Room for the text of a refusal, even from a load balancer.
pub(crate) const REFUSAL_BYTES: usize = 16 << 10;
/// The longest `Retry-After` that is believed.
const MAX_PAUSE_SECONDS: u64 = 60;
/// How long the resolver's word that it has room for a key holds.
const ROOM_LASTS: Duration = Duration::from_secs(1);

/// Where the resolver is and how to reach it.
pub(crate) struct Route {
    pub(crate) endpoint: Endpoint,
    pub(crate) trust: Trust,
    pub(crate) dialer: Dialer,
    pub(crate) authorization: Option<HeaderValue>,
}

pub(crate) struct Link {
    pub(crate) channel: Channel,
    pub(crate) manifest: Manifest,
    clock: Mutex<ResolverClock>,
    /// When the resolver last spoke of room for a key, and the pause that it asked for if it had none.
    room: Mutex<(Instant, Option<Duration>)>,
}

pub(crate) struct Channel {
    connection: Connection,
    authorization: Option<HeaderValue>,
    abandoned: AtomicBool,
}

impl Link {
    pub(crate) async fn open(route: &Route) -> Result<Self, Error> {
        let connection = Connection::open(&route.endpoint, &route.trust, &route.dialer).await;
        let channel = Channel {
            connection: connection.map_err(Error::connection)?,
            authorization: route.authorization.clone(),
            abandoned: AtomicBool::new(false),
        };
        let response = channel
            .get(MANIFEST_PATH, Manifest::MAX_BYTES, SHORT_DEADLINE)
            .await?;
        Ok(Self {
            channel,
            manifest: Manifest::parse(response.body())?,
            clock: Mutex::new(clock(&response)),
            room: Mutex::new((Instant::now(), key_wait(&response))),
        })
    }

    pub(crate) fn speaks_our_protocol(&self) -> bool {
        self.manifest.protocols.contains(&PROTOCOL)
    }

    pub(crate) fn suits(&self, reader: &Reader) -> bool {
        *reader.layout() == self.manifest.layout && self.speaks_our_protocol()
    }

    pub(crate) fn clock(&self) -> ResolverClock {
        *self.clock.lock()
    }

    /// Asks again for what the manifest's headers say: the time, and whether there is room.
    pub(crate) async fn catch_up(&self) -> Result<(), Error> {
        let manifest = self
            .channel
            .get(MANIFEST_PATH, Manifest::MAX_BYTES, SHORT_DEADLINE);
        let manifest = manifest.await?;
        *self.clock.lock() = clock(&manifest);
        *self.room.lock() = (Instant::now(), key_wait(&manifest));
        Ok(())
    }

    /// Fails if the resolver has no room for a key. An old word is renewed with the manifest, which
    /// costs a thousandth of an upload.
    pub(crate) async fn check_room(&self) -> Result<(), Error> {
        let (heard, _) = *self.room.lock();
        if heard.elapsed() >= ROOM_LASTS {
            self.catch_up().await?;
        }
        let (_, wait) = *self.room.lock();
        wait.map_or(Ok(()), |pause| Err(Error::Overloaded(pause)))
    }

    /// The resolver has asked for the key, which it does only if it has room.
    pub(crate) fn note_room(&self) {
        *self.room.lock() = (Instant::now(), None);
    }
}

impl Channel {
    pub(crate) fn is_usable(&self) -> bool {
        !self.abandoned.load(Ordering::Relaxed) && !self.connection.is_closed()
    }

    /// Makes later requests open a new link. Those in flight go on.
    pub(crate) fn abandon(&self) {
        self.abandoned.store(true, Ordering::Relaxed);
    }

    pub(crate) async fn get(
        &self,
        path: &str,
        limit: usize,
        deadline: Duration,
    ) -> Result<Response<Bytes>, Error> {
        self.send(Request::get(path), Bytes::new(), limit, deadline)
            .await
    }

    pub(crate) async fn post(
        &self,
        path: &str,
        media_type: &str,
        body: Bytes,
        limit: usize,
        deadline: Duration,
    ) -> Result<Bytes, Error> {
        let request = Request::post(path).header(header::CONTENT_TYPE, media_type);
        Ok(self.send(request, body, limit, deadline).await?.into_body())
    }

    async fn send(
        &self,
        mut request: http::request::Builder,
        body: Bytes,
        limit: usize,
        deadline: Duration,
    ) -> Result<Response<Bytes>, Error> {
        if let Some(authorization) = &self.authorization {
            request = request.header(header::AUTHORIZATION, authorization);
        }
        let request = request.body(body).map_err(Error::connection)?;
        let sending = self.connection.send(request, limit.max(REFUSAL_BYTES));
        let sent = match tokio::time::timeout(deadline, sending).await {
            Ok(Err(pdns_https::Error::TooLarge(_))) => {
                Err(pdns_wire::Error::TooLarge("reply").into())
            }
            Ok(sent) => sent.map_err(Error::connection),
            Err(_) => Err(Error::Timeout),
        };
        let response = sent.inspect_err(|_| self.abandon())?;
        match response.status() {
            status if status.is_success() => Ok(response),
            StatusCode::UNAUTHORIZED => Err(Error::Unauthorized),
            StatusCode::SERVICE_UNAVAILABLE | StatusCode::TOO_MANY_REQUESTS => {
                let seconds = number(&response, header::RETRY_AFTER.as_str()).unwrap_or(1);
                Err(Error::Overloaded(Duration::from_secs(
                    MAX_PAUSE_SECONDS.min(seconds),
                )))
            }
            status => Err(Error::Status(status.as_u16())),
        }
    }
}

fn clock(manifest: &Response<Bytes>) -> ResolverClock {
    let time = number(manifest, TIME_HEADER).map(Timestamp::from_secs);
    ResolverClock::set(time.unwrap_or_else(|| SystemTime::now().into()))
}

fn key_wait(manifest: &Response<Bytes>) -> Option<Duration> {
    let seconds: u64 = number(manifest, KEY_WAIT_HEADER)?;
    Some(Duration::from_secs(seconds.clamp(1, MAX_PAUSE_SECONDS)))
}

fn number<T: std::str::FromStr>(response: &Response<Bytes>, header: &str) -> Option<T> {
    response.headers().get(header)?.to_str().ok()?.parse().ok()
}
