//! The server's side of DNS over HTTPS (RFC 8484).

use std::net::IpAddr;
use std::ops::ControlFlow::{self, Break, Continue};
use std::sync::Arc;

use bytes::Bytes;
use data_encoding::BASE64URL_NOPAD;
use http::{Method, Request, Response, StatusCode};
use pdns_dns::{Protocol, message};
use rustls::ServerConfig;
use tokio::net::TcpListener;

use super::https::{Body, Server, ServerLimits, status, typed};
use super::listener::{Handler, Immediate, Listener, Peer};
use crate::Seats;
use crate::framing::{DOH_MEDIA_TYPE, DOH_PATH};

impl<H: Handler> Listener<H> {
    /// Serves DoH at `/dns-query`, by GET and POST.
    pub async fn https(self: Arc<Self>, socket: TcpListener, tls: Arc<ServerConfig>) {
        let handler = Arc::clone(&self.handler);
        let route = move |request: &Request<Body>| match request.uri().path() {
            DOH_PATH => Continue(Arc::clone(&handler)),
            _ => Break(status(StatusCode::NOT_FOUND)),
        };
        self.https_routed(socket, tls, route).await;
    }

    /// Serves DoH at any path. `route` gives each request its handler, or else its response.
    pub async fn https_routed<G: Handler, R>(
        self: Arc<Self>,
        socket: TcpListener,
        tls: Arc<ServerConfig>,
        route: R,
    ) where
        R: Fn(&Request<Body>) -> ControlFlow<Response<Bytes>, Arc<G>>,
        R: Clone + Send + Sync + 'static,
    {
        let limits = ServerLimits {
            connections: self.limits.connections,
            connections_per_client: self.limits.connections_per_client,
            body: self.limits.idle,
            http1: true,
            ..ServerLimits::default()
        };
        let (server, shutdown) = (Server::new(&tls, limits), self.shutdown.clone());
        let (reader, protocol) = (server.clone(), Protocol::Https);
        let handler = move |address, request| {
            let (server, this) = (reader.clone(), Arc::clone(&self));
            let (routed, peer) = (route(&request), Peer { address, protocol });
            async move {
                match routed {
                    Continue(handler) => respond(&server, &this.in_flight, handler, peer, request)
                        .await
                        .unwrap_or_else(status),
                    Break(response) => response,
                }
            }
        };
        server.serve(socket, handler, shutdown).await;
    }
}

async fn respond<H: Handler>(
    server: &Server,
    in_flight: &Seats<IpAddr>,
    handler: Arc<H>,
    peer: Peer,
    request: Request<Body>,
) -> Result<Response<Bytes>, StatusCode> {
    let query = query(server, request).await?;
    let mut reply = Vec::new();
    let reply = match handler.answer_now(&query, peer, &mut reply) {
        Immediate::Reply => Some(reply),
        Immediate::Ignore => None,
        Immediate::Later => {
            let seat = in_flight.take(peer.address.ip());
            let _seat = seat.ok_or(StatusCode::SERVICE_UNAVAILABLE)?;
            handler.answer(query, peer, Arc::default()).await
        }
    };
    Ok(typed(DOH_MEDIA_TYPE, reply.ok_or(StatusCode::BAD_REQUEST)?))
}

async fn query(server: &Server, request: Request<Body>) -> Result<Vec<u8>, StatusCode> {
    match *request.method() {
        Method::GET => {
            let mut parameters = request.uri().query().unwrap_or("").split('&');
            let encoded = parameters.find_map(|parameter| parameter.strip_prefix("dns="));
            let decode = |text: &str| BASE64URL_NOPAD.decode(text.as_bytes()).ok();
            let query = encoded.and_then(|text| decode(text.trim_end_matches('=')));
            query.ok_or(StatusCode::BAD_REQUEST)
        }
        Method::POST if Body::has_type(&request, DOH_MEDIA_TYPE) => {
            let body = server.body(request.into_body(), message::MAX_BYTES);
            body.await.map(Vec::from)
        }
        Method::POST => Err(StatusCode::UNSUPPORTED_MEDIA_TYPE),
        _ => Err(StatusCode::METHOD_NOT_ALLOWED),
    }
}
