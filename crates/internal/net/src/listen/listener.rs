//! What hands queries, as bytes, to a [`Handler`]. Each transport adds its own method.

use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;
use std::time::Duration;

use pdns_dns::Protocol;
use tokio::runtime::Handle;
use tokio_util::sync::CancellationToken;

use crate::Seats;

/// Who sent a query, and how.
#[derive(Clone, Copy, Debug)]
pub struct Peer {
    /// The sender.
    pub address: SocketAddr,
    /// The transport.
    pub protocol: Protocol,
}

/// What [`Handler::answer_now`] did with a query.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Immediate {
    /// It wrote the reply.
    Reply,
    /// There will be no reply.
    Ignore,
    /// [`Handler::answer`] is to be called.
    Later,
}

/// Answers queries. The bytes that it is given are unchecked.
pub trait Handler: Send + Sync + 'static {
    /// What the queries of one TCP or TLS connection share. Over UDP and DoH each has its own.
    type Session: Default + Send + Sync + 'static;

    /// Answers without waiting, into the empty `reply`, if it can. This costs no task.
    fn answer_now(&self, _query: &[u8], _peer: Peer, _reply: &mut Vec<u8>) -> Immediate {
        Immediate::Later
    }

    /// Answers within a deadline of its own. `None` sends nothing.
    fn answer(
        self: Arc<Self>,
        query: Vec<u8>,
        peer: Peer,
        session: Arc<Self::Session>,
    ) -> impl Future<Output = Option<Vec<u8>>> + Send;
}

/// What a [`Listener`] grants its clients.
#[derive(Clone, Debug)]
pub struct Limits {
    /// Open connections on one socket. More are closed at once.
    pub connections: usize,
    /// Of those, how many one [`ClientPrefix`](crate::ClientPrefix) may hold.
    pub connections_per_client: usize,
    /// One client's queries that await an answer, over all sockets; see [`Seats::elastic`].
    /// Beyond it datagrams are dropped and connections wait.
    pub in_flight: usize,
    /// Queries of one connection that await an answer. Beyond it the connection is not read.
    pub pipelined: usize,
    /// How long a client may take to shake hands, to send its next whole query, or to take a reply.
    pub idle: Duration,
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            connections: 512,
            connections_per_client: 256,
            in_flight: 2048,
            pipelined: 64,
            idle: Duration::from_secs(20),
        }
    }
}

/// Serves one [`Handler`] on any number of sockets. Each method runs until shutdown.
pub struct Listener<H> {
    pub(super) handler: Arc<H>,
    pub(super) limits: Limits,
    pub(super) in_flight: Seats<IpAddr>,
    pub(super) shutdown: CancellationToken,
    pub(super) runtime: Handle,
}

impl<H: Handler> Listener<H> {
    /// A listener with no sockets yet. Answers that must wait run on the caller's runtime,
    /// whichever thread serves the socket.
    pub fn new(handler: Arc<H>, limits: Limits, shutdown: CancellationToken) -> Arc<Self> {
        Arc::new(Self {
            handler,
            in_flight: Seats::elastic(limits.in_flight),
            limits,
            shutdown,
            runtime: Handle::current(),
        })
    }

    pub(super) fn seats(&self) -> Seats {
        Seats::new(self.limits.connections, self.limits.connections_per_client)
    }
}
