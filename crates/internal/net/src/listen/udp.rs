//! Datagrams, each answered from the address that it came to.

use std::io::{self, ErrorKind, IoSliceMut};
use std::sync::Arc;

use hickory_proto::op::ResponseCode;
use pdns_dns::{Packet, Protocol, Reply};
use quinn_udp::{BATCH_SIZE, RecvMeta, Transmit, UdpSocketState};
use tokio::io::Interest;
use tokio::net::UdpSocket;

use super::listener::{Handler, Immediate, Listener, Peer};

/// The kernel may join 64 datagrams of one sender. What exceeds this is cut, and so malformed.
const BUFFER_BYTES: usize = 16 << 10;

struct Socket {
    io: UdpSocket,
    state: UdpSocketState,
    is_wildcard: bool,
}

impl<H: Handler> Listener<H> {
    /// Serves a UDP socket from [`bind_plain`](crate::bind_plain).
    pub async fn udp(self: Arc<Self>, socket: std::net::UdpSocket) -> io::Result<()> {
        let socket = Arc::new(Socket {
            state: UdpSocketState::new((&socket).into())?,
            is_wildcard: socket.local_addr()?.ip().is_unspecified(),
            io: UdpSocket::from_std(socket)?,
        });
        let receive = self.receive(&socket);
        self.shutdown.run_until_cancelled(receive).await;
        Ok(())
    }

    async fn receive(&self, socket: &Arc<Socket>) {
        let (mut memory, mut reply) = (vec![0; BATCH_SIZE * BUFFER_BYTES], Vec::new());
        let mut buffers = Vec::from_iter(memory.chunks_mut(BUFFER_BYTES).map(IoSliceMut::new));
        let mut paths = [RecvMeta::default(); BATCH_SIZE];
        let Socket { io, state, .. } = &**socket;
        loop {
            let receive = || state.recv(io.into(), &mut buffers, &mut paths);
            // An error here concerns one datagram, or an earlier reply.
            let count = io.async_io(Interest::READABLE, receive).await;
            for (buffer, path) in buffers.iter().zip(&paths).take(count.unwrap_or(0)) {
                for query in buffer[..path.len].chunks(path.stride.max(1)) {
                    reply.clear();
                    self.answer(socket, query, *path, &mut reply);
                }
            }
        }
    }

    fn answer(&self, socket: &Arc<Socket>, query: &[u8], path: RecvMeta, reply: &mut Vec<u8>) {
        let (address, protocol) = (path.addr, Protocol::Udp);
        let peer = Peer { address, protocol };
        match self.handler.answer_now(query, peer, reply) {
            Immediate::Reply => socket.send(reply, &path),
            Immediate::Ignore => {}
            Immediate::Later => {
                let Some(permit) = self.in_flight.take(peer.address.ip()) else {
                    return;
                };
                let answer = Arc::clone(&self.handler).answer(query.into(), peer, Arc::default());
                let socket = Arc::clone(socket);
                self.runtime.spawn(async move {
                    answer.await.inspect(|reply| socket.send(reply, &path));
                    drop(permit);
                });
            }
        }
    }
}

impl Socket {
    /// A reply that finds the socket's buffer full is lost, as any datagram may be.
    fn send(&self, reply: &[u8], path: &RecvMeta) {
        let send = |contents: &[u8]| {
            let transmit = Transmit {
                destination: path.addr,
                ecn: None,
                contents,
                segment_size: None,
                // A client ignores a reply from another address than it asked.
                src_ip: path.dst_ip.filter(|_| self.is_wildcard),
            };
            self.state.try_send((&self.io).into(), &transmit)
        };
        // Nothing is fragmented (RFC 9715), so a reply that the link refuses must come over TCP.
        if send(reply).is_err_and(|error| error.kind() != ErrorKind::WouldBlock)
            && let Some(reply) = Packet::parse(reply)
        {
            let mut short = Vec::new();
            Reply::new(reply, Protocol::Udp, &mut short)
                .without_recursion()
                .truncated(ResponseCode::NoError);
            let _ = send(&short);
        }
    }
}
