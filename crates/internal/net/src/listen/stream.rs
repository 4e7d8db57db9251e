//! One TCP or TLS connection (RFC 7766).

use std::sync::Arc;

use pdns_dns::Protocol;
use rustls::ServerConfig;
use tokio::io::{AsyncRead, AsyncWrite, AsyncWriteExt};
use tokio::net::TcpListener;
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};

use super::accept::accept_seated;
use super::listener::{Handler, Immediate, Listener, Peer};
use super::preface::{Acceptor, Preface};
use crate::framing::{Deframer, frame};

/// Replies to a burst of queries leave in one write, up to this size.
const BATCH_BYTES: usize = 16 << 10;

impl<H: Handler> Listener<H> {
    /// Serves plain TCP: pipelined, and answered out of order.
    pub async fn tcp(self: Arc<Self>, socket: TcpListener) {
        let protocol = Protocol::Tcp;
        let serve = |stream, address| serve(Arc::clone(&self), stream, Peer { address, protocol });
        accept_seated(socket, self.seats(), &self.shutdown, serve).await;
    }

    /// Serves DoT, likewise.
    pub async fn tls(self: Arc<Self>, socket: TcpListener, tls: Arc<ServerConfig>) {
        self.tls_with_preface(socket, tls, None).await;
    }

    /// Serves DoT, after `preface` to the clients that ask for it.
    pub async fn tls_with_preface(
        self: Arc<Self>,
        socket: TcpListener,
        tls: Arc<ServerConfig>,
        preface: Option<Arc<dyn Preface>>,
    ) {
        let (acceptor, protocol) = (Acceptor::new(&tls, &[b"dot"], preface), Protocol::Tls);
        let serve = |stream, address| {
            let handshake = timeout(self.limits.idle, acceptor.clone().accept(stream));
            let this = Arc::clone(&self);
            async move {
                if let Some(Ok(Ok(stream))) = this.shutdown.run_until_cancelled(handshake).await {
                    serve(this, stream, Peer { address, protocol }).await;
                }
            }
        };
        accept_seated(socket, self.seats(), &self.shutdown, serve).await;
    }
}

async fn serve<H: Handler>(
    listener: Arc<Listener<H>>,
    mut stream: impl AsyncRead + AsyncWrite + Unpin,
    peer: Peer,
) {
    let (handler, limits) = (&listener.handler, &listener.limits);
    let session = Arc::<H::Session>::default();
    let mut deframer = Deframer::default();
    let mut pending = JoinSet::<Option<Vec<u8>>>::new();
    let (mut reply, mut out) = (Vec::new(), Vec::new());
    // A client may close its half and still wait for answers.
    let mut reading = true;
    while reading || !pending.is_empty() {
        tokio::select! {
            query = deframer.next(&mut stream), if reading && pending.len() < limits.pipelined => {
                let mut next = query.ok().flatten();
                reading = next.is_some();
                while let Some(query) = next.take() {
                    reply.clear();
                    match handler.answer_now(&query, peer, &mut reply) {
                        Immediate::Reply => frame(&reply, &mut out),
                        Immediate::Ignore => reading = false,
                        Immediate::Later => {
                            let seat = listener.in_flight.wait(peer.address.ip()).await;
                            let answer = Arc::clone(handler).answer(query.into(), peer, Arc::clone(&session));
                            pending.spawn(seat.during(answer));
                        }
                    }
                    if reading && pending.len() < limits.pipelined && out.len() < BATCH_BYTES {
                        next = deframer.buffered();
                    }
                }
            }
            Some(answer) = pending.join_next() => {
                if let Ok(Some(answer)) = answer {
                    frame(&answer, &mut out);
                }
            }
            () = sleep(limits.idle), if pending.is_empty() => break,
            () = listener.shutdown.cancelled(), if reading => reading = false,
        }
        if !out.is_empty() {
            let write = async { stream.write_all(&out).await.and(stream.flush().await) };
            if !matches!(timeout(limits.idle, write).await, Ok(Ok(()))) {
                return;
            }
            out.clear();
        }
    }
    let _ = timeout(limits.idle, stream.shutdown()).await;
}
