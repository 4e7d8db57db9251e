//! `pdns-server doctor`: finds what is wrong, and says what to do.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};
use std::time::{Duration, SystemTime};

use anyhow::{Context, Result, bail, ensure};
use pdns_daemon::StateDir;
use pdns_daemon::os::places::service_state;
use pdns_https::{Connection, Dialer, Endpoint};
use tokio::time::timeout;

use super::args::{Args, PROGRAM};
use super::invitation::Card;
use super::settings::{Settings, lacks_names};
use super::{control, examine, print};
use crate::condition::NO_LIST;

const PATIENCE: Duration = Duration::from_secs(10);

#[derive(Default)]
struct Findings {
    problems: usize,
}

impl Findings {
    fn add(&mut self, topic: &str, finding: Result<String>) -> Result<()> {
        self.problems += usize::from(finding.is_err());
        let (mark, text) =
            finding.map_or_else(|it| ("PROBLEM", format!("{it:#}")), |it| ("ok", it));
        print(&format!("{mark:<8} {topic}: {text}\n"))
    }
}

pub(super) async fn run(given: &Args, state: &StateDir) -> Result<()> {
    let mut findings = Findings::default();
    let is_service = state.path() == service_state(PROGRAM);
    let file = given
        .flags
        .config
        .clone()
        .or(is_service.then(examine::service_file));
    if let Some(file) = &file {
        findings.add("configuration", examine::configuration(file))?;
    }
    let filed = file
        .filter(|_| given.flags.config.is_none())
        .and_then(|it| examine::parse(&it).ok());
    let args = filed.as_ref().unwrap_or(given);
    match control::status(state).await {
        Ok(status) => {
            findings.add(
                "server",
                Ok(format!("running, with {} entries", status.entries)),
            )?;
            for problem in status.problems {
                findings.add("server", Err(anyhow::anyhow!(problem)))?;
            }
            let probe = control::ask(state, "probe").await;
            findings.add("lookups", probe.map(|_| "it can look names up".into()))?;
            let card: Card = serde_json::from_str(&control::ask(state, "card").await?)?;
            if card.has_authority {
                findings.add("certificate", visit(args, &card).await)?;
                findings.add(
                    "name",
                    examine::name(args, &card.name, &[])
                        .await
                        .or_else(as_remark),
                )?;
            }
        }
        Err(error) => {
            if is_service || given.flags.config.is_none() && lacks_names(args) {
                findings.add("server", Err(error))?;
            }
            findings.add("files", files(args))?;
            findings.add("ports", examine::ports(args))?;
            findings.add("lookups", examine::lookups(args).await)?;
            if args.tls.acme {
                findings.add(
                    "name",
                    examine::name(args, &args.tls.host, &[])
                        .await
                        .or_else(as_remark),
                )?;
            }
        }
    }
    let problems = findings.problems;
    ensure!(problems == 0, "problems found: {problems}");
    Ok(())
}

/// A link holds addresses, and a name may lead to a load balancer, so this need be no fault.
fn as_remark(error: anyhow::Error) -> Result<String> {
    Ok(format!("but note that {error}"))
}

fn files(args: &Args) -> Result<String> {
    ensure!(!lacks_names(args), NO_LIST);
    // With --acme, reading would make a key.
    if !args.tls.acme
        && let Some(lapse) = Settings::read(args)?
            .tls
            .and_then(|it| it.lapse(SystemTime::now()))
    {
        bail!(lapse);
    }
    Ok("there are names to serve".into())
}

/// Connects as a user's proxy would.
async fn visit(args: &Args, card: &Card) -> Result<String> {
    let listener = card.addresses.first().context("it listens nowhere")?;
    let address = match listener.ip() {
        IpAddr::V4(any) if any.is_unspecified() => Ipv4Addr::LOCALHOST.into(),
        IpAddr::V6(any) if any.is_unspecified() => Ipv6Addr::LOCALHOST.into(),
        address => address,
    };
    let server: Endpoint = format!("https://{}:{}", card.name, listener.port()).parse()?;
    let (server, trust) = (server.at_any([address]), args.flags.trust()?);
    let opened = timeout(PATIENCE, Connection::open(&server, &trust, &Dialer::Direct)).await;
    (opened.context("no reply")?)
        .with_context(|| format!("a proxy could not connect to {server}"))?;
    Ok(format!("an authority vouches for {}", card.name))
}
