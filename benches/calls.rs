//! The library's calls and the programs' commands, on a short list of names and on a long one.
//!
//! It prints each one's time, and how that grew. Work that should not depend on the list has a
//! ratio near 1, and work that reads the list once has at most that of the two lengths.

use std::fmt::Write;
use std::net::Ipv4Addr;
use std::process::Command;
use std::time::{Instant, SystemTime};

use anyhow::{Result, ensure};
use hickory_proto::op::{Message, OpCode, Query};
use hickory_proto::rr::{Name, RData, Record, RecordType};
use pdns_cache::{Cache, Entry, Lookup, Reader};
use pdns_testbed::{Certificate, Plan, Program, binary, name, start_bench};
use pdns_wire::HotList;

const LENGTHS: [u32; 2] = [1_700, 850_000];
const HOST: &str = "pir.example";

/// Seconds, by what took them.
#[derive(Default)]
struct Times(Vec<(String, f64)>);

impl Times {
    fn of<T>(&mut self, what: &str, work: impl FnOnce() -> T) -> T {
        let (start, result) = (Instant::now(), work());
        self.0.push((what.into(), start.elapsed().as_secs_f64()));
        result
    }

    async fn until<T>(&mut self, what: &str, work: impl Future<Output = T>) -> T {
        let (start, result) = (Instant::now(), work.await);
        self.0.push((what.into(), start.elapsed().as_secs_f64()));
        result
    }

    fn command(&mut self, line: &str, running: &Program) -> Result<()> {
        let (program, words) = line.split_once(' ').expect("each has a command");
        let mut command = Command::new(binary(program)?);
        command.args(words.split(' ')).arg("--state-dir");
        let done = self.of(line, || command.arg(running.path("state")).output())?;
        ensure!(done.status.success(), "{line}: {done:?}");
        Ok(())
    }
}

#[tokio::main]
async fn main() -> Result<()> {
    if !start_bench("calls", &["pdns-server", "pdns-proxy"])? {
        return Ok(());
    }
    let mut both = [Times::default(), Times::default()];
    for (times, length) in both.iter_mut().zip(LENGTHS) {
        let hosts = Vec::from_iter((0..length).map(host));
        library(times, &hosts)?;
        programs(times, &hosts).await?;
    }
    let [short, long] = LENGTHS;
    println!("{:44} {short:>9} {long:>9} {:7}×", "ms", long / short);
    for ((what, short), (_, long)) in both[0].0.iter().zip(&both[1].0) {
        let ratio = long / short;
        println!(
            "{what:44} {:9.2} {:9.2} {ratio:7.1}×",
            short * 1e3,
            long * 1e3
        );
    }
    Ok(())
}

/// Names of three to five labels, about seven to a site.
fn host(number: u32) -> String {
    let (site, deep) = (number / 7, ["", "cdn.", "eu.img."][number as usize % 3]);
    format!("h{}.{deep}site-{site}.plain", number % 7)
}

fn response(owner: &Name) -> Message {
    let mut response = Message::response(0, OpCode::Query);
    response.add_query(Query::query(owner.clone(), RecordType::A));
    let address = RData::A(Ipv4Addr::from(rand::random::<u32>()).into());
    response.add_answer(Record::from_rdata(owner.clone(), 3600, address));
    response
}

fn library(times: &mut Times, hosts: &[String]) -> Result<()> {
    let (names, now) = (
        Vec::from_iter(hosts.iter().map(|it| name(it))),
        SystemTime::now().into(),
    );
    let responses = Vec::from_iter(names.iter().map(response));
    let cache = times.of("Cache::new", || Cache::new(90 * names.len() as u64))?;
    let (salt, key) = (*cache.layout().salt(), cache.signing_key());
    let build = |(name, response)| Entry::builder(name, now).response(response).build(&salt);
    let entries = names.iter().zip(&responses).map(build);
    let entries: Vec<_> = times.of("Entry::builder, each name", || {
        entries.collect::<Result<_, _>>()
    })?;
    let insert = || entries.iter().try_for_each(|it| cache.insert(it, now));
    times.of("Cache::insert, each name", insert)?;
    times.of("Cache::commit", || cache.commit(now))?;
    let held = || {
        entries
            .iter()
            .filter_map(|it| cache.get(&it.digest()))
            .count()
    };
    ensure!(times.of("Cache::get, each name", held) == names.len());
    ensure!(times.of("Cache::entries", || cache.entries().count()) == names.len());

    let reader = times.of("Reader::new", || Reader::new(cache.layout()))?;
    times.of("Cache::register", || {
        cache.register(reader.public_key(), now)
    })?;
    let (query, pending) = times.of("Reader::query", || reader.query(&names[0]));
    let answer = times.of("Cache::answer", || cache.answer(&query, now))?;
    ensure!(matches!(
        times.of("Pending::read", || pending.read(&answer)),
        Lookup::Hit(_)
    ));

    let hot = times.of("HotList::new", || {
        HotList::new(now, salt, entries.iter().cloned())
    });
    let signed = times.of("HotList::sign", || hot.sign(None, key));
    times.of("HotList::verify", || {
        HotList::verify(&signed, None, &key.verifying_key())
    })?;
    let remove = || entries.iter().all(|it| cache.remove(&it.digest()));
    ensure!(times.of("Cache::remove, each name", remove));
    Ok(())
}

async fn programs(times: &mut Times, hosts: &[String]) -> Result<()> {
    let (tree, certificate) = (Plan::new().serve()?, Certificate::new(&[HOST])?);
    let lines = |before: &str, after: &str| {
        hosts.iter().try_fold(String::new(), |mut all, host| {
            writeln!(all, "{before}{host}{after}").map(|()| all)
        })
    };
    let server = tree
        .launch("pdns-server", &certificate)?
        .args(["--name", HOST]);
    let server = server.file("--zone", "zone", lines("", ". 3600 A 192.0.2.1")?)?;
    let server = times
        .until("pdns-server --zone, until ready", server.ready())
        .await?;
    let asked = &hosts[0];
    for words in ["status", "invite", &format!("entry inspect {asked}")] {
        times.command(&format!("pdns-server {words}"), &server)?;
    }

    let proxy = tree.launch("pdns-proxy", &certificate)?;
    let proxy = proxy.args([
        "--server",
        &server.url(HOST),
        "--on-miss=refuse",
        "--query-log=1000",
    ]);
    let proxy = proxy.file("--block", "block", lines("||ads.", "^")?)?;
    let proxy = proxy.file("--hosts", "hosts", lines("10.0.0.1 own.", "")?)?;
    let mut proxy = times
        .until("pdns-proxy --block --hosts, until ready", proxy.ready())
        .await?;
    let query = format!("query {asked}");
    for words in [
        &query,
        "status",
        "block x.example",
        "allow x.example",
        "log",
        "reload",
        "flush",
    ] {
        times.command(&format!("pdns-proxy {words}"), &proxy)?;
    }
    times
        .until("pdns-proxy, until stopped", proxy.stop())
        .await?;
    Ok(())
}
