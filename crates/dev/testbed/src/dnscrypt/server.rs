//! The real `encrypted-dns`, before a resolver in this process that notes what it is asked.

use std::fs::{self, File};
use std::net::SocketAddr;
use std::process::{Child, Command};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use hickory_proto::op::{Message, OpCode, ResponseCode};
use hickory_proto::rr::{Name, RecordType};
use parking_lot::Mutex;
use pdns_dns::message;
use pdns_net::{Handler, Limits, Listener, Peer, bind_plain};
use pdns_recursor::Recursor;
use tempfile::TempDir;
use tokio_util::sync::{CancellationToken, DropGuard};

use crate::{Tree, free_address};

/// `encrypted-dns`'s settings, with its sample's hour as the least time that it keeps an answer.
pub fn configuration(listen: SocketAddr, upstream: SocketAddr) -> String {
    let port = listen.port();
    format!(
        "listen_addrs = [{{ local = '{listen}', external = '{listen}' }}]
         upstream_addrs = ['{upstream}']
         state_file = 'dnscrypt-{}-{port}'
         udp_timeout = 10
         tcp_timeout = 10
         udp_max_active_connections = 1000
         tcp_max_active_connections = 250
         cache_capacity = 10000
         cache_ttl_min = 3600
         cache_ttl_max = 86400
         cache_ttl_error = 600
         daemonize = false
         [dnscrypt]
         provider_name = 'server.example'
         dnssec = true
         no_filters = true
         no_logs = true
         key_cache_capacity = 100
         [tls]
         [filtering]",
        listen.ip()
    )
}

/// Its stamp, once `log` shows that.
pub fn stamp_in(log: impl Fn() -> Result<String>) -> Result<String> {
    for _ in 0..3000 {
        if let Some(stamp) = log()?
            .split_inclusive('\n')
            .find_map(|it| it.get(it.find("sdns://")?..))
        {
            return Ok(stamp.trim_end().into());
        }
        std::thread::sleep(Duration::from_millis(20));
    }
    bail!("encrypted-dns does not start: {}", log()?)
}

type Fault = Arc<dyn Fn(Message) -> Option<Message> + Send + Sync>;

/// It stops when it is dropped.
pub struct Server {
    /// Its entry's name.
    pub name: &'static str,
    /// Where it listens.
    pub address: SocketAddr,
    /// Its stamp.
    pub stamp: String,
    upstream: Arc<Upstream>,
    child: Child,
    _keep: (TempDir, DropGuard),
}

struct Upstream {
    recursor: Recursor,
    heard: Mutex<Vec<(Name, RecordType)>>,
    fault: Mutex<Option<Fault>>,
}

impl Server {
    pub(super) fn start(name: &'static str, address: SocketAddr, tree: &Tree) -> Result<Self> {
        let upstream = Arc::new(Upstream {
            recursor: tree.recursor().build(tree.network()),
            heard: Mutex::default(),
            fault: Mutex::default(),
        });
        let (behind, stop, folder) = (free_address(), CancellationToken::new(), TempDir::new()?);
        let (udp, tcp) = bind_plain(behind)?;
        let listener = Listener::new(Arc::clone(&upstream), Limits::default(), stop.clone());
        tokio::spawn(listener.clone().udp(udp));
        tokio::spawn(listener.tcp(tcp));

        let log = folder.path().join("log");
        fs::write(
            folder.path().join("server.toml"),
            configuration(address, behind),
        )?;
        let output = File::create(&log)?;
        let child = Command::new("encrypted-dns")
            .args(["--config", "server.toml"])
            .current_dir(&folder)
            .stdout(output.try_clone()?)
            .stderr(output)
            .spawn()
            .context("cannot start encrypted-dns; scripts/test installs it")?;
        let (stamp, _keep) = (String::new(), (folder, stop.drop_guard()));
        let mut server = Self {
            name,
            address,
            stamp,
            upstream,
            child,
            _keep,
        };
        server.stamp = stamp_in(|| Ok(fs::read_to_string(&log)?))?;
        Ok(server)
    }

    /// The questions since the last call, but for the probes, which ask for the root's SOA.
    pub fn take_heard(&self) -> Vec<(Name, RecordType)> {
        let mut heard = std::mem::take(&mut *self.upstream.heard.lock());
        heard.retain(|it| *it != (Name::root(), RecordType::SOA));
        heard
    }

    /// Bends its replies from now on. `fault` gets the right one, and gives the one to send, or none.
    pub fn fault(&self, fault: impl Fn(Message) -> Option<Message> + Send + Sync + 'static) {
        *self.upstream.fault.lock() = Some(Arc::new(fault));
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

impl Handler for Upstream {
    type Session = ();

    async fn answer(self: Arc<Self>, query: Vec<u8>, _: Peer, _: Arc<()>) -> Option<Vec<u8>> {
        let query = message::decode(&query).ok()?;
        let question = query.queries.first()?;
        let (name, kind) = (question.name(), question.query_type());
        self.heard.lock().push((name.clone(), kind));
        let mut reply = match self.recursor.renew(name, kind).await {
            Ok(resolution) => resolution.to_message(),
            Err(_) => Message::error_msg(0, OpCode::Query, ResponseCode::ServFail),
        };
        (reply.metadata.id, reply.queries) = (query.id, query.queries.clone());
        let fault = self.fault.lock().clone();
        let reply = fault.map_or(Some(reply.clone()), |fault| fault(reply))?;
        reply.to_vec().ok()
    }
}
