//! Puts the program together from its flags.

use std::net::{Ipv4Addr, SocketAddr, UdpSocket};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use pdns_daemon::{Daemon, Starting, Tls, bind};
use pdns_net::{Limits, Listener, Port};
use pdns_net::{Rate, RateLimiter};

use crate::args::Args;
use crate::backend::{self, Datagrams, MAX_DATAGRAMS, Streams};
use crate::evidence::Archive;
use crate::front::{DatagramFront, StreamFront};
use crate::metrics::Metrics;
use crate::pusher::{Pushers, Shared};

/// Addresses whose UDP rates are told apart.
const MAX_UDP_CLIENTS: usize = 1 << 18;

pub(crate) async fn serve(args: &Args) -> Result<()> {
    let (starting, flags) = (Starting::new()?, &args.flags);
    let backend = args
        .backend
        .context("add --backend ADDR:PORT, the authoritative server behind it")?;
    let listen = flags.listen_or((Ipv4Addr::LOCALHOST, 53).into());
    ensure!(
        !listen.contains(&backend),
        "--backend {backend} is also a --listen address; move the authoritative server to another port"
    );
    let trust = flags.trust_unless(&args.pin)?;
    let resolvers = pdns_daemon::resolvers(&args.resolver, &args.token_file, &trust)?;
    let tls = args.tls.load(flags, "pdns-auth")?;
    if flags.check_config {
        return pdns_daemon::config_is_valid();
    }

    let (daemon, state) = (starting.start(flags)?, flags.open_state("pdns-auth")?);
    if resolvers.is_empty() || args.listen_tls.is_empty() {
        tracing::warn!(
            "nothing will be pushed until there is both a --resolver and a --listen-tls"
        );
    }
    let (metrics, streams) = (Metrics::new(&daemon), Arc::new(Streams::new(backend)));
    let shared = Shared {
        backend: Arc::clone(&streams),
        delay: args.delay,
        rate: args.push_rate,
        archive: Archive::open(&state)?,
        metrics: metrics.clone(),
    };
    let front = StreamFront {
        backend: streams,
        pushers: Pushers::start(resolvers, shared, &daemon.tasks),
        metrics: metrics.clone(),
    };
    let listener = Listener::new(Arc::new(front), Limits::default(), daemon.shutdown());

    for address in listen {
        let (udp, tcp) = bind("--listen", address, Port::plain)?;
        tracing::info!("answering on {} for {backend}", tcp.local_addr()?);
        let relay = relay_datagrams(udp, backend, args.udp_rate, metrics.clone(), daemon.clone());
        daemon.tasks.serve_on_thread("the UDP relay", relay);
        daemon
            .tasks
            .serve("the TCP listener", listener.clone().tcp(tcp));
    }
    if !args.listen_tls.is_empty() {
        // Clients take any certificate from an authoritative server (RFC 9539).
        let tls = tls.map_or_else(|| Tls::self_made(&state, &args.tls.host), Ok)?;
        tls.keep_fresh(&daemon);
        for &address in &args.listen_tls {
            let socket = bind("--listen-tls", address, Port::tcp)?;
            let serving = listener.clone().tls(socket, tls.server_config());
            daemon.tasks.serve("the DoT listener", serving);
        }
    }
    daemon.probe("the backend", move || backend::probe(backend));
    daemon.has_started();
    daemon.wait().await
}

/// Serves one UDP socket, and takes the backend's replies on the same thread: handing a datagram to
/// another costs more than relaying it.
async fn relay_datagrams(
    socket: UdpSocket,
    backend: SocketAddr,
    rate: Option<u32>,
    metrics: Metrics,
    daemon: Daemon,
) -> Result<()> {
    let rate = rate.map(|rate| Rate::new(rate, Duration::from_secs(1)));
    let front = Arc::new(DatagramFront {
        backend: Datagrams::connect(backend)
            .with_context(|| format!("cannot reach --backend {backend}"))?,
        limiter: rate.map(|rate| RateLimiter::new(rate, MAX_UDP_CLIENTS)),
        metrics,
    });
    let limits = Limits {
        in_flight: MAX_DATAGRAMS,
        ..Limits::default()
    };
    let listener = Listener::new(Arc::clone(&front), limits, daemon.shutdown());
    tokio::select! {
        served = listener.udp(socket) => Ok(served?),
        () = front.backend.receive() => Ok(()),
    }
}
