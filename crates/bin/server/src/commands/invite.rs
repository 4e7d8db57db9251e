//! `pdns-server invite`, for a server that runs or is yet to start.

use anyhow::{Context, Result, ensure};
use pdns_daemon::os::places::service_state;
use pdns_daemon::{StateDir, Tls};
use pdns_recursor::is_public;

use super::args::{Args, PROGRAM};
use super::control;
use super::invitation::{Card, Invitation};

/// A server that runs knows its own settings best, and must hear of a new token.
pub(super) async fn run(invitation: &Invitation, args: &Args, state: &StateDir) -> Result<String> {
    let running = control::ask(state, "card").await;
    let card = match &running {
        Ok(card) => serde_json::from_str(card)?,
        Err(error) => {
            tracing::warn!("the link is for a server that is yet to start: {error:#}");
            card_of_stopped(args, state)?
        }
    };
    let link = invitation.link(&card)?;
    let is_reachable = link.server.addresses().any(is_public);
    if let Some(address) = link.server.address().filter(|_| !is_reachable) {
        tracing::warn!(
            "the link leads to {address}, which only this machine or its own network can reach; for others, give --address"
        );
    }
    if running.is_ok() && link.token.is_some() {
        let heard = control::ask(state, "tokens").await;
        heard.context("the token is written, but the server cannot read its file")?;
    }
    Ok(link.to_text() + "\n")
}

/// That of a server that does not run: by the flags if they describe it, and else by its last start.
fn card_of_stopped(args: &Args, state: &StateDir) -> Result<Card> {
    let (flags, has_files) = (&args.flags, args.tls.tls_cert.is_some());
    let last = Card::load(state)?;
    if let Some(last) =
        last.filter(|_| !has_files && flags.config.is_none() && flags.listen.is_empty())
    {
        return Ok(last);
    }
    // Root must make no key that the service cannot read.
    ensure!(
        state.path() != service_state(PROGRAM) || has_files || state.file("tls-key.pem").exists(),
        "the service has no key yet; start it first"
    );
    let mut flags = flags.clone();
    flags.state_dir = Some(state.path().into());
    let tls = match args.tls.load(&flags, PROGRAM)? {
        Some(tls) => tls,
        None => Tls::self_made(&flags.open_state(PROGRAM)?, &args.tls.host)?,
    };
    Card::new(
        &args.tls.host,
        &args.listen(),
        &tls,
        args.clients.tokens.as_deref(),
    )
}
