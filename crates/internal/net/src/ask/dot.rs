//! Pipelined DoT connections, kept for reuse (RFC 7766 §6.2.1).

use std::collections::HashMap;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use hickory_proto::rr::Name;
use parking_lot::Mutex;
use pdns_dns::message;
use pdns_https::tcp::connect;
use pdns_https::{Stream, Trust};
use rustls::pki_types::{CertificateDer, ServerName};
use tokio::sync::{OnceCell, mpsc, oneshot};
use tokio::time::{sleep, timeout};
use tokio_rustls::TlsConnector;

use crate::Error;
use crate::framing::{self, Deframer};

pub(super) const ALPN: &[u8] = b"dot";
/// Covers the name servers behind several busy pages, far below the limit on open files.
const MAX_CONNECTIONS: usize = 128;
/// Queries awaiting replies on one connection. It keeps a free id easy to draw.
const MAX_PENDING: usize = 256;
/// Outlasts a page's lookups and a miss proof, and ends before a NAT forgets the connection.
const IDLE: Duration = Duration::from_secs(20);

type Request = (Vec<u8>, oneshot::Sender<Bytes>);
pub(super) type Connection = mpsc::Sender<Request>;

/// A server, and the names of which its certificate must hold one, if it is to be checked.
pub(super) type Peer = (SocketAddr, Option<Arc<[Name]>>);

pub(super) struct Pool {
    connector: TlsConnector,
    trust: Option<Trust>,
    connections: Mutex<HashMap<Peer, Arc<OnceCell<Connection>>>>,
}

impl Default for Pool {
    fn default() -> Self {
        Self::new(None)
    }
}

impl Pool {
    pub(super) fn new(trust: Option<Trust>) -> Self {
        // Any certificate, and no SNI (RFC 9539 §4.6.3).
        let mut config = Trust::dangerously_anyone().tls_config(rustls::DEFAULT_VERSIONS, &[ALPN]);
        config.enable_sni = false;
        Self {
            connector: Arc::new(config).into(),
            trust,
            connections: Mutex::default(),
        }
    }

    pub(super) async fn connection(&self, server: &Peer) -> Result<Connection, Error> {
        let cell = self.cell(server);
        cell.get_or_try_init(|| self.open(server)).await.cloned()
    }

    fn cell(&self, server: &Peer) -> Arc<OnceCell<Connection>> {
        let mut connections = self.connections.lock();
        connections.retain(|_, cell| match cell.get() {
            Some(connection) => !connection.is_closed(),
            None => Arc::strong_count(cell) > 1,
        });
        if connections.len() >= MAX_CONNECTIONS
            && let Some(other) = connections.keys().find(|&other| other != server).cloned()
        {
            connections.remove(&other);
        }
        Arc::clone(connections.entry(server.clone()).or_default())
    }

    /// The handshake names no server, since `ns1.clinic.example` would give the domain away.
    async fn open(&self, (server, hosts): &Peer) -> Result<Connection, Error> {
        let stream = connect(*server).await?;
        let handshake = self.connector.connect(server.ip().into(), stream);
        let stream = handshake.await.map_err(pdns_https::Error::of_handshake)?;
        let chain = stream.get_ref().1.peer_certificates().unwrap_or_default();
        match hosts {
            Some(hosts) if !hosts.iter().any(|host| self.certifies(chain, host)) => {
                Err(Error::Uncertified)
            }
            _ => Ok(begin(stream)),
        }
    }

    fn certifies(&self, chain: &[CertificateDer<'_>], host: &Name) -> bool {
        let host = ServerName::try_from(host.to_ascii().trim_end_matches('.').to_owned());
        let (Some(trust), [own, above @ ..], Ok(host)) = (&self.trust, chain, host) else {
            return false;
        };
        trust.verify(own, above, &host).is_ok()
    }

    pub(super) fn forget(&self, server: &Peer) {
        self.connections.lock().remove(server);
    }

    pub(super) fn clear(&self) {
        self.connections.lock().clear();
    }
}

/// Carries queries over `stream` until it is idle, or the connection's last clone is dropped.
pub(super) fn begin(stream: impl Stream) -> Connection {
    let (connection, queries) = mpsc::channel(MAX_PENDING);
    tokio::spawn(drive(stream, queries));
    connection
}

/// Asks on the connection that `connect` gives.
pub(super) async fn ask<F>(connect: impl Fn() -> F, query: Vec<u8>) -> Result<Bytes, Error>
where
    F: Future<Output = Result<Connection, Error>>,
{
    // The server may have closed a kept connection just as the query left.
    for _ in 0..2 {
        let (connection, (sender, reply)) = (connect().await?, oneshot::channel());
        let is_sent = connection.send((query.clone(), sender)).await.is_ok();
        if is_sent && let Ok(reply) = reply.await {
            return Ok(reply);
        }
    }
    Err(Error::Closed)
}

async fn drive(mut stream: impl Stream, mut queries: mpsc::Receiver<Request>) {
    let mut pending = HashMap::<u16, oneshot::Sender<Bytes>>::new();
    let mut deframer = Deframer::default();
    loop {
        pending.retain(|_, waiter| !waiter.is_closed());
        tokio::select! {
            query = queries.recv(), if pending.len() < MAX_PENDING => {
                let Some((mut query, waiter)) = query else { break };
                let mut id = rand::random();
                while pending.contains_key(&id) {
                    id = rand::random();
                }
                pending.insert(id, waiter);
                message::set_id(&mut query, id);
                if !matches!(timeout(IDLE, framing::write(&mut stream, &query)).await, Ok(Ok(()))) {
                    break;
                }
            }
            reply = deframer.next(&mut stream) => {
                let Ok(Some(reply)) = reply else { break };
                if let Some(waiter) = reply.first_chunk().and_then(|id| pending.remove(&u16::from_be_bytes(*id))) {
                    let _ = waiter.send(reply);
                }
            }
            () = sleep(IDLE) => break,
        }
    }
    // Closed first, so that a waiter who retries opens a new connection.
    queries.close();
}
