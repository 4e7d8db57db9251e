//! A tree, a PDNS resolver that holds no name, and the ways to start and ask the programs.

use std::ffi::OsStr;

use anyhow::{Result, ensure};
use pdns_testbed::{Certificate, Launch, Plan, Program, Tpm, Tree, Zone, binary};
use tempfile::TempDir;
use tokio::process::Command;

pub(crate) const HOST: &str = "host.example";

pub(crate) struct World {
    pub(crate) tree: Tree,
    pub(crate) certificate: Certificate,
    pub(crate) server: Program,
    folder: TempDir,
}

impl World {
    pub(crate) async fn start() -> Result<Self> {
        let tree = Plan::new()
            .zone(Zone::new("clinic.example.", "* A 192.0.2.1").signed())
            .zone(Zone::new(HOST, "@ A 127.0.0.1"))
            .serve()?;
        let certificate = Certificate::new(&[HOST])?;
        let launch = tree.launch("pdns-server", &certificate)?;
        let server = launch
            .args(["--cache-size=1MiB", "--threads=1"])
            .ready()
            .await?;
        Ok(Self {
            tree,
            certificate,
            server,
            folder: tempfile::tempdir()?,
        })
    }

    pub(crate) fn flags(&self) -> Vec<String> {
        [self.tree.flags(), self.certificate.flags()].concat()
    }

    pub(crate) fn launch(&self, program: &str, first: &[&str]) -> Result<Launch> {
        Ok(Program::launch(program)?.args(first).args(self.flags()))
    }

    pub(crate) async fn resolver(&self, tpm: &Tpm, flags: &[&str]) -> Result<Program> {
        self.launch("pdns-attested", &["resolver", &tpm.flag()])?
            .args(flags)
            .ready()
            .await
    }

    pub(crate) async fn proxy(&self, flags: &[&str]) -> Result<Program> {
        self.launch("pdns-proxy", flags)?
            .args(["--server", &self.server.url(HOST)])
            .ready()
            .await
    }

    /// A path in a folder that lasts.
    pub(crate) fn path(&self, name: &str) -> String {
        self.folder.path().join(name).display().to_string()
    }

    /// Keeps what `pdns-attested` prints in the file `name`, and gives its path.
    pub(crate) async fn save(&self, name: &str, arguments: &[&str]) -> Result<String> {
        let (succeeded, printed) = run(
            "pdns-attested",
            arguments
                .iter()
                .map(ToString::to_string)
                .chain(self.flags()),
        )
        .await?;
        ensure!(succeeded, "{arguments:?}: {printed}");
        // In one step, since a service may be reading it.
        std::fs::write(self.path("draft"), printed)?;
        std::fs::rename(self.path("draft"), self.path(name))?;
        Ok(self.path(name))
    }

    pub(crate) async fn policy(&self, name: &str, url: &str) -> Result<String> {
        self.save(name, &["inspect", url, "--policy"]).await
    }

    /// How often any name server was asked for this label since the last call.
    pub(crate) fn times_heard(&self, label: &str) -> usize {
        let heard = self.tree.memory().take_heard();
        heard
            .iter()
            .filter(|heard| heard.name.to_ascii().starts_with(label))
            .count()
    }
}

pub(crate) fn dot(resolver: &Program) -> String {
    resolver.url(HOST).replace("https", "tls")
}

/// Whether a program succeeded, and all that it printed.
pub(crate) async fn run(
    program: &str,
    arguments: impl IntoIterator<Item: AsRef<OsStr>>,
) -> Result<(bool, String)> {
    let output = Command::new(binary(program)?)
        .args(arguments)
        .output()
        .await?;
    Ok((
        output.status.success(),
        String::from_utf8([output.stdout, output.stderr].concat())?,
    ))
}

pub(crate) async fn control(proxy: &Program, arguments: &[&str]) -> Result<(bool, String)> {
    let state = format!("--state-dir={}", proxy.path("state").display());
    run("pdns-proxy", [arguments, &[&state]].concat()).await
}

/// The route by which a name in the clinic's zone got its address, if it did.
pub(crate) async fn look_up(proxy: &Program, label: &str) -> Result<Option<String>> {
    let (succeeded, printed) =
        control(proxy, &["query", &format!("{label}.clinic.example")]).await?;
    assert_eq!(
        succeeded,
        printed.contains("192.0.2.1") && printed.contains("validated"),
        "{printed}"
    );
    let route = printed
        .lines()
        .find_map(|line| line.strip_prefix("route    ")?.split(',').next());
    Ok(route.filter(|_| succeeded).map(str::to_owned))
}

pub(crate) async fn queries(resolver: &Program) -> Result<f64> {
    resolver.metric("pdns_attested_queries_total").await
}
