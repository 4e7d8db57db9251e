//! Master files, served as entries that never expire.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use hickory_proto::dnssec::rdata::DNSSECRData;
use hickory_proto::op::{Message, OpCode, Query};
use hickory_proto::rr::rdata::SOA;
use hickory_proto::rr::{Name, RData, Record, RecordType};
use hickory_proto::serialize::binary::{BinEncodable, BinEncoder, NameEncoding};
use indexmap::IndexMap;
use pdns_dns::message::record_data;
use pdns_dns::{text::parse_name, zonefile};
use pdns_wire::codec::Reader;
use pdns_wire::labels::{name_of, suffixes, wire};
use pdns_wire::{Entry, EntryBuilder, Salt, Timestamp};
use rayon::prelude::*;

use crate::holdings::Holdings;

/// What a browser asks for together, and so what every entry answers.
pub(crate) const USUAL_TYPES: [RecordType; 3] =
    [RecordType::A, RecordType::AAAA, RecordType::HTTPS];
/// A longer chain is taken for a loop.
const MAX_ALIASES: usize = 16;
/// For denials of names that no SOA covers.
const NEGATIVE_TTL: u32 = 300;
/// Signed and written out, the records that fill a large cache.
const MAX_FILE_BYTES: u64 = 4 << 30;
/// Hundreds of times what an entry holds.
const MAX_OWNER_BYTES: usize = 1 << 20;
/// No entry is smaller.
const LEAST_ENTRY_BYTES: u64 = 21;
/// Entries compress names and leave large types out, so records may take so many times their room.
const MAX_SHRINKAGE: u64 = 6;
const LEAST_BUDGET_BYTES: u64 = 64 << 20;
/// Entries are built on all cores, so many at a time.
const OWNERS_AT_ONCE: usize = 4096;

/// The records of all files by owner, in lower-case wire form.
///
/// Each is kept as its type, TTL, length and data: as [`Record`]s they would take ten times more.
#[derive(Default)]
pub(crate) struct Zones {
    /// In the files' order, which is that of their memory.
    owners: IndexMap<Box<[u8]>, Vec<u8>>,
    /// Owners with an SOA, and its records for denials; and owners with NS records alone.
    cuts: HashMap<Box<[u8]>, Option<Vec<Record>>>,
}

/// A chain of aliases whose last target the files do not hold.
#[derive(Clone)]
pub(crate) struct Alias {
    pub(crate) chain: Vec<Record>,
    pub(crate) target: Name,
}

/// What an owner comes to.
enum Made {
    Entry(Entry),
    Outward(Box<(Name, Alias)>),
    TooLarge,
}

enum Ending {
    /// At an owner with these records.
    Inside(Name, Vec<Record>),
    Outside(Name),
    Loop,
}

impl Zones {
    /// It stops as soon as the files are plainly too much for a cache of `cache_bytes`.
    pub(crate) fn read(files: &[PathBuf], cache_bytes: u64) -> Result<Self> {
        let (mut zones, mut bytes) = (Self::default(), 0);
        for file in files {
            let mut records = 0;
            for record in open(file)? {
                let record = record
                    .context("cannot use --zone; if the file needs an origin, write ORIGIN=FILE")?;
                bytes += zones
                    .add(&record)
                    .with_context(|| format!("cannot use {} (--zone)", file.display()))?;
                records += 1;
                ensure!(
                    zones.owners.len() as u64 <= cache_bytes / LEAST_ENTRY_BYTES
                        && bytes as u64 <= (cache_bytes * MAX_SHRINKAGE).max(LEAST_BUDGET_BYTES),
                    "the names of --zone do not fit the cache, which is full after {records} records of {}; raise --cache-size",
                    file.display()
                );
            }
            tracing::info!(records, "read {}", file.display());
        }
        let with_records = |owner| Some((Box::clone(owner), zones.records(&name_of(owner)?)));
        let apexes = Vec::from_iter(zones.cuts.keys().filter_map(with_records));
        for (owner, records) in apexes {
            let soa: Vec<_> = with_signatures(&records, RecordType::SOA).collect();
            zones
                .cuts
                .insert(owner, Some(soa).filter(|soa| !soa.is_empty()));
        }
        Ok(zones)
    }

    pub(crate) fn len(&self) -> usize {
        self.owners.len()
    }

    /// Inserts every owner into empty holdings, and returns those that need a lookup.
    pub(crate) fn fill(&self, holdings: &Holdings, now: Timestamp) -> Result<HashMap<Name, Alias>> {
        let (mut outward, mut left_out) = (HashMap::new(), 0);
        let (owners, layout) = (Vec::from_iter(self.owners.keys()), holdings.layout());
        let make = |owner: &[u8]| Some(self.make(name_of(owner)?, layout.salt(), now));
        for owners in owners.chunks(OWNERS_AT_ONCE) {
            let made: Vec<_> = owners.par_iter().filter_map(|it| make(it)).collect();
            for made in made {
                match made {
                    Made::Entry(entry) => ensure!(
                        holdings.fix(&entry),
                        "the {} names of --zone do not fit the cache; raise --cache-size",
                        self.owners.len()
                    ),
                    Made::Outward(alias) => outward.extend([*alias]),
                    Made::TooLarge => left_out += 1,
                }
            }
        }
        if left_out > 0 {
            tracing::warn!(
                names = left_out,
                "left out names of --zone whose records exceed {} bytes",
                Entry::MAX_BYTES
            );
        }
        Ok(outward)
    }

    fn make(&self, name: Name, salt: &Salt, now: Timestamp) -> Made {
        let (chain, entry) = match self.follow(&name) {
            (chain, Ending::Outside(target)) => {
                return Made::Outward(Box::new((name, Alias { chain, target })));
            }
            (chain, Ending::Inside(end, records)) => {
                let entry = self.answers(&name, &chain, &end, &records, now);
                (chain, entry)
            }
            (chain, Ending::Loop) => (chain, Entry::builder(&name, now)),
        };
        let own_alias = Vec::from_iter(chain.into_iter().take_while(|it| it.name == name));
        let entry = match own_alias.is_empty() {
            true => entry,
            false => entry.response(&response(&name, RecordType::CNAME, own_alias, Vec::new())),
        };
        (entry.lasting().build(salt)).map_or(Made::TooLarge, Made::Entry)
    }

    /// Returns the bytes that the record takes.
    fn add(&mut self, record: &Record) -> Result<usize> {
        let mut data = Vec::new();
        let mut encoder = BinEncoder::new(&mut data);
        encoder.set_name_encoding(NameEncoding::Uncompressed);
        record.data.emit(&mut encoder)?;
        let (owner, kind) = (Box::<[u8]>::from(wire(&record.name)), record.record_type());
        if matches!(kind, RecordType::SOA | RecordType::NS) {
            self.cuts.insert(owner.clone(), None);
        }
        let packed = self.owners.entry(owner).or_default();
        let before = packed.len();
        packed.reserve(8 + data.len());
        packed.extend(u16::from(kind).to_be_bytes());
        packed.extend(record.ttl.to_be_bytes());
        packed.extend(u16::try_from(data.len())?.to_be_bytes());
        packed.extend_from_slice(&data);
        ensure!(
            packed.len() <= MAX_OWNER_BYTES,
            "{} has more than the limit of 1 MiB of records",
            record.name
        );
        Ok(packed.len() - before)
    }

    fn records(&self, name: &Name) -> Vec<Record> {
        let packed = self.owners.get(&wire(name)[..]);
        let mut reader = Reader::new(packed.map_or(&[], Vec::as_slice));
        let next = || {
            let (kind, ttl, length) = (reader.u16().ok()?, reader.u32().ok()?, reader.u16().ok()?);
            let data = record_data(kind.into(), reader.take(length.into()).ok()?);
            Some(Record::from_rdata(name.clone(), ttl, data))
        };
        std::iter::from_fn(next).collect()
    }

    fn follow(&self, name: &Name) -> (Vec<Record>, Ending) {
        let (mut chain, mut name) = (Vec::new(), name.clone());
        for _ in 0..=MAX_ALIASES {
            let records = self.records(&name);
            let target = records.iter().find_map(|record| match &record.data {
                RData::CNAME(target) => Some(target.0.clone()),
                _ => None,
            });
            match target {
                None if records.is_empty() => return (chain, Ending::Outside(name)),
                None => return (chain, Ending::Inside(name, records)),
                Some(target) => name = target,
            }
            chain.extend(with_signatures(&records, RecordType::CNAME));
        }
        (chain, Ending::Loop)
    }

    /// The answers for `name`, whose `chain` of aliases leads to `end` and its `records`.
    fn answers(
        &self,
        name: &Name,
        chain: &[Record],
        end: &Name,
        records: &[Record],
        now: Timestamp,
    ) -> EntryBuilder {
        let mut kinds: Vec<_> = records.iter().map(Record::record_type).collect();
        kinds.retain(|&kind| {
            kind != RecordType::RRSIG && (chain.is_empty() || USUAL_TYPES.contains(&kind))
        });
        kinds.sort_unstable_by_key(|&kind| u16::from(kind));
        kinds.dedup();

        let mut entry = Entry::builder(name, now);
        for &kind in &kinds {
            let own = with_signatures(records, kind);
            let answers = chain.iter().cloned().chain(own).collect();
            entry = entry.response(&response(name, kind, answers, Vec::new()));
        }
        let Some(mut denial) = self.soa(end) else {
            return entry;
        };
        denial.extend(with_signatures(records, RecordType::NSEC));
        // The DS of an apex is its parent's, and an alias has the other types of its target.
        if chain.is_empty() && !kinds.contains(&RecordType::SOA) {
            return entry.other_types(&response(name, RecordType::ANY, Vec::new(), denial));
        }
        let missing = USUAL_TYPES.into_iter().filter(|kind| !kinds.contains(kind));
        missing.fold(entry, |entry, kind| {
            entry.response(&response(name, kind, chain.to_vec(), denial.clone()))
        })
    }

    /// The SOA that denies other types of `name`. None at or below a delegation: there the files
    /// hold only part of the truth.
    fn soa(&self, name: &Name) -> Option<Vec<Record>> {
        let owner = wire(name);
        let closest = suffixes(&owner).find_map(|suffix| self.cuts.get(suffix));
        closest.cloned().unwrap_or_else(|| {
            let soa = SOA::new(name.clone(), Name::root(), 0, 0, 0, 0, NEGATIVE_TTL);
            let soa = Record::from_rdata(name.clone(), NEGATIVE_TTL, RData::SOA(soa));
            Some(vec![soa])
        })
    }
}

/// Opens `FILE` or `ORIGIN=FILE`.
fn open(given: &Path) -> Result<zonefile::Reader> {
    let open = pdns_daemon::text::records::<MAX_FILE_BYTES>;
    let parts = given.to_str().and_then(|text| text.split_once('='));
    Ok(match parts.filter(|_| !given.exists()) {
        Some((origin, path)) => {
            let origin =
                parse_name(origin).with_context(|| format!("--zone {origin:?} is no name"))?;
            open(path.as_ref())?.with_origin(origin)
        }
        None => open(given)?.guessing_origin(),
    })
}

fn with_signatures(records: &[Record], kind: RecordType) -> impl Iterator<Item = Record> {
    let belongs = move |record: &&Record| match &record.data {
        RData::DNSSEC(DNSSECRData::RRSIG(signature)) => signature.input().type_covered == kind,
        data => data.record_type() == kind,
    };
    records.iter().filter(belongs).cloned()
}

fn response(
    name: &Name,
    kind: RecordType,
    answers: Vec<Record>,
    authorities: Vec<Record>,
) -> Message {
    let mut response = Message::response(0, OpCode::Query);
    response.add_query(Query::query(name.clone(), kind));
    (response.answers, response.authorities) = (answers, authorities);
    response
}

#[cfg(test)]
mod tests {
    use super::*;

    const ZONE: &str =
        "$ORIGIN corp.example.\n$TTL 1h\n@ SOA ns admin 1 1h 1h 1w 5m\n NS ns\nns A 192.0.2.1
www CNAME NS\nout CNAME elsewhere.example.\nloop CNAME loop\nchild NS ns.child\nns.child A 192.0.2.2
lone.example. A 192.0.2.3\n";

    #[tokio::test]
    async fn a_zone_answers_what_it_knows_and_denies_no_more() {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, ZONE).unwrap();
        let holdings = Holdings::small(&pdns_cache::Identity::generate());
        let outward = Zones::read(&[file.path().into()], 1 << 20)
            .unwrap()
            .fill(&holdings, Timestamp::from_secs(1))
            .unwrap();
        assert_eq!(
            Vec::from_iter(outward.keys().map(Name::to_ascii)),
            ["out.corp.example."]
        );

        let ask = |name: &str, kind| {
            let name = Name::from_ascii(format!("{name}.example.")).unwrap();
            let (entry, origin) = holdings.named(&name).unwrap();
            assert_eq!(origin, crate::holdings::Origin::Zone);
            let reply = entry.answer(&name, kind, Timestamp::from_secs(4_000_000_000))?;
            Some(
                reply
                    .all_sections()
                    .map(|record| format!("{} {}", record.record_type(), record.ttl))
                    .collect::<Vec<_>>()
                    .join(", "),
            )
        };
        for (name, kind, wanted) in [
            ("ns.corp", RecordType::A, Some("A 3600")),
            ("ns.corp", RecordType::MX, Some("SOA 300")),
            ("www.corp", RecordType::A, Some("CNAME 3600, A 3600")),
            ("www.corp", RecordType::AAAA, Some("CNAME 300, SOA 300")),
            ("www.corp", RecordType::CNAME, Some("CNAME 3600")),
            ("loop.corp", RecordType::A, None),
            ("corp", RecordType::HTTPS, Some("SOA 300")),
            ("corp", RecordType::DS, None),
            ("ns.child.corp", RecordType::A, Some("A 3600")),
            ("ns.child.corp", RecordType::AAAA, None),
            ("lone", RecordType::AAAA, Some("SOA 300")),
        ] {
            assert_eq!(ask(name, kind).as_deref(), wanted, "{name} {kind}");
        }
    }

    #[test]
    fn the_origin_is_given_or_comes_from_the_soa_or_the_files_name() {
        let folder = tempfile::tempdir().unwrap();
        for (origin, file, apex, wanted) in [
            ("", "db.corp.example", "@", Some("www.corp.example.")),
            (
                "",
                "corp.example.zone.signed",
                "@",
                Some("www.corp.example."),
            ),
            (
                "",
                "old.copy.zone",
                "corp.example.",
                Some("www.corp.example."),
            ),
            (
                "corp.example=",
                "old.copy.zone",
                "@",
                Some("www.corp.example."),
            ),
            ("", "db.192.0.2", "@", None),
            ("", "corp.zone", "@", None),
        ] {
            let path = folder.path().join(file);
            std::fs::write(
                &path,
                format!("{apex} IN SOA ns admin 1 1h 1h 1w 5m\nwww A 192.0.2.1"),
            )
            .unwrap();
            let records = open(format!("{origin}{}", path.display()).as_ref()).unwrap();
            let last = records.last().unwrap().ok().map(|it| it.name.to_ascii());
            assert_eq!(last.as_deref(), wanted, "{file}");
        }
    }

    #[test]
    fn reading_stops_at_a_zone_that_cannot_fit_and_at_a_name_of_endless_records() {
        let refusal = |line: fn(u32) -> String| {
            let file = tempfile::NamedTempFile::new().unwrap();
            std::fs::write(&file, String::from_iter((0..5000).map(line))).unwrap();
            format!(
                "{:#}",
                Zones::read(&[file.path().into()], 3200).err().unwrap()
            )
        };
        assert!(
            refusal(|n| format!("n{n}.example. A 192.0.2.1\n")).contains("full after 153 records")
        );
        assert!(
            refusal(|n| format!("one.example. TXT {n:0250}\n"))
                .contains("one.example. has more than")
        );
    }
}
