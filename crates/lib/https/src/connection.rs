use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use http::{Request, Response, header};
use http_body_util::Full;
use hyper::body::Incoming;
use hyper::client::conn::http2;
use hyper_util::rt::{TokioExecutor, TokioIo, TokioTimer};

use crate::endpoint::Endpoint;
use crate::error::Error;
use crate::gather::Gather;
use crate::http1::Pool;
use crate::message::{MAX_HEADER_BYTES, read_body};
use crate::stream::{Redial, Stream};
use crate::trust::{HTTP1, HTTP2, Trust};

/// A PIR query or answer crosses in one flight, and a key in a few.
const STREAM_WINDOW: u32 = 1 << 20;
/// The most that a peer can make one connection buffer.
const CONNECTION_WINDOW: u32 = 4 << 20;
/// Below the half minute after which the most forgetful NATs drop a connection.
const PING_INTERVAL: Duration = Duration::from_secs(25);
/// A ping may queue behind a key on a slow uplink.
const PING_TIMEOUT: Duration = Duration::from_secs(10);

/// One HTTP/2 connection, kept alive by pings. It closes when its last clone is dropped.
///
/// Under [`Trust::allowing_http1`] it may be a few HTTP/1.1 connections instead.
#[derive(Clone, Debug)]
pub struct Connection {
    sender: Sender,
    endpoint: Arc<Endpoint>,
}

#[derive(Clone, Debug)]
enum Sender {
    Http2(http2::SendRequest<Full<Bytes>>),
    Http1(Arc<Pool>),
}

impl Connection {
    /// Shakes hands over a stream that the caller has dialled. The caller sets the deadline.
    pub async fn over(
        stream: impl Stream,
        endpoint: &Endpoint,
        trust: &Trust,
    ) -> Result<Self, Error> {
        Self::begin(stream, endpoint, trust, None).await
    }

    /// `dialer` gave the stream, and can give more.
    pub(crate) async fn begin(
        stream: impl Stream,
        endpoint: &Endpoint,
        trust: &Trust,
        dialer: Option<Box<dyn Redial>>,
    ) -> Result<Self, Error> {
        let handshake = trust.connector().connect(endpoint.server_name(), stream);
        let stream = handshake.await.map_err(Error::of_handshake)?;
        if trust.offers_http1() && stream.get_ref().1.alpn_protocol() != Some(HTTP2) {
            let source = dialer.map(|dialer| (dialer, trust.clone().offering(&[HTTP1])));
            let pool = Pool::new(stream, source).await?;
            return Ok(Self::new(Sender::Http1(pool.into()), endpoint));
        }
        Self::over_tls(stream, endpoint).await
    }

    /// Begins HTTP/2 on a stream whose TLS handshake the caller has made and judged.
    pub async fn over_tls(stream: impl Stream, endpoint: &Endpoint) -> Result<Self, Error> {
        let (sender, driver) = http2::Builder::new(TokioExecutor::new())
            .timer(TokioTimer::new())
            .initial_stream_window_size(STREAM_WINDOW)
            .initial_connection_window_size(CONNECTION_WINDOW)
            .max_header_list_size(MAX_HEADER_BYTES)
            .keep_alive_interval(PING_INTERVAL)
            .keep_alive_timeout(PING_TIMEOUT)
            .keep_alive_while_idle(true)
            .handshake(TokioIo::new(Gather::new(stream)))
            .await?;
        tokio::spawn(driver);
        Ok(Self::new(Sender::Http2(sender), endpoint))
    }

    /// Speaks HTTP/1.1 on the stream as it is, and adds no TLS.
    pub async fn plain_http1(stream: impl Stream, endpoint: &Endpoint) -> Result<Self, Error> {
        let pool = Pool::new(stream, None).await?;
        Ok(Self::new(Sender::Http1(pool.into()), endpoint))
    }

    fn new(sender: Sender, endpoint: &Endpoint) -> Self {
        let endpoint = Arc::new(endpoint.clone());
        Self { sender, endpoint }
    }

    /// The server at the other end.
    pub fn endpoint(&self) -> &Endpoint {
        &self.endpoint
    }

    /// Whether the connection has ended.
    pub fn is_closed(&self) -> bool {
        match &self.sender {
            Sender::Http2(sender) => sender.is_closed(),
            Sender::Http1(pool) => pool.is_closed(),
        }
    }

    /// Sends a request, whose URI may be a bare path, and reads a body of at most `limit` bytes.
    ///
    /// Any status is `Ok`. The caller sets the deadline.
    pub async fn send(
        &self,
        request: Request<Bytes>,
        limit: usize,
    ) -> Result<Response<Bytes>, Error> {
        let request = self.addressed(request)?;
        if let Sender::Http1(pool) = &self.sender {
            return Box::pin(pool.send(&self.endpoint, request, limit)).await;
        }
        let (head, mut body) = self.stream(request).await?.into_parts();
        let body = read_body(&mut body, limit).await?;
        Ok(Response::from_parts(head, body))
    }

    /// As [`Connection::send`], but the body is left to the caller, who must bound it.
    pub async fn stream(&self, request: Request<Bytes>) -> Result<Response<Incoming>, Error> {
        let request = self.addressed(request)?;
        Ok(match &self.sender {
            Sender::Http2(sender) => sender.clone().send_request(request.map(Full::new)).await?,
            Sender::Http1(pool) => Box::pin(pool.request(&self.endpoint, request)).await?.1,
        })
    }

    fn addressed(&self, mut request: Request<Bytes>) -> Result<Request<Bytes>, Error> {
        if request.uri().authority().is_none() {
            let path = request.uri().path_and_query();
            *request.uri_mut() = self.endpoint.uri(path.map_or("/", |path| path.as_str()))?;
        }
        Ok(request)
    }

    /// [`Connection::send`] for a GET.
    pub async fn get(&self, path: &str, limit: usize) -> Result<Response<Bytes>, Error> {
        self.send(Request::get(path).body(Bytes::new())?, limit)
            .await
    }

    /// [`Connection::send`] for a POST.
    pub async fn post(
        &self,
        path: &str,
        media_type: &str,
        body: Bytes,
        limit: usize,
    ) -> Result<Response<Bytes>, Error> {
        let request = Request::post(path).header(header::CONTENT_TYPE, media_type);
        self.send(request.body(body)?, limit).await
    }

    /// Asks the server, with CONNECT, for a stream to `target`.
    pub async fn tunnel(&self, target: &Endpoint) -> Result<Box<dyn Stream>, Error> {
        let request = Request::connect(target.host_and_port()).body(Bytes::new())?;
        let response = self.stream(request).await?;
        if !response.status().is_success() {
            return Err(Error::Status(response.status()));
        }
        Ok(Box::new(TokioIo::new(hyper::upgrade::on(response).await?)))
    }
}
