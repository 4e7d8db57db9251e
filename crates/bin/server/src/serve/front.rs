//! Admits connections, and hands their requests to the service.

use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;
use std::time::Duration;

use ipnet::IpNet;
use pdns_net::https::{Server, ServerLimits};
use pdns_net::{Seats, accept_each};
use pdns_serve::Service;
use proxy_header::{ParseConfig, io::ProxiedStream};
use rustls::ServerConfig;
use tokio::net::{TcpListener, TcpStream};
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;

use crate::metrics::Metrics;

/// A page's worth of lookups at once.
const MAX_STREAMS: u32 = 64;
/// A proxy keeps its connection while its user reads, to spare the next lookup a handshake.
const IDLE_DEADLINE: Duration = Duration::from_secs(3600);
/// A load balancer sends its header at once.
const PROXY_HEADER_DEADLINE: Duration = Duration::from_secs(5);

pub(crate) fn server(tls: &ServerConfig) -> Server {
    let limits = ServerLimits {
        streams: MAX_STREAMS,
        idle: IDLE_DEADLINE,
        ..ServerLimits::default()
    };
    Server::new(tls, limits)
}

pub(crate) struct Front {
    pub(crate) server: Server,
    pub(crate) service: Service,
    pub(crate) metrics: Arc<Metrics>,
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
                    front.metrics.refused_connections.inc();
                }
            })
        };
        accept_each(listener, &self.shutdown, admit).await;
    }

    /// `None` if the connection was refused.
    async fn connection(&self, stream: TcpStream, peer: IpAddr) -> Option<()> {
        let stream = if self.balancers.iter().any(|it| it.contains(&peer)) {
            let _seat = self.seats.take(peer.into())?;
            let header = ProxiedStream::create_from_tokio(stream, ParseConfig::default());
            timeout(PROXY_HEADER_DEADLINE, header).await.ok()?.ok()?
        } else {
            ProxiedStream::unproxied(stream)
        };
        // A balancer's own connection, such as a probe, names nobody.
        let named = stream.proxy_header().proxied_address();
        let client = named.map_or(peer, |named| named.source.ip());
        let _seat = self.seats.take(client.into())?;
        let (service, open) = (self.service.clone(), &self.metrics.connections);
        let handler = move |request| {
            let service = service.clone();
            async move { service.respond(client, request).await }
        };
        open.inc();
        let shutdown = self.shutdown.clone();
        self.server.serve_stream(stream, handler, shutdown).await;
        open.dec();
        Some(())
    }
}
