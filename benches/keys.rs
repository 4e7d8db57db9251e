//! 5,000 users in turn at a real server: what their keys take, and what a key on the disk adds to a
//! query. It writes 7 GB to the temporary folder.

use std::fmt::Write;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use pdns_cache::Reader;
use pdns_https::{Connection, Dialer};
use pdns_testbed::{Certificate, Plan, name};
use pdns_wire::http::{KEY_TYPE, KEYS_PATH, MANIFEST_PATH, QUERY_PATH, QUERY_TYPE};
use pdns_wire::{KeyId, KeyUpload, Manifest, QueryMessage};

const USERS: u32 = 5000;
/// One user in so many asks a second time, with its key in memory.
const REPEATS: u32 = 5;
/// The server reads at most 50 keys a second from the disk for one address.
const PACE: Duration = Duration::from_millis(20);
const HOST: &str = "pir.example";

#[tokio::main]
async fn main() -> Result<()> {
    if !pdns_testbed::start_bench("keys", &["pdns-server"])? {
        return Ok(());
    }
    let (tree, certificate) = (Plan::new().serve()?, Certificate::new(&[HOST])?);
    let server = tree
        .launch("pdns-server", &certificate)?
        .args(["--cache-size=64MiB", "--keys-per-hour=1000000"]);
    let server = server.file("--zone", "zone", filler()?)?.ready().await?;
    let (url, trust) = (server.url(HOST).parse()?, certificate.trust()?);
    let connection = Connection::open(&url, &trust, &Dialer::Direct).await?;
    let post = async |path, media_type, body: Vec<u8>| {
        let start = Instant::now();
        let reply = connection
            .post(path, media_type, body.into(), 1 << 20)
            .await?;
        ensure!(reply.status() == 200, "{path}: {}", reply.status());
        Ok(start.elapsed().as_secs_f64() * 1000.0)
    };
    let manifest = connection.get(MANIFEST_PATH, Manifest::MAX_BYTES).await?;
    let layout = Manifest::parse(manifest.body())?.layout;
    let before = server.resident_bytes()?;

    // Another seed makes another key, which costs the server the same and saves making 5,000.
    let reader = Reader::new(&layout)?;
    let mut ids = Vec::new();
    for user in 0..USERS {
        let mut upload = reader.public_key().to_vec();
        upload[KeyUpload::HEADER_BYTES..][..4].copy_from_slice(&user.to_be_bytes());
        ids.push(KeyId::of(KeyUpload::parse(&upload)?.key));
        post(KEYS_PATH, KEY_TYPE, upload).await?;
    }
    let (query, _) = reader.query(&name("www.example"));
    let (mut cold, mut warm) = (Vec::new(), Vec::new());
    let mut pace = tokio::time::interval(PACE);
    for (user, id) in (0..USERS).zip(ids) {
        let query = QueryMessage::new(layout.id(), id, QueryMessage::parse(&query)?.query).to_vec();
        pace.tick().await;
        cold.push(post(QUERY_PATH, QUERY_TYPE, query.clone()).await?);
        if user % REPEATS == 0 {
            pace.tick().await;
            warm.push(post(QUERY_PATH, QUERY_TYPE, query).await?);
        }
    }
    let loads = server.metric("pdns_key_loads_total").await?;
    ensure!(loads == f64::from(USERS), "{loads} keys came from the disk");

    let mib = |bytes: f64| bytes / f64::from(1 << 20);
    let memory = mib(server.metric("pdns_key_bytes").await?);
    let disk = mib(server.metric("pdns_disk_key_bytes").await?);
    let growth = mib(server.resident_bytes()? as f64 - before as f64);
    println!(
        "keys/room: {memory:.0} MiB in memory, {disk:.0} MiB on the disk; the server grew by {growth:.0} MiB"
    );
    let (cold, warm) = (median(cold), median(warm));
    let (more, ratio) = (cold - warm, cold / warm);
    println!(
        "keys/cold: {more:.1} ms more than a warm key's {warm:.1} ms, {ratio:.2} times as long"
    );
    Ok(())
}

/// Enough for some slots to reach their last plane, so that an answer reads all of memory.
fn filler() -> Result<String> {
    let (mut zone, text) = (String::from("$ORIGIN example.\n$TTL 1d\n"), "x".repeat(240));
    for record in 0..50_000 {
        writeln!(zone, "f{record} TXT {text}")?;
    }
    Ok(zone)
}

fn median(mut times: Vec<f64>) -> f64 {
    times.sort_by(f64::total_cmp);
    times[times.len() / 2]
}
