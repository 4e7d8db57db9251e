//! HTTP without TLS, for small pages on a machine or a LAN.

use std::convert::Infallible;
use std::net::SocketAddr;
use std::time::Duration;

use crate::https::{MAX_HEADER_BYTES, status};
use crate::{Seats, accept_seated};
use bytes::Bytes;
use futures_util::FutureExt;
use http::{Request, Response, StatusCode};
use http_body_util::Full;
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use pdns_https::read_body;
use tokio::net::TcpListener;
use tokio_util::sync::CancellationToken;

/// Far more than probes, scrapers and browsers open: in all, and from one address.
pub const CONNECTIONS: (usize, usize) = (256, 64);
/// A connection carries one request, and is closed after this long whatever it does.
const CONNECTION_TIME: Duration = Duration::from_secs(10);
/// A form with one pasted URL in it.
pub const MAX_BODY_BYTES: usize = 16 << 10;

/// Answers each request, for ever.
pub async fn serve<F>(
    listener: TcpListener,
    respond: impl Fn(SocketAddr, Request<Bytes>) -> F + Clone + Send + 'static,
) where
    F: Future<Output = Response<Bytes>> + Send + 'static,
{
    let serve = move |stream, peer| {
        let respond = respond.clone();
        let service = service_fn(move |request: Request<Incoming>| {
            let (respond, (head, mut body)) = (respond.clone(), request.into_parts());
            async move {
                let response = match read_body(&mut body, MAX_BODY_BYTES).await {
                    Ok(body) => respond(peer, Request::from_parts(head, body)).await,
                    Err(_) => status(StatusCode::PAYLOAD_TOO_LARGE),
                };
                Ok::<_, Infallible>(response.map(Full::new))
            }
        });
        let connection = http1::Builder::new()
            .keep_alive(false)
            .max_buf_size(MAX_HEADER_BYTES as usize)
            .serve_connection(TokioIo::new(stream), service);
        tokio::time::timeout(CONNECTION_TIME, connection).map(drop)
    };
    let seats = Seats::new(CONNECTIONS.0, CONNECTIONS.1);
    accept_seated(listener, seats, &CancellationToken::new(), serve).await;
}
