//! A resolver with millions of names, on loopback.
//!
//! The store holds each entry one and a half times, as it does midway between two rewrites, and is
//! in the page cache. A restart lasts until the first right answer. The reload is a SIGHUP with a
//! list that has changed. Under renewals, NSD answers on the same cores.
//!
//! The count of queries renews no record that lives for an hour, so a whole day's ratio lies
//! between the one with the first lookups and the one without.

mod model;
mod store;

use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use hickory_proto::rr::RecordType;
use pdns_client::{Client, Lookup};
use pdns_testbed::{Certificate, Launch, Program, Tree, name};
use tokio::time::sleep;

use self::model::{ADDRESSES, Site};
use crate::host::{number_after, shell};
use crate::report::{Report, Table};
use crate::statistics::{median, millis};

const HOST: &str = "resolver.example";
/// So many entries a second fall due, for so many seconds.
const RENEWALS: (u32, u32) = (20_000, 25);
/// Between two timed lookups.
const GAP: Duration = Duration::from_millis(200);
const IDLE: Duration = Duration::from_secs(8);
/// The list whose queries are counted, and for how long: a denial lasts nearly that.
const COUNTED: (u32, Duration) = (10_000, Duration::from_secs(960));

struct Stage {
    tree: Tree,
    certificate: Certificate,
}

struct Figures {
    names: u32,
    held: f64,
    cache_bytes: f64,
    restart: Duration,
    /// At the end, and at the most.
    memory: [f64; 2],
    /// Milliseconds when idle, during a reload, and under renewals.
    lookups: [f64; 3],
    renewals: f64,
    wall: f64,
}

#[tokio::main]
pub(crate) async fn run(bin: &Path, quick: bool, report: &Report) -> Result<()> {
    let stage = Stage::new(0)?;
    let mut table = Table::new(
        "names | held | cache, MiB | memory for each, bytes | at the most | restart, s | for each million | \
         a lookup, ms | over the memory wall | during a reload | under renewals | renewals a second",
    );
    for names in if quick {
        &[20_000][..]
    } else {
        &[1_000_000, 10_000_000]
    } {
        eprintln!("measuring {names} names");
        table.row(stage.measure(bin, *names).await?.cells());
    }
    report.table("large", &table)
}

/// Counts the queries of this release and of an `earlier` one, which keep the same list fresh side by side.
#[tokio::main]
pub(crate) async fn count_queries(
    bin: &Path,
    earlier: Option<&Path>,
    quick: bool,
    report: &Report,
) -> Result<()> {
    let (names, time) = if quick {
        (300, Duration::from_secs(1))
    } else {
        COUNTED
    };
    let (stage, mut servers) = (Stage::new(names)?, Vec::new());
    let sent = async |server: &Program| server.metric("pdns_outward_queries_total").await;
    for (label, bin) in earlier
        .map(|it| ("release 2", it))
        .into_iter()
        .chain([("this release", bin)])
    {
        let server = stage.launch(bin, names)?.ready().await?;
        servers.push((label, sent(&server).await?, server));
    }
    sleep(time).await;
    let mut table = Table::new(
        "queries to name servers | first lookups | renewals, a second | over the first row | with the first lookups",
    );
    let mut base = None;
    for (label, first, server) in servers {
        let all = sent(&server).await?;
        let (base_all, base_first) = *base.get_or_insert((all, first));
        let (rate, ratio) = (
            (all - first) / time.as_secs_f64(),
            (all - first) / (base_all - base_first).max(1.0),
        );
        table.row(format!(
            "{label} | {first} | {rate:.0} | {ratio:.2}× | {:.2}×",
            all / base_all
        ));
    }
    report.table("renewals", &table)
}

impl Stage {
    fn new(aliased: u32) -> Result<Self> {
        shell(Path::new("."), "ip link set lo up")?;
        Ok(Self {
            tree: model::plan(aliased).serve_nsd()?,
            certificate: Certificate::new(&[HOST])?,
        })
    }

    fn launch(&self, bin: &Path, names: u32) -> Result<Launch> {
        let launch = self
            .tree
            .launch("pdns-server", &self.certificate)?
            .from(bin);
        launch.file("--names", "names", model::list(names))
    }

    fn client(&self, server: &Program) -> Result<Client> {
        Ok(Client::builder(server.url(HOST).parse()?, self.certificate.trust()?).build()?)
    }

    async fn measure(&self, bin: &Path, names: u32) -> Result<Figures> {
        // A first start makes the salt and the store.
        let launch = self
            .launch(bin, 0)?
            .args(["--min-ttl=1d", "--query-rate=100000"]);
        let mut server = launch.ready().await?;
        let salt = *self.client(&server)?.manifest().await?.layout.salt();
        server.stop().await?;
        std::fs::write(server.path("names"), model::list(names))?;

        let is_due = |&number: &u32| Site::new(number).target.is_none();
        let due = Vec::from_iter(
            (0..names)
                .filter(is_due)
                .take((RENEWALS.0 * RENEWALS.1) as usize),
        );
        let lasting = Vec::from_iter((0..names).filter(|it| due.binary_search(it).is_err()));
        let (file, calm) = (
            server.path("state/cache.redb"),
            40 + 12 * (names / 1_000_000),
        );
        let place = |number| due.partition_point(|&it| it < number) as u32;
        store::append(&file, &salt, &lasting, |_| u32::MAX)?;
        store::append(&file, &salt, &due, |number| {
            calm + place(number) / RENEWALS.0
        })?;

        let began = Instant::now();
        server.respawn()?;
        let client = self.client(&server)?;
        while !is_right(&client, 0).await.unwrap_or(false) {
            ensure!(
                began.elapsed().as_secs() < 600,
                "it does not start: {}",
                server.log()
            );
            sleep(GAP).await;
        }
        let restart = began.elapsed();
        server.wait_for("/readyz").await?;
        let held = server.metric("pdns_cache_entries").await?;
        let renewed = async || {
            server
                .metric("pdns_renewals_total{outcome=\"stored\"")
                .await
                .unwrap_or(0.0)
        };

        let (began, at_start) = (Instant::now(), renewed().await);
        let idle = time_lookups(&client, names, &[], async || Ok(began.elapsed() < IDLE)).await?;
        std::fs::write(server.path("names"), model::list(names - 1))?;
        server.hang_up()?;
        let reloads = async || Ok(server.metric("pdns_tried_names").await? != f64::from(names - 1));
        let reloading = time_lookups(&client, names, &[], reloads).await?;
        let [tenth, most] = [0.1, 0.8].map(|share| at_start + share * due.len() as f64);
        ensure!(
            renewed().await < tenth,
            "the renewals began too soon; the machine is slow or busy"
        );

        while renewed().await < tenth {
            ensure!(
                began.elapsed().as_secs() < 600,
                "it does not renew: {}",
                server.log()
            );
            sleep(GAP).await;
        }
        let (began, before) = (Instant::now(), renewed().await);
        let renews = async || Ok(renewed().await < most && began.elapsed().as_secs() < 60);
        let renewing = time_lookups(&client, names, &due, renews).await?;
        let renewals = (renewed().await - before) / began.elapsed().as_secs_f64();

        let status = std::fs::read_to_string(format!("/proc/{}/status", server.id()))?;
        let memory = [
            number_after(&status, "VmRSS:")?,
            number_after(&status, "VmHWM:")?,
        ];
        let layout = client.manifest().await?.layout;
        let cache_bytes = pdns_pir::Shape::new(layout.parameter_set(), 1)?.slot_bytes() as f64
            * f64::from(layout.slots());
        drop(server);
        let bench = shell(
            bin,
            &format!("./pdns-server bench --json --cache-size {cache_bytes}B"),
        )?;
        let wall = serde_json::from_str::<serde_json::Value>(&bench)?["memory_wall_ms"].as_f64();
        Ok(Figures {
            names,
            held,
            cache_bytes,
            restart,
            memory: memory.map(|kib| kib * 1024.0),
            lookups: [idle, reloading, renewing],
            renewals,
            wall: wall.context("the bench gave no memory wall")?,
        })
    }
}

/// Whether a site is a hit. A wrong answer is an error.
async fn is_right(client: &Client, number: u32) -> Result<bool> {
    let Lookup::Hit(hit) = client.lookup(&name(&Site::new(number).name)).await?.lookup else {
        return Ok(false);
    };
    let answer = hit
        .answer(RecordType::A, Duration::ZERO)
        .context("a hit has no address")?;
    let found = answer.answers.iter().filter_map(|it| it.data.ip_addr());
    ensure!(
        found.eq(ADDRESSES.map(std::net::IpAddr::from)),
        "site {number} has a wrong answer"
    );
    Ok(true)
}

/// The median time of lookups from all over the list, while `goes_on` says so. Nine in ten must hit,
/// apart from the `due` names, which lapse if the server renews too slowly.
async fn time_lookups(
    client: &Client,
    names: u32,
    due: &[u32],
    goes_on: impl AsyncFn() -> Result<bool>,
) -> Result<f64> {
    let (mut times, mut misses) = (Vec::new(), 0);
    while times.is_empty() || goes_on().await? {
        sleep(GAP).await;
        let (number, began) = (rand::random_range(..names), Instant::now());
        let is_hit = is_right(client, number).await?;
        times.push(millis(began.elapsed()));
        misses += usize::from(!is_hit && due.binary_search(&number).is_err());
    }
    ensure!(
        misses <= 2 + times.len() / 10,
        "{misses} of {} lookups missed",
        times.len()
    );
    Ok(median(&times))
}

impl Figures {
    fn cells(&self) -> String {
        let (names, restart, [idle, reloading, renewing]) = (
            f64::from(self.names),
            self.restart.as_secs_f64(),
            self.lookups,
        );
        format!(
            "{names} | {:.1}% | {:.0} | {:.0} | {:.0} | {restart:.1} | {:.1} | {idle:.1} | {:.2}× | {:.2}× | {:.2}× | {:.0}",
            100.0 * self.held / names,
            self.cache_bytes / f64::from(1 << 20),
            self.memory[0] / names,
            self.memory[1] / names,
            restart / names * 1e6,
            idle / self.wall,
            reloading / idle,
            renewing / idle,
            self.renewals,
        )
    }
}
