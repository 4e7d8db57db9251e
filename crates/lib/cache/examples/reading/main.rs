//! Turns secret names into queries, for `scripts/constant-time` to watch under valgrind.
//!
//! The names' bytes are the system's randomness, which is marked as secret there. The lengths of
//! their labels are not. An argument names a leak to commit on purpose.

use std::error::Error;
use std::hint::black_box;

use pdns_cache::wire::hickory_proto::rr::Name;
use pdns_cache::wire::{Salt, VerifyingKey};
use pdns_cache::{Layout, Reader};
use pdns_pir::Shape;
use rand::{TryRng, rngs::SysRng};

fn main() -> Result<(), Box<dyn Error>> {
    let shape = Shape::for_capacity(3 << 20)?;
    let (salt, key) = (Salt::new([1; 16]), VerifyingKey::new([2; 32]));
    let layout = Layout::new(shape.parameter_set(), shape.slots(), salt, key)?;
    let reader = Reader::new(&layout)?;

    for length in [1, 9, 60, 240] {
        let mut bytes = vec![0; length];
        SysRng.try_fill_bytes(&mut bytes)?;
        let name = Name::from_labels(bytes.chunks(63))?;
        black_box(reader.query(&name));

        match std::env::args().nth(1).as_deref() {
            None => {}
            Some("text") => drop(black_box(name.to_ascii())),
            Some("division") => {
                let digest = u128::from_be_bytes(*layout.digest(&name).as_bytes());
                black_box(digest % u128::from(black_box(layout.slots())));
            }
            Some(other) => panic!("{other} is no known leak"),
        }
    }
    Ok(())
}
