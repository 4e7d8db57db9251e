//! Makes a PDNS resolver of `hickory-resolver` and `pdns-serve`:
//!
//! ```sh
//! cargo run --example hickory -- LISTEN UPSTREAM CHAIN.pem KEY.pem HOT NAME...
//! ```
//!
//! It keeps each NAME fresh by asking the DNS server at UPSTREAM. The first HOT names go out as the
//! hot list, and proxies get the others by PIR.

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use anyhow::{Context, Result, bail};
use hickory_resolver::TokioResolver;
use hickory_resolver::config::{NameServerConfig, ResolverConfig};
use hickory_resolver::net::{DnsError, NetError, runtime::TokioRuntimeProvider};
use hickory_resolver::proto::op::{Message, OpCode, Query};
use hickory_resolver::proto::rr::{Name, RecordType};
use hyper::server::conn::http2;
use hyper_util::rt::{TokioExecutor, TokioIo};
use pdns_serve::cache::{Cache, Entry};
use pdns_serve::{HotSize, List, Service};
use tokio::net::TcpListener;
use tokio::sync::watch;
use tokio::time::{sleep, timeout};
use tokio_rustls::TlsAcceptor;
use tokio_rustls::rustls::pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject};
use tokio_rustls::rustls::{ServerConfig, crypto::ring, version::TLS13};

/// How long before its end an entry is renewed, and the pause after a failure.
const MARGIN: u32 = 5;

#[tokio::main]
async fn main() -> Result<()> {
    run(Vec::from_iter(std::env::args().skip(1))).await
}

pub(crate) async fn run(arguments: Vec<String>) -> Result<()> {
    let [listen, upstream, chain, key, hot, names @ ..] = &arguments[..] else {
        bail!("give LISTEN UPSTREAM CHAIN.pem KEY.pem HOT NAME...");
    };
    let tls = acceptor(chain, key).context("cannot use the certificate")?;
    let resolver = resolver(upstream.parse()?)?;
    let names = names
        .iter()
        .map(|name| Name::root().append_name(&name.parse()?));
    let names = names.collect::<Result<Vec<_>, _>>()?;

    // The cache is ours to fill, and the service's to answer from.
    let cache = Arc::new(Cache::new(4 << 20)?);
    let list = List::new(names.clone(), cache.layout().salt());
    let service = Service::builder(Arc::clone(&cache))
        .hot_list(HotSize::Names(hot.parse()?), watch::channel(list.into()).1)
        .build();
    for name in names {
        let lifetime = renew(&resolver, &cache, &name).await;
        tokio::spawn(keep_fresh(
            resolver.clone(),
            Arc::clone(&cache),
            name,
            lifetime,
        ));
    }
    tokio::spawn(service.clone().run());

    let listener = TcpListener::bind(listen).await?;
    println!("serving on {}", listener.local_addr()?);
    loop {
        let (stream, client) = listener.accept().await?;
        stream.set_nodelay(true)?;
        let (handshake, service) = (tls.accept(stream), service.for_client(client.ip()));
        tokio::spawn(async move {
            let stream = TokioIo::new(timeout(Duration::from_secs(10), handshake).await??);
            let http = http2::Builder::new(TokioExecutor::new());
            anyhow::Ok(http.serve_connection(stream, service).await?)
        });
    }
}

async fn keep_fresh(resolver: TokioResolver, cache: Arc<Cache>, name: Name, mut lifetime: u32) {
    loop {
        let pause = lifetime.saturating_sub(MARGIN).max(MARGIN);
        sleep(Duration::from_secs(pause.into())).await;
        lifetime = renew(&resolver, &cache, &name).await;
    }
}

/// Caches all that a browser asks about `name`, and returns the seconds for which that holds.
async fn renew(resolver: &TokioResolver, cache: &Cache, name: &Name) -> u32 {
    let now = SystemTime::now().into();
    let mut entry = Entry::builder(name, now);
    for kind in [RecordType::A, RecordType::AAAA, RecordType::HTTPS] {
        // An entry is made of whole responses, so a denial is turned back into one.
        let mut response = Message::response(0, OpCode::Query);
        response.add_query(Query::query(name.clone(), kind));
        match resolver.lookup(name.clone(), kind).await {
            Ok(found) => response.answers = found.answers().to_vec(),
            Err(NetError::Dns(DnsError::NoRecordsFound(denial))) => {
                response.metadata.response_code = denial.response_code;
                response.authorities = denial.authorities.unwrap_or_default().to_vec();
            }
            Err(_) => continue,
        }
        entry = entry.response(&response);
    }
    match entry.build(cache.layout().salt()) {
        Ok(entry) if cache.insert(&entry, now).is_ok() => entry.expires().since(now),
        _ => 0,
    }
}

fn resolver(upstream: SocketAddr) -> Result<TokioResolver> {
    let mut server = NameServerConfig::udp_and_tcp(upstream.ip());
    for connection in &mut server.connections {
        connection.port = upstream.port();
    }
    let config = ResolverConfig::from_name_servers(vec![server]);
    let mut builder = TokioResolver::builder_with_config(config, TokioRuntimeProvider::default());
    // A renewal must not be answered with what it is to replace.
    builder.options_mut().cache_size = 0;
    Ok(builder.build()?)
}

#[allow(
    deprecated,
    reason = "ring has no post-quantum key exchange, but is light to build"
)]
fn acceptor(chain: &str, key: &str) -> Result<TlsAcceptor> {
    let chain = CertificateDer::pem_file_iter(chain)?.collect::<Result<_, _>>()?;
    let mut config = ServerConfig::builder_with_provider(ring::default_provider().into())
        .with_protocol_versions(&[&TLS13])?
        .with_no_client_auth()
        .with_single_cert(chain, PrivateKeyDer::from_pem_file(key)?)?;
    config.alpn_protocols = vec![b"h2".into()];
    Ok(Arc::new(config).into())
}
