//! Opening a connection, and opening it again when it has ended.

use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use bytes::Bytes;
use futures_util::future::BoxFuture;
use http::{Request, Response};
use parking_lot::Mutex;
use tokio::sync::OnceCell;
use tokio::time::timeout;
use tokio_socks::tcp::Socks5Stream;
use tokio_util::io::{InspectReader, InspectWriter};
use tokio_util::task::AbortOnDropHandle;

use crate::connection::Connection;
use crate::race::{first_to_work, insist};
use crate::stream::{Redial, Stream};
use crate::tcp::connect;
use crate::{Endpoint, Error, Trust};

/// Callers in a hurry set a shorter deadline of their own.
const CONNECT_TIMEOUT: Duration = Duration::from_secs(20);
/// Tor waits two minutes for a circuit (`SocksTimeout`), and then says why it has none.
const SOCKS_TIMEOUT: Duration = Duration::from_secs(140);

/// Finds a host's addresses, for a program that cannot ask the system because it is the system's
/// resolver.
pub trait HostLookup: Send + Sync + 'static {
    /// The addresses of `host`, best first; none if the lookup failed.
    fn addresses<'a>(&'a self, host: &'a str) -> BoxFuture<'a, Vec<IpAddr>>;
}

/// How a stream to an [`Endpoint`] is opened.
#[derive(Clone, Default)]
pub enum Dialer {
    /// TCP. The system looks up a host whose address the endpoint lacks.
    #[default]
    Direct,
    /// TCP, with a lookup of the caller's own.
    Lookup(Arc<dyn HostLookup>),
    /// Through a SOCKS5 proxy, which is given the host name: nothing is looked up here. Each
    /// stream offers a login of its own, for which Tor gives it a circuit of its own.
    Socks(SocketAddr),
    /// Through a CONNECT tunnel at an HTTPS proxy.
    Tunnel(Arc<Client>),
    /// As another dialer, adding the bytes sent and received to a count.
    Metered(Box<Self>, Arc<AtomicU64>),
}

impl Dialer {
    /// Opens a stream. The caller sets the deadline.
    pub fn dial<'a>(
        &'a self,
        endpoint: &'a Endpoint,
    ) -> BoxFuture<'a, Result<Box<dyn Stream>, Error>> {
        let (host, port) = (endpoint.host(), endpoint.port());
        Box::pin(async move {
            let stream: Box<dyn Stream> = match self {
                Self::Metered(dialer, bytes) => {
                    let bytes = Arc::clone(bytes);
                    let count = move |passed: &[u8]| {
                        bytes.fetch_add(passed.len() as u64, Ordering::Relaxed);
                    };
                    let stream = InspectReader::new(dialer.dial(endpoint).await?, count.clone());
                    Box::new(InspectWriter::new(stream, count))
                }
                Self::Tunnel(proxy) => proxy.connection().await?.tunnel(endpoint).await?,
                Self::Socks(proxy) => {
                    let (socket, password) = (connect(*proxy).await?, random_password()?);
                    let connect = Socks5Stream::connect_with_password_and_socket;
                    Box::new(connect(socket, (host, port), "pdns", &password).await?)
                }
                Self::Direct | Self::Lookup(_) => {
                    first_to_work(self.ways(endpoint), |way| self.reach(way)).await?
                }
            };
            Ok(stream)
        })
    }

    /// TCP to the way's address, or else to any that its host has.
    async fn reach(&self, way: Endpoint) -> Result<Box<dyn Stream>, Error> {
        let found = match (way.address(), self) {
            (Some(address), _) => vec![address],
            (None, Self::Lookup(lookup)) => lookup.addresses(way.host()).await,
            (None, _) => {
                let found = tokio::net::lookup_host((way.host(), way.port())).await;
                found.into_iter().flatten().map(|it| it.ip()).collect()
            }
        };
        let connect = |way: Endpoint| async move {
            let address = way.address().ok_or(Error::NoAddress)?;
            Ok(insist((address, way.port()).into()).await?)
        };
        let ways = way.at_any(found).ways().collect();
        Ok(Box::new(first_to_work(ways, connect).await?))
    }

    /// A proxy is given only the host, so there is one way through it.
    fn ways(&self, endpoint: &Endpoint) -> Vec<Endpoint> {
        match self {
            Self::Direct | Self::Lookup(_) => endpoint.ways().collect(),
            Self::Socks(_) | Self::Tunnel(_) => vec![endpoint.clone()],
            Self::Metered(dialer, _) => dialer.ways(endpoint),
        }
    }

    fn patience(&self) -> Duration {
        match self {
            Self::Socks(_) => SOCKS_TIMEOUT,
            Self::Metered(dialer, _) => dialer.patience(),
            _ => CONNECT_TIMEOUT,
        }
    }
}

impl Redial for Dialer {
    fn redial<'a>(
        &'a self,
        endpoint: &'a Endpoint,
    ) -> BoxFuture<'a, Result<Box<dyn Stream>, Error>> {
        self.dial(endpoint)
    }
}

fn random_password() -> std::io::Result<String> {
    let random = ring::rand::generate::<[u8; 16]>(&ring::rand::SystemRandom::new());
    let random = random.map_err(|_| std::io::Error::other("the system gives no random numbers"))?;
    Ok(data_encoding::HEXLOWER.encode(&random.expose()))
}

impl Connection {
    /// Dials `endpoint` and shakes hands.
    pub async fn open(endpoint: &Endpoint, trust: &Trust, dialer: &Dialer) -> Result<Self, Error> {
        // The handshake is part of the race: an address may have gone to a stranger.
        let open = |way: Endpoint| async move {
            let stream = dialer.dial(&way).await?;
            Self::begin(stream, &way, trust, Some(Box::new(dialer.clone()))).await
        };
        let opening = first_to_work(dialer.ways(endpoint), open);
        timeout(dialer.patience(), opening).await?
    }
}

/// A [`Connection`] that is opened when first needed, and again when it has ended.
pub struct Client {
    endpoint: Endpoint,
    trust: Trust,
    dialer: Dialer,
    current: Mutex<Arc<Generation>>,
}

#[derive(Default)]
struct Generation {
    open: OnceCell<Connection>,
    /// It outlives a caller who gives up: a slow way, such as a new Tor circuit, would otherwise be
    /// begun again and again.
    attempt: tokio::sync::Mutex<Option<AbortOnDropHandle<Result<Connection, Error>>>>,
}

impl Client {
    /// A client that has not connected yet.
    pub fn new(endpoint: Endpoint, trust: Trust, dialer: Dialer) -> Self {
        Self {
            endpoint,
            trust,
            dialer,
            current: Mutex::default(),
        }
    }

    /// The server that it talks to.
    pub fn endpoint(&self) -> &Endpoint {
        &self.endpoint
    }

    /// The open connection, or a new one. Callers who arrive together share one attempt, which goes
    /// on if they give up.
    pub async fn connection(&self) -> Result<Connection, Error> {
        let link = {
            let mut current = self.current.lock();
            if current.open.get().is_some_and(Connection::is_closed) {
                *current = Arc::default();
            }
            Arc::clone(&current)
        };
        let open = link.open.get_or_try_init(|| self.open(&link));
        open.await.cloned()
    }

    async fn open(&self, link: &Generation) -> Result<Connection, Error> {
        let mut attempt = link.attempt.lock().await;
        // What ended while nobody waited may be long out of date.
        if let Some(ended) = attempt.take_if(|attempt| attempt.is_finished())
            && let Ok(Ok(connection)) = ended.await
            && !connection.is_closed()
        {
            return Ok(connection);
        }
        let (endpoint, trust) = (self.endpoint.clone(), self.trust.clone());
        let dialer = self.dialer.clone();
        let open = async move { Connection::open(&endpoint, &trust, &dialer).await };
        let opened = attempt
            .get_or_insert_with(|| AbortOnDropHandle::new(tokio::spawn(open)))
            .await;
        *attempt = None;
        opened.map_err(std::io::Error::from)?
    }

    /// As [`Connection::send`]. If a kept connection fails under it, the request is sent once more
    /// on a new one, so it must be safe to repeat.
    pub async fn send(
        &self,
        request: Request<Bytes>,
        limit: usize,
    ) -> Result<Response<Bytes>, Error> {
        let kept = self.current.lock().open.initialized();
        match self.connection().await?.send(request.clone(), limit).await {
            Err(Error::Http(_)) if kept => {
                self.reset();
                self.connection().await?.send(request, limit).await
            }
            outcome => outcome,
        }
    }

    /// As [`reset`](Self::reset), but a connection that is still being opened is spared.
    pub fn reset_if_open(&self) {
        let mut current = self.current.lock();
        if current.open.initialized() {
            *current = Arc::default();
        }
    }

    /// Lets the connection go, so that the next request opens a new one.
    pub fn reset(&self) {
        *self.current.lock() = Arc::default();
    }
}
