//! The way to a name server that is known by its address.

use std::collections::HashMap;
use std::io;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::sync::Arc;
use std::time::Duration;

use hickory_proto::op::Message;
use hickory_proto::rr::Name;
use pdns_dns::message;
use pdns_https::Trust;
use pdns_https::nat64::detour;
use pdns_https::tcp::connect;
use tokio::net::UdpSocket;
use tokio::time::timeout;

use super::dot;
use crate::Error;
use crate::framing::{self, Deframer};

/// More than any query advertises, for servers that overshoot.
const MAX_DATAGRAM_BYTES: usize = 4096;

/// The way to name servers. Its clones share their DoT connections.
#[derive(Clone, Default)]
pub struct Network {
    redirects: Arc<HashMap<SocketAddr, SocketAddr>>,
    dot: Arc<dot::Pool>,
}

impl Network {
    /// A network in which what is meant for the first address of a pair goes to the second.
    ///
    /// If there is any pair, an address that none names is refused unsent.
    pub fn with_redirects(redirects: impl IntoIterator<Item = (SocketAddr, SocketAddr)>) -> Self {
        Self {
            redirects: Arc::new(redirects.into_iter().collect()),
            dot: Arc::default(),
        }
    }

    /// The same network with connections of its own, whose certificates `trust` judges.
    #[must_use]
    pub fn trusting(self, trust: Trust) -> Self {
        let dot = Arc::new(dot::Pool::new(Some(trust)));
        Self { dot, ..self }
    }

    /// Whether the machine has a way to `server`. It only consults the routing table.
    pub fn has_route(&self, server: SocketAddr) -> bool {
        self.socket_toward(server).is_ok()
    }

    fn socket_toward(&self, server: SocketAddr) -> Result<std::net::UdpSocket, Error> {
        let server = self.route(server)?;
        Ok(bind_toward(server).or_else(|error| bind_toward(detour(server, error)?))?)
    }

    /// Where a packet meant for `server` goes.
    pub fn route(&self, server: SocketAddr) -> Result<SocketAddr, Error> {
        match self.redirects.get(&server) {
            Some(&other) => Ok(other),
            None if self.redirects.is_empty() => Ok(server),
            None => Err(Error::NotRedirected),
        }
    }

    /// Asks over UDP, from a new port and with a random id. The reply may be truncated.
    pub async fn udp(
        &self,
        server: SocketAddr,
        query: &Message,
        limit: Duration,
    ) -> Result<Message, Error> {
        let id = rand::random();
        let mut bytes = message::encode(query)?;
        message::set_id(&mut bytes, id);
        // A forgery with the wrong id or question must not end the wait for the true reply.
        let read = |datagram: &[u8]| {
            let is_ours = datagram.starts_with(&u16::to_be_bytes(id));
            let reply = is_ours.then(|| message::decode_reply(datagram, query));
            reply.filter(|reply| !matches!(reply, Err(message::Error::Mismatch)))
        };
        Ok(self.udp_bytes(server, &bytes, limit, read).await??)
    }

    /// Sends bytes from a new port, and waits for a datagram of which `read` makes something.
    pub(crate) async fn udp_bytes<T>(
        &self,
        server: SocketAddr,
        query: &[u8],
        limit: Duration,
        read: impl Fn(&[u8]) -> Option<T>,
    ) -> Result<T, Error> {
        let socket = UdpSocket::from_std(self.socket_toward(server)?)?;
        socket.send(query).await?;
        let mut datagram = vec![0; MAX_DATAGRAM_BYTES];
        timeout(limit, async {
            loop {
                let length = socket.recv(&mut datagram).await?;
                if let Some(reply) = read(&datagram[..length]) {
                    return Ok(reply);
                }
            }
        })
        .await?
    }

    /// Asks over a new TCP connection.
    pub async fn tcp(
        &self,
        server: SocketAddr,
        query: &Message,
        limit: Duration,
    ) -> Result<Message, Error> {
        let bytes = message::encode(query)?;
        let reply = self.tcp_bytes(server, &bytes, limit).await?;
        Ok(message::decode_reply(&reply, query)?)
    }

    /// Sends bytes over a new TCP connection, and returns the first reply unread.
    pub async fn tcp_bytes(
        &self,
        server: SocketAddr,
        query: &[u8],
        limit: Duration,
    ) -> Result<Vec<u8>, Error> {
        let server = self.route(server)?;
        timeout(limit, async {
            let mut stream = connect(server).await?;
            framing::write(&mut stream, query).await?;
            let reply = Deframer::default().next(&mut stream).await?;
            reply.map(Vec::from).ok_or(Error::Closed)
        })
        .await?
    }

    /// Asks over UDP, and again over TCP if the reply is truncated. Each has `limit`.
    pub async fn udp_then_tcp(
        &self,
        server: SocketAddr,
        query: &Message,
        limit: Duration,
    ) -> Result<Message, Error> {
        match self.udp(server, query, limit).await? {
            reply if reply.truncation => self.tcp(server, query, limit).await,
            reply => Ok(reply),
        }
    }

    /// Opens a DoT connection for [`Network::tls`] to use, unless there is one.
    pub async fn connect_tls(&self, server: SocketAddr, limit: Duration) -> Result<(), Error> {
        let peer = (self.route(server)?, None);
        timeout(limit, self.dot.connection(&peer)).await?.map(drop)
    }

    /// Asks over DoT, padded, on a shared connection. The server is not authenticated (RFC 9539).
    pub async fn tls(
        &self,
        server: SocketAddr,
        query: &Message,
        limit: Duration,
    ) -> Result<Message, Error> {
        self.tls_for(server, None, query, limit).await
    }

    /// As [`tls`](Self::tls). Given `hosts`, it asks only a server with a certificate for one of
    /// them, which takes a network that is [`trusting`](Self::trusting).
    pub async fn tls_for(
        &self,
        server: SocketAddr,
        hosts: Option<&Arc<[Name]>>,
        query: &Message,
        limit: Duration,
    ) -> Result<Message, Error> {
        let server = (self.route(server)?, hosts.cloned());
        let bytes = message::encode_padded(query)?;
        let reply = timeout(limit, dot::ask(|| self.dot.connection(&server), bytes)).await;
        if reply.is_err() {
            self.dot.forget(&server);
        }
        Ok(message::decode_reply(&reply??, query)?)
    }

    /// Closes every kept connection, as after a change of network.
    pub fn reset(&self) {
        self.dot.clear();
    }
}

/// A UDP socket that does not block, on a port that the kernel draws at random. It is connected, so
/// the kernel drops other senders' packets and reports a closed port at once. Nothing is sent.
pub fn bind_toward(server: SocketAddr) -> io::Result<std::net::UdpSocket> {
    let socket = match server {
        SocketAddr::V4(_) => std::net::UdpSocket::bind((Ipv4Addr::UNSPECIFIED, 0))?,
        SocketAddr::V6(_) => std::net::UdpSocket::bind((Ipv6Addr::UNSPECIFIED, 0))?,
    };
    socket.set_nonblocking(true)?;
    socket.connect(server).map(|()| socket)
}

/// The machine's own address toward `destination`. It only consults the routing table.
pub fn source_toward(destination: IpAddr) -> Option<IpAddr> {
    let socket = bind_toward((destination, 443).into()).ok()?;
    Some(socket.local_addr().ok()?.ip())
}

/// The machine's own address on its default route, in the family of `like`.
pub fn default_source(like: IpAddr) -> Option<IpAddr> {
    // No other route leads to these (RFC 5737, RFC 3849).
    source_toward(match like {
        IpAddr::V4(_) => Ipv4Addr::new(192, 0, 2, 1).into(),
        IpAddr::V6(_) => Ipv6Addr::new(0x2001, 0xdb8, 0, 0, 0, 0, 0, 1).into(),
    })
}

/// [`default_source`] for IPv4 and for IPv6.
pub fn default_sources() -> [Option<IpAddr>; 2] {
    [Ipv4Addr::UNSPECIFIED.into(), Ipv6Addr::UNSPECIFIED.into()].map(default_source)
}
