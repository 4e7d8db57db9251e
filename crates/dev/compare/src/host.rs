//! One network namespace, and the programs in it.

use std::fs::File;
use std::net::Ipv4Addr;
use std::panic::resume_unwind;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use hickory_proto::op::Message;
use nix::sched::{CloneFlags, setns};
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use tokio::net::UdpSocket;
use tokio::runtime::{self, Runtime};

/// Runs a script, and returns what it printed.
pub(crate) fn shell(folder: &Path, script: &str) -> Result<String> {
    let output = Command::new("sh")
        .args(["-c", script])
        .current_dir(folder)
        .output()?;
    let complaint = String::from_utf8_lossy(&output.stderr);
    ensure!(output.status.success(), "`{script}` failed: {complaint}");
    Ok(String::from_utf8_lossy(&output.stdout).trim().to_owned())
}

/// Does `work` for each item, each on a thread of its own.
pub(crate) fn at_once<T: Send, U: Send>(
    items: impl IntoIterator<Item = T>,
    work: impl Fn(T) -> Result<U> + Sync,
) -> Result<Vec<U>> {
    std::thread::scope(|scope| {
        let threads = Vec::from_iter(items.into_iter().map(|it| scope.spawn(|| work(it))));
        let ends = threads.into_iter().map(|it| it.join());
        ends.map(|it| it.unwrap_or_else(|panic| resume_unwind(panic)))
            .collect()
    })
}

pub(crate) fn namespace(host: u8) -> String {
    format!("host{host}")
}

/// Its tasks end with its last clone.
#[derive(Clone)]
pub(crate) struct Host {
    pub(crate) number: u8,
    folder: PathBuf,
    /// Its tasks' sockets belong to this host.
    pub(crate) runtime: Arc<Runtime>,
}

impl Host {
    /// Makes the namespace, which is empty.
    pub(crate) fn new(number: u8, folder: PathBuf) -> Result<Self> {
        shell(&folder, &format!("ip netns add {}", namespace(number)))?;
        let file = File::open(format!("/run/netns/{}", namespace(number)))?;
        let enter = move || setns(&file, CloneFlags::CLONE_NEWNET).expect("we made the namespace");
        let mut runtime = runtime::Builder::new_multi_thread();
        let runtime = runtime.worker_threads(1).on_thread_start(enter);
        Ok(Self {
            number,
            folder,
            runtime: runtime.enable_all().build()?.into(),
        })
    }

    pub(crate) fn address(&self) -> Ipv4Addr {
        Ipv4Addr::new(198, 18, self.number, 1)
    }

    /// Runs a command here, and returns what it printed.
    pub(crate) fn run(&self, command: &str) -> Result<String> {
        let name = namespace(self.number);
        shell(&self.folder, &format!("ip netns exec {name} {command}"))
    }

    /// Starts a program here. It yields to the router, whose delays a busy core would stretch.
    pub(crate) fn start(&self, command: &str) -> Result<Program> {
        let name = namespace(self.number);
        let log = self.folder.join(format!("{name}.log"));
        let file = File::options().create(true).append(true).open(&log)?;
        let script = format!("exec nice -n 15 ip netns exec {name} {command}");
        let mut shell = Command::new("sh");
        shell
            .args(["-c", &script])
            .current_dir(&self.folder)
            .stdin(Stdio::null());
        Ok(Program {
            child: shell.stdout(file.try_clone()?).stderr(file).spawn()?,
            log,
        })
    }

    /// [`Self::start`], and waits until it answers.
    pub(crate) fn start_name_server(&self, command: &str) -> Result<Program> {
        let mut program = self.start(command)?;
        let probe = format!("dig +time=1 +tries=1 @{} . SOA", self.address());
        self.wait_for(&probe, &mut program).map(|()| program)
    }

    /// Runs `probe` here until it succeeds.
    pub(crate) fn wait_for(&self, probe: &str, program: &mut Program) -> Result<()> {
        let deadline = Instant::now() + Duration::from_secs(900);
        while let Err(error) = self.run(probe) {
            let is_running = program.child.try_wait()?.is_none();
            ensure!(is_running, "a program ended: {}", program.log()?);
            ensure!(
                Instant::now() < deadline,
                "a program did not get ready: {error}"
            );
            std::thread::sleep(Duration::from_millis(200));
        }
        Ok(())
    }

    /// Runs `work` with this host's sockets.
    pub(crate) fn block_on<T: Send + 'static>(
        &self,
        work: impl Future<Output = Result<T>> + Send + 'static,
    ) -> Result<T> {
        self.runtime.block_on(self.runtime.spawn(work))?
    }

    /// Serves DNS over UDP. A question that fails goes unanswered.
    pub(crate) fn serve<F: Future<Output = Result<Message>> + Send + 'static>(
        &self,
        address: Ipv4Addr,
        respond: impl Fn(Message) -> F + Send + 'static,
    ) -> Result<()> {
        let socket = self.block_on(async move { Ok(UdpSocket::bind((address, 53)).await?) })?;
        let (socket, mut buffer) = (Arc::new(socket), [0; 1500]);
        self.runtime.spawn(async move {
            while let Ok((length, asker)) = socket.recv_from(&mut buffer).await {
                let reply = Message::from_vec(&buffer[..length]).map(&respond);
                let socket = Arc::clone(&socket);
                tokio::spawn(async move {
                    anyhow::Ok(socket.send_to(&reply?.await?.to_vec()?, asker).await?)
                });
            }
        });
        Ok(())
    }
}

/// A running program, which is ended when this is dropped.
pub(crate) struct Program {
    child: Child,
    log: PathBuf,
}

impl Program {
    /// What the programs of its host have printed.
    pub(crate) fn log(&self) -> Result<String> {
        Ok(String::from_utf8_lossy(&std::fs::read(&self.log)?).into_owned())
    }

    pub(crate) fn resident_mib(&self) -> Result<f64> {
        let status = std::fs::read_to_string(format!("/proc/{}/status", self.child.id()))?;
        Ok(number_after(&status, "VmRSS:")? / 1024.0)
    }
}

impl Drop for Program {
    fn drop(&mut self) {
        // Not SIGKILL: NSD must take its own children with it.
        if matches!(self.child.try_wait(), Ok(None)) {
            let _ = kill(Pid::from_raw(self.child.id() as i32), Signal::SIGTERM);
            let _ = self.child.wait();
        }
    }
}

/// The number that follows `label` in a program's output.
pub(crate) fn number_after(text: &str, label: &str) -> Result<f64> {
    let word = text
        .split_once(label)
        .and_then(|(_, rest)| rest.split_whitespace().next());
    Ok(word
        .with_context(|| format!("no {label:?} in {text:?}"))?
        .parse()?)
}
