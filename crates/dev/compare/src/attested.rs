//! The attested resolver beside Unbound over DoT, as in §6.3 of the PDoT paper.
//!
//! The paper turns both caches off. Here each name is asked only once instead, so that both
//! resolvers keep their delegations, and ask one name server for each lookup.

use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use futures_util::future::try_join_all;
use hickory_proto::rr::RecordType;
use pdns_attestation::{Guard, Policy, Role::Resolver};
use pdns_https::Dialer;
use pdns_net::{DotClient, DotServer, Handshake};
use tokio::time::{sleep, timeout};

use crate::capture::Role;
use crate::contender::{DEADLINE, check_answer, question};
use crate::host::{Host, Program};
use crate::report::{Report, Table};
use crate::services::{HELD_QUESTIONS, SERVER_NAME, Services};
use crate::set_ups;
use crate::statistics::{mean, median, millis, quantile};
use crate::workload::{SHARED_ZONES, Site, Workload};

const CLIENTS: u32 = 25;
const QUERIES_A_SECOND: u32 = 100;

#[derive(Clone, Copy, PartialEq)]
enum Case {
    /// One connection serves all lookups.
    Warm,
    /// Each opens its own.
    Cold,
    /// As warm, and all are for one name.
    Cached,
}

/// Each with its label, and the paper's ratio.
const CASES: [(Case, &str, &str); 3] = [
    (Case::Warm, "warm", "1.09×"),
    (Case::Cold, "cold", "1.22×"),
    (Case::Cached, "warm, cached name", ""),
];

/// A resolver, and how a client comes to believe it.
struct Side {
    host: Host,
    server: DotServer,
    handshake: Arc<dyn Handshake>,
    _programs: Vec<Program>,
}

impl Side {
    fn new(host: Host, handshake: Arc<dyn Handshake>, _programs: Vec<Program>) -> Result<Self> {
        let server = Self::url(&host).parse().map_err(anyhow::Error::msg)?;
        Ok(Self {
            host,
            server,
            handshake,
            _programs,
        })
    }

    fn url(host: &Host) -> String {
        format!("tls://{SERVER_NAME}={}", host.address())
    }

    fn client(&self) -> Arc<DotClient> {
        DotClient::new(self.server.clone(), self.handshake.clone(), Dialer::Direct).into()
    }
}

pub(crate) fn run(
    services: &Services,
    workload: &Workload,
    quick: bool,
    report: &Report,
) -> Result<()> {
    let trust = &services.trust;
    let (ours, theirs) = (services.resolver_host()?, services.resolver_host()?);
    let programs =
        services.attested(&ours, &format!("resolver --listen {}:853", ours.address()))?;
    let policy = Policy::load(&services.inspect(&ours, &Side::url(&ours), "resolver.toml")?)?;
    let guard = Guard::new(Resolver, trust.clone()).policy(policy);
    let unbound = services.unbound(&theirs, HELD_QUESTIONS, "")?;
    let ordinary = Side::new(ours.clone(), Arc::new(trust.clone()), Vec::new())?;
    let sides = [
        Side::new(ours, Arc::new(guard.clone()), programs)?,
        Side::new(theirs, Arc::new(trust.clone()), vec![unbound])?,
    ];

    let (user, asked) = (services.network.host(Role::User)?, workload.asked());
    let mut unasked = (1..=workload.hot)
        .map(Site)
        .filter(|site| !asked.contains(site));
    let mut fresh = |count| Vec::from_iter(unasked.by_ref().take(count));
    let every_zone = fresh(3 * SHARED_ZONES as usize);
    for side in &sides {
        let (client, sites) = (side.client(), every_zone.clone());
        side.host.block_on(async move {
            look_up(&client, sites[0]).await?;
            try_join_all(sites.iter().map(|&site| look_up(&client, site))).await
        })?;
    }
    let (lookups, seconds) = if quick { (4, 1) } else { (60, 20) };
    let table = latency(&sides, &ordinary, &user, &mut fresh, lookups)?;
    report.table("attested-latency", &table)?;
    let table = load(&sides, &user, fresh((seconds * QUERIES_A_SECOND) as usize))?;
    report.table("attested-load", &table)?;
    let table = set_ups::run(services, &user, &sides[0].server, guard, quick)?;
    report.table("attested-set-ups", &table)
}

/// In milliseconds.
async fn look_up(client: &DotClient, site: Site) -> Result<f64> {
    let (query, start) = (question(&site.name(), RecordType::A)?, Instant::now());
    let reply = timeout(DEADLINE, client.exchange(&query))
        .await
        .with_context(|| client.server().to_string())??;
    let millis = millis(start.elapsed());
    check_answer(site, &reply).map(|()| millis)
}

/// `ordinary` is a client of our resolver that asks for no evidence.
fn latency(
    sides: &[Side; 2],
    ordinary: &Side,
    user: &Host,
    fresh: &mut impl FnMut(usize) -> Vec<Site>,
    lookups: usize,
) -> Result<Table> {
    eprintln!("measuring the attested resolver's latency");
    let mut table = Table::new(
        "mean ms | pdns-attested | Unbound | ratio | the paper's ratio | pdns-attested, asked for no evidence",
    );
    for (place, user) in [("same machine", None), ("22 ms away", Some(user))] {
        for (case, label, paper) in CASES {
            let mut time = |side: &Side| {
                let mut sites = fresh(1 + lookups);
                if case == Case::Cached {
                    sites = vec![sites[0]; sites.len()];
                }
                user.unwrap_or(&side.host)
                    .block_on(in_turn(side.client(), sites, case))
            };
            let (ours, theirs, unproven) = (time(&sides[0])?, time(&sides[1])?, time(ordinary)?);
            let paper = if user.is_none() { paper } else { "" };
            table.row(format!(
                "{place}, {label} | {ours:.2} | {theirs:.2} | {:.2}× | {paper} | {unproven:.2}",
                ours / theirs
            ));
        }
    }
    Ok(table)
}

/// The mean time of a lookup. The first is not counted.
async fn in_turn(client: Arc<DotClient>, sites: Vec<Site>, case: Case) -> Result<f64> {
    let mut millis = Vec::new();
    for site in sites {
        if case == Case::Cold {
            client.reset();
        }
        millis.push(look_up(&client, site).await?);
    }
    Ok(mean(&millis[1..]))
}

/// Queries leave on time whether or not earlier ones are answered, so a backlog would grow.
fn load(sides: &[Side; 2], user: &Host, sites: Vec<Site>) -> Result<Table> {
    eprintln!("measuring {CLIENTS} clients");
    ensure!(
        sites.len() >= QUERIES_A_SECOND as usize,
        "the workload has too few names"
    );
    let mut table = Table::new(&format!(
        "{CLIENTS} clients, {QUERIES_A_SECOND} queries a second | answered | median ms | 99% | last quarter over first"
    ));
    for (label, side) in ["pdns-attested", "Unbound"].into_iter().zip(sides) {
        let clients = Vec::from_iter((0..CLIENTS).map(|_| side.client()));
        let sites = sites.clone();
        let millis = user.block_on(async move {
            try_join_all(clients.iter().map(|client| client.connect())).await?;
            let queries = sites.into_iter().zip(clients.iter().cycle()).zip(0..).map(
                |((site, client), turn)| async move {
                    sleep(Duration::from_secs(turn) / QUERIES_A_SECOND).await;
                    look_up(client, site).await
                },
            );
            try_join_all(queries.collect::<Vec<_>>()).await
        })?;
        let quarter = millis.len() / 4;
        let growth = mean(&millis[millis.len() - quarter..]) / mean(&millis[..quarter]);
        table.row(format!(
            "{label} | {} | {:.1} | {:.1} | {growth:.2}×",
            millis.len(),
            median(&millis),
            quantile(&millis, 0.99)
        ));
    }
    Ok(table)
}
