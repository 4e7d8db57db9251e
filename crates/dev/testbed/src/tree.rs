//! A tree on loopback ports.

use std::collections::BTreeMap;
use std::fs;
use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::Result;
use pdns_dns::{Protocol, Roots, TrustAnchors, message};
use pdns_net::{Handler, Limits, Listener, Network, Peer, bind_plain, bind_tcp};
use pdns_recursor::{Builder, Recursor, Transport};
use tempfile::TempDir;
use tokio_util::sync::{CancellationToken, DropGuard};

use crate::nsd::{self, Nsd};
use crate::{Certificate, Launch, Memory, Plan, Program, free_address};

const DNS_PORT: u16 = 53;
const DOT_PORT: u16 = 853;

/// A running tree. Its servers stop when it is dropped.
pub struct Tree {
    servers: BTreeMap<String, Running>,
    redirects: BTreeMap<SocketAddr, SocketAddr>,
    memory: Option<Memory>,
    anchors: TrustAnchors,
    folder: TempDir,
}

struct Running {
    address: SocketAddr,
    _own: Option<DropGuard>,
    _nsd: Option<Nsd>,
}

impl Plan {
    /// Serves the tree from this process, on the current tokio runtime. It needs no other program.
    pub fn serve(&self) -> Result<Tree> {
        let memory = self.in_memory()?;
        let mut servers = BTreeMap::new();
        for server in self.servers()? {
            let (udp, tcp) = bind_plain((Ipv4Addr::LOCALHOST, 0).into())?;
            let (address, stop) = (udp.local_addr()?, CancellationToken::new());
            let socket = Socket {
                memory: memory.clone(),
                address: Self::address(server),
            };
            let listener = Listener::new(Arc::new(socket), Limits::default(), stop.clone());
            tokio::spawn(listener.clone().udp(udp));
            tokio::spawn(listener.tcp(tcp));
            let (_own, _nsd) = (Some(stop.drop_guard()), None);
            servers.insert(
                server.to_owned(),
                Running {
                    address,
                    _own,
                    _nsd,
                },
            );
        }
        let anchor = format!(". DS {}\n", memory.anchor.data);
        Tree::new(TempDir::new()?, servers, &anchor, Some(memory))
    }

    /// Signs the tree with ldns and serves it with NSD. It returns when every server answers.
    pub fn serve_nsd(&self) -> Result<Tree> {
        let folder = TempDir::new()?;
        let anchor = nsd::write_zones(self, folder.path())?;
        let mut servers = BTreeMap::new();
        for server in self.servers()? {
            let nsd = Nsd::start(self, server, folder.path())?;
            servers.insert(
                server.to_owned(),
                Running {
                    address: nsd.address,
                    _own: None,
                    _nsd: Some(nsd),
                },
            );
        }
        Tree::new(folder, servers, &anchor, None)
    }
}

impl Tree {
    fn new(
        folder: TempDir,
        servers: BTreeMap<String, Running>,
        anchor: &str,
        memory: Option<Memory>,
    ) -> Result<Self> {
        let redirects = servers
            .iter()
            .map(|(server, running)| ((Plan::address(server), DNS_PORT).into(), running.address))
            .collect();
        let tree = Self {
            servers,
            redirects,
            memory,
            anchors: TrustAnchors(crate::records(anchor)),
            folder,
        };
        fs::write(
            tree.hints_file(),
            format!(". NS ns-root.\nns-root. A {}\n", Plan::address("root")),
        )?;
        fs::write(tree.anchor_file(), anchor)?;
        Ok(tree)
    }

    /// The file for `--root-hints`.
    fn hints_file(&self) -> PathBuf {
        self.folder.path().join("root.hints")
    }

    /// The file for `--trust-anchor`.
    pub fn anchor_file(&self) -> PathBuf {
        self.folder.path().join("root.ds")
    }

    /// The `--root-hints`, `--trust-anchor` and `--redirect` flags that keep a program in this tree.
    pub fn flags(&self) -> Vec<String> {
        let files = [
            format!("--root-hints={}", self.hints_file().display()),
            format!("--trust-anchor={}", self.anchor_file().display()),
        ];
        let redirect = |(from, to)| format!("--redirect={from}={to}");
        let redirects = self.redirects.iter().map(redirect);
        files.into_iter().chain(redirects).collect()
    }

    /// A network that reaches this tree and nothing else.
    pub fn network(&self) -> Network {
        Network::with_redirects(self.redirects.clone())
    }

    /// A recursor's settings with this tree's root and anchor.
    pub fn recursor(&self) -> Builder {
        Recursor::builder(Roots {
            hints: Plan::hints(),
            anchors: self.anchors.clone(),
            ..Roots::default()
        })
    }

    /// Where a server really listens: the backend for a front.
    ///
    /// # Panics
    ///
    /// If no such server is running.
    pub fn backend(&self, server: &str) -> SocketAddr {
        self.servers[server].address
    }

    /// How to start a program that stays in this tree, and that has and believes `certificate`.
    pub fn launch(&self, program: &str, certificate: &Certificate) -> Result<Launch> {
        Ok(Program::launch(program)?.args([self.flags(), certificate.flags()].concat()))
    }

    /// How to start a `pdns-auth` before `backend`, and its address for DoT. It takes the place of
    /// `server` in the flags and networks that are made from now on.
    pub fn front(
        &mut self,
        server: &str,
        backend: SocketAddr,
        certificate: &Certificate,
    ) -> Result<(Launch, SocketAddr)> {
        let (address, plain, tls) = (Plan::address(server), free_address(), free_address());
        self.redirects.insert((address, DNS_PORT).into(), plain);
        self.redirects.insert((address, DOT_PORT).into(), tls);
        let front = self.launch("pdns-auth", certificate)?.listen(plain);
        let flags = [
            format!("--backend={backend}"),
            format!("--listen-tls={tls}"),
        ];
        Ok((front.args(flags), tls))
    }

    /// Has a server speak DoT too, with `certificate`, in the flags and networks that are made from
    /// now on. A zone's name server is `ns-SERVER` below its apex.
    pub fn offer_tls(&mut self, server: &str, certificate: &Certificate) -> Result<()> {
        let (address, tls) = (Plan::address(server), free_address());
        let memory = self.memory().clone();
        let socket = Socket { memory, address };
        let listener = Listener::new(Arc::new(socket), Limits::default(), Default::default());
        tokio::spawn(listener.tls(bind_tcp(tls)?, certificate.tls()?.server_config()));
        self.redirects.insert((address, DOT_PORT).into(), tls);
        Ok(())
    }

    /// Stops a server.
    pub fn stop(&mut self, server: &str) {
        self.servers.remove(server);
    }

    /// The servers behind the sockets, to give them faults and to learn what they heard.
    ///
    /// # Panics
    ///
    /// If NSD serves the tree.
    pub fn memory(&self) -> &Memory {
        self.memory.as_ref().expect("a tree from Plan::serve")
    }
}

struct Socket {
    memory: Memory,
    address: IpAddr,
}

impl Handler for Socket {
    type Session = ();

    async fn answer(self: Arc<Self>, query: Vec<u8>, peer: Peer, _: Arc<()>) -> Option<Vec<u8>> {
        let transport = match peer.protocol {
            Protocol::Udp => Transport::Udp,
            Protocol::Tcp => Transport::Tcp,
            _ => Transport::Tls,
        };
        self.memory
            .respond(self.address, transport, message::decode(&query).ok()?)
            .await
    }
}
