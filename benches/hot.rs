//! What a hot list of 40,000 names costs a proxy: a modelled day's traffic, and its memory.
//!
//! Every name is an alias into a CDN, with two IPv4 addresses and no AAAA or HTTPS record. Two
//! thirds live for a minute, a sixth for five minutes and a sixth for an hour, and the addresses
//! change after one lifetime in four. IPv6 addresses and larger sets would cost more.
//!
//! The model keeps every name, as `--hot 40000` does. Its changes take a little more than `--hot
//! auto` allows, so a default server would leave the most costly names out. The memory is the peak
//! of a minute in two real proxies.

use std::collections::HashMap;
use std::fmt::Write;
use std::net::Ipv4Addr;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, ensure};
use hickory_proto::op::{Message, OpCode, Query};
use hickory_proto::rr::rdata::{CNAME, SOA};
use hickory_proto::rr::{Name, RData, Record, RecordType};
use pdns_serve::{HotEditor, HotSize, List};
use pdns_testbed::{Certificate, Plan, binary, eventually, name};
use pdns_wire::{Entry, HotList, Salt, SigningKey, Timestamp};
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};
use tokio::process::Command;

const NAMES: u32 = 40_000;
const SALT: Salt = Salt::new([1; 16]);
/// A proxy's default budget for a day, and what it counts for each request's headers.
const BUDGET: usize = 100_000_000;
const REQUEST_BYTES: usize = 400;
/// The versions of half an hour, which stand for the day.
const VERSIONS: u32 = 180;

#[tokio::main]
async fn main() -> Result<()> {
    if !pdns_testbed::start_bench("hot", &["pdns-server", "pdns-proxy"])? {
        return Ok(());
    }
    for (churn, odds) in [("no new addresses", 0.0), ("CDN-like churn", 0.25)] {
        let bytes = day(odds)?;
        let (megabytes, share) = (bytes as f64 / 1e6, bytes as f64 / BUDGET as f64);
        println!("hot/traffic, {churn}: {megabytes:.1} MB a day, {share:.2} of the budget");
    }
    memory().await
}

/// A name that is an alias into one of sixteen CDNs, each with a /16 of its own.
struct Site {
    number: u32,
    ttl: u32,
    due: Timestamp,
    addresses: Vec<u16>,
}

impl Site {
    fn new(number: u32, now: Timestamp, random: &mut StdRng) -> Self {
        let ttl = [60, 60, 60, 60, 300, 3600][number as usize % 6];
        Self {
            number,
            ttl,
            due: now.plus(random.random_range(0..ttl * 9 / 10)),
            addresses: vec![random.random(), random.random()],
        }
    }

    fn name(&self) -> Name {
        name(&format!("www.site{}.example", self.number))
    }

    fn target(&self) -> Name {
        let (label, cdn) = (self.number.wrapping_mul(0x9e37_79b9), self.number % 16);
        name(&format!("e{label:x}.edge.cdn{cdn}.example"))
    }

    fn addresses(&self) -> impl Iterator<Item = Ipv4Addr> {
        let network = (self.number % 16 + 1).wrapping_mul(0x0b17_0000);
        let hosts = self.addresses.iter();
        hosts.map(move |&host| (network | u32::from(host)).into())
    }

    /// With these `odds` all addresses are new, and one time in twelve their number changes too.
    fn renew(&mut self, odds: f64, random: &mut StdRng) {
        self.due = self.due.plus(self.ttl * 9 / 10);
        self.addresses.rotate_left(1);
        if random.random_bool(odds) {
            if random.random_ratio(1, 12) {
                self.addresses.resize(self.addresses.len() % 3 + 1, 0);
            }
            random.fill(&mut self.addresses[..]);
        }
    }

    /// Addresses for A, and denials for AAAA and HTTPS whose serial is the time.
    fn entry(&self, now: Timestamp) -> Result<Entry> {
        let (owner, target) = (self.name(), self.target());
        let record = |name: &Name, data| Record::from_rdata(name.clone(), self.ttl, data);
        let zone = target.trim_to(2);
        let soa = SOA::new(zone.clone(), zone.clone(), now.as_secs(), 1, 1, 1, self.ttl);
        let mut entry = Entry::builder(&owner, now);
        for kind in [RecordType::A, RecordType::AAAA, RecordType::HTTPS] {
            let mut response = Message::response(0, OpCode::Query);
            response.add_query(Query::query(owner.clone(), kind));
            response.add_answer(record(&owner, RData::CNAME(CNAME(target.clone()))));
            let found = |address: Ipv4Addr| record(&target, RData::A(address.into()));
            match kind {
                RecordType::A => response.add_answers(self.addresses().map(found)),
                _ => response.add_authority(record(&zone, RData::SOA(soa.clone()))),
            };
            entry = entry.response(&response);
        }
        Ok(entry.build(&SALT)?)
    }
}

fn sites(now: Timestamp, random: &mut StdRng) -> Vec<Site> {
    let site = |number| Site::new(number, now, random);
    (0..NAMES).map(site).collect()
}

/// The bytes of one whole list and a day's changes, with every name kept in the list.
fn day(odds: f64) -> Result<usize> {
    let (mut random, mut now) = (StdRng::seed_from_u64(1), Timestamp::from_secs(1 << 30));
    let mut sites = sites(now, &mut random);
    let list = Arc::new(List::new(sites.iter().map(Site::name), &SALT));
    let (mut editor, mut held) = (HotEditor::new(HotSize::Names(NAMES), SALT), HashMap::new());
    for site in &sites {
        held.insert(SALT.digest(&site.name()), site.entry(now)?);
    }
    let key = SigningKey::from_seed(&[2; 32]);
    let mut latest = editor.edit(&list, |digest| held.get(digest).cloned(), now);
    let (whole, mut changes) = (latest.sign(None, &key).len(), 0);
    for _ in 0..VERSIONS {
        now = now.plus(HotList::INTERVAL);
        for site in sites.iter_mut().filter(|site| site.due <= now) {
            site.renew(odds, &mut random);
            let entry = site.entry(now)?;
            held.insert(entry.digest(), entry);
        }
        let next = editor.edit(&list, |digest| held.get(digest).cloned(), now);
        ensure!(next.entries().len() == sites.len(), "names have lapsed");
        changes += next.sign(Some(&latest), &key).len() + REQUEST_BYTES;
        latest = next;
    }
    Ok(whole + changes * (86_400 / (VERSIONS * HotList::INTERVAL)) as usize)
}

/// Runs two real proxies beside each other, one of which takes the list.
async fn memory() -> Result<()> {
    let mut zone = String::from("$ORIGIN example.\n@ 60 SOA ns mail 1 1 1 1 60\n");
    let mut names = String::new();
    for site in sites(Timestamp::default(), &mut StdRng::seed_from_u64(1)) {
        let (owner, target) = (site.name(), site.target());
        writeln!(names, "{owner}")?;
        writeln!(zone, "{owner} 60 CNAME {target}")?;
        for address in site.addresses() {
            writeln!(zone, "{target} 60 A {address}")?;
        }
    }
    let (tree, certificate) = (Plan::new().serve()?, Certificate::new(&["pir.example"])?);
    let server = tree.launch("pdns-server", &certificate)?;
    let server = server.file("--zone", "zone", zone)?;
    let server = server.file("--names", "names", names)?.ready().await?;
    let url = format!("--server={}", server.url("pir.example"));
    let proxy = || anyhow::Ok(tree.launch("pdns-proxy", &certificate)?.args([&url]));
    let with = proxy()?.ready().await?;
    let without = proxy()?.args(["--hot-budget=0"]).ready().await?;
    let mut status = Command::new(binary("pdns-proxy")?);
    status.args(["status", "--state-dir"]);
    status.arg(with.path("state"));
    eventually("the hot list arrives", async || {
        let shown = String::from_utf8(status.output().await.ok()?.stdout).ok()?;
        shown.contains(&format!("list  {NAMES} ")).then_some(())
    })
    .await?;

    let (mut most, mut least) = (0.0, 0.0);
    for _ in 0..6 * HotList::INTERVAL {
        most = (with.resident_bytes()? as f64 / 1e6).max(most);
        least = (without.resident_bytes()? as f64 / 1e6).max(least);
        tokio::time::sleep(Duration::from_secs(1)).await;
    }
    let (more, ratio) = (most - least, most / least);
    println!(
        "hot/memory: {more:.1} MB more than a proxy without the list, {ratio:.2} times as much"
    );
    Ok(())
}
