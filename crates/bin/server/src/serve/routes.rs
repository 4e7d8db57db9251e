//! One function for each route of the protocol.

use std::net::IpAddr;
use std::sync::Arc;
use std::time::{Duration, Instant};

use bytes::Bytes;
use http::{HeaderName, HeaderValue, Method, Request, Response, StatusCode, header};
use pdns_cache::Error;
use pdns_net::https::{Body, Server, status, typed};
use pdns_net::{ClientPrefix, Seats};
use pdns_net::{Rate, RateLimiter};
use pdns_wire::http::*;
use pdns_wire::{Manifest, NameBatch, Push, QueryMessage};

use super::admission::Admission;
use super::hot::{self, Hot};
use super::tokens::Tokens;
use crate::clock::now;
use crate::holdings::Holdings;
use crate::metrics::Metrics;
use crate::replicas::keyring::Keyring;
use crate::sources::push::Intake;

/// Clients that each rate limit tells apart.
const MAX_CLIENTS: usize = 100_000;
/// Keys being uploaded at once, in all and from one address. Each takes up to 2 MB meanwhile.
const UPLOADS: (usize, usize) = (64, 8);
/// Requests open at once, in all and from one address. Each may hold a body of up to 64 KiB.
const REQUESTS: (usize, usize) = (8192, 1024);
/// A key that memory lacks costs some milliseconds to unpack, or a look in the cluster: so many a
/// second from one address, a quarter of a core, and so many at once, for a large NAT after a restart.
const RECALLS: (u32, u32) = (50, 500);
/// The `Retry-After` of a full queue, which drains in about this time.
const SHED_PAUSE: Duration = Duration::from_secs(1);
/// A client that finds no room for its key looks again within so many seconds: a restart makes room
/// sooner than anyone can foretell.
const MAX_KEY_WAIT: u32 = 3;

/// The parts of the resolver that requests reach.
pub(crate) struct Services {
    pub(crate) holdings: Arc<Holdings>,
    pub(crate) admission: Arc<Admission>,
    pub(crate) keyring: Arc<Keyring>,
    pub(crate) intake: Arc<Intake>,
    pub(crate) hot: Arc<Hot>,
    pub(crate) tokens: Option<Arc<Tokens>>,
}

pub(crate) struct Routes {
    pub(super) server: Server,
    services: Services,
    manifest: Manifest,
    requests: Seats,
    uploads: Seats,
    upload_rate: RateLimiter<ClientPrefix>,
    recall_rate: RateLimiter<ClientPrefix>,
}

/// A request that is not served: its status, the reason in words, and a header that goes with it.
struct Refusal(StatusCode, String, Option<(HeaderName, HeaderValue)>);

type Served = Result<Response<Bytes>, Refusal>;

impl Routes {
    /// `keys_per_hour` may come from one address.
    pub(crate) fn new(
        server: Server,
        services: Services,
        manifest: Manifest,
        keys_per_hour: u32,
    ) -> Self {
        // Ten minutes' worth at once: an hour's could take much of the room for keys.
        let upload_rate =
            Rate::new(keys_per_hour, Duration::from_secs(3600)).burst(keys_per_hour.div_ceil(6));
        Self {
            server,
            services,
            manifest,
            requests: Seats::new(REQUESTS.0, REQUESTS.1),
            uploads: Seats::new(UPLOADS.0, UPLOADS.1),
            upload_rate: RateLimiter::new(upload_rate, MAX_CLIENTS),
            recall_rate: RateLimiter::new(
                Rate::new(RECALLS.0, Duration::from_secs(1)).burst(RECALLS.1),
                MAX_CLIENTS,
            ),
        }
    }

    pub(super) fn metrics(&self) -> &Metrics {
        &self.services.holdings.metrics
    }

    pub(super) async fn respond(
        self: Arc<Self>,
        client: IpAddr,
        request: Request<Body>,
    ) -> Response<Bytes> {
        let paths = [
            MANIFEST_PATH,
            KEYS_PATH,
            QUERY_PATH,
            PUSH_PATH,
            NAMES_PATH,
            HOT_PATH,
        ];
        let path = paths
            .into_iter()
            .find(|&path| path == request.uri().path())
            .unwrap_or("other");
        let response = self
            .route(path, client, request)
            .await
            .unwrap_or_else(Refusal::into_response);
        self.metrics().request(path, response.status());
        response
    }

    async fn route(&self, path: &str, client: IpAddr, request: Request<Body>) -> Served {
        if self
            .services
            .tokens
            .as_ref()
            .is_some_and(|tokens| !tokens.admit(request.headers()))
        {
            let challenge = (header::WWW_AUTHENTICATE, HeaderValue::from_static("Bearer"));
            return Err(Refusal(
                StatusCode::UNAUTHORIZED,
                "this resolver needs an access token".into(),
                Some(challenge),
            ));
        }
        let _seat = self
            .requests
            .take(client.into())
            .ok_or_else(Refusal::overloaded)?;
        match (path, request.method()) {
            (MANIFEST_PATH, &Method::GET) => Ok(self.manifest()),
            (HOT_PATH, &Method::GET) => self.hot(request.uri().query()).await,
            (KEYS_PATH, &Method::POST) => self.key(client.into(), request).await,
            (QUERY_PATH, &Method::POST) => self.query(client.into(), request).await,
            (QUERY_PATH, &Method::GET) => Err(Refusal::media_type(QUERY_TYPE)),
            (PUSH_PATH, &Method::POST) => self.push(client, request).await,
            (NAMES_PATH, &Method::POST) => self.names(client, request).await,
            (MANIFEST_PATH | HOT_PATH, _) => Err(Refusal::method("GET")),
            (KEYS_PATH | QUERY_PATH | PUSH_PATH | NAMES_PATH, _) => Err(Refusal::method("POST")),
            _ => Err(Refusal::new(
                StatusCode::NOT_FOUND,
                format!("this is a PDNS resolver; see {MANIFEST_PATH}"),
            )),
        }
    }

    fn manifest(&self) -> Response<Bytes> {
        let mut manifest = self.manifest.clone();
        manifest.hot_list = self.services.hot.is_on();
        manifest.compact_hot_list = manifest.hot_list;
        let mut response = typed("application/json", Bytes::from(manifest.to_json()));
        response
            .headers_mut()
            .insert(TIME_HEADER, now().as_secs().into());
        if let Some(seconds) = self.key_wait() {
            response
                .headers_mut()
                .insert(KEY_WAIT_HEADER, seconds.into());
        }
        response
    }

    /// The seconds after which to look again, if there is no room for a key.
    fn key_wait(&self) -> Option<u32> {
        let seconds = self.services.keyring.wait_for_room()?;
        Some(seconds.min(MAX_KEY_WAIT))
    }

    fn check_key_room(&self) -> Result<(), Refusal> {
        self.key_wait().map_or(Ok(()), |seconds| {
            let (reason, retry) = (
                "no room for another key".into(),
                (header::RETRY_AFTER, seconds.into()),
            );
            Err(Refusal(
                StatusCode::SERVICE_UNAVAILABLE,
                reason,
                Some(retry),
            ))
        })
    }

    async fn key(&self, client: ClientPrefix, request: Request<Body>) -> Served {
        expect_type(&request, KEY_TYPE)?;
        self.check_key_room()?;
        let _seat = self.uploads.take(client).ok_or_else(Refusal::overloaded)?;
        self.upload_rate
            .check(client, Instant::now())
            .map_err(Refusal::over_rate)?;
        let upload = self
            .body(request, self.services.holdings.key_bytes())
            .await?;
        let id = self.services.keyring.register(upload).await?;
        Ok(typed("application/octet-stream", id.as_bytes().to_vec()))
    }

    async fn query(&self, client: ClientPrefix, request: Request<Body>) -> Served {
        let Services {
            holdings,
            admission,
            keyring,
            ..
        } = &self.services;
        expect_type(&request, QUERY_TYPE)?;
        if admission.would_shed(client, None) {
            return Err(Refusal::overloaded());
        }
        let body = self.body(request, holdings.query_bytes()).await?;
        let arrival = Instant::now();
        let key = QueryMessage::parse(&body)?.key;
        if admission.would_shed(client, Some(key)) {
            return Err(Refusal::overloaded());
        }
        let is_on_disk = keyring.touch(&key);
        match holdings.accept(&body).map(drop) {
            Err(Error::UnknownKey) => {
                if !is_on_disk {
                    // "Unknown key" would invite an upload.
                    self.check_key_room()?;
                }
                self.recall_rate
                    .check(client, arrival)
                    .map_err(Refusal::over_rate)?;
                if !is_on_disk {
                    keyring.recall(key).await?;
                }
            }
            checked => checked?,
        }
        let answer = admission.answer(client, key, body).await;
        let answer = answer.ok_or_else(Refusal::overloaded)??;
        self.metrics()
            .query_seconds
            .observe(arrival.elapsed().as_secs_f64());
        Ok(typed(ANSWER_TYPE, answer))
    }

    async fn push(&self, sender: IpAddr, request: Request<Body>) -> Served {
        expect_type(&request, PUSH_TYPE)?;
        let push = Push::parse(&self.body(request, Push::MAX_BYTES).await?)?;
        let signed = self
            .services
            .intake
            .push(sender, &push)
            .await
            .ok_or_else(Refusal::overloaded)?;
        Ok(typed(ACKNOWLEDGEMENT_TYPE, signed))
    }

    async fn names(&self, sender: IpAddr, request: Request<Body>) -> Served {
        expect_type(&request, NAMES_TYPE)?;
        let batch = NameBatch::parse(&self.body(request, NameBatch::MAX_BYTES).await?)?;
        match self.services.intake.suggest(sender, &batch) {
            true => Ok(status(StatusCode::ACCEPTED)),
            false => Err(Refusal::over_rate(Duration::from_secs(60))),
        }
    }

    async fn hot(&self, query: Option<&str>) -> Served {
        let no_list = || Refusal::new(StatusCode::NOT_FOUND, "this resolver publishes no hot list");
        let malformed = || Refusal::new(StatusCode::BAD_REQUEST, "write ?format=2&since=VERSION");
        let hot = Some(&self.services.hot).filter(|hot| hot.is_on());
        let hot = hot.ok_or_else(no_list)?;
        let wanted = hot::Wanted::parse(query.unwrap_or_default()).ok_or_else(malformed)?;
        let mut response = match hot.update(wanted).await {
            hot::Reply::NotYet => return Err(Refusal::overloaded()),
            hot::Reply::Unchanged => status(StatusCode::NO_CONTENT),
            hot::Reply::File(file) => typed(HOT_TYPE, file),
        };
        let audience = if self.services.tokens.is_some() {
            "private"
        } else {
            "public"
        };
        let seconds = hot::until_next_version().as_secs();
        if let Ok(caching) = format!("{audience}, max-age={seconds}").try_into() {
            response
                .headers_mut()
                .insert(header::CACHE_CONTROL, caching);
        }
        Ok(response)
    }

    async fn body(&self, request: Request<Body>, limit: usize) -> Result<Bytes, Refusal> {
        let refuse = |status| {
            Refusal::new(
                status,
                format!("send a whole body of at most {limit} bytes, promptly"),
            )
        };
        self.server
            .body(request.into_body(), limit)
            .await
            .map_err(refuse)
    }
}

fn expect_type(request: &Request<Body>, wanted: &str) -> Result<(), Refusal> {
    match Body::has_type(request, wanted) {
        true => Ok(()),
        false => Err(Refusal::media_type(wanted)),
    }
}

impl Refusal {
    fn new(status: StatusCode, reason: impl ToString) -> Self {
        Self(status, reason.to_string(), None)
    }

    fn media_type(wanted: &str) -> Self {
        let reason = format!(
            "POST {wanted} here; this resolver takes no plain DoH, which would tell it the name"
        );
        Self::new(StatusCode::UNSUPPORTED_MEDIA_TYPE, reason)
    }

    fn method(allowed: &'static str) -> Self {
        let allow = (header::ALLOW, HeaderValue::from_static(allowed));
        Self(
            StatusCode::METHOD_NOT_ALLOWED,
            format!("use {allowed}"),
            Some(allow),
        )
    }

    fn overloaded() -> Self {
        let retry = (header::RETRY_AFTER, SHED_PAUSE.as_secs().into());
        Self(
            StatusCode::SERVICE_UNAVAILABLE,
            "overloaded".into(),
            Some(retry),
        )
    }

    fn over_rate(wait: Duration) -> Self {
        let retry = (header::RETRY_AFTER, (wait.as_secs() + 1).into());
        Self(
            StatusCode::TOO_MANY_REQUESTS,
            "this address is over its rate".into(),
            Some(retry),
        )
    }

    fn into_response(self) -> Response<Bytes> {
        let Self(status, reason, header) = self;
        let mut response = typed("text/plain; charset=utf-8", reason + "\n");
        *response.status_mut() = status;
        response.headers_mut().extend(header);
        response
    }
}

impl From<Error> for Refusal {
    fn from(error: Error) -> Self {
        let status = match error {
            Error::KeysFull => return Self::overloaded(),
            Error::OtherLayout => StatusCode::from_u16(MANIFEST_CHANGED).ok(),
            Error::UnknownKey => StatusCode::from_u16(UNKNOWN_KEY).ok(),
            _ => None,
        };
        Self::new(status.unwrap_or(StatusCode::BAD_REQUEST), error)
    }
}

impl From<pdns_wire::Error> for Refusal {
    fn from(error: pdns_wire::Error) -> Self {
        Self::new(StatusCode::BAD_REQUEST, error)
    }
}
