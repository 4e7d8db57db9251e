//! A relay that keeps the real one's rules. That one forwards only to addresses on the internet.

use std::net::{Ipv6Addr, SocketAddr};
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use data_encoding::BASE64URL_NOPAD;
use parking_lot::Mutex;
use pdns_net::{bind_plain, bind_toward, framing};
use tokio::io::AsyncReadExt;
use tokio::net::{TcpListener, TcpStream, UdpSocket};
use tokio::time::timeout;
use tokio_util::task::AbortOnDropHandle;

const MAGIC: [u8; 10] = [0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 0, 0];
const MAX_BYTES: usize = 4096;
const PATIENCE: Duration = Duration::from_secs(10);

/// What a [`Relay`] passes on. It meets all else with silence.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum Passes {
    /// Datagrams and streams.
    #[default]
    All,
    /// As behind a firewall that drops UDP.
    Streams,
    /// It is dead.
    Nothing,
}

#[derive(Default)]
struct State {
    passes: Passes,
    /// Kept only once somebody has asked for them.
    passed: Option<Vec<(SocketAddr, Vec<u8>)>>,
}

/// It runs on the current tokio runtime, until it is dropped.
pub struct Relay {
    /// Its entry's name.
    pub name: &'static str,
    /// Where it listens.
    pub address: SocketAddr,
    state: Arc<Mutex<State>>,
    _tasks: [AbortOnDropHandle<Option<()>>; 2],
}

impl Relay {
    /// Listens on UDP and TCP.
    pub fn start(name: &'static str, address: SocketAddr) -> Result<Self> {
        let (state, (udp, tcp)) = (Arc::<Mutex<State>>::default(), bind_plain(address)?);
        let udp = UdpSocket::from_std(udp)?.into();
        let tasks = [
            tokio::spawn(datagrams(udp, Arc::clone(&state))),
            tokio::spawn(streams(tcp, Arc::clone(&state))),
        ];
        Ok(Self {
            name,
            address,
            state,
            _tasks: tasks.map(AbortOnDropHandle::new),
        })
    }

    /// Its stamp.
    pub fn stamp(&self) -> String {
        let address = self.address.to_string();
        let bytes = [&[0x81, address.len() as u8], address.as_bytes()].concat();
        format!("sdns://{}", BASE64URL_NOPAD.encode(&bytes))
    }

    /// Sets what it passes on from now on.
    pub fn set(&self, passes: Passes) {
        self.state.lock().passes = passes;
    }

    /// Each packet that it has passed on since the last call, and its server.
    pub fn take_passed(&self) -> Vec<(SocketAddr, Vec<u8>)> {
        let passed = self.state.lock().passed.replace(Vec::new());
        passed.unwrap_or_default()
    }
}

async fn datagrams(socket: Arc<UdpSocket>, state: Arc<Mutex<State>>) -> Option<()> {
    loop {
        let mut packet = Vec::with_capacity(MAX_BYTES);
        let (_, client) = socket.recv_buf_from(&mut packet).await.ok()?;
        let (socket, state) = (Arc::clone(&socket), Arc::clone(&state));
        if state.lock().passes == Passes::All {
            tokio::spawn(async move {
                let reply = pass(&packet, &state).await?;
                socket.send_to(&reply, client).await.ok()
            });
        }
    }
}

async fn streams(listener: TcpListener, state: Arc<Mutex<State>>) -> Option<()> {
    let serve = async |mut stream: TcpStream, state: Arc<Mutex<State>>| {
        let packet = framing::read(&mut stream).await.ok()?;
        if state.lock().passes == Passes::Nothing {
            return stream.read_u8().await.ok().map(drop);
        }
        let reply = pass(&packet, &state).await?;
        framing::write(&mut stream, &reply).await.ok()
    };
    loop {
        tokio::spawn(serve(listener.accept().await.ok()?.0, Arc::clone(&state)));
    }
}

/// The server's reply, unless it is longer than the query.
async fn pass(packet: &[u8], state: &Mutex<State>) -> Option<Vec<u8>> {
    let (&address, rest) = packet.strip_prefix(&MAGIC)?.split_first_chunk::<16>()?;
    let (&port, query) = rest.split_first_chunk()?;
    let address = Ipv6Addr::from(address).to_canonical();
    let server = (address, u16::from_be_bytes(port)).into();
    if let Some(passed) = &mut state.lock().passed {
        passed.push((server, query.into()));
    }
    let socket = UdpSocket::from_std(bind_toward(server).ok()?).ok()?;
    socket.send(query).await.ok()?;
    let mut reply = Vec::with_capacity(2 * MAX_BYTES);
    let received = timeout(PATIENCE, socket.recv_buf(&mut reply)).await;
    received.ok()?.ok()?;
    (reply.len() <= query.len()).then_some(reply)
}
