//! Kernels are compiled by whatever driver is at hand, so each is seen to work before it is used.

use pdns_pir::{Client, Database, Error, PublicKey, Query};

/// Whether the first and the last slot read back, alone and together. It leaves them empty.
pub(super) fn passes(database: &Database) -> Result<bool, Error> {
    let (shape, client) = (database.shape(), Client::new(database.shape()));
    let key = PublicKey::parse(shape, client.public_key())?;
    let slots = [shape.slots() - 1, 0];
    let content = |slot: u32| vec![1 + u8::from(slot == 0); shape.slot_bytes()];
    database.write_all(&slots, content)?;
    let mut queries = Vec::new();
    for slot in slots {
        queries.push(Query::parse(shape, &client.query(slot)?)?);
        let answers =
            database.answer_batch(&Vec::from_iter(queries.iter().map(|it| (&key, it))))?;
        let mut read = answers.iter().map(|it| client.extract(it).ok()).zip(slots);
        if !read.all(|(read, slot)| read == Some(content(slot))) {
            return Ok(false);
        }
    }
    database.write_all(&slots, |_| Vec::new())?;
    Ok(true)
}
