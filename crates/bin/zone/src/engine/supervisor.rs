//! Keeps CometBFT running, and feeds it this member's statements and its clients' updates.

use std::cell::Cell;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use pdns_daemon::Daemon;
use rand_core::OsRng;
use tokio::net::UnixListener;
use tokio::sync::mpsc;
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;

use super::abci::Application;
use super::home::{ABCI_SOCKET, Checkpoint, Home};
use super::process::{Process, Program};
use super::rescue::checkpoint_beyond;
use super::rpc::Rpc;
use crate::member::{Identity, Signer};
use crate::replica::{Ledger, Replica, now};
use crate::update::Grant;

const POLL_INTERVAL: Duration = Duration::from_millis(100);
/// How long a statement may go unheard before it is sent again.
const RESEND_AFTER: Duration = Duration::from_secs(2);
/// How long a replica goes without a block before it asks whether the next has been pruned.
const RESCUE_AFTER: Duration = Duration::from_secs(5);
/// An idle group makes a block every 30 seconds.
const STALE_SECONDS: u32 = 100;
/// By then CometBFT dials a lost peer less and less often, and after a day never.
const RESTART_AFTER: Duration = Duration::from_secs(180);
/// A run that fails sooner counts toward giving up.
const HEALTHY_RUN: Duration = Duration::from_secs(60);
const MAX_FAILURES: u32 = 4;

pub(crate) struct Supervisor {
    pub(crate) replica: Arc<Replica>,
    pub(crate) home: Home,
    pub(crate) program: Program,
    pub(crate) identity: Identity,
    pub(crate) grants: Vec<Grant>,
    pub(crate) daemon: Daemon,
}

/// Why a run of CometBFT ended.
enum End {
    Stopped,
    Died(String),
    Stalled,
    Stranded(Checkpoint),
}

impl Supervisor {
    /// Runs until `stop`. It must be polled on the main thread.
    pub(crate) async fn run(
        &self,
        mut submitted: mpsc::Receiver<Vec<u8>>,
        stop: &CancellationToken,
    ) -> Result<()> {
        let (mut checkpoint, mut failures) = (None, 0);
        loop {
            let (started, is_ready) = (Instant::now(), Cell::new(false));
            let (mut process, socket) = self.start(checkpoint.take())?;
            let application = Application::new(Arc::clone(&self.replica), self.home.clone());
            let mut application = std::pin::pin!(application.serve(socket));
            let end = tokio::select! {
                () = stop.cancelled() => End::Stopped,
                Err(error) = &mut application => return Err(error),
                status = process.child.wait() => End::Died(format!("{}:\n{}", status?, process.last_words())),
                end = self.watch(&is_ready) => end,
                () = self.speak(&is_ready) => End::Stopped,
                () = self.forward(&mut submitted) => End::Stopped,
            };
            self.daemon.set_ready(false);
            tokio::select! {
                () = process.stop() => {}
                Err(error) = application => return Err(error),
            }
            match end {
                End::Stopped => return Ok(()),
                End::Stalled => {
                    tracing::warn!("no block for three minutes; see `pdns-zone status`")
                }
                End::Stranded(found) => {
                    tracing::warn!("the others have pruned the next block; fetching a snapshot");
                    self.home.begin_restore()?;
                    checkpoint = Some(found);
                }
                End::Died(cause) => {
                    let was_brief = started.elapsed() < HEALTHY_RUN;
                    failures = if was_brief { failures + 1 } else { 1 };
                    ensure!(
                        failures < MAX_FAILURES,
                        "CometBFT keeps ending, with {cause}"
                    );
                    tracing::warn!("CometBFT is started again; it ended with {cause}");
                    sleep(Duration::from_millis(500) * failures).await;
                }
            }
        }
    }

    fn start(&self, checkpoint: Option<Checkpoint>) -> Result<(Process, UnixListener)> {
        let (replica, home) = (&self.replica, &self.home);
        if home.is_restoring() {
            // Half a restore cannot be resumed. Without a checkpoint, the next run finds one.
            replica.folder.rewind()?;
            home.clear()?;
            if checkpoint.is_none() {
                home.end_restore()?;
            }
        }
        // The last run may have ended within a block, so CometBFT replays from a snapshot.
        let (machine, manifest) = replica.folder.latest()?;
        replica.change(|ledger| *ledger = Ledger::new(machine, manifest.root()));
        home.configure(replica, &self.identity, checkpoint.as_ref())?;
        let (path, _folder) = home.socket(ABCI_SOCKET)?;
        let socket = UnixListener::bind(path).context("cannot make a socket for CometBFT")?;
        Ok((self.program.start(home)?, socket))
    }

    /// Returns when no blocks come, and a restart may help.
    async fn watch(&self, is_ready: &Cell<bool>) -> End {
        let (mut height, mut last_block) = (self.replica.height.subscribe(), Instant::now());
        loop {
            if timeout(RESCUE_AFTER, height.changed()).await.is_ok() {
                last_block = Instant::now();
                continue;
            }
            if last_block.elapsed() > RESTART_AFTER {
                return End::Stalled;
            }
            if !is_ready.get()
                && !self.home.is_restoring()
                && let Ok(own) = Rpc::Own(&self.home).status().await
                && let Some(checkpoint) = checkpoint_beyond(&self.replica, own.height).await
            {
                return End::Stranded(checkpoint);
            }
        }
    }

    /// States what the latest block calls for, and says whether the replica is ready.
    async fn speak(&self, is_ready: &Cell<bool>) {
        let replica = &self.replica;
        loop {
            // CometBFT opens its socket once it has replayed its blocks.
            let status = Rpc::Own(&self.home).status().await;
            if status.is_ok() {
                replica.change(|ledger| ledger.is_recovered = true);
            }
            match status {
                Ok(status) if !status.is_catching_up => break,
                _ => sleep(POLL_INTERVAL).await,
            }
        }
        let mut signer = Signer::new(self.identity.clone(), replica.me, self.grants.clone());
        let (mut height, mut last) = (replica.height.subscribe(), None);
        loop {
            let (statement, is_unheard) = replica.read(|Ledger { machine, .. }| {
                let statement = signer.react(machine, now(), &mut OsRng);
                let is_current =
                    signer.is_enlisted() && now().saturating_sub(machine.time) <= STALE_SECONDS;
                is_ready.set(is_current && machine.zone.serial().is_some());
                (statement, signer.is_unheard(machine))
            });
            self.daemon.set_ready(is_ready.get());
            if let Some(statement) = statement {
                replica.submit(statement.clone()).await;
                last = Some((statement, Instant::now()));
            } else if let Some((statement, sent)) = &mut last
                && is_unheard
                && sent.elapsed() >= RESEND_AFTER
            {
                replica.submit(statement.clone()).await;
                *sent = Instant::now();
            }
            let _ = timeout(RESEND_AFTER, height.changed()).await;
        }
    }

    async fn forward(&self, submitted: &mut mpsc::Receiver<Vec<u8>>) {
        while let Some(transaction) = submitted.recv().await {
            if let Err(error) = Rpc::Own(&self.home).broadcast(&transaction).await {
                tracing::debug!("CometBFT did not take a transaction: {error:#}");
            }
        }
    }
}
