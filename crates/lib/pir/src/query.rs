use std::fmt;

use crate::{
    Error, Shape, bits,
    error::expect_length,
    params::{DEGREE, MODULUS, MODULUS_BITS, ParameterSet, THIN_BITS, THIN_ROUNDS},
    seeded::{self, Seed},
};

/// An encrypted slot index, checked and ready for [`Database::answer`](crate::Database::answer).
#[derive(Clone)]
pub struct Query {
    pub(crate) set: &'static ParameterSet,
    seed: Seed,
    /// The coefficients that were sent.
    values: Box<[u64]>,
}

impl Query {
    /// Checks what [`Client::query`](crate::Client::query) made. It takes microseconds.
    pub fn parse(shape: Shape, bytes: &[u8]) -> Result<Self, Error> {
        expect_length(bytes, shape.query_bytes())?;
        let (&seed, body) = bytes.split_first_chunk().expect("every query has a seed");
        let widen = |value| value << (MODULUS_BITS - THIN_BITS);
        let values: Box<[u64]> = bits::unpack(body, THIN_BITS).map(widen).collect();
        match values.iter().all(|&value| value < MODULUS) {
            true => Ok(Self {
                set: shape.set,
                seed,
                values,
            }),
            false => Err(Error::CoefficientOutOfRange),
        }
    }

    /// For an [engine](crate::engine): its mask and its body, as coefficients below the modulus.
    pub fn ciphertext(&self) -> [Vec<u64>; 2] {
        // The other coefficients decrypt to anything at all, and expansion cancels them.
        let mut body = vec![0; DEGREE];
        for (at, &value) in self.values.iter().enumerate() {
            body[bits::reverse(at, THIN_ROUNDS as u32)] = value;
        }
        [seeded::mask(&self.seed, 0), body]
    }
}

impl fmt::Debug for Query {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Query")
            .field("set", self.set)
            .finish_non_exhaustive()
    }
}
