//! Follows a page's steps as a reader would, in a real shell.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use futures_util::future::try_join_all;
use pdns_testbed::{Tpm, binary, eventually, free_address};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

use crate::help::{is_server, subcommand};
use crate::page::{Block, Page};
use crate::shell::{Call, Pipeline, pipelines};
use crate::stage::Stage;
use crate::zone;

/// The only other programs that a step may run, since the stage can contain no more.
const TOOLS: [&str; 6] = ["cat", "dig", "dnssec-keygen", "echo", "nsupdate", "printf"];
/// These change the machine, or reach beyond it.
const NEVER_RUN: [&str; 5] = ["--cluster", "--system", "--undo", "crawl", "portal"];
/// A reader is slower than this test, so a command that only looks may be repeated for so long.
const PATIENCE: Duration = Duration::from_secs(30);

/// For a page that takes a resolver and its link for granted.
const RESOLVER: [&str; 2] = [
    "pdns-server --listen 0.0.0.0:443 --name pir.example --tls-cert pir.pem --tls-key pir.key --names pir.txt --cache-size 1MiB",
    "pdns-server invite > link.txt",
];

struct Server {
    child: Child,
    admin: SocketAddr,
    log: PathBuf,
}

impl Server {
    /// The whole response of its admin endpoint.
    async fn get(&self, path: &str) -> Result<String> {
        let (mut stream, mut reply) = (TcpStream::connect(self.admin).await?, String::new());
        let request = format!("GET {path} HTTP/1.0\r\n\r\n");
        stream.write_all(request.as_bytes()).await?;
        stream.read_to_string(&mut reply).await?;
        Ok(reply)
    }

    async fn is_ready(&self) -> Result<bool> {
        Ok(self.get("/readyz").await?.split(' ').nth(1) == Some("200"))
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

pub(crate) struct Walk {
    /// By program, subcommand and state folder. A reader who starts one again has stopped the first.
    servers: BTreeMap<[String; 3], Server>,
    pub(crate) stage: Stage,
}

impl Walk {
    pub(crate) fn new() -> Result<Self> {
        Ok(Self {
            servers: BTreeMap::new(),
            stage: Stage::new()?,
        })
    }

    /// Writes a block to the file that it names.
    pub(crate) fn write(&mut self, block: &Block) -> Result<()> {
        let (path, appends) = block.file().context("it names no file")?;
        let mut text = match block.language.as_str() {
            "toml" => self.stage.toml(&block.text)?,
            _ => block.text.clone(),
        };
        if appends {
            text.insert_str(0, &fs::read_to_string(self.stage.path(path))?);
        }
        self.stage.write(path, text)
    }

    /// Runs a command and returns what it printed, or starts a server and does not wait for it.
    pub(crate) async fn run(&mut self, pipeline: &Pipeline) -> Result<String> {
        let last = pipeline.calls.last().context("the command is empty")?;
        println!("run: {last}");
        let subcommand = match last.is_ours() {
            true => Some(subcommand(last)?),
            false => None,
        };
        match subcommand.as_deref() {
            Some(role) if is_server(role) && !last.has("--check-config") => {
                ensure!(pipeline.calls.len() == 1, "a server takes no input");
                self.start(last.clone(), role).map(|()| String::new())
            }
            Some("query" | "status") => {
                let start = Instant::now();
                loop {
                    match self.finish(pipeline).await {
                        Err(_) if start.elapsed() < PATIENCE => {}
                        result => return result,
                    }
                    tokio::time::sleep(Duration::from_millis(200)).await;
                }
            }
            _ => self.finish(pipeline).await,
        }
    }

    /// Waits until every server is ready.
    pub(crate) async fn settle(&mut self) -> Result<()> {
        for server in self.servers.values_mut() {
            let is_ready = eventually("it is ready", async || match server.child.try_wait() {
                Ok(None) => server.is_ready().await.ok().filter(|&is_ready| is_ready),
                _ => Some(false),
            });
            if !matches!(is_ready.await, Ok(true)) {
                bail!(
                    "a server is not ready:\n{}",
                    fs::read_to_string(&server.log)?
                );
            }
        }
        Ok(())
    }

    /// The program of each running server, and its `/metrics`.
    pub(crate) async fn metrics(&self) -> Result<Vec<(String, String)>> {
        let mut all = Vec::new();
        for ([program, ..], server) in &self.servers {
            all.push((program.clone(), server.get("/metrics").await?));
        }
        Ok(all)
    }

    fn start(&mut self, mut call: Call, role: &str) -> Result<()> {
        if !self.stage.sets(&call, "listen") {
            call.supply("--listen", free_address());
        }
        call.supply("--admin", free_address());
        let admin = self
            .stage
            .address(call.value("--admin").unwrap_or_default());
        let state = call.value("--state-dir").unwrap_or_default();
        let key = [&call.program, role, state].map(String::from);
        self.servers.remove(&key);

        let log = self.stage.path(&format!("{}.log", admin.port()));
        let line = format!("exec {}", self.line(&call)?);
        let mut shell = self.shell(&line);
        let child = shell.stdout(Stdio::null()).stderr(File::create(&log)?);
        let child = child.spawn()?;
        self.servers.insert(key, Server { child, admin, log });
        Ok(())
    }

    async fn finish(&mut self, pipeline: &Pipeline) -> Result<String> {
        let calls = pipeline.calls.iter().map(|call| self.line(call));
        let line = calls.collect::<Result<Vec<_>>>()?.join(" | ");
        let input = self.stage.fill_in(&pipeline.input);
        let updates = pipeline.calls.iter().any(|call| call.program == "nsupdate");
        ensure!(
            !updates || input.starts_with("server 127.0.0.1 "),
            "nsupdate must first name a server of the stage"
        );
        self.stage.write("input", input)?;
        let mut shell = tokio::process::Command::from(self.shell(&line));
        shell.stdin(File::open(self.stage.path("input"))?);
        let output = shell.kill_on_drop(true).output().await?;
        let [out, errors] = [output.stdout, output.stderr].map(String::from_utf8);
        let (out, errors) = (out?, errors?);
        ensure!(output.status.success(), "`{line}` failed:\n{out}{errors}");

        // dig succeeds whatever the reply says.
        let asks = pipeline.calls.last().filter(|call| call.program == "dig");
        let asks = asks.is_some_and(|call| !call.has("+short")) && pipeline.output.is_empty();
        let implied = asks.then_some("…status: NOERROR…");
        let mut printed = out.lines();
        let shown = pipeline.output.iter().map(String::as_str).chain(implied);
        for pattern in shown.filter(|line| *line != "…") {
            let is_printed = printed.any(|line| fits(line, pattern));
            ensure!(is_printed, "`{line}` did not print `{pattern}`:\n{out}");
        }
        Ok(out)
    }

    fn line(&mut self, written: &Call) -> Result<String> {
        let is_contained = (written.is_ours() || TOOLS.contains(&written.program.as_str()))
            && !NEVER_RUN.iter().any(|word| written.has(word));
        ensure!(is_contained, "`{written}` must not be in a `run` block");
        let mut call = self.stage.call(written)?;
        if call.is_ours() {
            call.program = format!("'{}'", binary(&call.program)?.display());
        }
        Ok(call.to_string())
    }

    fn shell(&self, line: &str) -> Command {
        let mut shell = Command::new("bash");
        shell.args(["-o", "pipefail", "-c", line]);
        shell.current_dir(self.stage.folder()).stdin(Stdio::null());
        shell
    }

    async fn take(&mut self, block: &Block) -> Result<()> {
        if block.file().is_some() {
            return self.write(block);
        }
        for pipeline in pipelines(block)? {
            self.run(&pipeline).await?;
            self.settle().await?;
        }
        if block.has("sighup") {
            for server in self.servers.values() {
                let line = format!("kill -HUP {}", server.child.id());
                ensure!(self.shell(&line).status()?.success(), "a server has ended");
            }
        }
        Ok(())
    }
}

/// In `pattern`, `…` stands for any text.
fn fits(line: &str, pattern: &str) -> bool {
    let Some((start, rest)) = pattern.split_once('…') else {
        return line == pattern;
    };
    let ends =
        |line: &str| (0..=line.len()).any(|at| line.get(at..).is_some_and(|it| fits(it, rest)));
    line.strip_prefix(start).is_some_and(ends)
}

/// The blocks to follow, in order.
pub(crate) fn steps(page: &Page) -> Result<Vec<&Block>> {
    let mut steps = Vec::from_iter(page.blocks.iter().filter(|block| block.is_step()));
    steps.sort_by_key(|block| !block.has("first"));
    for (index, step) in steps.iter().enumerate() {
        if let Some((path, _)) = step.file().filter(|_| step.language == "toml") {
            let reads = |later: &&Block| later.is_shell() && later.text.contains(path);
            let is_read = steps[index..].iter().any(reads);
            ensure!(is_read, "{}: no `run` block uses {path}", step.place);
        }
    }
    Ok(steps)
}

/// Takes a page's steps, and leaves its servers running.
pub(crate) async fn follow(page: &Page) -> Result<Walk> {
    let (steps, mut walk) = (steps(page)?, Walk::new()?);
    let mentions = |text| steps.iter().any(|block| block.text.contains(text));
    if mentions("tpm:") {
        walk.stage.tpm = Some(Tpm::start().await?);
    }
    if mentions("pdns-proxy") {
        walk.stage.start_relays()?;
    }
    if !steps.is_empty() && !mentions("pdns-server --") {
        for line in RESOLVER {
            walk.run(&Pipeline::parse(line)?).await?;
            walk.settle().await?;
        }
    }
    for block in steps {
        walk.take(block).await.context(block.place.clone())?;
    }
    Ok(walk)
}

#[tokio::test(flavor = "multi_thread")]
async fn the_steps_of_every_page_work_as_written() -> Result<()> {
    let mut pages = Page::all()?;
    pages.retain(|page| page.path != Path::new(zone::GUIDE));
    let walks = pages.iter().map(async |page| follow(page).await.map(drop));
    try_join_all(walks).await.map(drop)
}

#[tokio::test(flavor = "multi_thread")]
async fn a_step_that_fails_prints_something_else_or_would_leave_the_stage_is_found() -> Result<()> {
    for (text, complaint) in [
        ("$ cat absent", "failed"),
        ("$ echo route iterative\nroute pir…", "did not print"),
        ("$ pdns-proxy --on-miss odoh", "not ready"),
        ("$ date", "must not be"),
        ("$ pdns-proxy setup --undo --dry-run", "must not be"),
    ] {
        let page = Page::parse("new.md", &format!("```console run\n{text}\n```"))?;
        let error = Walk::new()?.take(&page.blocks[0]).await.expect_err(text);
        assert!(error.to_string().contains(complaint), "{error}");
    }
    Ok(())
}
