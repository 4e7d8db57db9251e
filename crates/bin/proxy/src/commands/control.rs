//! What the commands ask of the running proxy, over its control socket: one JSON request, and one
//! JSON reply.

use std::net::{IpAddr, SocketAddr};
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use pdns_daemon::control;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::args::{Args, PROGRAM};
use crate::observe::Filter;
use crate::rules::{Change, Forward, Role};

pub(super) const NOT_UNDERSTOOD: &str =
    "the message is not understood; is the running proxy another version?";

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Request {
    Status,
    Examine,
    Query {
        name: String,
        kind: u16,
        from: IpAddr,
    },
    Flush {
        name: Option<String>,
    },
    BeginPortal {
        resolver: SocketAddr,
        duration: Duration,
    },
    EndPortal,
    /// Those of a device, or of the house.
    OwnRules(Role, Option<String>),
    Devices,
    Away {
        name: String,
        new: bool,
    },
    Reload,
    /// The records from this number on.
    Log(u64, Filter),
    Dashboard {
        new_token: bool,
    },
    Forward(Forward),
    Change(Change),
}

pub(super) async fn ask<T: DeserializeOwned>(args: &Args, request: Request) -> Result<T> {
    ask_at(args.flags.running_state(PROGRAM)?.path(), request).await
}

/// Asks the proxy whose state is in `folder`.
pub(super) async fn ask_at<T: DeserializeOwned>(folder: &Path, request: Request) -> Result<T> {
    let reply = control::send(folder, &serde_json::to_string(&request)?).await?;
    let reply: Result<T, String> = serde_json::from_str(&reply).context(NOT_UNDERSTOOD)?;
    reply.map_err(|problem| anyhow!(problem))
}
