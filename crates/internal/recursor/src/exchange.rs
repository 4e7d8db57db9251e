//! What a recursor needs from the world.

use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::BoxFuture;
use hickory_proto::op::Message;
use hickory_proto::rr::Name;
use pdns_net::{Error, Network};

const DNS_PORT: u16 = 53;
const DOT_PORT: u16 = 853;

/// How a query travels to an authoritative server.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Transport {
    /// UDP, port 53.
    Udp,
    /// TCP, port 53.
    Tcp,
    /// DoT, port 853.
    Tls,
}

/// Exchanges one message with one authoritative server.
pub trait Exchange: Send + Sync + 'static {
    /// The server's reply to `query`, within `limit`.
    fn exchange<'a>(
        &'a self,
        server: IpAddr,
        transport: Transport,
        query: &'a Message,
        limit: Duration,
    ) -> BoxFuture<'a, Result<Message, Error>>;

    /// The same over DoT, if the server has a certificate for one of `hosts`.
    fn exchange_certified<'a>(
        &'a self,
        _server: IpAddr,
        _hosts: &'a Arc<[Name]>,
        _query: &'a Message,
        _limit: Duration,
    ) -> BoxFuture<'a, Result<Message, Error>> {
        Box::pin(async { Err(Error::Uncertified) })
    }

    /// Whether the server completes a DoT handshake within `limit`. It sends no query.
    fn speaks_tls(&self, server: IpAddr, limit: Duration) -> BoxFuture<'_, bool>;
}

impl Exchange for Network {
    fn exchange<'a>(
        &'a self,
        server: IpAddr,
        transport: Transport,
        query: &'a Message,
        limit: Duration,
    ) -> BoxFuture<'a, Result<Message, Error>> {
        match transport {
            Transport::Udp => Box::pin(self.udp((server, DNS_PORT).into(), query, limit)),
            Transport::Tcp => Box::pin(self.tcp((server, DNS_PORT).into(), query, limit)),
            Transport::Tls => Box::pin(self.tls((server, DOT_PORT).into(), query, limit)),
        }
    }

    fn exchange_certified<'a>(
        &'a self,
        server: IpAddr,
        hosts: &'a Arc<[Name]>,
        query: &'a Message,
        limit: Duration,
    ) -> BoxFuture<'a, Result<Message, Error>> {
        Box::pin(self.tls_for((server, DOT_PORT).into(), Some(hosts), query, limit))
    }

    fn speaks_tls(&self, server: IpAddr, limit: Duration) -> BoxFuture<'_, bool> {
        let connect = self.connect_tls((server, DOT_PORT).into(), limit);
        Box::pin(async { connect.await.is_ok() })
    }
}

/// A recursive resolver that takes the place of iteration. Its answers are validated all the same.
pub trait Forwarder: Send + Sync + 'static {
    /// The resolver's whole, untruncated reply to `query`.
    fn forward<'a>(&'a self, query: &'a Message) -> BoxFuture<'a, Result<Message, Error>>;

    /// Another resolver's reply, after the usual one's has failed validation, if there is another.
    fn forward_elsewhere<'a>(&'a self, _query: &'a Message) -> BoxFuture<'a, Option<Message>> {
        Box::pin(async { None })
    }
}

/// Paces and counts the queries to authoritative servers.
pub trait Pacer: Send + Sync + 'static {
    /// Called once for each query, which waits for it. The lookup's deadline runs meanwhile.
    fn admit(&self, server: IpAddr) -> BoxFuture<'_, ()>;
}
