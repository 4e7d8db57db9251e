//! A web site, for a program to download from or a browser to visit.

use std::net::SocketAddr;

use anyhow::Result;
use bytes::Bytes;
use http::{Request, Response};
use pdns_daemon::Tls;
use pdns_net::bind_tcp;
use pdns_net::https::{Body, Server, ServerLimits};
use tokio::task::JoinHandle;

use crate::{Certificate, free_address};

/// An HTTPS server on loopback. It lasts as long as the tokio runtime, unless it is closed.
pub struct Site {
    /// Where it listens.
    pub address: SocketAddr,
    task: JoinHandle<()>,
}

impl Site {
    /// Answers each request, in HTTP/1.1 or HTTP/2, with what `respond` makes of it.
    pub fn start<F: Future<Output = Response<Bytes>> + Send + 'static>(
        certificate: &Certificate,
        respond: impl Fn(Request<Body>) -> F + Clone + Send + Sync + 'static,
    ) -> Result<Self> {
        Self::at(free_address(), &certificate.tls()?, respond)
    }

    pub(crate) fn at<F: Future<Output = Response<Bytes>> + Send + 'static>(
        address: SocketAddr,
        tls: &Tls,
        respond: impl Fn(Request<Body>) -> F + Clone + Send + Sync + 'static,
    ) -> Result<Self> {
        let limits = ServerLimits {
            http1: true,
            ..ServerLimits::default()
        };
        let server = Server::new(&tls.server_config(), limits);
        let (listener, respond) = (bind_tcp(address)?, move |_, request| respond(request));
        let task = tokio::spawn(server.serve(listener, respond, Default::default()));
        Ok(Self { address, task })
    }

    /// Takes no more connections.
    pub fn close(self) {
        self.task.abort();
    }
}
