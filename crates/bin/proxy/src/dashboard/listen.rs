//! The dashboard's socket. With a certificate it takes TLS, and plain HTTP beside it so that an
//! address with `http://` leads to an explanation.

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use http::{Request, Response};
use pdns_net::https::{Body, Server, ServerLimits, status};
use pdns_net::plain_http::{self, CONNECTIONS, MAX_BODY_BYTES};
use pdns_net::{Seats, accept_seated};
use tokio::net::{TcpListener, TcpStream};
use tokio::task::block_in_place;
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;

use super::Dashboard;

/// The first byte that a TLS client sends (RFC 8446 §5.1). No HTTP method begins with it.
const HANDSHAKE: u8 = 22;
const PATIENCE: Duration = Duration::from_secs(10);

impl Dashboard {
    /// Serves for ever.
    pub(crate) async fn serve(self: Arc<Self>, listener: TcpListener) {
        let Some(tls) = &self.door.origin.tls else {
            let respond = move |peer, request| Arc::clone(&self).answer(peer, request, false);
            return plain_http::serve(listener, respond).await;
        };
        let limits = ServerLimits {
            streams: 8,
            body: PATIENCE,
            idle: PATIENCE,
            http1: true,
            ..ServerLimits::default()
        };
        let server = Server::new(&tls.server_config(), limits);
        let serve = |stream, peer| Arc::clone(&self).converse(server.clone(), stream, peer);
        let seats = Seats::new(CONNECTIONS.0, CONNECTIONS.1);
        accept_seated(listener, seats, &CancellationToken::new(), serve).await;
    }

    async fn converse(self: Arc<Self>, server: Server, stream: TcpStream, peer: SocketAddr) {
        let mut first = [0];
        let Ok(Ok(1)) = timeout(PATIENCE, stream.peek(&mut first)).await else {
            return;
        };
        let (is_encrypted, reader) = (first == [HANDSHAKE], server.clone());
        let handler = move |request: Request<Body>| {
            let (this, reader, (head, body)) = (self.clone(), reader.clone(), request.into_parts());
            async move {
                match reader.body(body, MAX_BODY_BYTES).await {
                    Ok(body) => {
                        (this.answer(peer, Request::from_parts(head, body), is_encrypted)).await
                    }
                    Err(code) => status(code),
                }
            }
        };
        let never = CancellationToken::new();
        match is_encrypted {
            true => server.serve_stream(stream, handler, never).await,
            false => server.serve_plain(stream, handler, never).await,
        }
    }

    async fn answer(
        self: Arc<Self>,
        peer: SocketAddr,
        request: Request<Bytes>,
        is_encrypted: bool,
    ) -> Response<Bytes> {
        // A search of a long log takes a while.
        block_in_place(|| self.respond(peer.ip().to_canonical(), &request, is_encrypted))
    }
}
