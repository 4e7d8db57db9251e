//! What a million rules, ten devices and the query log cost a proxy: cached answers a second beside
//! a proxy with none of them, and memory. It needs Linux.
//!
//! Our targets are 0.9 times the rate, and 100 MB at the peak, which is during a reload.

use std::fmt::Write;
use std::net::{Ipv4Addr, UdpSocket};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use hickory_proto::rr::RecordType;
use pdns_dns::message::recursive_query;
use pdns_testbed::{Certificate, Launch, Plan, Program, Zone, name};

const RULES: u32 = 1_000_000;
/// Among the rules. Published lists have up to some hundreds.
const PATTERNS: u32 = 500;
const DEVICES: u8 = 10;
const LOG: u32 = 100_000;
/// Each device asks for all of them, round and round.
const NAMES: u32 = 200;
/// From each device at once.
const OUTSTANDING: usize = 10;
const TURNS: usize = 15;
const TURN: Duration = Duration::from_secs(1);

#[tokio::main]
async fn main() -> Result<()> {
    if !pdns_testbed::start_bench("household", &["pdns-server", "pdns-proxy"])? {
        return Ok(());
    }
    let zone = Zone::new("shop.plain.", "* 86400 A 192.0.2.1");
    let (tree, certificate) = (
        Plan::new().zone(zone).serve()?,
        Certificate::new(&["pir.example"])?,
    );
    let server = tree.launch("pdns-server", &certificate)?;
    let server = server.args(["--cache-size=1MiB"]).ready().await?;
    let launch = || {
        let proxy = tree.launch("pdns-proxy", &certificate)?;
        anyhow::Ok(proxy.args(["--on-miss=iterate", "--server", &server.url("pir.example")]))
    };
    let lists = tempfile::tempdir()?;
    let proxies = [
        launch()?.ready().await?,
        furnished(launch()?, lists.path())?.ready().await?,
    ];

    let query =
        |host| recursive_query(&name(&format!("h{host}.shop.plain")), RecordType::A).to_vec();
    let queries = (0..NAMES).map(query).collect::<Result<Vec<_>, _>>()?;
    let houses = [
        devices(&proxies[0], &queries)?,
        devices(&proxies[1], &queries)?,
    ];
    let mut turns = Vec::new();
    for _ in 0..TURNS {
        turns.push((rate(&houses[0], &queries)?, rate(&houses[1], &queries)?));
    }
    turns.sort_by(|a, b| (a.1 / a.0).total_cmp(&(b.1 / b.0)));
    let (bare, full) = turns[TURNS / 2];
    println!(
        "cached answers a second: {bare:.0} bare, {full:.0} furnished, {:.2}×",
        full / bare
    );

    // A reload holds the old rules and the new at once.
    proxies[1].hang_up()?;
    pdns_testbed::eventually("it has reloaded", async || {
        proxies[1].log().contains("reloaded").then_some(())
    })
    .await?;
    let [bare, full] = [peak_megabytes(&proxies[0])?, peak_megabytes(&proxies[1])?];
    println!(
        "peak memory, a reload included: {bare:.0} MB bare, {full:.0} MB furnished, {:.1}×",
        full / bare
    );
    Ok(())
}

/// Half of the rules are the house's, and each device has a list with a share of the rest.
fn furnished(mut launch: Launch, folder: &std::path::Path) -> Result<Launch> {
    let list = |owner: u8, rules: u32, patterns: u32| {
        let mut text = String::new();
        for rule in 0..rules {
            match rule < patterns {
                true => writeln!(text, "||track{rule}-*.example^")?,
                false => writeln!(text, "||ads{rule}.list{owner}.example^")?,
            }
        }
        anyhow::Ok(text)
    };
    let mut configuration = format!("query-log = {LOG}\n");
    for device in 1..=DEVICES {
        let file = folder.join(device.to_string());
        std::fs::write(&file, list(device, RULES / 2 / u32::from(DEVICES), 0)?)?;
        let table = format!("name = 'd{device}'\naddresses = '127.0.1.{device}'\nblock = {file:?}");
        writeln!(configuration, "[[device]]\n{table}")?;
    }
    launch = launch.file("--block", "house", list(0, RULES / 2, PATTERNS)?)?;
    launch.file("--config", "house.toml", configuration)
}

/// Each device's socket, once it has had every query answered.
fn devices(proxy: &Program, queries: &[Vec<u8>]) -> Result<Vec<UdpSocket>> {
    let device = |number| {
        let socket = UdpSocket::bind((Ipv4Addr::new(127, 0, 1, number), 0))?;
        socket.connect(proxy.address())?;
        socket.set_read_timeout(Some(Duration::from_secs(10)))?;
        for query in queries {
            socket.send(query)?;
            receive(&socket)?;
        }
        Ok(socket)
    };
    (1..=DEVICES).map(device).collect()
}

fn rate(devices: &[UdpSocket], queries: &[Vec<u8>]) -> Result<f64> {
    let (start, mut queries, mut answers) = (Instant::now(), queries.iter().cycle(), 0);
    for (socket, query) in devices
        .iter()
        .cycle()
        .zip(&mut queries)
        .take(OUTSTANDING * devices.len())
    {
        socket.send(query)?;
    }
    while start.elapsed() < TURN {
        let query = queries.next().context("no queries")?;
        for socket in devices {
            receive(socket)?;
            socket.send(query)?;
        }
        answers += devices.len();
    }
    let rate = answers as f64 / start.elapsed().as_secs_f64();
    devices
        .iter()
        .cycle()
        .take(OUTSTANDING * devices.len())
        .try_for_each(receive)?;
    Ok(rate)
}

fn receive(socket: &UdpSocket) -> Result<()> {
    let mut reply = [0; 512];
    socket.recv(&mut reply).context("a query was lost")?;
    ensure!(reply[6..8] == [0, 1], "a reply has no address");
    Ok(())
}

fn peak_megabytes(proxy: &Program) -> Result<f64> {
    let status = std::fs::read_to_string(format!("/proc/{}/status", proxy.id()))?;
    let line = status.lines().find_map(|line| line.strip_prefix("VmHWM:"));
    let kibibytes: f64 = line
        .context("no VmHWM")?
        .trim_end_matches("kB")
        .trim()
        .parse()?;
    Ok(kibibytes * 1024.0 / 1e6)
}
