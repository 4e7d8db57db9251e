use std::fmt;

use crate::{
    Error, Protocol, Shape, bits,
    params::{DEGREE, MODULUS, MODULUS_BITS, ParameterSet, THIN_BITS, THIN_ROUNDS},
    ring::reverse,
    seeded::{self, Seed},
    torus::{Ciphertext, Torus},
};

/// An encrypted slot index, checked and ready for [`Database::answer`](crate::Database::answer).
#[derive(Clone)]
pub struct Query {
    pub(crate) set: &'static ParameterSet,
    protocol: Protocol,
    seed: Seed,
    body: Box<[u8]>,
}

impl Query {
    /// Checks what [`Client::query`](crate::Client::query) made, in either protocol: its length
    /// tells which. It takes microseconds.
    pub fn parse(shape: Shape, bytes: &[u8]) -> Result<Self, Error> {
        let protocol = Protocol::of(bytes, |protocol| shape.query_bytes_in(protocol))?;
        let (&seed, body) = bytes.split_first_chunk().expect("every query has a seed");
        let query = Self {
            set: shape.set,
            protocol,
            seed,
            body: body.into(),
        };
        if query.values().any(|value| value >= MODULUS) {
            return Err(Error::CoefficientOutOfRange);
        }
        Ok(query)
    }

    /// The protocol that it is written in, which must also be its key's.
    pub fn protocol(&self) -> Protocol {
        self.protocol
    }

    pub(crate) fn ciphertext(&self) -> Ciphertext {
        let body = match self.protocol {
            Protocol::V1 => Torus::new(self.values()),
            // The other coefficients decrypt to anything at all, and expansion cancels them.
            Protocol::V2 => {
                let mut body = vec![0; DEGREE];
                for (at, value) in self.values().enumerate() {
                    body[reverse(at, THIN_ROUNDS as u32)] = value;
                }
                Torus::new(body)
            }
        };
        [Torus::new(seeded::mask(self.protocol, &self.seed, 0)), body]
    }

    /// The coefficients that were sent.
    fn values(&self) -> impl Iterator<Item = u64> {
        let width = match self.protocol {
            Protocol::V1 => MODULUS_BITS,
            Protocol::V2 => THIN_BITS,
        };
        bits::unpack(&self.body, width).map(move |value| value << (MODULUS_BITS - width))
    }
}

impl fmt::Debug for Query {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Query")
            .field("set", self.set)
            .field("protocol", &self.protocol)
            .finish_non_exhaustive()
    }
}
