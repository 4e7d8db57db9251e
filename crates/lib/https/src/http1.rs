//! HTTP/1.1, for a server that speaks nothing newer. A connection carries one request at a time, so
//! there are several.

use std::fmt;
use std::time::{Duration, Instant};

use bytes::Bytes;
use http::{Method, Request, Response, header};
use http_body_util::Full;
use hyper::body::Incoming;
use hyper::client::conn::http1::{Builder, SendRequest};
use hyper_util::rt::TokioIo;
use parking_lot::Mutex;
use tokio::sync::Semaphore;

use crate::message::{MAX_HEADER_BYTES, read_body};
use crate::stream::{Redial, Stream};
use crate::{Endpoint, Error, Trust};

/// A page's misses at once.
const MAX_CONNECTIONS: usize = 16;
/// Nothing keeps an idle connection alive, and the most forgetful NATs drop it after half a minute.
const MAX_IDLE: Duration = Duration::from_secs(25);

type Sender = SendRequest<Full<Bytes>>;

pub(crate) struct Pool {
    /// The last used is last.
    idle: Mutex<Vec<(Sender, Instant)>>,
    places: Semaphore,
    /// Without it, there is only the first connection.
    source: Option<(Box<dyn Redial>, Trust)>,
}

impl Pool {
    /// `first` has shaken hands.
    pub(crate) async fn new(
        first: impl Stream,
        source: Option<(Box<dyn Redial>, Trust)>,
    ) -> Result<Self, Error> {
        Ok(Self {
            idle: vec![(begin(first).await?, Instant::now())].into(),
            places: Semaphore::new(source.as_ref().map_or(1, |_| MAX_CONNECTIONS)),
            source,
        })
    }

    pub(crate) fn is_closed(&self) -> bool {
        let has_ended = || self.idle.lock().iter().all(|idle| idle.0.is_closed());
        self.source.is_none() && self.places.available_permits() > 0 && has_ended()
    }

    /// A request that is given up takes its connection with it.
    pub(crate) async fn send(
        &self,
        server: &Endpoint,
        request: Request<Bytes>,
        limit: usize,
    ) -> Result<Response<Bytes>, Error> {
        let _place = self.places.acquire().await;
        let (sender, response) = self.request(server, request).await?;
        let (head, mut body) = response.into_parts();
        let body = read_body(&mut body, limit).await?;
        self.idle.lock().push((sender, Instant::now()));
        Ok(Response::from_parts(head, body))
    }

    /// Takes a connection out of the pool, and sends `request` on it.
    pub(crate) async fn request(
        &self,
        server: &Endpoint,
        mut request: Request<Bytes>,
    ) -> Result<(Sender, Response<Incoming>), Error> {
        let uri = request.uri().clone();
        if let Some(authority) = uri.authority() {
            let host = authority.as_str().try_into().map_err(http::Error::from)?;
            request.headers_mut().insert(header::HOST, host);
        }
        let is_tunnel = request.method() == Method::CONNECT;
        if let Some(path) = uri.path_and_query().filter(|_| !is_tunnel) {
            *request.uri_mut() = path.clone().into();
        }
        let mut sender = self.sender(server).await?;
        let response = sender.send_request(request.map(Full::new)).await?;
        Ok((sender, response))
    }

    async fn sender(&self, server: &Endpoint) -> Result<Sender, Error> {
        let last_used = || {
            let mut idle = self.idle.lock();
            idle.retain(|(_, since)| since.elapsed() < MAX_IDLE);
            idle.pop()
        };
        while let Some((mut sender, _)) = last_used() {
            if sender.ready().await.is_ok() {
                return Ok(sender);
            }
        }
        let closed = || std::io::Error::from(std::io::ErrorKind::NotConnected);
        let (dialer, trust) = self.source.as_ref().ok_or_else(closed)?;
        let handshake = trust
            .connector()
            .connect(server.server_name(), dialer.redial(server).await?);
        begin(handshake.await.map_err(Error::of_handshake)?).await
    }
}

async fn begin(stream: impl Stream) -> Result<Sender, Error> {
    let (sender, driver) = Builder::new()
        .max_buf_size(MAX_HEADER_BYTES as usize)
        .handshake(TokioIo::new(stream))
        .await?;
    tokio::spawn(driver.with_upgrades());
    Ok(sender)
}

impl fmt::Debug for Pool {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Pool").finish_non_exhaustive()
    }
}
