//! Puts the private cache inside another resolver: `cargo run --example embed`.
//!
//! The two sides share nothing but a layout and byte strings, which a real program would carry over
//! HTTPS.

use std::time::{Duration, SystemTime};

use anyhow::Result;
use hickory_proto::op::{Message, OpCode, Query};
use hickory_proto::rr::rdata::A;
use hickory_proto::rr::{Name, RData, Record, RecordType};
use pdns_cache::{Cache, Entry, Lookup, Reader, Timestamp};

fn main() -> Result<()> {
    let now = Timestamp::from(SystemTime::now());
    let known = Name::from_ascii("www.example.com.")?;

    // The resolver caches a response that it has fetched.
    let cache = Cache::new(4 << 20)?;
    let entry = Entry::builder(&known, now)
        .response(&fetch(&known))
        .server(&known.base_name(), [192, 0, 2, 53].into())
        .build(cache.layout().salt())?;
    cache.insert(&entry, now)?;
    println!("cached {known} in {} bytes", entry.as_bytes().len());

    // A user makes a key, and registers its public half once.
    let reader = Reader::new(cache.layout())?;
    cache.register(reader.public_key(), now)?;

    let unknown = Name::from_ascii("other.example.com.")?;
    for (name, time) in [(&known, now), (&unknown, now), (&known, now.plus(3600))] {
        let (query, pending) = reader.query(name);
        let answer = cache.answer(&query, time)?;
        print!("{} bytes up, {} down: ", query.len(), answer.len());
        match pending.read(&answer) {
            Lookup::Hit(hit) => match hit.answer(RecordType::A, Duration::ZERO) {
                Some(response) => response
                    .answers
                    .iter()
                    .for_each(|record| println!("{record}")),
                None => println!("{name} is cached, but not its address"),
            },
            Lookup::Expired(shortcut) => {
                println!("{name} has expired; it came from {}", shortcut.server)
            }
            Lookup::Miss => println!("{name} is a miss"),
        }
    }
    Ok(())
}

/// Stands in for the embedding resolver's own lookup.
fn fetch(name: &Name) -> Message {
    let mut response = Message::response(0, OpCode::Query);
    response.add_query(Query::query(name.clone(), RecordType::A));
    response.add_answer(Record::from_rdata(
        name.clone(),
        300,
        RData::A(A::new(192, 0, 2, 1)),
    ));
    response
}
