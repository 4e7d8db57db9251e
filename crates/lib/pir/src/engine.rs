//! The seam between a [`Database`](crate::Database) and the hardware that answers for it.
//!
//! The database checks all input, scrambles slots, and orders writes and answers. An [`Engine`] does
//! only the arithmetic, on numbers in whatever form suits it. Two engines need not give the same
//! bytes: their answers must decrypt to the same slot, with noise within the parameter set's margin.

use std::{any::Any, fmt, time::Duration};

pub use crate::plaintext::Plane;
use crate::{
    Error, Query, Shape,
    params::{BODY_BYTES, ParameterSet},
    seeded::{self, Seed},
};

/// Owns a matrix of slots and unpacked keys, and answers queries over them.
///
/// Its database lets one of `write`, `answer` and `memory_wall` run at a time. Keys are unpacked
/// beside them. It displays as one word, such as `avx2`.
pub trait Engine: fmt::Display + Send + Sync + 'static {
    /// The shape of its matrix, whose slots all start empty.
    fn shape(&self) -> Shape;

    /// The most queries that [`answer`](Self::answer) takes at once. It is at least one.
    fn max_batch(&self) -> usize;

    /// The processor's threads that an answer runs on.
    fn threads(&self) -> usize;

    /// Turns a key into the form that it computes with.
    fn unpack(&self, key: KeyRows<'_>) -> Result<Box<dyn UnpackedKey>, Error>;

    /// Replaces distinct slots that exist. The planes that a slot leaves out are zero.
    fn write(&self, slots: &[(u32, Vec<Plane>)]) -> Result<(), Error>;

    /// The answer to each query, in order, and where the time went.
    ///
    /// A key that another kind of engine has unpacked is [`Error::OtherEngine`].
    fn answer(&self, batch: &[(&dyn UnpackedKey, &Query)])
    -> Result<(Vec<Vec<u8>>, Stages), Error>;

    /// The time to read the memory that an answer scans, and do nothing with it.
    fn memory_wall(&self) -> Duration;
}

/// A key in one engine's form. Its memory is freed when it is dropped.
pub trait UnpackedKey: Any + Send + Sync {
    /// The memory that it takes.
    fn resident_bytes(&self) -> usize;
}

/// The time that each stage of Answer took, for a whole batch.
#[derive(Clone, Copy, Debug, Default)]
#[non_exhaustive]
pub struct Stages {
    /// Unpacking each query into a ciphertext for every row and every bit of the column.
    pub expand: Duration,
    /// Reading the database, to get the queried row of every column.
    pub scan: Duration,
    /// Halving the columns until one is left.
    pub fold: Duration,
    /// Compressing the slot's ciphertexts into the answer.
    pub pack: Duration,
}

/// One ciphertext of a public key: a mask and its bodies, as coefficients below the modulus.
#[derive(Debug)]
pub enum KeyRow {
    /// The secret times a weight, under both secrets of the answer.
    Packing([Vec<u64>; 3]),
    /// An image or the square of the secret times a weight, under the secret itself.
    Switching([Vec<u64>; 2]),
}

/// The rows of a checked key, in the order of `docs/protocol.md`: packing, each round of
/// expansion, and conversion.
#[derive(Debug)]
pub struct KeyRows<'a> {
    set: &'static ParameterSet,
    seed: &'a Seed,
    bodies: std::slice::Iter<'a, [u8; BODY_BYTES]>,
    indices: std::ops::Range<usize>,
}

impl<'a> KeyRows<'a> {
    pub(crate) fn new(set: &'static ParameterSet, key: &'a [u8]) -> Self {
        let (seed, bodies) = key.split_first_chunk().expect("every key has a seed");
        Self {
            set,
            seed,
            bodies: bodies.as_chunks().0.iter(),
            indices: 0..set.key_rows(),
        }
    }
}

impl Iterator for KeyRows<'_> {
    type Item = KeyRow;

    fn next(&mut self) -> Option<KeyRow> {
        let index = self.indices.next()?;
        let mask = seeded::mask(self.seed, index);
        let mut body = || self.bodies.next().map(seeded::read_body);
        Some(match self.set.packing_rows().contains(&index) {
            true => KeyRow::Packing([mask, body()?, body()?]),
            false => KeyRow::Switching([mask, body()?]),
        })
    }
}
