//! The real programs, built and run on loopback.

use std::collections::BTreeSet;
use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::net::{Ipv4Addr, SocketAddr, UdpSocket};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use parking_lot::Mutex;
use pdns_https::Connection;
use tempfile::TempDir;
use tokio::net::TcpStream;
use tokio::signal::unix::{SignalKind, signal};

use crate::build::binary;

/// Only a failure takes this long, even unoptimised on a busy machine.
const PATIENCE: Duration = Duration::from_secs(120);
const POLL_INTERVAL: Duration = Duration::from_millis(50);
/// Below the ports that the kernel hands out, so that no outgoing connection takes one meanwhile.
const PORTS: std::ops::Range<u16> = 10_000..32_000;

/// A loopback address whose port is free for TCP and UDP, and that this process has not handed out.
pub fn free_address() -> SocketAddr {
    static GIVEN: Mutex<BTreeSet<u16>> = Mutex::new(BTreeSet::new());
    loop {
        let address = SocketAddr::from((Ipv4Addr::LOCALHOST, rand::random_range(PORTS)));
        if GIVEN.lock().insert(address.port())
            && probe_tcp(address).is_ok()
            && UdpSocket::bind(address).is_ok()
        {
            return address;
        }
    }
}

/// It does not listen: a child that another thread is starting would hold the port until its `exec`.
fn probe_tcp(address: SocketAddr) -> std::io::Result<()> {
    let socket = tokio::net::TcpSocket::new_v4()?;
    socket.set_reuseaddr(true)?;
    socket.bind(address)
}

/// Runs an example, and drops it at a signal to stop, so that the programs that it started end too.
pub async fn until_signal(example: impl Future<Output = Result<()>>) -> Result<()> {
    let mut interrupt = signal(SignalKind::interrupt())?;
    let mut terminate = signal(SignalKind::terminate())?;
    let mut hangup = signal(SignalKind::hangup())?;
    tokio::select! {
        outcome = example => outcome,
        _ = interrupt.recv() => Ok(()),
        _ = terminate.recv() => Ok(()),
        _ = hangup.recv() => Ok(()),
    }
}

/// Polls until `probe` finds something. `what` completes "gave up waiting until".
pub async fn eventually<T>(what: &str, mut probe: impl AsyncFnMut() -> Option<T>) -> Result<T> {
    let start = Instant::now();
    while start.elapsed() < PATIENCE {
        if let Some(found) = probe().await {
            return Ok(found);
        }
        tokio::time::sleep(POLL_INTERVAL).await;
    }
    bail!("gave up waiting until {what}")
}

/// How to start a [`Program`]. It is given `--listen`, `--admin` and `--state-dir` of its own.
#[must_use]
pub struct Launch {
    name: String,
    bin: Option<PathBuf>,
    wrapper: Vec<OsString>,
    arguments: Vec<OsString>,
    environment: Vec<(&'static str, OsString)>,
    listen: SocketAddr,
    admin: SocketAddr,
    folder: TempDir,
}

impl Launch {
    /// Adds arguments.
    pub fn args(mut self, arguments: impl IntoIterator<Item: AsRef<OsStr>>) -> Self {
        let arguments = arguments.into_iter().map(|it| it.as_ref().to_owned());
        self.arguments.extend(arguments);
        self
    }

    /// Adds `flag` with the path of a new file, in the program's folder, that holds `contents`.
    pub fn file(self, flag: &str, name: &str, contents: impl AsRef<[u8]>) -> Result<Self> {
        let path = self.folder.path().join(name);
        std::fs::write(&path, contents)?;
        Ok(self.args([flag.as_ref(), path.as_os_str()]))
    }

    /// The `--state-dir` that it will have.
    pub(crate) fn state(&self) -> PathBuf {
        self.folder.path().join("state")
    }

    /// Sets an environment variable.
    pub fn env(mut self, name: &'static str, value: impl Into<OsString>) -> Self {
        self.environment.push((name, value.into()));
        self
    }

    /// Runs the program in the folder `bin`, and not this build's.
    pub fn from(self, bin: &Path) -> Self {
        let bin = Some(bin.into());
        Self { bin, ..self }
    }

    /// Puts a command before it, which must replace itself with the program.
    pub fn under(mut self, wrapper: &[&str]) -> Self {
        self.wrapper.extend(wrapper.iter().map(OsString::from));
        self
    }

    /// Listens here, for an address that others must know before the program starts.
    pub fn listen(self, listen: SocketAddr) -> Self {
        Self { listen, ..self }
    }

    /// Starts the program and waits for `/readyz`.
    pub async fn ready(self) -> Result<Program> {
        let mut program = self.spawn()?;
        program.wait_for("/readyz").await?;
        Ok(program)
    }

    /// Starts the program.
    pub fn spawn(self) -> Result<Program> {
        Ok(Program {
            child: self.child()?,
            launch: self,
        })
    }

    fn child(&self) -> Result<Child> {
        let log = File::options()
            .create(true)
            .append(true)
            .open(self.folder.path().join("log"))?;
        let program =
            (self.bin.as_ref()).map_or_else(|| binary(&self.name), |it| Ok(it.join(&self.name)))?;
        let command = [&self.wrapper[..], &[program.into()]].concat();
        Command::new(&command[0])
            .args(&command[1..])
            .args(&self.arguments)
            .envs(self.environment.iter().cloned())
            .args([
                format!("--listen={}", self.listen),
                format!("--admin={}", self.admin),
            ])
            .arg("--state-dir")
            .arg(self.state())
            .stdin(Stdio::null())
            .stdout(log.try_clone()?)
            .stderr(log)
            .spawn()
            .with_context(|| format!("cannot start {}", command[0].display()))
    }
}

/// A running program. It is killed when dropped, and its log is shown if a test is failing.
pub struct Program {
    launch: Launch,
    child: Child,
}

impl Program {
    /// Prepares to start `name`. Give it a tree's flags, or it would ask the public root.
    pub fn launch(name: &str) -> Result<Launch> {
        let (listen, admin) = (free_address(), free_address());
        Ok(Launch {
            name: name.to_owned(),
            bin: None,
            wrapper: Vec::new(),
            arguments: Vec::new(),
            environment: Vec::new(),
            listen,
            admin,
            folder: tempfile::tempdir()?,
        })
    }

    /// Its `--listen`.
    pub fn address(&self) -> SocketAddr {
        self.launch.listen
    }

    /// Its `--admin`.
    pub fn admin(&self) -> SocketAddr {
        self.launch.admin
    }

    /// Its process id.
    pub fn id(&self) -> u32 {
        self.child.id()
    }

    /// The memory that it takes.
    pub fn resident_bytes(&self) -> Result<u64> {
        let mut ps = Command::new("ps");
        ps.args(["-o", "rss=", "-p", &self.id().to_string()]);
        let kib = String::from_utf8(ps.output()?.stdout)?;
        Ok(kib.trim().parse::<u64>()? << 10)
    }

    /// The value by which others name it, as `host`: `https://host:port=127.0.0.1`.
    pub fn url(&self, host: &str) -> String {
        let address = self.address();
        format!("https://{host}:{}={}", address.port(), address.ip())
    }

    /// A path in its folder, which holds `state`, `log` and what [`Launch::file`] wrote.
    pub fn path(&self, name: &str) -> PathBuf {
        self.launch.folder.path().join(name)
    }

    /// All that it has printed, in every run.
    pub fn log(&self) -> String {
        String::from_utf8_lossy(&std::fs::read(self.path("log")).unwrap_or_default()).into_owned()
    }

    /// The status and body of a page of its admin endpoint.
    pub async fn get(&self, path: &str) -> Result<(u16, String)> {
        let stream = TcpStream::connect(self.admin()).await?;
        let connection = Connection::plain_http1(stream, &"https://localhost".parse()?).await?;
        let (head, body) = connection.get(path, usize::MAX).await?.into_parts();
        Ok((head.status.into(), String::from_utf8(body.into())?))
    }

    /// The sum of the samples called `name`, which may end in the start of their labels.
    ///
    /// It is an error if there is none, so that a wrong name cannot pass for a count of zero.
    pub async fn metric(&self, name: &str) -> Result<f64> {
        let (_, text) = self.get("/metrics").await?;
        let value = |line: &str| {
            let rest = line
                .strip_prefix(name)
                .filter(|rest| name.contains('{') || rest.starts_with([' ', '{']))?;
            rest.rsplit(' ').next()?.parse::<f64>().ok()
        };
        let sum = text.lines().filter_map(value).reduce(|a, b| a + b);
        sum.with_context(|| format!("{} has no sample {name}", self.launch.name))
    }

    /// Waits until a page of its admin endpoint has status 200.
    pub async fn wait_for(&mut self, path: &str) -> Result<()> {
        let what = format!("{} serves {path}", self.launch.name);
        let ended = eventually(&what, async || match self.child.try_wait() {
            Ok(Some(status)) => Some(Some(status)),
            _ => matches!(self.get(path).await, Ok((200, _))).then_some(None),
        });
        match ended.await.with_context(|| self.log())? {
            None => Ok(()),
            Some(status) => bail!("{} ended with {status}:\n{}", self.launch.name, self.log()),
        }
    }

    /// Sends SIGHUP.
    pub fn hang_up(&self) -> Result<()> {
        self.signal(Signal::SIGHUP)
    }

    /// Sends SIGTERM, and waits for the end.
    pub async fn stop(&mut self) -> Result<ExitStatus> {
        self.signal(Signal::SIGTERM)?;
        eventually("the program stops", async || {
            self.child.try_wait().ok().flatten()
        })
        .await
    }

    /// Sends SIGKILL, and waits for the end.
    pub fn kill(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }

    /// Kills it if it runs, and starts it again on the same addresses and state.
    pub async fn restart(&mut self) -> Result<()> {
        self.restart_with(self.launch.arguments.clone()).await
    }

    /// [`restart`](Self::restart) with no wait, for programs that are ready only together.
    pub fn respawn(&mut self) -> Result<()> {
        self.kill();
        self.child = self.launch.child()?;
        Ok(())
    }

    /// As [`restart`](Self::restart), with these arguments in place of the earlier ones.
    pub async fn restart_with(
        &mut self,
        arguments: impl IntoIterator<Item: AsRef<OsStr>>,
    ) -> Result<()> {
        self.respawn_with(arguments)?;
        self.wait_for("/readyz").await
    }

    /// The same with no wait.
    pub fn respawn_with(&mut self, arguments: impl IntoIterator<Item: AsRef<OsStr>>) -> Result<()> {
        let arguments = arguments.into_iter().map(|it| it.as_ref().to_owned());
        self.launch.arguments = arguments.collect();
        self.respawn()
    }

    fn signal(&self, signal: Signal) -> Result<()> {
        Ok(kill(Pid::from_raw(self.id().try_into()?), signal)?)
    }
}

impl Drop for Program {
    fn drop(&mut self) {
        self.kill();
        if std::thread::panicking() {
            eprintln!("--- {}\n{}", self.launch.name, self.log());
        }
    }
}
