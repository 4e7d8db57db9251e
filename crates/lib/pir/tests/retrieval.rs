//! The crate as its users see it.

use std::io::Write;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use pdns_pir::engine::{Engine, KeyRows, Plane, UnpackedKey};
use pdns_pir::suite::{User, content};
use pdns_pir::{Cpu, Database, Error, Kernel, PublicKey, Query, Shape, Stages};
use rayon::prelude::*;

fn small() -> (Database, User) {
    let shape = Shape::for_capacity(1 << 20).unwrap();
    (Database::builder(shape).build().unwrap(), User::new(shape))
}

#[test]
fn the_processor_gives_the_same_bytes_alone_and_in_a_batch() {
    let (database, user) = small();
    database.write(3, b"three").unwrap();
    let queries = Vec::from_iter((0..11).map(|slot| user.query(slot)));
    let batch = Vec::from_iter(queries.iter().map(|query| (&user.key, query)));
    for (query, answer) in queries.iter().zip(database.answer_batch(&batch).unwrap()) {
        assert!(answer == database.answer(&user.key, query).unwrap());
    }
}

#[test]
fn every_kernel_answers_right() {
    let (shape, user) = (small().0.shape(), small().1);
    for kernel in Kernel::available() {
        let database = Database::builder(shape)
            .kernel(kernel)
            .threads(1)
            .build()
            .unwrap();
        (0..shape.slots()).for_each(|slot| database.write(slot, &content(shape, slot)).unwrap());
        assert!(user.read(&database, 77) == content(shape, 77), "{kernel}");
    }
}

#[test]
fn a_kernel_that_the_processor_lacks_is_reported_as_not_tested() {
    let mut untested = match std::env::consts::ARCH {
        "x86_64" => vec!["avx512", "avx2", "portable"],
        "aarch64" => vec!["neon", "portable"],
        _ => vec!["portable"],
    };
    for kernel in Kernel::available() {
        let at = untested.iter().position(|name| *name == kernel.to_string());
        untested.remove(at.expect("this test lists every kernel"));
    }
    for name in untested {
        // The harness would swallow `eprintln!` from a test that passes.
        let notice = format!("\nNOT TESTED: the {name} kernel, which this processor lacks\n");
        std::io::stderr().write_all(notice.as_bytes()).unwrap();
    }
}

#[test]
fn callers_on_their_own_rayon_pool_do_not_deadlock() {
    let (database, user) = small();
    database.write(1, b"one").unwrap();
    assert!(
        (0..16)
            .into_par_iter()
            .all(|_| user.read(&database, 1) == b"one")
    );
}

/// An engine from outside the crate: it takes three queries at once, and can lose its device.
struct Narrow(Cpu, Arc<AtomicBool>);

struct Wrapped(Box<dyn UnpackedKey>);

impl UnpackedKey for Wrapped {
    fn resident_bytes(&self) -> usize {
        1
    }
}

impl std::fmt::Display for Narrow {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("narrow")
    }
}

impl Engine for Narrow {
    fn shape(&self) -> Shape {
        self.0.shape()
    }

    fn max_batch(&self) -> usize {
        3
    }

    fn threads(&self) -> usize {
        1
    }

    fn unpack(&self, key: KeyRows<'_>) -> Result<Box<dyn UnpackedKey>, Error> {
        Ok(Box::new(Wrapped(self.0.unpack(key)?)))
    }

    fn write(&self, slots: &[(u32, Vec<Plane>)]) -> Result<(), Error> {
        match self.1.load(Ordering::Relaxed) {
            true => Err(Error::Resources(std::io::Error::other(
                "the device is lost",
            ))),
            false => self.0.write(slots),
        }
    }

    fn answer(
        &self,
        batch: &[(&dyn UnpackedKey, &Query)],
    ) -> Result<(Vec<Vec<u8>>, Stages), Error> {
        assert!(batch.len() <= self.max_batch());
        let inner = batch.iter().map(|&(key, query)| {
            let Wrapped(key) = (key as &dyn std::any::Any).downcast_ref().unwrap();
            (&**key, query)
        });
        self.0.answer(&Vec::from_iter(inner))
    }

    fn memory_wall(&self) -> Duration {
        self.0.memory_wall()
    }
}

#[test]
fn another_engine_chooses_its_batches_and_its_keys_form_and_loses_no_write_that_it_refuses() {
    let ((usual, user), is_lost) = (small(), Arc::new(AtomicBool::new(true)));
    let cpu = Cpu::new(usual.shape(), Kernel::best(), 1).unwrap();
    let database = Database::on(Narrow(cpu, Arc::clone(&is_lost)));
    database.write(4, b"four").unwrap();
    let query = user.query(4);
    assert!(matches!(
        database.answer(&user.key, &query),
        Err(Error::Resources(_))
    ));

    is_lost.store(false, Ordering::Relaxed);
    let answers = database.answer_batch(&[(&user.key, &query); 7]).unwrap();
    let read = answers
        .iter()
        .map(|answer| user.client.extract(answer).unwrap());
    assert_eq!(Vec::from_iter(read), [b"four"; 7]);
    assert_eq!(user.key.resident_bytes(), 1);
    assert!(matches!(
        usual.answer(&user.key, &query),
        Err(Error::OtherEngine)
    ));
}

#[test]
fn bad_input_is_refused() {
    let (database, user) = small();
    let shape = database.shape();
    let refusals = |good: &[u8], parse: &dyn Fn(&[u8]) -> Option<Error>| {
        for bad in [&[][..], &good[1..], &[good, &[0]].concat()] {
            assert!(matches!(parse(bad), Some(Error::WrongLength { .. })));
        }
        let mut spoiled = good.to_vec();
        spoiled[100..120].fill(0xff);
        assert!(matches!(
            parse(&spoiled),
            Some(Error::CoefficientOutOfRange)
        ));
    };
    refusals(user.client.public_key(), &|bytes| {
        PublicKey::parse(shape, bytes).err()
    });
    refusals(&user.client.query(0).unwrap(), &|bytes| {
        Query::parse(shape, bytes).err()
    });
    let cut = user.client.extract(&vec![0; shape.answer_bytes() - 1]);
    assert!(matches!(cut, Err(Error::WrongLength { .. })));

    assert!(matches!(
        user.client.query(shape.slots()),
        Err(Error::NoSuchSlot)
    ));
    assert!(matches!(
        database.write(shape.slots(), b""),
        Err(Error::NoSuchSlot)
    ));
    let long = vec![0; shape.slot_bytes() + 1];
    assert!(matches!(database.write(0, &long), Err(Error::SlotTooLong)));
    let stranger = User::new(Shape::new("spiral-6x7", 1).unwrap());
    let answer = database.answer(&stranger.key, &user.query(0));
    assert!(matches!(answer, Err(Error::WrongParameterSet)));
}
