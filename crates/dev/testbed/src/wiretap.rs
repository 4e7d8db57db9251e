//! What an HTTPS server is sent, as it sees it once TLS is off.

use std::net::SocketAddr;
use std::sync::Arc;

use anyhow::Result;
use bytes::Bytes;
use http::{Method, Request, Response, StatusCode};
use parking_lot::Mutex;
use pdns_https::{Client, Dialer};
use pdns_net::bind_tcp;
use pdns_net::https::{Server, ServerLimits, status};
use tokio_util::sync::{CancellationToken, DropGuard};

use crate::{Certificate, free_address};

/// Above the largest key.
const MAX_BODY_BYTES: usize = 4 << 20;

/// One request, with its sender's `SocketAddr` among its extensions, and the server's response.
pub type Tapped = (Request<Bytes>, Response<Bytes>);

/// How a [`Wiretap`] treats what passes through it.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum Conduct {
    /// It changes nothing.
    #[default]
    Honest,
    /// It garbles all but the start of each answer at `/dns-query`.
    SpoilsAnswers,
    /// It never replies.
    Silent,
    /// It says 200 to CONNECT and opens no tunnel, as Caddy does.
    FeignsTunnels,
    /// It turns a 401 into this status, with no body.
    RefusesKeysWith(StatusCode),
}

/// A front that has the server's certificate, and notes all that it passes on. It refuses CONNECT.
pub struct Wiretap {
    address: SocketAddr,
    tapped: Arc<Mutex<Vec<Tapped>>>,
    conduct: Arc<Mutex<Conduct>>,
    _stop: DropGuard,
}

impl Wiretap {
    /// Stands before the server at `url`, on the current tokio runtime.
    pub fn start(certificate: &Certificate, url: &str) -> Result<Self> {
        let server = Server::new(&certificate.tls()?.server_config(), ServerLimits::default());
        let onward = Client::new(url.parse()?, certificate.trust()?, Dialer::Direct);
        let onward = Arc::new(onward);
        let address = free_address();
        let stop = CancellationToken::new();
        let tapped = Arc::<Mutex<Vec<_>>>::default();

        let conduct = Arc::<Mutex<Conduct>>::default();
        let (reader, notes, orders) = (server.clone(), Arc::clone(&tapped), Arc::clone(&conduct));
        let pass = async move |request: Request<_>| {
            if request.method() == Method::CONNECT && *orders.lock() == Conduct::FeignsTunnels {
                return Ok(status(StatusCode::OK));
            }
            let (head, body) = request.into_parts();
            let request = Request::from_parts(head, reader.body(body, MAX_BODY_BYTES).await?);
            let path = request.uri().path_and_query();
            let path = path.ok_or(StatusCode::METHOD_NOT_ALLOWED)?;
            let mut copy = request.clone();
            let uri = onward.endpoint().uri(path.as_str());
            *copy.uri_mut() = uri.or(Err(StatusCode::BAD_REQUEST))?;
            let conduct = *orders.lock();
            if conduct == Conduct::Silent {
                notes
                    .lock()
                    .push((request, status(StatusCode::GATEWAY_TIMEOUT)));
                return std::future::pending().await;
            }
            let response = onward.send(copy, MAX_BODY_BYTES).await;
            let mut response = response.or(Err(StatusCode::BAD_GATEWAY))?;
            if conduct == Conduct::SpoilsAnswers && request.uri().path() == "/dns-query" {
                let mut body = response.body().to_vec();
                body.iter_mut().skip(64).for_each(|byte| *byte ^= 0x55);
                *response.body_mut() = body.into();
            }
            if let (Conduct::RefusesKeysWith(other), StatusCode::UNAUTHORIZED) =
                (conduct, response.status())
            {
                response = status(other);
            }
            notes.lock().push((request, response.clone()));
            Ok(response)
        };
        let handler = move |peer: SocketAddr, mut request: Request<_>| {
            request.extensions_mut().insert(peer);
            let pass = pass.clone();
            async move { pass(request).await.unwrap_or_else(status) }
        };
        tokio::spawn(server.serve(bind_tcp(address)?, handler, stop.clone()));
        Ok(Self {
            address,
            tapped,
            conduct,
            _stop: stop.drop_guard(),
        })
    }

    /// The value by which others name it, as `host`.
    pub fn url(&self, host: &str) -> String {
        let (ip, port) = (self.address.ip(), self.address.port());
        format!("https://{host}:{port}={ip}")
    }

    /// Sets its conduct from now on.
    pub fn set(&self, conduct: Conduct) {
        *self.conduct.lock() = conduct;
    }

    /// The exchanges since the last call, in order.
    pub fn take(&self) -> Vec<Tapped> {
        std::mem::take(&mut self.tapped.lock())
    }
}
