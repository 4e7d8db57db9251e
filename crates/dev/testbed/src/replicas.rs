//! A replicated zone on loopback: `pdns-zone` with CometBFT, `nsupdate`, and NSD as the secondary.

use std::fs;
use std::net::SocketAddr;
use std::path::PathBuf;
use std::process::{Command, Output};

use anyhow::{Context, Result, ensure};
use tempfile::TempDir;

use crate::nsd::{self, Nsd};
use crate::{Launch, Plan, Program, binary, free_address};

/// A group whose files are written, and whose replicas have not started.
pub struct Founding {
    launches: Vec<Launch>,
    replicas: Replicas,
}

/// A running group. Its folder holds `group.toml`, `first.zone`, the keys and `nsd.log`.
pub struct Replicas {
    /// In the group file's order.
    pub members: Vec<Program>,
    /// Where [`Self::start_secondary`] puts NSD.
    pub secondary: SocketAddr,
    /// The `.private` file of a key that may write the whole zone.
    pub admin_key: PathBuf,
    nsd: Option<Nsd>,
    folder: TempDir,
}

impl Founding {
    /// Adds to the group file: `settings` before its tables, or `tables` after them.
    pub fn amend(self, settings: &str, tables: &str) -> Result<Self> {
        let path = self.replicas.path("group.toml");
        fs::write(
            &path,
            [settings, &fs::read_to_string(&path)?, tables].join("\n"),
        )?;
        Ok(self)
    }

    /// Starts each member as [`Launch::under`] does.
    pub fn under(mut self, wrapper: &[&str]) -> Self {
        self.launches = Vec::from_iter(self.launches.into_iter().map(|it| it.under(wrapper)));
        self
    }

    /// The group, for its files and keys.
    pub fn replicas(&self) -> &Replicas {
        &self.replicas
    }

    /// Starts the replicas, which then make their key and sign the zone.
    pub fn spawn(mut self) -> Result<Replicas> {
        let members = self.launches.into_iter().map(Launch::spawn);
        self.replicas.members = members.collect::<Result<_>>()?;
        Ok(self.replicas)
    }

    /// Starts the replicas, and waits until the zone is signed.
    pub async fn ready(self) -> Result<Replicas> {
        let mut replicas = self.spawn()?;
        replicas.wait().await?;
        Ok(replicas)
    }
}

impl Replicas {
    /// The zone's name.
    pub const ZONE: &str = "corp.example.";
    /// The server of a [`Plan`] that the zone's NS record names.
    pub const SERVER: &str = "corp";

    /// Prepares `count` members. The zone has an SOA, an NS, and `records`.
    pub fn found(count: usize, records: &str) -> Result<Founding> {
        let mut replicas = Self {
            members: Vec::new(),
            secondary: free_address(),
            admin_key: PathBuf::new(),
            nsd: None,
            folder: TempDir::new()?,
        };
        replicas.admin_key = replicas.new_key("admin")?;
        let (zone, server, address) = (Self::ZONE, Self::SERVER, Plan::address(Self::SERVER));
        let head = format!(
            "$TTL 300\n@ SOA ns-{server} admin 1 3600 3600 604800 60\n@ NS ns-{server}\nns-{server} A {address}"
        );
        fs::write(replicas.path("first.zone"), format!("{head}\n{records}\n"))?;
        let key = replicas.admin_key.with_extension("key");
        let mut group = format!(
            "zone = \"{zone}\"\nzone-file = \"first.zone\"\n[[update-key]]\nfile = {key:?}\n"
        );

        let mut launches = Vec::new();
        for _ in 0..count {
            let dns = free_address();
            let launch = Program::launch("pdns-zone")?.listen(dns);
            let mut member = Command::new(binary("pdns-zone")?);
            member.args(["member", "--state-dir"]).arg(launch.state());
            for (flag, address) in [
                ("address", free_address()),
                ("rpc", free_address()),
                ("listen", dns),
            ] {
                member.arg(format!("--{flag}={address}"));
            }
            group += &text(member.output()?)?;
            let notify = format!("--notify={}", replicas.secondary);
            let launch = launch.args(["run", "--allow-transfer=127.0.0.1", &notify, "--group"]);
            launches.push(launch.args([replicas.path("group.toml")]));
        }
        fs::write(replicas.path("group.toml"), group)?;
        Ok(Founding { launches, replicas })
    }

    /// A path in its folder.
    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    /// Makes a key for SIG(0), and returns its `.private` file.
    pub fn new_key(&self, label: &str) -> Result<PathBuf> {
        let line = format!(
            "dnssec-keygen -q -T KEY -a ED25519 -n HOST {label}.{}",
            Self::ZONE
        );
        Ok(self.path(&(nsd::run(self.folder.path(), &line)? + ".private")))
    }

    /// Waits until every member is ready.
    pub async fn wait(&mut self) -> Result<()> {
        for member in &mut self.members {
            member.wait_for("/readyz").await?;
        }
        Ok(())
    }

    /// Starts NSD, which takes the zone from any member.
    pub fn start_secondary(&mut self) -> Result<()> {
        let primaries = Vec::from_iter(self.members.iter().map(Program::address));
        let nsd = Nsd::follow(self.secondary, Self::ZONE, &primaries, self.folder.path())?;
        self.nsd = Some(nsd);
        Ok(())
    }

    /// Sends `nsupdate`'s lines to a member, under the administrator's key.
    pub fn update(&self, member: usize, lines: &str) -> Result<()> {
        let flags = ["-v", "-k", &self.admin_key.to_string_lossy()];
        self.nsupdate(self.members[member].address(), &flags, lines)
    }

    /// Runs `nsupdate`. An error holds what it printed.
    pub fn nsupdate(&self, server: SocketAddr, flags: &[&str], lines: &str) -> Result<()> {
        let (script, ip, port) = (self.path("script"), server.ip(), server.port());
        fs::write(&script, format!("server {ip} {port}\n{lines}\nsend\n"))?;
        let output = Command::new("nsupdate").args(flags).arg(script).output();
        text(output.context("cannot run nsupdate; install bind9-dnsutils")?).map(drop)
    }

    /// Runs a subcommand with the group file and a member's state. An error holds what it printed.
    pub fn command(&self, member: usize, arguments: &[&str]) -> Result<String> {
        let mut command = Command::new(binary("pdns-zone")?);
        let group = self.path("group.toml");
        command.args(arguments).arg("--group").arg(group);
        let state = self.members[member].path("state");
        text(command.arg("--state-dir").arg(state).output()?)
    }
}

fn text(output: Output) -> Result<String> {
    let [out, errors] = [&output.stdout, &output.stderr].map(|it| String::from_utf8_lossy(it));
    ensure!(output.status.success(), "{out}{errors}");
    Ok(out.into())
}
