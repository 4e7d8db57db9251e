//! One network namespace, and the programs in it.

use std::fs::File;
use std::net::Ipv4Addr;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use nix::sched::{CloneFlags, setns};
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use tokio::runtime::{self, Runtime};

/// Runs a script, and returns what it printed.
pub(crate) fn shell(folder: &Path, script: &str) -> Result<String> {
    let output = Command::new("sh")
        .args(["-c", script])
        .current_dir(folder)
        .output()?;
    ensure!(
        output.status.success(),
        "`{script}` failed: {}",
        String::from_utf8_lossy(&output.stderr)
    );
    Ok(String::from_utf8_lossy(&output.stdout).trim().to_owned())
}

#[derive(Clone)]
pub(crate) struct Host {
    pub(crate) number: u8,
    folder: PathBuf,
}

impl Host {
    pub(crate) fn new(number: u8, folder: PathBuf) -> Self {
        Self { number, folder }
    }

    pub(crate) fn namespace(&self) -> String {
        format!("host{}", self.number)
    }

    pub(crate) fn address(&self) -> Ipv4Addr {
        Ipv4Addr::new(198, 18, self.number, 1)
    }

    /// Runs a command here, and returns what it printed.
    pub(crate) fn run(&self, command: &str) -> Result<String> {
        shell(
            &self.folder,
            &format!("ip netns exec {} {command}", self.namespace()),
        )
    }

    /// Starts a program here. It yields to the router, whose delays a busy core would stretch.
    pub(crate) fn start(&self, command: &str) -> Result<Program> {
        let log = self.folder.join(format!("{}.log", self.namespace()));
        let file = File::options().create(true).append(true).open(&log)?;
        let script = format!(
            "exec nice -n 15 ip netns exec {} {command}",
            self.namespace()
        );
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

    /// Runs `probe` here until it succeeds.
    pub(crate) fn wait_for(&self, probe: &str, program: &mut Program) -> Result<()> {
        let deadline = Instant::now() + Duration::from_secs(900);
        while let Err(error) = self.run(probe) {
            ensure!(
                program.child.try_wait()?.is_none(),
                "a program ended: {}",
                program.log()?
            );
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
        let runtime = self.runtime()?;
        runtime.block_on(runtime.spawn(work))?
    }

    /// A runtime whose tasks' sockets belong to this host.
    pub(crate) fn runtime(&self) -> Result<Runtime> {
        let namespace = File::open(format!("/run/netns/{}", self.namespace()))?;
        let enter =
            move || setns(&namespace, CloneFlags::CLONE_NEWNET).expect("we made the namespace");
        Ok(runtime::Builder::new_multi_thread()
            .worker_threads(1)
            .on_thread_start(enter)
            .enable_all()
            .build()?)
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
