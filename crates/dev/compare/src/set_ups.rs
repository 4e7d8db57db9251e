//! The time until a client has an attested connection, in the three set-ups of §6.2 of
//! *Enhancing Privacy and Security on the Extensible Internet*.
//!
//! At each rate 512 connections arrive at random, from 22 ms away. The service's list is fetched
//! beforehand, as the proxy does in the background.

use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use futures_util::future::join_all;
use pdns_attestation::{Guard, PublicKey, Role, Subscription, Visit};
use pdns_https::{Dialer, Endpoint};
use pdns_net::{DotServer, Handshake};
use rand::{RngExt, SeedableRng, rngs::StdRng};
use rand_distr::Exp;
use tokio::time::{sleep, timeout};

use crate::contender::DEADLINE;
use crate::host::{Host, Program};
use crate::report::Table;
use crate::services::Services;
use crate::statistics::{millis, quantile};

/// New connections in a second.
const RATES: [f64; 3] = [50.0, 150.0, 400.0];
/// At each rate, as in the paper.
const ROUNDS: usize = 512;

pub(crate) fn run(
    services: &Services,
    user: &Host,
    resolver: &DotServer,
    own_policy: Guard,
    quick: bool,
) -> Result<Table> {
    eprintln!("measuring three set-ups of attestation");
    let rates = RATES.map(|rate| format!("{rate} a second")).join(" | ");
    let mut table = Table::new(&format!(
        "ms until connected, median and 99% | {rates} | fetching the list beforehand"
    ));
    let (server, trust) = (resolver.endpoint(), &services.trust);
    let row = |guard: Guard| {
        let cell = |&rate: &f64| {
            let rounds = if quick { 16 } else { ROUNDS };
            let millis = user.block_on(connect(guard.clone(), server.clone(), rate, rounds))?;
            let (median, slowest) = (quantile(&millis, 0.5), quantile(&millis, 0.99));
            Ok(match rounds - millis.len() {
                0 => format!("{median:.0}, {slowest:.0}"),
                failed => format!("{median:.0}, {slowest:.0}; {failed} failed"),
            })
        };
        let cells: Result<Vec<_>> = RATES.iter().map(cell).collect();
        cells.map(|cells| cells.join(" | "))
    };
    let cells = row(own_policy)?;
    table.row(format!("a policy of the user's own | {cells} | "));

    for (label, watch) in [
        ("references from the service", String::new()),
        ("verdicts from the service", format!("--watch {resolver}")),
    ] {
        let gives_verdicts = !watch.is_empty();
        let (url, publisher, _programs) = service(services, &watch)?;
        let subscription = Arc::new(Subscription::new(url, publisher, trust.clone(), None));
        let guard = Guard::new(Role::Resolver, trust.clone()).subscription(subscription.clone());
        let (server, trust) = (server.clone(), trust.clone());
        let fetch = user.block_on(async move {
            let start = Instant::now();
            let list = subscription.refresh(&Dialer::Direct).await?;
            let fetch = start.elapsed();
            let visit = Visit::begin(Dialer::Direct.dial(&server).await?, &server, &trust).await?;
            ensure!(
                list.vouches_for(&visit.identity()) == gives_verdicts,
                "the list is not that of this set-up"
            );
            Ok(fetch)
        })?;
        table.row(format!("{label} | {} | {}", row(guard)?, fetch.as_millis()));
    }
    Ok(table)
}

/// A service whose references accept it and the resolver, and their publisher.
fn service(services: &Services, flags: &str) -> Result<(Endpoint, PublicKey, Vec<Program>)> {
    let (host, program) = (services.resolver_host()?, services.program("attested"));
    let url = Services::url(&host);
    let publisher = host.run(&format!("{program} publisher --key publisher.key"))?;
    let command = |policies| format!("{program} sign --key publisher.key {policies}");
    let sign = |policies| host.run(&format!("{} > references.toml", command(policies)));
    let command = format!(
        "service --listen {}:443 --references references.toml --publisher {publisher} {flags}",
        host.address()
    );
    // It must run once before the publisher can know its measurements.
    sign("resolver.toml")?;
    let mut programs = services.attested(&host, &command)?;
    services.inspect(&host, &url, "service.toml")?;
    sign("resolver.toml service.toml")?;
    drop(programs.pop());
    let command = format!("{command} {}", Services::tpm_flag(&host));
    programs.push(services.pdns(&host, "attested", &command)?);
    let publisher = publisher.parse().map_err(anyhow::Error::msg)?;
    Ok((url.parse()?, publisher, programs))
}

/// Milliseconds for those of `rounds` connections that succeed. They arrive as a Poisson process.
async fn connect(guard: Guard, server: Endpoint, rate: f64, rounds: usize) -> Result<Vec<f64>> {
    let (mut rng, gaps, mut arrival) = (StdRng::seed_from_u64(1), Exp::new(rate)?, 0.0);
    let (guard, server) = (&guard, &server);
    let connections = Vec::from_iter((0..rounds).map(|_| {
        arrival += rng.sample(gaps);
        let arrival = Duration::from_secs_f64(arrival);
        async move {
            sleep(arrival).await;
            let start = Instant::now();
            let secure = async {
                let stream = Dialer::Direct.dial(server).await?;
                guard.secure(stream, server).await
            };
            timeout(DEADLINE, secure).await??;
            anyhow::Ok(millis(start.elapsed()))
        }
    }));
    // Beyond its limit a server turns connections away, and that is a result. The first must work.
    let mut outcomes = join_all(connections).await.into_iter();
    let first = outcomes.next().transpose()?;
    Ok(Vec::from_iter(first.into_iter().chain(outcomes.flatten())))
}
