//! Queries, keys and answers. The input is tried as it is, and repeated to the
//! length that each must have. What is accepted is answered.
#![no_main]

use std::sync::LazyLock;

use pdns_pir::{Client, Database, PublicKey, Query, Shape};

static DATABASE: LazyLock<Database> = LazyLock::new(|| {
    let builder = Database::builder(Shape::for_capacity(1).unwrap());
    let database = builder.threads(1).build().unwrap();
    database.write(0, b"content").unwrap();
    database
});

static CLIENT: LazyLock<Client> = LazyLock::new(|| Client::new(DATABASE.shape()));

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let shape = DATABASE.shape();
    let stretched = |length| Vec::from_iter(bytes.iter().copied().cycle().take(length));
    let _ = Query::parse(shape, bytes);
    let _ = PublicKey::parse(shape, bytes);
    let _ = CLIENT.extract(bytes);
    let _ = CLIENT.extract(&stretched(shape.answer_bytes()));
    let query = Query::parse(shape, &stretched(shape.query_bytes()));
    let key = PublicKey::parse(shape, &stretched(shape.key_bytes()));
    if let (Ok(key), Ok(query)) = (key, query) {
        let answer = DATABASE.answer(&key, &query).unwrap();
        assert_eq!(answer.len(), shape.answer_bytes());
    }
});
