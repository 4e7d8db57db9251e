//! `pdns-server bench`: what this machine will do with a full cache.

use std::time::{Duration, Instant};

use anyhow::{Result, bail, ensure};
use pdns_pir::{Client, Database, Kernel, PublicKey, Query, Shape, Stages};
use pdns_wire::{AnswerMessage, KeyUpload, QueryMessage};
use rand::{Rng, SeedableRng, rngs::StdRng};
use serde::Serialize;

use super::args::BenchArgs;
use super::engine::Engine;

/// The sizes of the table, in MiB. The largest takes 2 GiB of memory.
const SIZES: [u64; 5] = [4, 16, 64, 256, 512];
/// Each figure is the median of at least this many batches, and of this much time.
const LEAST_BATCHES: usize = 15;
const LEAST_TIME: Duration = Duration::from_secs(4);
/// A card keeps the keys of the most queries that may wait.
const KEY_MEMORY: u64 = 384 << 20;

#[derive(Serialize)]
struct Figures {
    protocol: u8,
    /// The processor's kernel, or the card's name.
    kernel: String,
    threads: usize,
    batch: usize,
    slots: u32,
    slot_bytes: usize,
    query_bytes: usize,
    answer_bytes: usize,
    key_bytes: usize,
    /// `None` where the system has no `/proc`.
    resident_bytes: Option<u64>,
    answer_ms: f64,
    queries_per_second: f64,
    expand_ms: f64,
    scan_ms: f64,
    fold_ms: f64,
    pack_ms: f64,
    memory_wall_ms: f64,
    client_ms: f64,
    unpack_key_ms: f64,
}

pub(crate) fn run(args: &BenchArgs) -> Result<()> {
    if args.json {
        let database = full(args, args.cache_size.unwrap_or(64 << 20))?;
        let figures = measure(&database, args.batch.map_or(1, usize::from))?;
        println!("{}", serde_json::to_string(&figures)?);
        return Ok(());
    }
    let sizes = args
        .cache_size
        .map_or(SIZES.map(|mib| mib << 20).into(), |size| vec![size]);
    for (row, size) in sizes.into_iter().enumerate() {
        let database = full(args, size)?;
        let batch = args.batch.map_or(database.max_batch(), usize::from);
        let (alone, batched) = (measure(&database, 1)?, measure(&database, batch)?);
        if row == 0 {
            println!(
                "Full caches; protocol {}, kernel {}, threads {}, {} queries waiting for the rate.\n",
                alone.protocol, alone.kernel, alone.threads, batched.batch
            );
            println!("    cache    slots  one query  memory wall  queries/s     memory");
        }
        let memory = batched
            .resident_bytes
            .map_or("?".into(), |bytes| (bytes >> 20).to_string());
        println!(
            "{:5} MiB {:8} {:7.1} ms {:9.1} ms {:10.0} {memory:>6} MiB",
            size >> 20,
            alone.slots,
            alone.answer_ms,
            alone.memory_wall_ms,
            batched.queries_per_second
        );
    }
    Ok(())
}

/// The times of one batch.
struct Lap {
    answer: Duration,
    stages: Stages,
    client: Duration,
}

/// A database whose every slot is full.
fn full(args: &BenchArgs, size: u64) -> Result<Database> {
    let shape = Shape::for_capacity(size)?;
    let builder = Database::builder(shape).threads(args.threads.unwrap_or(0).into());
    let builder = builder.kernel(args.kernel.unwrap_or_else(Kernel::best));
    let engine = match (args.engine, args.kernel.is_some() || args.threads.is_some()) {
        (Engine::Gpu, true) => bail!("--threads and --kernel are for --engine cpu"),
        (_, true) => Engine::Cpu,
        (asked, false) => asked,
    };
    let database = engine.database(shape, builder, KEY_MEMORY)?;
    database.write_all(&Vec::from_iter(0..shape.slots()), |slot| {
        content(shape, slot)
    })?;
    Ok(database)
}

fn content(shape: Shape, slot: u32) -> Vec<u8> {
    let mut bytes = vec![0; shape.slot_bytes()];
    StdRng::seed_from_u64(slot.into()).fill_bytes(&mut bytes);
    bytes
}

fn measure(database: &Database, batch: usize) -> Result<Figures> {
    let shape = database.shape();
    // A key for each query, as from different users: one key would stay in the cache.
    let user = |_| {
        let client = Client::new(shape);
        Ok((PublicKey::parse(shape, client.public_key())?, client))
    };
    let users = (0..batch).map(user).collect::<Result<Vec<_>>>()?;
    lap(database, &users)?; // the first one faults in the scratch memory
    let (start, mut laps) = (Instant::now(), Vec::new());
    while laps.len() < LEAST_BATCHES || start.elapsed() < LEAST_TIME {
        laps.push(lap(database, &users)?);
    }
    let median = |time: fn(&Lap) -> Duration| median_ms(laps.iter().map(time));
    let unpack = |_| {
        let start = Instant::now();
        let key = PublicKey::parse(shape, users[0].1.public_key());
        std::hint::black_box(key.and_then(|key| database.unpack(&key)).ok());
        start.elapsed()
    };
    let answer_ms = median(|lap| lap.answer);
    Ok(Figures {
        protocol: pdns_wire::PROTOCOL,
        kernel: database.engine(),
        threads: database.threads(),
        batch,
        slots: shape.slots(),
        slot_bytes: shape.slot_bytes(),
        query_bytes: QueryMessage::HEADER_BYTES + shape.query_bytes(),
        answer_bytes: AnswerMessage::HEADER_BYTES + shape.answer_bytes(),
        key_bytes: KeyUpload::HEADER_BYTES + shape.key_bytes(),
        resident_bytes: resident_bytes(),
        answer_ms,
        queries_per_second: batch as f64 * 1000.0 / answer_ms,
        expand_ms: median(|lap| lap.stages.expand),
        scan_ms: median(|lap| lap.stages.scan),
        fold_ms: median(|lap| lap.stages.fold),
        pack_ms: median(|lap| lap.stages.pack),
        memory_wall_ms: median_ms((0..LEAST_BATCHES).map(|_| database.memory_wall())),
        client_ms: median(|lap| lap.client) / batch as f64,
        unpack_key_ms: median_ms((0..LEAST_BATCHES).map(unpack)),
    })
}

/// Each user reads a random slot, which is checked.
fn lap(database: &Database, users: &[(PublicKey, Client)]) -> Result<Lap> {
    let shape = database.shape();
    let slots = Vec::from_iter(users.iter().map(|_| rand::random_range(0..shape.slots())));
    let asking = Instant::now();
    let asked = users.iter().zip(&slots);
    let sent = asked.map(|((_, client), &slot)| client.query(slot));
    let sent = sent.collect::<Result<Vec<_>, _>>()?;

    let answering = Instant::now();
    let queries = sent.iter().map(|bytes| Query::parse(shape, bytes));
    let queries = queries.collect::<Result<Vec<_>, _>>()?;
    let batch: Vec<_> = users.iter().map(|(key, _)| key).zip(&queries).collect();
    let answers = database.answer_batch(&batch)?;

    let reading = Instant::now();
    for (((_, client), &slot), answer) in users.iter().zip(&slots).zip(&answers) {
        ensure!(
            client.extract(answer)? == content(shape, slot),
            "slot {slot} came back wrong; is this machine's memory sound?"
        );
    }
    Ok(Lap {
        answer: reading - answering,
        stages: database.last_stages(),
        client: answering - asking + reading.elapsed(),
    })
}

fn median_ms(times: impl Iterator<Item = Duration>) -> f64 {
    let mut times: Vec<_> = times.collect();
    times.sort();
    times[times.len() / 2].as_secs_f64() * 1000.0
}

fn resident_bytes() -> Option<u64> {
    let status = std::fs::read_to_string("/proc/self/status").ok()?;
    let kib = status.split_once("VmRSS:")?.1.split_whitespace().next()?;
    Some(kib.parse::<u64>().ok()? << 10)
}
