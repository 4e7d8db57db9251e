//! Runs all of the client, for `scripts/constant-time` to watch under valgrind.
//!
//! There `taint.c` marks the system's randomness as undefined, and every secret comes from it. So
//! the library is checked as it ships, through its public interface. An argument names a leak to
//! commit on purpose, which shows that valgrind follows that secret.

use std::{hint::black_box, mem::forget};

use pdns_pir::{Client, Error, Shape};
use rand::{TryRng, rngs::SysRng};

fn main() -> Result<(), Error> {
    let leak = std::env::args().nth(1);
    // One size for each parameter set.
    let sizes: &[u64] = if leak.is_some() {
        &[1]
    } else {
        &[1, 16, 64, 512]
    };
    for mib in sizes {
        let shape = Shape::for_capacity(mib << 20)?;
        let client = Client::new(shape);
        let random = SysRng.try_next_u32().expect("the system gives randomness");
        let slot = random & ((1 << shape.slots().ilog2()) - 1);

        let query = client.query(slot)?;
        client.prepare();
        let prepared_query = client.query(slot)?;
        // No server is needed. Whatever an answer holds, all that it decrypts to is secret.
        let empty = client.extract(&vec![0; shape.answer_bytes()]);
        let noise = client.extract(&vec![0x11; shape.answer_bytes()]);

        match leak.as_deref() {
            None => {}
            Some("slot") => branch_on(slot as u8),
            Some("key") => branch_on(client.public_key()[100]),
            Some("query") => index_by(query[100]),
            Some("content") => branch_on(empty.as_ref().map_or(0, Vec::len) as u8),
            Some("memory") => drop(black_box(query.clone())),
            Some(other) => panic!("{other} is no known leak"),
        }
        // These are the caller's, and come from secrets too.
        forget(black_box((query, prepared_query, empty, noise)));
    }
    Ok(())
}

fn branch_on(secret: u8) {
    if secret & 1 == 1 {
        std::thread::yield_now();
    }
}

fn index_by(secret: u8) {
    black_box(black_box([0u8; 256])[usize::from(secret)]);
}
