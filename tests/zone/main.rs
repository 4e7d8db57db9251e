//! The replicated zone, end to end: CometBFT, `nsupdate`, `dig`, NSD and ldns.

mod cheater;
mod faults;
mod files;
mod power;
mod serving;
mod updating;

use std::net::SocketAddr;
use std::process::Command;

use anyhow::{Result, ensure};
use pdns_testbed::{Replicas, eventually};

const ZONE: &str = Replicas::ZONE;

fn run(command: &mut Command) -> Result<String> {
    let output = command.output()?;
    let [out, errors] = [&output.stdout, &output.stderr].map(|it| String::from_utf8_lossy(it));
    ensure!(output.status.success(), "{out}{errors}");
    Ok(out.into())
}

/// The records of a reply, one a line and with single spaces.
fn dig(server: SocketAddr, arguments: &[&str]) -> Result<String> {
    let mut dig = Command::new("dig");
    dig.args([format!("@{}", server.ip()), format!("-p{}", server.port())]);
    let text = run(dig.args(["+noall", "+answer"]).args(arguments))?;
    let lines = text
        .lines()
        .map(|it| Vec::from_iter(it.split_whitespace()).join(" ") + "\n");
    Ok(lines.collect())
}

/// The zone, once these members all transfer the same. ldns checks it against `pdns-zone ds`.
async fn agreed(replicas: &Replicas, members: &[usize]) -> Result<String> {
    let transfer = |&at: &usize| dig(replicas.members[at].address(), &[ZONE, "AXFR"]).ok();
    let zone = eventually("the replicas transfer the same zone", async || {
        let mut all = members.iter().map(transfer).collect::<Option<Vec<_>>>()?;
        all.dedup();
        all.pop()
            .filter(|zone| all.is_empty() && zone.contains(" SOA "))
    });
    let (zone, file, ds) = (
        zone.await?,
        replicas.path("signed.zone"),
        replicas.path("ds"),
    );
    std::fs::write(&file, &zone)?;
    std::fs::write(&ds, replicas.command(members[0], &["ds"])?)?;
    run(Command::new("ldns-verify-zone").arg("-k").arg(ds).arg(file))?;
    Ok(zone)
}

fn add(label: &str) -> String {
    format!("update add {label}.{ZONE} 300 A 192.0.2.7")
}

fn added(label: &str) -> String {
    format!("{label}.{ZONE} 300 IN A 192.0.2.7\n")
}

#[track_caller]
fn assert_fails<T: std::fmt::Debug>(outcome: Result<T>, wanted: &str) {
    let error = outcome.expect_err(wanted).to_string();
    assert!(error.contains(wanted), "wanted {wanted:?} in {error}");
}
