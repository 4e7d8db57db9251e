//! Fills and reads a table, for `scripts/constant-time` to watch under valgrind.
//!
//! There the system's randomness is marked as undefined, and every key, value and time here comes
//! from it. An argument names a leak to commit on purpose, which shows that valgrind follows that
//! secret through the table.

use std::hint::black_box;
use std::mem::forget;

use pdns_scan::{Key, Table, VALUE_BYTES};
use rand::{TryRng, rngs::SysRng};

const ROWS: usize = 64;

fn main() {
    let leak = std::env::args().nth(1);
    let secret = || SysRng.try_next_u64().expect("the system gives randomness");
    // Each lasts from 1 to 256 seconds.
    let lifetime = || u32::from(secret() as u8) + 1;
    let mut table = Table::new(ROWS);
    let keys: [Key; ROWS] = std::array::from_fn(|_| [secret(), secret()]);
    for key in keys {
        let mut value = [0; VALUE_BYTES];
        SysRng
            .try_fill_bytes(&mut value)
            .expect("the system gives randomness");
        table.insert(key, &value, lifetime());
    }

    let absent = [secret(), secret()];
    for key in [keys[0], keys[ROWS / 2], keys[ROWS - 1], absent] {
        let found = black_box(table.get(key, lifetime()));
        match leak.as_deref() {
            None => {}
            // As an ordinary search does, it stops at the entry.
            Some("search") => _ = black_box(keys.iter().position(|held| black_box(*held == key))),
            // As a hash table does, it goes straight to the entry.
            Some("index") => _ = black_box(black_box(&keys)[key[0] as usize % ROWS]),
            Some("hit") if found.expires > 0 => std::thread::yield_now(),
            Some("value") if found.value[500] > 127 => std::thread::yield_now(),
            Some("hit" | "value") => {}
            Some(other) => panic!("{other} is no known leak"),
        }
    }
    // The script also reports secrets that are freed unwiped, which is the program's allocator's job.
    forget(table);
}
