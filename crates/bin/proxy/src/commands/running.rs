//! The running proxy's side of the control socket.

use std::net::Ipv4Addr;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use pdns_dns::text::parse_name;
use serde_json::{Value, json, to_value};
use tokio::time::timeout;

use super::args::Args;
use super::control::{NOT_UNDERSTOOD, Request};
use super::reload::Reloader;
use super::report::Lookup;
use super::{examine, log};
use crate::dashboard::Dashboard;
use crate::front::{Front, Status};

/// Within the control socket's deadline.
const RELOAD_PATIENCE: Duration = Duration::from_secs(35);

pub(super) struct Running {
    pub(super) args: Args,
    pub(super) front: Arc<Front>,
    pub(super) reloader: Arc<Reloader>,
    pub(super) dashboard: Option<Arc<Dashboard>>,
}

impl Running {
    pub(super) async fn reply(self: Arc<Self>, request: String) -> String {
        let reply = self.perform(&request).await;
        json!(reply.map_err(|error| format!("{error:#}"))).to_string()
    }

    async fn perform(&self, request: &str) -> Result<Value> {
        let (front, resolver) = (&self.front, &self.front.resolver);
        match serde_json::from_str(request).context(NOT_UNDERSTOOD)? {
            Request::Status => return Ok(to_value(Status::of(front))?),
            Request::Examine => return Ok(to_value(examine::running(&self.args, resolver).await)?),
            Request::OwnRules => return Ok(to_value(resolver.rules.current().own_rules())?),
            Request::Log(first, filter) => {
                return Ok(to_value(log::page(resolver, first, filter)?)?);
            }
            Request::Query { name, kind, from } => {
                let (name, started) = (parse_name(&name)?.to_lowercase(), Instant::now());
                let client = from.unwrap_or(Ipv4Addr::LOCALHOST.into());
                let outcome = front.explain(&name, kind.into(), client).await;
                return Ok(to_value(Lookup::new(
                    outcome,
                    kind.into(),
                    started.elapsed(),
                ))?);
            }
            Request::Dashboard { new_token } => {
                let lack = "the dashboard is off; add `dashboard = \"127.0.0.1:8053\"` to the configuration, and restart the proxy";
                let dashboard = self.dashboard.as_ref().context(lack)?;
                if new_token {
                    dashboard.door.renew_token()?;
                }
                return Ok(dashboard.door.url().into());
            }
            Request::Flush { name } => {
                front.forget(name.as_deref().map(parse_name).transpose()?.as_ref())
            }
            Request::AddForwards { rules } => {
                let parse = |(suffix, server): (String, _)| Ok((parse_name(&suffix)?, server));
                let rules = rules.into_iter().map(parse).collect::<Result<Vec<_>>>()?;
                front.change_rules(|it| it.rules.forwards.add(&rules))?;
            }
            Request::RemoveForward { suffix } => {
                front.change_rules(|it| it.rules.forwards.remove(&parse_name(&suffix)?))?
            }
            Request::BeginPortal { resolver, duration } => {
                front.change_rules(|it| it.begin_portal(resolver, duration))?
            }
            Request::EndPortal => front.end_portal(true),
            Request::SetOwnRule { name, role, remove } => {
                front.change_rules(|it| match remove {
                    true => it.rules.remove_own(&parse_name(&name)?, Some(role)),
                    false => it.rules.set_own(&parse_name(&name)?, role),
                })?
            }
            Request::Pause(time) => front.change_rules(|it| it.rules.pause(time))?,
            Request::Reload => {
                let reloader = Arc::clone(&self.reloader);
                let reload = tokio::spawn(async move { reloader.run().await });
                let slow =
                    "a download is slow, and goes on; `pdns-proxy status` will show how it ended";
                timeout(RELOAD_PATIENCE, reload)
                    .await
                    .ok()
                    .context(slow)???;
            }
        }
        Ok(Value::Null)
    }
}
