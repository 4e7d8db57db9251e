//! Admits connections, and hands their requests to the routes.

use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;
use std::time::Duration;

use ipnet::IpNet;
use pdns_net::https::{Server, ServerLimits};
use pdns_net::{Seats, accept_each};
use rustls::ServerConfig;
use tokio::net::{TcpListener, TcpStream};
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;

use super::proxy_header::read_proxy_header;
use super::routes::Routes;

/// A page's worth of lookups at once.
const MAX_STREAMS: u32 = 64;
/// A key of 2 MB at 300 kbit/s.
const BODY_DEADLINE: Duration = Duration::from_secs(60);
/// A proxy keeps its connection while its user reads, to spare the next lookup a handshake.
const IDLE_DEADLINE: Duration = Duration::from_secs(3600);
/// A load balancer sends its header at once.
const PROXY_HEADER_DEADLINE: Duration = Duration::from_secs(5);

pub(crate) fn server(tls: &ServerConfig) -> Server {
    let limits = ServerLimits {
        streams: MAX_STREAMS,
        body: BODY_DEADLINE,
        idle: IDLE_DEADLINE,
        ..ServerLimits::default()
    };
    Server::new(tls, limits)
}

pub(crate) struct Front {
    pub(crate) routes: Arc<Routes>,
    pub(crate) seats: Seats,
    /// Those who must name their client in a PROXY header.
    pub(crate) balancers: Vec<IpNet>,
    pub(crate) shutdown: CancellationToken,
}

impl Front {
    /// Serves until shutdown, and returns when every connection has ended.
    pub(crate) async fn serve(self: Arc<Self>, listener: TcpListener) {
        let admit = |(stream, peer): (_, SocketAddr)| {
            let (front, peer) = (Arc::clone(&self), peer.ip().to_canonical());
            Some(async move {
                if front.connection(stream, peer).await.is_none() {
                    front.routes.metrics().refused_connections.inc();
                }
            })
        };
        accept_each(listener, &self.shutdown, admit).await;
    }

    /// `None` if the connection was refused.
    async fn connection(&self, mut stream: TcpStream, mut client: IpAddr) -> Option<()> {
        if self
            .balancers
            .iter()
            .any(|balancer| balancer.contains(&client))
        {
            let _seat = self.seats.take(client.into())?;
            let named = timeout(PROXY_HEADER_DEADLINE, read_proxy_header(&mut stream))
                .await
                .ok()?
                .ok()?;
            client = named.unwrap_or(client);
        }
        let _seat = self.seats.take(client.into())?;
        let (routes, open) = (Arc::clone(&self.routes), &self.routes.metrics().connections);
        let handler = move |request| Arc::clone(&routes).respond(client, request);
        open.inc();
        self.routes
            .server
            .serve_stream(stream, handler, self.shutdown.clone())
            .await;
        open.dec();
        Some(())
    }
}
