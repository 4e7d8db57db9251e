//! Answer along each axis that a tuner can change.
//!
//! Throughput is the bytes of slots that a query covers. `cargo bench -- stage` runs one group.

use std::cell::LazyCell;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use criterion::measurement::WallTime;
use criterion::{
    BatchSize, BenchmarkGroup, BenchmarkId, Criterion, SamplingMode, Throughput, criterion_group,
    criterion_main,
};
use pdns_pir::{Client, Database, DatabaseBuilder, Kernel, PublicKey, Query, Shape, Stages};

/// The cache sizes, in MiB, at which every axis is measured.
const SIZES: [u64; 2] = [64, 512];
/// What fills one and both planes of a slot.
const SLOT_BYTES: [usize; 2] = [2806, FULL];
const FULL: usize = 5622;

struct Filled {
    database: Database,
    key: PublicKey,
    queries: Vec<Query>,
}

impl Filled {
    fn new(builder: DatabaseBuilder, slot_bytes: usize) -> Self {
        Self::on(builder.build().unwrap(), slot_bytes)
    }

    fn on(database: Database, slot_bytes: usize) -> Self {
        let (shape, content) = (database.shape(), vec![0xa5; slot_bytes]);
        let slots = Vec::from_iter(0..shape.slots());
        database.write_all(&slots, |_| content.clone()).unwrap();
        let client = Client::new(shape);
        let key = PublicKey::parse(shape, client.public_key()).unwrap();
        let query = |slot| Query::parse(shape, &client.query(slot).unwrap()).unwrap();
        let filled = Self {
            queries: (0..database.max_batch() as u32).map(query).collect(),
            database,
            key,
        };
        assert_eq!(client.extract(&filled.answer(1)[0]).unwrap(), content);
        filled
    }

    fn answer(&self, count: usize) -> Vec<Vec<u8>> {
        let batch: Vec<_> = self.queries[..count]
            .iter()
            .map(|query| (&self.key, query))
            .collect();
        self.database.answer_batch(&batch).unwrap()
    }

    /// Rewrites a slot. The stride visits slots all over memory, as hashed names do.
    fn write(&self, count: u64) {
        let slot = count * 7919 % u64::from(self.database.shape().slots());
        self.database.write(slot as u32, &[0x5a; FULL]).unwrap();
    }

    /// Runs `work` beside so many writes a second.
    fn under_writes(&self, rate: u64, work: impl FnOnce()) {
        let (done, start) = (AtomicBool::new(false), Instant::now());
        std::thread::scope(|scope| {
            scope.spawn(|| {
                let mut written = 0;
                while !done.load(Ordering::Relaxed) {
                    let due = start.elapsed().as_millis() as u64 * rate / 1000;
                    (written..due).for_each(|count| self.write(count));
                    written = due;
                    std::thread::sleep(Duration::from_millis(2));
                }
            });
            work();
            done.store(true, Ordering::Relaxed);
        });
    }
}

fn shape(mib: u64) -> Shape {
    Shape::for_capacity(mib << 20).unwrap()
}

/// A full database, which is built only if a benchmark that uses it is run.
fn full(mib: u64) -> LazyCell<Filled, impl FnOnce() -> Filled> {
    LazyCell::new(move || Filled::new(Database::builder(shape(mib)), FULL))
}

fn group<'a>(criterion: &'a mut Criterion, name: &str) -> BenchmarkGroup<'a, WallTime> {
    let mut group = criterion.benchmark_group(name);
    group.sample_size(10).sampling_mode(SamplingMode::Flat);
    group
        .warm_up_time(Duration::from_millis(500))
        .measurement_time(Duration::from_secs(2));
    group
}

fn id(mib: u64, variant: impl std::fmt::Display) -> BenchmarkId {
    BenchmarkId::new(format!("{mib}MiB"), variant)
}

/// One query at each size, for each way to build the database.
fn vary<V: Copy + std::fmt::Display>(
    criterion: &mut Criterion,
    name: &str,
    variants: &[V],
    build: impl Fn(DatabaseBuilder, V) -> (DatabaseBuilder, usize),
) {
    let mut group = group(criterion, name);
    for mib in SIZES {
        for &variant in variants {
            let (builder, slot_bytes) = build(Database::builder(shape(mib)), variant);
            let filled = LazyCell::new(|| Filled::new(builder, slot_bytes));
            group.throughput(Throughput::Bytes(
                u64::from(shape(mib).slots()) * slot_bytes as u64,
            ));
            group.bench_function(id(mib, variant), |bencher| {
                let filled = &*filled;
                bencher.iter(|| filled.answer(1));
            });
        }
    }
}

fn builds(criterion: &mut Criterion) {
    let cores = std::thread::available_parallelism().unwrap().get();
    let threads: Vec<_> = (0..=cores.ilog2()).map(|log| 1 << log).collect();
    vary(criterion, "threads", &threads, |builder, threads| {
        (builder.threads(threads), FULL)
    });
    vary(
        criterion,
        "kernel",
        &Kernel::available(),
        |builder, kernel| (builder.kernel(kernel), FULL),
    );
    vary(criterion, "slot_bytes", &SLOT_BYTES, |builder, bytes| {
        (builder, bytes)
    });
}

fn cache_size(criterion: &mut Criterion) {
    let mut group = group(criterion, "cache_size");
    for mib in [1, 4, 16, 64, 256, 512] {
        let filled = full(mib);
        group.throughput(Throughput::Bytes(mib << 20));
        group.bench_function(format!("{mib}MiB"), |bencher| {
            let filled = &*filled;
            bencher.iter(|| filled.answer(1));
        });
    }
}

fn batch(criterion: &mut Criterion) {
    let mut group = group(criterion, "batch");
    for mib in SIZES {
        let filled = full(mib);
        for count in [1, 2, 3, 4, 8] {
            group.throughput(Throughput::Bytes((count as u64 * mib) << 20));
            group.bench_function(id(mib, count), |bencher| {
                let filled = &*filled;
                bencher.iter(|| filled.answer(count));
            });
        }
    }
}

/// The baseline: unchanged spiral-rs, at its fastest shape for slots of 16 KiB. It uses AVX2 only
/// under `RUSTFLAGS="-C target-cpu=native"`.
fn stock(criterion: &mut Criterion) {
    let mut group = group(criterion, "stock");
    for (mib, rows, columns) in [(64, 7, 5), (512, 9, 6)] {
        let filled = full(mib);
        group.throughput(Throughput::Bytes(mib << 20));
        group.bench_function(id(mib, "ours"), |bencher| {
            let filled = &*filled;
            bencher.iter(|| filled.answer(1));
        });
        group.bench_function(id(mib, "spiral-rs"), |bencher| {
            let params = spiral_rs::util::params_from_json(&format!(
                r#"{{"n": 2, "nu_1": {rows}, "nu_2": {columns}, "p": 256, "q2_bits": 22, "t_gsw": 7,
                    "t_conv": 3, "t_exp_left": 5, "t_exp_right": 5, "instances": 2, "version": 0}}"#
            ));
            // Its time does not depend on the words, so they need not encode anything.
            let words = vec![0x0123_4567_0123_4567; (mib << 20) as usize];
            let mut client = spiral_rs::client::Client::init(&params);
            let (key, query) = (client.generate_keys(), client.generate_query(1));
            bencher.iter(|| spiral_rs::server::process_query(&params, &key, &query, &words));
        });
    }
}

/// One query, after the database's threads have had nothing to do for a while.
fn idle(criterion: &mut Criterion) {
    let (mut group, filled) = (group(criterion, "idle"), full(64));
    for gap in [0, 10, 200].map(Duration::from_millis) {
        group.bench_function(id(64, format!("{gap:?}")), |bencher| {
            let (filled, rest) = (&*filled, || std::thread::sleep(gap));
            bencher.iter_batched(rest, |()| filled.answer(1), BatchSize::PerIteration);
        });
    }
}

fn stage(criterion: &mut Criterion) {
    type Stage = fn(Stages) -> Duration;
    let stages: [(&str, Stage); 4] = [
        ("expand", |all| all.expand),
        ("scan", |all| all.scan),
        ("fold", |all| all.fold),
        ("pack", |all| all.pack),
    ];
    let mut group = group(criterion, "stage");
    for mib in SIZES {
        let filled = full(mib);
        group.throughput(Throughput::Bytes(mib << 20));
        for (name, stage) in stages {
            group.bench_function(id(mib, name), |bencher| {
                let filled = &*filled;
                let once = |_| {
                    filled.answer(1);
                    stage(filled.database.last_stages())
                };
                bencher.iter_custom(|runs| (0..runs).map(once).sum());
            });
        }
        group.bench_function(id(mib, "memory_wall"), |bencher| {
            bencher.iter_custom(|runs| (0..runs).map(|_| filled.database.memory_wall()).sum());
        });
    }
}

fn write(criterion: &mut Criterion) {
    let mut group = group(criterion, "write");
    for mib in SIZES {
        let filled = full(mib);
        group.throughput(Throughput::Bytes(FULL as u64));
        group.bench_function(id(mib, "one_slot"), |bencher| {
            let (filled, mut counts) = (&*filled, 0..);
            bencher.iter(|| {
                filled.write(counts.next().unwrap());
                filled.database.flush();
            });
        });
        group.throughput(Throughput::Bytes(mib << 20));
        for rate in [0, 5000] {
            let id = id(mib, format!("answer_under_{rate}_a_second"));
            group.bench_function(id, |bencher| {
                filled.under_writes(rate, || bencher.iter(|| filled.answer(1)));
            });
        }
    }
}

/// The processor, and with `--features gpu` the best other device, at each size that it holds.
fn engines(criterion: &mut Criterion) {
    for mib in [4, 64, 512] {
        engine(criterion, "cpu", mib, full(mib));
    }
    #[cfg(feature = "gpu")]
    for mib in [4, 64, 512, 4 << 10, 16 << 10] {
        let device = pdns_gpu::Device::find(pdns_gpu::Wanted::Any).unwrap();
        let fill = || Filled::on(device.database(shape(mib), 0).unwrap(), FULL);
        if device.holds(shape(mib)) {
            engine(criterion, "gpu", mib, LazyCell::new(fill));
        }
    }
}

/// A lone query, a bare read of the matrix, and the time for each query of a full batch.
fn engine(
    criterion: &mut Criterion,
    name: &str,
    mib: u64,
    filled: LazyCell<Filled, impl FnOnce() -> Filled>,
) {
    let mut group = group(criterion, &format!("engine_{name}"));
    group.throughput(Throughput::Bytes(mib << 20));
    group.bench_function(id(mib, "alone"), |bencher| {
        let filled = &*filled;
        bencher.iter(|| filled.answer(1));
    });
    group.bench_function(id(mib, "memory_wall"), |bencher| {
        bencher.iter_custom(|runs| (0..runs).map(|_| filled.database.memory_wall()).sum());
    });
    for rate in [0, 50_000] {
        let id = id(mib, format!("batched_under_{rate}_a_second"));
        group.bench_function(id, |bencher| {
            let count = filled.queries.len();
            let each = |_| {
                let start = Instant::now();
                filled.answer(count);
                start.elapsed() / count as u32
            };
            filled.under_writes(rate, || {
                bencher.iter_custom(|runs| (0..runs).map(each).sum())
            });
        });
    }
}

fn client(criterion: &mut Criterion) {
    let mut group = group(criterion, "client");
    let (shape, database) = (shape(64), Database::builder(shape(64)).build().unwrap());
    let (client, answer) = (Client::new(shape), vec![0; shape.answer_bytes()]);
    group.bench_function("new_key", |bencher| bencher.iter(|| Client::new(shape)));
    group.bench_function("unpack_key", |bencher| {
        bencher.iter(|| database.unpack(&PublicKey::parse(shape, client.public_key()).unwrap()))
    });
    group.bench_function("query", |bencher| bencher.iter(|| client.query(0)));
    group.bench_function("prepared_query", |bencher| {
        let prepare = || client.prepare();
        bencher.iter_batched(prepare, |()| client.query(0), BatchSize::PerIteration)
    });
    group.bench_function("extract", |bencher| {
        bencher.iter(|| client.extract(&answer).unwrap())
    });
}

criterion_group!(
    benches, cache_size, builds, batch, stock, idle, stage, write, engines, client
);
criterion_main!(benches);
