//! The listeners under dnsperf, on loopback, answering from their caches.

use std::net::Ipv4Addr;

use anyhow::{Result, ensure};

use crate::capture::Role;
use crate::host::{Host, number_after};
use crate::report::{Report, Table, progress};
use crate::services::{HELD_QUESTIONS, Services};
use crate::statistics::median;
use crate::workload::{Workload, held_lines};

/// dnsperf's mode, its clients, and the queries on each connection if they are limited.
type Load = (&'static str, u32, Option<u32>);

pub(crate) fn run(
    services: &Services,
    workload: &Workload,
    quick: bool,
    report: &Report,
) -> Result<()> {
    let server = services.resolver_host()?;
    services
        .network
        .file("asked.txt", held_lines(workload.asked(), "\n"))?;
    let _server = services.server(&server, "--cache-size 4MiB --names asked.txt")?;
    let ours = services.network.host(Role::User)?;
    let theirs = services.network.host(Role::User)?;
    let (own, url) = (ours.address(), Services::url(&server));
    let flags =
        format!("--listen {own}:53 --listen-tls {own}:853 --allow-client {own} --server {url}");
    let proxy = services.pdns(&ours, "proxy", &flags)?;
    ours.run(&format!(
        "dnsperf -s {} -d {HELD_QUESTIONS} -q 8",
        ours.address()
    ))?;
    let unbound = services.unbound(&theirs, HELD_QUESTIONS, "")?;

    let sides = [&ours, &theirs].map(|host| (host, host.address()));
    let mut loads: Vec<Load> = Vec::new();
    for mode in ["udp", "tcp", "dot"] {
        loads.extend([1, 8, 64].map(|clients| (mode, clients, None)));
        if mode != "udp" {
            loads.extend([10, 100, 1000].map(|queries| (mode, 8, Some(queries))));
        }
    }
    let mut table =
        Table::new("transport | clients | queries a connection | pdns-proxy | Unbound | ratio");
    for &load in progress("transports", &loads) {
        let [ours, theirs] = side_by_side(sides, load, quick)?;
        let (mode, clients, queries) = load;
        let queries = queries.map_or("all".into(), |queries| queries.to_string());
        table.row(format!(
            "{mode} | {clients} | {queries} | {ours:.0} | {theirs:.0} | {:.2}",
            ours / theirs
        ));
    }
    let (ours, theirs) = (proxy.resident_mib()?, unbound.resident_mib()?);
    table.row(format!(
        "MiB resident afterwards | | | {ours:.0} | {theirs:.0} | {:.2}",
        ours / theirs
    ));
    report.table("transports", &table)?;

    report.table("front", &front(services, quick)?)
}

/// `pdns-auth` beside the NSD that it stands before.
fn front(services: &Services, quick: bool) -> Result<Table> {
    let host = &services.tree.hosting;
    let (backend, front) = (host.address(), Ipv4Addr::LOCALHOST);
    let flags = format!("--listen {front}:53 --backend {backend}:53");
    let _front = services.pdns(host, "auth", &flags)?;
    let mut table = Table::new("clients, over UDP | through pdns-auth | NSD alone | ratio");
    for clients in [1, 8] {
        let sides = [(host, front), (host, backend)];
        let [ours, theirs] = side_by_side(sides, ("udp", clients, None), quick)?;
        table.row(format!(
            "{clients} | {ours:.0} | {theirs:.0} | {:.2}",
            ours / theirs
        ));
    }
    Ok(table)
}

/// Each side's median of three turns, or in a quick run of one.
fn side_by_side(sides: [(&Host, Ipv4Addr); 2], load: Load, quick: bool) -> Result<[f64; 2]> {
    let (turns, seconds) = if quick { (1, 0.3) } else { (3, 2.0) };
    let mut rates = [Vec::new(), Vec::new()];
    for _ in 0..turns {
        for ((host, server), rates) in sides.into_iter().zip(&mut rates) {
            rates.push(dnsperf(host, server, load, seconds)?);
        }
    }
    Ok(rates.map(|rates| median(&rates)))
}

/// Answers in a second.
fn dnsperf(host: &Host, server: Ipv4Addr, load: Load, seconds: f64) -> Result<f64> {
    let (mode, clients, queries) = load;
    let limit = queries.map_or(String::new(), |queries| {
        format!("-O num-queries-per-conn={queries}")
    });
    let output = host.run(&format!(
        "nice -n 15 dnsperf -s {server} -d {HELD_QUESTIONS} -m {mode} -c {clients} -l {seconds} -t 1 {limit}"
    ))?;
    let answered = number_after(&output, "Queries completed:")?;
    let right = number_after(&output, "NOERROR")?;
    ensure!(right > 0.99 * answered, "dnsperf got errors: {output}");
    number_after(&output, "Queries per second:")
}
