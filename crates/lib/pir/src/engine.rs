//! The seam between a [`Database`](crate::Database) and the hardware that answers for it.
//!
//! The database checks all input, scrambles slots, and orders writes and answers. An [`Engine`] does
//! only the arithmetic, on numbers in whatever form suits it. Two engines need not give the same
//! bytes: their answers must decrypt to the same slot, with noise within the parameter set's margin.
//! With the feature `suite`, the module of that name checks that.

use std::{any::Any, fmt, time::Duration};

use bytemuck::Zeroable;

pub use crate::plaintext::Plane;
use crate::{
    Error, Kernel, Query, Shape,
    params::{BODY_BYTES, ParameterSet},
    seeded::{self, Seed},
    torus::Torus,
};

/// The numbers and formats on which all engines agree. `docs/pir.md` says how they are used.
pub mod scheme {
    pub use crate::{
        answer::{Packed, encode_answer},
        params::{
            CONVERSION, DEGREE, FOLD_BODY, FOLD_MASK, Gadget, PACKING, PLAIN_BITS, PLANES,
            ParameterSet, SELECTOR_DIGITS, THIN_ROUNDS, round_exponent,
        },
        ring::{NARROW_PRIMES, modular_root, power},
        torus::{TOP_UNIT, Torus, complex_root},
    };
}

/// Owns a matrix of slots and unpacked keys, and answers queries over them.
///
/// Its database lets one of `write`, `answer` and `memory_wall` run at a time. Keys are unpacked
/// beside them. It displays as what it runs on, such as `avx2`.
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

    /// Fails once its hardware has, for good. It must not wait for an answer.
    fn check(&self) -> Result<(), Error> {
        Ok(())
    }
}

/// A key in one engine's form. Its memory is freed when it is dropped.
pub trait UnpackedKey: Any + Send + Sync {
    /// The memory that it takes.
    fn resident_bytes(&self) -> usize;
}

/// A batch with its keys in the engine's own form, or [`Error::OtherEngine`].
pub fn downcast<'a, K: UnpackedKey>(
    batch: &[(&'a dyn UnpackedKey, &'a Query)],
) -> Result<Vec<(&'a K, &'a Query)>, Error> {
    let own =
        |&(key, query): &(&'a dyn UnpackedKey, _)| Some(((key as &dyn Any).downcast_ref()?, query));
    batch
        .iter()
        .map(own)
        .collect::<Option<_>>()
        .ok_or(Error::OtherEngine)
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

impl KeyRow {
    /// The three polynomials that a digit multiplies. Those of a row that switches are the top
    /// part of its mask, the rest of its mask, and its body.
    ///
    /// Decryption multiplies a mask's rounding error by the secret, and then it would be the largest
    /// noise of the expansion. That is why the top part is [multiplied apart](scheme::TOP_UNIT).
    pub fn fractions(&self, kernel: Kernel) -> [Torus; 3] {
        let mut polys = <[Torus; 3]>::zeroed();
        match (self, &mut polys) {
            (Self::Packing(from), to) => {
                (from.iter().zip(to)).for_each(|(from, to)| kernel.divide(from, to))
            }
            (Self::Switching([mask, body]), [top, rest, fractions]) => {
                kernel.divide_in_two(mask, top, rest);
                kernel.divide(body, fractions);
            }
        }
        polys
    }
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
