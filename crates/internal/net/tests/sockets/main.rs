//! Listeners and clients against each other, over real sockets and real TLS.

mod https;
mod socks;
mod streams;
mod udp;

use std::net::{Ipv4Addr, SocketAddr};
use std::sync::Arc;
use std::sync::atomic::{AtomicU16, AtomicU64, Ordering};
use std::time::Duration;

use bytes::Bytes;
use hickory_proto::op::{Edns, Message, Query};
use hickory_proto::rr::{Name, Record, RecordType};
use http::{Response, StatusCode};
use hyper_util::rt::{TokioExecutor, TokioIo};
use pdns_dns::message;
use pdns_https::{Client, Connection, Dialer, Endpoint, Pin, Trust};
use pdns_net::https::{Server, ServerLimits, status, typed};
use pdns_net::{DohClient, Error, Handler, Limits, Listener, Network, Peer, bind_plain, bind_tcp};
use rustls::ServerConfig;
use rustls::pki_types::CertificateDer;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpStream, UdpSocket};
use tokio::sync::Notify;
use tokio_util::io::InspectWriter;
use tokio_util::sync::CancellationToken;

const LIMIT: Duration = Duration::from_secs(20);
const ANY_PORT: SocketAddr = SocketAddr::new(std::net::IpAddr::V4(Ipv4Addr::LOCALHOST), 0);

/// Answers with one record whose TTL counts the connection's queries. `slow.` waits to be released.
#[derive(Default)]
struct Counting {
    release: Notify,
}

impl Handler for Counting {
    type Session = AtomicU16;

    async fn answer(
        self: Arc<Self>,
        query: Vec<u8>,
        _: Peer,
        session: Arc<AtomicU16>,
    ) -> Option<Vec<u8>> {
        let mut reply = message::decode(&query).ok()?.into_response();
        let name = reply.queries.first()?.name.clone();
        if name.to_ascii() == "slow." {
            self.release.notified().await;
        }
        let count = session.fetch_add(1, Ordering::Relaxed) + 1;
        reply.add_answer(Record::from_rdata(
            name,
            count.into(),
            Ipv4Addr::LOCALHOST.into(),
        ));
        reply.to_vec().ok()
    }
}

fn listener(limits: Limits) -> (Arc<Listener<Counting>>, Arc<Counting>) {
    let handler = Arc::new(Counting::default());
    (
        Listener::new(Arc::clone(&handler), limits, CancellationToken::new()),
        handler,
    )
}

fn query(name: &str) -> Message {
    let mut query = Message::query();
    query
        .add_query(Query::query(Name::from_ascii(name).unwrap(), RecordType::A))
        .set_edns(Edns::new());
    query
}

// The warning is about post-quantum key exchange, which ring lacks.
#[allow(deprecated)]
fn certificate() -> (Arc<ServerConfig>, CertificateDer<'static>) {
    let made = rcgen::generate_simple_self_signed(["dns.example".to_owned()]).unwrap();
    let key = made.signing_key.serialize_der().try_into().unwrap();
    let config = ServerConfig::builder()
        .with_no_client_auth()
        .with_single_cert(vec![made.cert.der().clone()], key);
    (Arc::new(config.unwrap()), made.cert.der().clone())
}

fn endpoint(host: &str, address: SocketAddr) -> Endpoint {
    format!("https://{host}:{}={}", address.port(), address.ip())
        .parse()
        .unwrap()
}

fn serve_tcp(limits: Limits) -> (SocketAddr, Arc<Counting>) {
    let (socket, (listener, handler)) = (bind_tcp(ANY_PORT).unwrap(), listener(limits));
    let address = socket.local_addr().unwrap();
    tokio::spawn(listener.tcp(socket));
    (address, handler)
}

/// Echoes bodies of up to 100 bytes.
fn serve_echo(limits: ServerLimits) -> (SocketAddr, CertificateDer<'static>) {
    let ((tls, certificate), socket) = (certificate(), bind_tcp(ANY_PORT).unwrap());
    let (address, server) = (socket.local_addr().unwrap(), Server::new(&tls, limits));
    let reader = server.clone();
    let echo = move |_, request: http::Request<_>| {
        let reader = reader.clone();
        async move {
            reader
                .body(request.into_body(), 100)
                .await
                .map_or_else(status, Response::new)
        }
    };
    tokio::spawn(async move { server.serve(socket, echo, CancellationToken::new()).await });
    (address, certificate)
}
