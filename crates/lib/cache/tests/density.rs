//! How many names a cache holds. `-- --nocapture` prints the figures of `docs/performance.md`.

use pdns_cache::wire::hickory_proto::op::{Message, OpCode, Query};
use pdns_cache::wire::hickory_proto::rr::rdata::{CNAME, NULL, SOA};
use pdns_cache::wire::hickory_proto::rr::{Name, RData, Record, RecordType};
use pdns_cache::{Cache, Entry, Standing, Timestamp};
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng, rngs::StdRng};

const NOW: Timestamp = Timestamp::from_secs(1_800_000_000);
const MIB: usize = 4;

/// One of the values, each with its share in percent.
fn draw(rng: &mut StdRng, shares: &[(usize, u32)]) -> usize {
    shares.choose_weighted(rng, |&(_, share)| share).unwrap().0
}

fn record(owner: &Name, code: RecordType, data: Vec<u8>) -> Record {
    let rdata = NULL::with(data);
    Record::from_rdata(owner.clone(), 300, RData::Unknown { code, rdata })
}

/// A host name of a model of our own, with the three answers that a browser wants.
fn entry(cache: &Cache, number: usize, rng: &mut StdRng) -> Entry {
    let parse = |text: String| Name::from_ascii(text).unwrap();
    let name = parse(format!("www.site{number}.com."));
    let (mut end, mut chain) = (name.clone(), Vec::new());
    for hop in 0..draw(rng, &[(0, 50), (1, 28), (2, 14), (3, 8)]) {
        let host = "h".repeat(rng.random_range(4..=28));
        let target = parse(format!("{host}.delivery{hop}.net."));
        chain.push(Record::from_rdata(
            end,
            300,
            RData::CNAME(CNAME(target.clone())),
        ));
        end = target;
    }
    let (zone, is_signed) = (end.base_name(), rng.random_bool(0.1));
    // The size of ECDSA's, by the root.
    let sign = |owner| is_signed.then(|| record(owner, RecordType::RRSIG, vec![0; 18 + 1 + 64]));
    let [server, mailbox] =
        ["ns-1234", "hostmaster"].map(|it| parse(format!("{it}.dns-hosting.org.")));
    let soa = SOA::new(server, mailbox, 2_026_010_100, 7200, 900, 1_209_600, 300);

    let mut entry = Entry::builder(&name, NOW).server(&name.base_name(), [192, 0, 2, 53].into());
    for (kind, bytes, count) in [
        (
            RecordType::A,
            4,
            draw(rng, &[(1, 45), (2, 25), (4, 22), (8, 8)]),
        ),
        (
            RecordType::AAAA,
            16,
            draw(rng, &[(0, 70), (1, 10), (2, 15), (4, 5)]),
        ),
        (RecordType::HTTPS, 60, draw(rng, &[(0, 92), (1, 8)])),
    ] {
        let mut response = Message::response(0, OpCode::Query);
        response
            .add_query(Query::query(name.clone(), kind))
            .add_answers(chain.clone());
        response.add_answers((0..count).map(|at| record(&end, kind, vec![at as u8; bytes])));
        if count > 0 {
            response.add_answers(sign(&end));
        } else {
            response.add_authority(Record::from_rdata(
                zone.clone(),
                300,
                RData::SOA(soa.clone()),
            ));
            // With the two signatures of a denial.
            let proof = [vec![0; 1 + 200]].map(|it| record(&end, RecordType::NSEC, it));
            response.add_authorities(proof.into_iter().filter(|_| is_signed));
        }
        entry = entry.response(&response);
    }
    entry.build(cache.layout().salt()).unwrap()
}

#[test]
fn a_mebibyte_holds_11_500_usual_names_before_one_in_a_hundred_is_left_out() {
    let (cache, rng) = (
        Cache::new((MIB as u64) << 20).unwrap(),
        &mut StdRng::seed_from_u64(1),
    );
    let mut names = 0;
    while names - cache.usage().entries <= names / 100 {
        let _ = cache.insert_as(
            &entry(&cache, names, rng),
            Standing::Listed(names as u32),
            NOW,
        );
        names += 1;
    }
    let usage = cache.usage();
    let [short, whole] = [usage.entry_bytes, usage.whole_bytes].map(|it| it / usage.entries);
    let mib = f64::from(cache.layout().slots()) * 5622.0 / f64::from(1 << 20);
    let density = names as f64 / mib;
    println!("{density:.0} names a MiB, of {short} bytes in a slot and {whole} whole");
    assert!(density >= 11_500.0);
}
