//! The running proxy's side of the control socket, and of SIGHUP.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use parking_lot::Mutex;
use pdns_dns::text::parse_name;
use serde_json::{Value, json};
use tokio::task::block_in_place;
use tokio::time::timeout;

use super::args::Args;
use super::control::{NOT_UNDERSTOOD, Request};
use super::reload::Configuration;
use super::report::Lookup;
use super::{examine, household, log, settings};
use crate::dashboard::{Away, Door};
use crate::front::Front;
use crate::observe::{Event, Observer};
use crate::resolver::Resolver;
use crate::roster::Roster;
use crate::rules::{Account, Change, Edit, Rules, Standing};
use crate::secret::Secret;
use crate::upkeep::Upkeep;

/// Within the control socket's deadline.
const RELOAD_PATIENCE: Duration = Duration::from_secs(35);

pub(super) struct Running {
    /// As at the start.
    pub(super) args: Args,
    pub(super) configuration: Mutex<Configuration>,
    pub(super) door: Option<Arc<Door>>,
    pub(super) away: Option<Arc<Away>>,
    pub(super) upkeep: Arc<Upkeep>,
    pub(super) front: Arc<Front>,
    pub(super) resolver: Arc<Resolver>,
    pub(super) rules: Arc<Rules>,
    pub(super) observer: Arc<Observer>,
}

impl Running {
    pub(super) async fn reply(self: Arc<Self>, request: String) -> String {
        let reply = self.perform(&request).await;
        json!(reply.map_err(|error| format!("{error:#}"))).to_string()
    }

    /// A reload that waits for no download. Troubles go to the log.
    pub(super) fn hang_up(&self) {
        self.read_files();
        self.upkeep.request_download();
    }

    async fn perform(self: Arc<Self>, request: &str) -> Result<Value> {
        let (upkeep, rules) = (&self.upkeep, || self.rules.current());
        let request = serde_json::from_str(request).context(NOT_UNDERSTOOD)?;
        Ok(match request {
            Request::Status => json!(upkeep.status()),
            Request::Examine => json!(examine::running(&self.args, &self.resolver).await),
            Request::OwnRules(role, None) => json!(rules().house().names(role)),
            Request::OwnRules(role, Some(device)) => {
                json!(rules().find_device(&device)?.own.share.names(role))
            }
            Request::Devices => {
                household::describe_devices(&Roster::new(&rules(), &self.observer))?.into()
            }
            Request::Away { name, new } => self.away_address(name, new)?.into(),
            Request::Log(first, filter) => {
                json!(log::page(self.observer.log(), &rules(), first, filter)?)
            }
            Request::Query { name, kind, from } => {
                json!(Lookup::make(&self.resolver, from, &parse_name(&name)?, kind.into()).await)
            }
            Request::Dashboard { new_token } => {
                let lack = "the dashboard is off; add `dashboard = \"127.0.0.1:8053\"` to the configuration, and restart the proxy";
                let door = self.door.as_ref().context(lack)?;
                if new_token {
                    door.renew_token()?;
                }
                json!((door.url(), door.advice()))
            }
            Request::Flush { name } => {
                let name = name.as_deref().map(parse_name).transpose()?;
                self.front.forget(name.as_ref());
                Value::Null
            }
            Request::Forward(change) => upkeep.forward(change).map(|()| Value::Null)?,
            Request::Change(change) => json!(self.change(change).await?),
            Request::BeginPortal { resolver, duration } => {
                upkeep.begin_portal(resolver, duration)?;
                Value::Null
            }
            Request::EndPortal => {
                upkeep.end_portal(true);
                Value::Null
            }
            Request::Reload => {
                let reload = timeout(RELOAD_PATIENCE, tokio::spawn(self.clone().reload())).await;
                let slow =
                    "a download is slow, and goes on; `pdns-proxy status` will show how it ended";
                reload.ok().context(slow)???;
                Value::Null
            }
        })
    }

    /// It waits for a list that the change has brought.
    async fn change(&self, change: Change) -> Result<Account> {
        let (receipt, upkeep) = (self.upkeep.change(change)?, self.upkeep.clone());
        let account = || receipt.account(&self.rules.current());
        if account().standing == Standing::Downloading {
            let download = tokio::spawn(async move { upkeep.download(false).await });
            let _ = timeout(RELOAD_PATIENCE, download).await;
        }
        Ok(account())
    }

    fn away_address(&self, device: String, is_new: bool) -> Result<String> {
        let away = self.away.as_ref().context(Away::IS_OFF)?;
        let kept = self.rules.current().find_device(&device)?.own.secret;
        if let Some(secret) = kept.filter(|_| !is_new) {
            return Ok(away.url(secret));
        }
        let new = Secret::random()?;
        let secret = Some(new);
        (self.upkeep).change(Change::Edit(Edit::SetAway { device, secret }))?;
        Ok(away.url(new))
    }

    /// Takes all that it can. The error names what it could not.
    async fn reload(self: Arc<Self>) -> Result<()> {
        let trouble = self.read_files();
        self.upkeep.download(true).await;
        let mut troubles = self.rules.current().troubles();
        troubles.extend(trouble);
        ensure!(troubles.is_empty(), "{}", troubles.join("; "));
        Ok(())
    }

    /// Returns what is wrong with the configuration.
    fn read_files(&self) -> Option<String> {
        let trouble = block_in_place(|| {
            let mut configuration = self.configuration.lock();
            let (configured, args) = (configuration.read_again(), &configuration.args);
            self.front.set_clients(settings::clients(args));
            self.observer.log().set_capacity(args.query_log);
            let loaded = self.upkeep.load(settings::rules(args));
            let loaded = loaded.context("the old hosts files and lists stay in force");
            loaded.and(configured).err().map(|it| format!("{it:#}"))
        });
        if trouble.is_none() {
            tracing::info!("the configuration, hosts files and lists are reloaded");
        }
        self.observer.note(Event::Configuration(trouble.clone()));
        trouble
    }
}
