//! Finds Chromium, starts it with an empty profile, and leaves nothing of it behind.

use std::ffi::OsString;
use std::fs::{self, File};
use std::io::{ErrorKind, Read};
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command};
use std::time::Duration;

use anyhow::{Context, Result};
use nix::sys::signal::{Signal, killpg};
use nix::unistd::{Pid, geteuid};
use tempfile::TempDir;

use crate::devtools::DevTools;

const PROGRAMS: [&str; 5] = [
    "chromium",
    "chromium-browser",
    "google-chrome",
    "google-chrome-stable",
    "chrome",
];

const FLAGS: [&str; 14] = [
    "--headless",
    // Unlike a port, a pipe is closed to other users, and the browser ends when we do.
    "--remote-debugging-pipe",
    "--no-first-run",
    "--mute-audio",
    "--disable-gpu",
    "--disable-sync",
    "--disable-extensions",
    "--disable-component-update",
    "--disable-background-networking",
    "--disable-component-extensions-with-background-pages",
    "--disable-auto-reload",
    "--password-store=basic",
    "--window-size=1920,1080",
    // Nobody scrolls, so what waits for that must come at once.
    "--blink-settings=lazyLoadEnabled=false",
];

/// Chromium wants its pipe at descriptors 3 and 4, where `Command` cannot put it without `unsafe`.
/// The program and its arguments are the shell's parameters, and never its code.
const MOVE_PIPE: &str = r#"exec "$0" "$@" 3<&0 4<&0 </dev/null >&2"#;

const LOG: &str = "log";
const MAX_LOG_BYTES: u64 = 1 << 16;
/// Killed processes may still finish a write, so a profile gets a second to stay removed.
const REMOVALS: u32 = 20;
const REMOVAL_INTERVAL: Duration = Duration::from_millis(50);

/// The program to run.
pub struct Browser(PathBuf);

/// A browser that runs. Dropping it kills all its processes and removes its profile.
pub struct Running {
    leader: Child,
    folder: TempDir,
}

impl Browser {
    /// The `chosen` program, or else the first of the usual ones. A bare name is sought on PATH.
    pub fn find(chosen: Option<&Path>) -> Result<Self> {
        let path = std::env::var_os("PATH").unwrap_or_default();
        let on_path = |name: &Path| {
            let mut files = std::env::split_paths(&path).map(|folder| folder.join(name));
            files.find(|file| file.is_file())
        };
        let program = match chosen {
            Some(file) if file.is_file() => file.to_owned(),
            Some(name) => on_path(name).with_context(|| {
                let name = name.display();
                format!("there is no program {name} (--browser); give the path of Chromium")
            })?,
            None => PROGRAMS.iter().find_map(|name| on_path(name.as_ref())).context(
                "there is no Chromium on PATH; install it (`apt install chromium`), or give --browser",
            )?,
        };
        Ok(Self(std::path::absolute(program)?))
    }

    pub(crate) fn path(&self) -> &Path {
        &self.0
    }

    /// Chromium refuses to run as root with its sandbox.
    pub(crate) fn has_sandbox() -> bool {
        !geteuid().is_root()
    }

    /// Starts it on an empty page, with `more_flags` beside the usual ones.
    pub fn start(&self, more_flags: &[&str]) -> Result<(Running, DevTools)> {
        let folder = TempDir::with_prefix("pdns-crawl-")
            .context("cannot make a profile for the browser; check TMPDIR")?;
        let mut profile = OsString::from("--user-data-dir=");
        profile.push(folder.path().join("profile"));
        let (ours, theirs) = UnixStream::pair()?;
        let devtools = DevTools::new(ours)?;
        let leader = Command::new("/bin/sh")
            .args(["-c", MOVE_PIPE])
            .arg(&self.0)
            .args(FLAGS.iter().chain(more_flags))
            .args((!Self::has_sandbox()).then_some("--no-sandbox"))
            .arg(profile)
            .arg("about:blank")
            // Its sockets, caches and crash reports lie outside the profile.
            .envs(["TMPDIR", "XDG_CACHE_HOME", "XDG_CONFIG_HOME"].map(|key| (key, folder.path())))
            .stdin(OwnedFd::from(theirs))
            .stderr(File::create(folder.path().join(LOG))?)
            .process_group(0)
            .spawn()
            .with_context(|| format!("cannot start {}", self.0.display()))?;
        Ok((Running { leader, folder }, devtools))
    }
}

impl Running {
    /// The last lines that it printed, which say why it did not start.
    pub(crate) fn last_words(&self) -> String {
        let mut log = Vec::new();
        let _ = File::open(self.folder.path().join(LOG))
            .and_then(|file| file.take(MAX_LOG_BYTES).read_to_end(&mut log));
        let log = String::from_utf8_lossy(&log);
        let lines = Vec::from_iter(log.lines());
        lines[lines.len().saturating_sub(3)..].join(" ")
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        // Until the leader is waited for, no other group can have its id.
        let _ = killpg(Pid::from_raw(self.leader.id() as i32), Signal::SIGKILL);
        let _ = self.leader.wait();
        for _ in 0..REMOVALS {
            match fs::remove_dir_all(self.folder.path()) {
                Err(error) if error.kind() == ErrorKind::NotFound => return,
                _ => std::thread::sleep(REMOVAL_INTERVAL),
            }
        }
        tracing::warn!("cannot remove {}", self.folder.path().display());
    }
}
