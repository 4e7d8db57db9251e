//! How long `nsupdate` and the commands take on a replicated zone, with all replicas on this machine.
//!
//! `cargo bench --bench zone` runs both parts; `-- faults` or `-- size` runs one. It fails if a
//! figure misses its target. Under `cargo test` it makes a small trial, and judges nothing.

#[path = "../tests/zone/cheater.rs"]
mod cheater;

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use pdns_testbed::Replicas;

/// Members, how many of them are bad, and the most seconds that the median update may take.
const FAULTS: [(usize, usize, f64); 3] = [(4, 0, 0.75), (4, 1, 2.0), (7, 2, 4.0)];
const SMALL: usize = 100;
const LARGE: usize = 100_000;
const MAX_GROWTH: f64 = 2.0;
/// Several times what signing the large zone takes on two cores.
const SIGNING_LIMIT: Duration = Duration::from_secs(3600);

struct Bench {
    is_trial: bool,
    updates: usize,
    misses: usize,
}

impl Bench {
    async fn faults(&mut self) -> Result<()> {
        println!("| replicas | bad | median, s | slowest, s | target, s |\n|--:|---|--:|--:|--:|");
        for (count, bad, target) in FAULTS {
            let mut replicas = Replicas::found(count, &names(SMALL))?.ready().await?;
            (replicas.members[count - bad..].iter()).try_for_each(cheater::corrupt)?;
            let mut row = |fault: &str, replicas: &Replicas| {
                let times = (0..self.updates).map(|at| add(replicas, count - bad, fault, at));
                let (median, slowest) = summary(times.collect::<Result<_>>()?);
                println!("| {count} | {bad} {fault} | {median:.2} | {slowest:.2} | {target:.2} |");
                self.misses += usize::from(median > target);
                anyhow::Ok(())
            };
            if bad == 0 {
                row("faulty", &replicas)?;
                continue;
            }
            // A cheater is soon barred, and still votes. A dead member also fails to propose blocks.
            row("cheating", &replicas)?;
            let barred = replicas.members[0]
                .metric("pdns_zone_barred_members")
                .await?;
            ensure!(
                barred == bad as f64,
                "{barred} of {bad} members have cheated"
            );
            replicas.members.truncate(count - bad);
            row("dead", &replicas)?;
        }
        Ok(())
    }

    /// The two groups take their updates in turn, so that both meet the same load on the machine.
    async fn size(&mut self) -> Result<()> {
        let many = if self.is_trial { 5 * SMALL } else { LARGE };
        let (started, mut large) = (Instant::now(), Replicas::found(4, &names(many))?.spawn()?);
        while let Err(error) = large.wait().await {
            // Each wait gives up after two minutes, or at once if a replica has ended.
            let unsigned = large.members[0].metric("pdns_zone_unsigned_sets").await;
            let is_signing = format!("{error:#}").contains("gave up waiting");
            ensure!(is_signing && started.elapsed() < SIGNING_LIMIT, error);
            eprintln!("{} sets are still to be signed", unsigned?);
        }
        let signing = started.elapsed().as_secs_f64();
        let mut small = Replicas::found(4, &names(SMALL))?.ready().await?;

        let mut times = [Vec::new(), Vec::new()];
        for at in 0..2 * self.updates {
            for (replicas, times) in [&small, &large].into_iter().zip(&mut times) {
                times.push(add(replicas, 4, "new", at)?);
            }
        }
        let [few, more] = times.map(|times| summary(times).0);
        self.misses += usize::from(more > MAX_GROWTH * few);
        println!("\n| seconds | {SMALL} names | {many} | ratio |\n|---|--:|--:|--:|");
        let row = |what: &str, few: f64, more: f64| {
            println!("| {what} | {few:.2} | {more:.2} | {:.2}× |", more / few);
        };
        row("an update", few, more);
        for line in ["ds", "status", &format!("query host0.{}", Replicas::ZONE)] {
            row(line, command(&small, line)?, command(&large, line)?);
        }
        let restarts = (restart(&mut small).await?, restart(&mut large).await?);
        row("a restart", restarts.0, restarts.1);
        println!("\nStarting and signing {many} names took {signing:.0} s.");
        Ok(())
    }
}

fn names(count: usize) -> String {
    (0..count)
        .map(|at| format!("host{at} A 192.0.2.1\n"))
        .collect()
}

/// The seconds that one update takes, at each of the first `sound` members in turn.
fn add(replicas: &Replicas, sound: usize, tag: &str, at: usize) -> Result<f64> {
    let (zone, started) = (Replicas::ZONE, Instant::now());
    let lines = format!("zone {zone}\nupdate add host{at}-{tag}.{zone} 300 A 192.0.2.2");
    replicas.update(at % sound, &lines)?;
    Ok(started.elapsed().as_secs_f64())
}

fn command(replicas: &Replicas, line: &str) -> Result<f64> {
    let started = Instant::now();
    replicas.command(0, &Vec::from_iter(line.split(' ')))?;
    Ok(started.elapsed().as_secs_f64())
}

/// The seconds until one member is ready again.
async fn restart(replicas: &mut Replicas) -> Result<f64> {
    let started = Instant::now();
    replicas.members[0].restart().await?;
    Ok(started.elapsed().as_secs_f64())
}

/// The median and the greatest.
fn summary(mut times: Vec<f64>) -> (f64, f64) {
    times.sort_by(f64::total_cmp);
    (times[times.len() / 2], times[times.len() - 1])
}

#[tokio::main]
async fn main() -> Result<()> {
    let has = |wanted: &str| std::env::args().any(|argument| argument == wanted);
    let is_trial = !has("--bench");
    if !is_trial {
        pdns_testbed::build(&["pdns-zone"])?;
    }
    let mut bench = Bench {
        is_trial,
        updates: if is_trial { 7 } else { 21 },
        misses: 0,
    };
    if !has("size") {
        bench.faults().await?;
    }
    if !has("faults") {
        bench.size().await?;
    }
    ensure!(
        is_trial || bench.misses == 0,
        "{} figures miss their targets",
        bench.misses
    );
    Ok(())
}
