//! NSD and ldns, from the Debian packages `nsd` and `ldnsutils`.

use std::collections::HashMap;
use std::fmt::Write;
use std::net::{Ipv4Addr, SocketAddr, TcpListener, UdpSocket};
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};
use std::{env, fs};

use anyhow::{Context, Result, bail, ensure};
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

use crate::Plan;

const START_LIMIT: Duration = Duration::from_secs(30);
/// Another process may take a free port before NSD binds it.
const START_ATTEMPTS: usize = 5;
const ROOT_SOA_QUERY: &[u8] = b"\0\x01\0\0\0\x01\0\0\0\0\0\0\0\0\x06\0\x01";

pub(crate) struct Nsd {
    pub(crate) address: SocketAddr,
    process: Child,
}

/// Writes and signs every zone, and returns the root's DS.
pub(crate) fn write_zones(plan: &Plan, folder: &Path) -> Result<String> {
    let mut digests = HashMap::<_, String>::new();
    for zone in &plan.zones {
        let (apex, mut text) = (zone.apex.to_ascii(), plan.text(zone));
        text.extend(
            plan.children(zone)
                .filter_map(|child| digests.remove(&child.apex)),
        );
        let file = format!("db.{apex}");
        fs::write(folder.join(&file), text)?;
        if let Some(signing) = &zone.signing {
            let key = run(
                folder,
                &format!("ldns-keygen -k -a {} -b 2048 {apex}", signing.algorithm),
            )?;
            let options = &signing.options;
            let sign = format!("ldns-signzone {options} -o {apex} -f signed {file} {key}");
            run(folder, &sign)?;
            fs::rename(folder.join("signed"), folder.join(&file))?;
            if signing.has_ds {
                digests.insert(
                    zone.apex.clone(),
                    fs::read_to_string(folder.join(format!("{key}.ds")))?,
                );
            }
        }
        run(folder, &format!("nsd-checkzone {apex} {file}"))?;
    }
    let of_root = digests.into_values().next();
    of_root.context("the root must be signed")
}

impl Nsd {
    pub(crate) fn start(plan: &Plan, server: &str, folder: &Path) -> Result<Self> {
        let file = folder.join(format!("{server}.conf"));
        for _ in 0..START_ATTEMPTS {
            let address = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?.local_addr()?;
            let text = configuration(address, folder) + &primary_zones(plan, server);
            let mut nsd = Self::spawn(address, &file, &text)?;
            if nsd.comes_up()? {
                return Ok(nsd);
            }
        }
        bail!(
            "NSD did not start: {}",
            fs::read_to_string(folder.join("nsd.log")).unwrap_or_default()
        )
    }

    /// Starts a secondary for `zone`, which logs each transfer.
    pub(crate) fn follow(
        address: SocketAddr,
        zone: &str,
        primaries: &[SocketAddr],
        folder: &Path,
    ) -> Result<Self> {
        let mut text = configuration(address, folder);
        text += "server:\n    verbosity: 2\n    xfrd-reload-timeout: 0\n";
        writeln!(text, "zone:\n    name: \"{zone}\"")?;
        for (ip, port) in primaries.iter().map(|it| (it.ip(), it.port())) {
            writeln!(text, "    request-xfr: {ip}@{port} NOKEY")?;
            writeln!(text, "    allow-notify: {ip} NOKEY")?;
        }
        let mut nsd = Self::spawn(address, &folder.join("secondary.conf"), &text)?;
        ensure!(nsd.comes_up()?, "NSD did not start");
        Ok(nsd)
    }

    fn spawn(address: SocketAddr, file: &Path, configuration: &str) -> Result<Self> {
        fs::write(file, configuration)?;
        let process = command("nsd")
            .arg("-d")
            .arg("-c")
            .arg(file)
            .stderr(Stdio::null())
            .spawn()
            .context("cannot run nsd; install it")?;
        Ok(Self { address, process })
    }

    fn comes_up(&mut self) -> Result<bool> {
        let socket = UdpSocket::bind((Ipv4Addr::LOCALHOST, 0))?;
        socket.set_read_timeout(Some(Duration::from_millis(20)))?;
        let started = Instant::now();
        while self.process.try_wait()?.is_none() && started.elapsed() < START_LIMIT {
            socket.send_to(ROOT_SOA_QUERY, self.address)?;
            if socket.recv(&mut [0; 512]).is_ok() {
                return Ok(true);
            }
        }
        Ok(false)
    }
}

impl Drop for Nsd {
    fn drop(&mut self) {
        // SIGKILL, which is all that `Child` can send, would orphan NSD's workers.
        if matches!(self.process.try_wait(), Ok(None)) {
            let _ = kill(
                Pid::from_raw(self.process.id().cast_signed()),
                Signal::SIGTERM,
            );
            let _ = self.process.wait();
        }
    }
}

fn configuration(address: SocketAddr, folder: &Path) -> String {
    let (ip, port, folder) = (address.ip(), address.port(), folder.display());
    format!(
        r#"server:
    ip-address: {ip}@{port}
    username: ""
    database: ""
    pidfile: ""
    zonelistfile: ""
    xfrdfile: ""
    xfrdir: "{folder}"
    zonesdir: "{folder}"
    logfile: "{folder}/nsd.log"
    rrl-ratelimit: 0
remote-control:
    control-enable: no
"#
    )
}

fn primary_zones(plan: &Plan, server: &str) -> String {
    let mut text = String::new();
    for zone in plan
        .zones
        .iter()
        .filter(|zone| zone.servers().contains(&server))
    {
        let apex = zone.apex.to_ascii();
        text += &format!("zone:\n    name: \"{apex}\"\n    zonefile: \"db.{apex}\"\n");
    }
    text
}

/// An ordinary user's PATH lacks the folder that NSD is in.
fn command(program: &str) -> Command {
    let mut command = Command::new(program);
    let path = env::var("PATH").unwrap_or_default();
    command.env("PATH", format!("{path}:/usr/sbin:/usr/local/sbin"));
    command
}

pub(crate) fn run(folder: &Path, line: &str) -> Result<String> {
    let mut words = line.split_whitespace();
    let program = words.next().unwrap_or_default();
    let output = command(program)
        .args(words)
        .current_dir(folder)
        .output()
        .with_context(|| format!("cannot run {program}; install nsd, ldnsutils and bind9-utils"))?;
    let complaint = String::from_utf8_lossy(&output.stderr);
    ensure!(output.status.success(), "{line}: {complaint}");
    Ok(String::from_utf8(output.stdout)?.trim().to_owned())
}
