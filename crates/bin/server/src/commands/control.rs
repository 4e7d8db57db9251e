//! What the commands ask of the running server, over the socket in its state folder.
//!
//! The request is a line. The reply is `ok` or `error` on a line, and then text.

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Instant;

use anyhow::{Context, Result, bail};
use pdns_daemon::{Health, StateDir, Tls, control};
use pdns_upstream::reach_root;

use super::entry;
use super::invitation::Card;
use super::status::Status;
use crate::serve::tokens::Tokens;
use crate::sources::fetch::Fetcher;

pub(super) async fn ask(state: &StateDir, line: &str) -> Result<String> {
    let reply = control::send(state.path(), line).await?;
    match reply.split_once('\n').context("the server did not reply")? {
        ("ok", text) => Ok(text.to_owned()),
        (_, text) => bail!("{text}"),
    }
}

pub(super) async fn status(state: &StateDir) -> Result<Status> {
    let status = serde_json::from_str(&ask(state, "status").await?);
    status.context("the running server is of another release; restart it")
}

/// What the running server needs for its replies.
pub(super) struct Desk {
    pub(super) fetcher: Arc<Fetcher>,
    pub(super) tokens: Option<Arc<Tokens>>,
    pub(super) tls: Tls,
    pub(super) name: String,
    pub(super) addresses: Vec<SocketAddr>,
    pub(super) health: Health,
    pub(super) started: Instant,
}

impl Desk {
    pub(super) async fn reply(self: Arc<Self>, line: String) -> String {
        match self.perform(line.trim_end()).await {
            Ok(text) => format!("ok\n{text}"),
            Err(error) => format!("error\n{error:#}"),
        }
    }

    pub(super) fn card(&self) -> Result<Card> {
        let tokens = self.tokens.as_deref().map(Tokens::path);
        Card::new(&self.name, &self.addresses, &self.tls, tokens)
    }

    async fn perform(&self, line: &str) -> Result<String> {
        let tokens = self.tokens.as_deref();
        Ok(match line {
            "status" => {
                let problems = self.health.troubles();
                serde_json::to_string(&Status::new(&self.fetcher, tokens, self.started, problems))?
            }
            "card" => serde_json::to_string(&self.card()?)?,
            "probe" => reach_root(&self.fetcher.recursor)
                .await
                .map(|()| String::new())?,
            "tokens" => tokens
                .context("it has no --tokens")?
                .reload()
                .map(|()| String::new())?,
            _ => entry::perform(line, &self.fetcher).await?,
        })
    }
}
