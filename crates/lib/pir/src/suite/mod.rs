//! The tests that every [engine](crate::engine) must pass. All of it panics on a failure.

pub mod noise;
pub mod slots;

use rand::{Rng, RngExt, SeedableRng, rngs::StdRng};

use crate::{Client, Database, PublicKey, Query, Shape};

/// Defines a test for each check in [`slots`]. `$make` gives an empty database for a shape.
///
/// An engine must also pass [`noise::assert_margins`].
#[macro_export]
macro_rules! test_engine {
    ($make:expr) => {
        $crate::test_engine!($make;
            slots_read_back_under_every_parameter_set
            a_slot_holds_what_was_last_written
            slots_that_are_written_together_replace_what_was_queued_for_them
            a_batch_gives_each_user_their_own_slot
            no_answer_sees_half_a_write
        );
    };
    ($make:expr; $($check:ident)*) => {$(
        #[test]
        fn $check() {
            $crate::suite::slots::$check($make);
        }
    )*};
}

/// A client, and its key as a server holds it.
#[derive(Debug)]
pub struct User {
    /// The secret side.
    pub client: Client,
    /// The public side.
    pub key: PublicKey,
}

impl User {
    /// With fresh keys.
    pub fn new(shape: Shape) -> Self {
        let client = Client::new(shape);
        let key = PublicKey::parse(shape, client.public_key()).unwrap();
        Self { client, key }
    }

    /// A query, as a server holds it.
    pub fn query(&self, slot: u32) -> Query {
        Query::parse(self.client.shape(), &self.client.query(slot).unwrap()).unwrap()
    }

    /// What a slot holds.
    pub fn read(&self, database: &Database, slot: u32) -> Vec<u8> {
        let answer = database.answer(&self.key, &self.query(slot)).unwrap();
        self.client.extract(&answer).unwrap()
    }
}

/// Content of any length that follows from the slot.
pub fn content(shape: Shape, slot: u32) -> Vec<u8> {
    let mut rng = StdRng::seed_from_u64(slot.into());
    let mut bytes = vec![0; rng.random_range(0..=shape.slot_bytes())];
    rng.fill_bytes(&mut bytes);
    bytes
}
