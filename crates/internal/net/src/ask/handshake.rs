//! How a client comes to believe a resolver, and for how long.

use std::sync::Arc;

use futures_util::future::BoxFuture;
use pdns_https::{Endpoint, Stream, Trust};
use tokio_rustls::TlsConnector;

use super::dot::ALPN;
use crate::Error;

/// Turns a stream into one that queries may be sent on. A [`Trust`] does so for ordinary DoT.
pub trait Handshake: Send + Sync + 'static {
    /// Shakes hands with `server`, and judges it. The caller sets the deadline.
    fn secure<'a>(
        &'a self,
        stream: Box<dyn Stream>,
        server: &'a Endpoint,
    ) -> BoxFuture<'a, Result<Secured, Error>>;
}

/// What a [`Handshake`] gives.
pub struct Secured {
    /// Inside TLS.
    pub stream: Box<dyn Stream>,
    /// To be checked before each query.
    pub belief: Belief,
    /// The ODoH keys that the server proved to be its own, if any.
    pub odoh_configs: Vec<u8>,
}

/// Whether a server that was believed still is.
#[derive(Clone)]
pub struct Belief(Arc<dyn Fn() -> Result<(), Error> + Send + Sync>);

impl Belief {
    /// One that holds for as long as `check` passes.
    pub fn new(check: impl Fn() -> Result<(), Error> + Send + Sync + 'static) -> Self {
        Self(Arc::new(check))
    }

    pub(super) fn lasting() -> Self {
        Self::new(|| Ok(()))
    }

    /// Says why it holds no more.
    pub fn check(&self) -> Result<(), Error> {
        self.0()
    }
}

impl Handshake for Trust {
    fn secure<'a>(
        &'a self,
        stream: Box<dyn Stream>,
        server: &'a Endpoint,
    ) -> BoxFuture<'a, Result<Secured, Error>> {
        let config = Arc::new(self.tls_config(rustls::DEFAULT_VERSIONS, &[ALPN]));
        let handshake = TlsConnector::from(config).connect(server.server_name(), stream);
        Box::pin(async {
            Ok(Secured {
                stream: Box::new(handshake.await.map_err(pdns_https::Error::of_handshake)?),
                belief: Belief::lasting(),
                odoh_configs: Vec::new(),
            })
        })
    }
}
