//! Takes a changed configuration, and changed files, while the proxy runs.

use std::collections::BTreeSet;
use std::sync::Arc;

use anyhow::{Context, Result, anyhow, ensure};
use parking_lot::Mutex;
use tokio::task::block_in_place;
use toml::Table;

use super::args::Args;
use super::settings;
use crate::front::{Clients, Downloads, Front};
use crate::miss::Relays;
use crate::observe::Event;

/// The keys that need no restart.
const RELOADABLE: [&str; 9] = [
    "hosts",
    "block",
    "allow",
    "device",
    "forward",
    "rebinding",
    "query-log",
    "allow-client",
    "deny-client",
];

pub(super) struct Reloader {
    front: Arc<Front>,
    downloads: Arc<Downloads>,
    /// The settings at the start, if they can be read again.
    started_with: Option<Table>,
    /// The last ones that could be read.
    args: Mutex<Args>,
}

impl Reloader {
    pub(super) fn new(args: &Args, front: Arc<Front>, downloads: Arc<Downloads>) -> Self {
        // A pipe would be empty the second time.
        let file = args.flags.config.as_ref().filter(|it| it.is_file());
        Self {
            front,
            downloads,
            started_with: file.and_then(|_| pdns_daemon::given::<Args>().ok()),
            args: args.clone().into(),
        }
    }

    /// Takes all that it can. The error names what it could not.
    pub(super) async fn run(&self) -> Result<()> {
        let trouble = self.read_files();
        self.downloads.round(true).await;
        let mut troubles = self.front.resolver.rules.current().troubles();
        troubles.extend(trouble);
        ensure!(troubles.is_empty(), "{}", troubles.join("; "));
        Ok(())
    }

    /// [`Self::run`] for a signal, which waits for no download. Troubles go to the log.
    pub(super) fn run_in_background(&self) {
        self.read_files();
        self.downloads.request();
    }

    /// Returns what is wrong with the configuration.
    fn read_files(&self) -> Option<String> {
        self.front
            .resolver
            .miss()
            .relays()
            .into_iter()
            .for_each(Relays::refresh);
        let trouble = block_in_place(|| {
            let mut args = self.args.lock();
            let configured = self.read_configuration(&mut args);
            self.apply(&args).and(configured).err()
        });
        let trouble = trouble.map(|error| format!("{error:#}"));
        if trouble.is_none() {
            tracing::info!("the configuration, hosts files and lists are reloaded");
        }
        (self.front.resolver.observer).note(Event::Configuration(trouble.clone()));
        trouble
    }

    fn read_configuration(&self, args: &mut Args) -> Result<()> {
        let Some(earlier) = &self.started_with else {
            return Ok(());
        };
        *args = pdns_daemon::try_parse_from(std::env::args_os()).map_err(|error| {
            let text = error.to_string();
            let cause = text
                .trim_start_matches("error: ")
                .lines()
                .next()
                .unwrap_or_default();
            anyhow!("the old configuration stays in force: {cause}")
        })?;
        let now = pdns_daemon::given::<Args>()?;
        let keys = BTreeSet::from_iter(earlier.keys().chain(now.keys()).map(String::as_str));
        let mut changed = Vec::from_iter(keys);
        changed.retain(|&key| !RELOADABLE.contains(&key) && earlier.get(key) != now.get(key));
        ensure!(
            changed.is_empty(),
            "a change to {} needs a restart; restart the proxy, or undo the change",
            changed.join(", ")
        );
        Ok(())
    }

    fn apply(&self, args: &Args) -> Result<()> {
        let clients = Clients::new(&args.allow_client, &args.deny_client);
        self.front.clients.store(clients.into());
        self.front
            .resolver
            .observer
            .log
            .set_capacity(args.query_log);
        let loaded = self
            .front
            .change_rules(|it| it.rules.load(settings::rules(args)));
        loaded.context("the old hosts files and lists stay in force")
    }
}
