//! The user's side. Nothing in here branches on, indexes by or divides a secret, and the
//! slot's index and content are secrets. `scripts/constant-time` checks the compiled code.
#![deny(clippy::integer_division_remainder_used)]

mod blank;
mod modular;
mod random;
mod secret;

use std::fmt;

use parking_lot::Mutex;
use zeroize::{Zeroizing, zeroize_stack};

use self::{blank::Blank, secret::Secret};
use crate::{Error, Shape, error::expect_length, params::ANSWER_BYTES, plaintext};

/// Polynomials lie on the heap, so the calls in here take far less stack than this.
const WIPED_STACK_BYTES: usize = 16 << 10;

/// A secret key, with which to make queries and read their answers.
///
/// The server can link all queries under one key: make a new client to become someone else.
///
/// It wipes every secret when it is done with it, or is dropped.
pub struct Client {
    shape: Shape,
    secret: Secret,
    /// Wiped too, because it identifies the user.
    public_key: Zeroizing<Vec<u8>>,
    prepared: Mutex<Vec<Blank>>,
}

// Only whole blanks are pushed and popped under its lock.
impl std::panic::RefUnwindSafe for Client {}

impl Client {
    /// The most queries that [`Self::prepare`] holds ready.
    pub const MAX_PREPARED: usize = 8;

    /// Makes fresh keys, in some hundredths of a second.
    ///
    /// # Panics
    ///
    /// If the system gives no randomness. So do [`Self::prepare`] and [`Self::query`].
    pub fn new(shape: Shape) -> Self {
        on_wiped_stack(|| Self::with_secret(shape, [(); 3].map(|()| random::ternary())))
    }

    pub(crate) fn with_secret(shape: Shape, coefficients: [Zeroizing<Vec<i64>>; 3]) -> Self {
        let secret = Secret::new(coefficients);
        let public_key = secret.public_key(shape.set);
        Self {
            shape,
            secret,
            public_key: public_key.into(),
            prepared: Mutex::default(),
        }
    }

    /// The shape that it was made for.
    pub fn shape(&self) -> Shape {
        self.shape
    }

    /// What the server needs before the first query: see [`PublicKey`](crate::PublicKey).
    pub fn public_key(&self) -> &[u8] {
        &self.public_key
    }

    /// Encrypts all of the next [`Self::MAX_PREPARED`] queries that does not depend on their
    /// slots, so that [`Self::query`] takes microseconds. Call it again when there is time, to
    /// replace those that were used. No query waits for it.
    ///
    /// Each is used once. A copy of the process, as `fork` makes, must not use the same client.
    pub fn prepare(&self) {
        let held = self.prepared.lock().len();
        for _ in held..Self::MAX_PREPARED {
            let blank = on_wiped_stack(|| self.secret.blank(self.shape.set));
            let mut prepared = self.prepared.lock();
            if prepared.len() == Self::MAX_PREPARED {
                return;
            }
            prepared.push(blank);
        }
    }

    /// Encrypts a slot's index, differently each time.
    pub fn query(&self, slot: u32) -> Result<Vec<u8>, Error> {
        on_wiped_stack(|| {
            let (row, column) = self.shape.locate(slot)?;
            Ok(self.query_at(row, column))
        })
    }

    pub(crate) fn query_at(&self, row: usize, column: usize) -> Vec<u8> {
        let prepared = self.prepared.lock().pop();
        let blank = prepared.unwrap_or_else(|| self.secret.blank(self.shape.set));
        blank.fill(self.shape.set, row, column)
    }

    /// Decrypts an answer to the bytes last written to the slot, which are none if it never was.
    ///
    /// A dishonest server can make this return any bytes, or fail, for slots of its choice.
    pub fn extract(&self, answer: &[u8]) -> Result<Vec<u8>, Error> {
        expect_length(answer, ANSWER_BYTES)?;
        on_wiped_stack(|| plaintext::decode(self.secret.decrypt(answer)))
    }

    /// An answer's mask times the secret of one of its planes, in fractions of the modulus.
    #[cfg(feature = "suite")]
    pub(crate) fn unmask(&self, plane: usize, mask: &[u64]) -> Vec<f64> {
        let products = self.secret.times_answer_secret(plane, mask);
        let modulus = f64::from(1 << crate::params::MASK_BITS);
        Vec::from_iter(products.iter().map(|&product| product as f64 / modulus))
    }
}

/// Runs `work`, and clears what the compiler spilled of its secrets.
fn on_wiped_stack<T>(work: impl FnOnce() -> T) -> T {
    #[inline(never)]
    fn in_own_frame<T>(work: impl FnOnce() -> T) -> T {
        work()
    }
    let result = in_own_frame(work);
    zeroize_stack::<WIPED_STACK_BYTES>();
    result
}

impl fmt::Debug for Client {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Client")
            .field("shape", &self.shape)
            .finish_non_exhaustive()
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;
    use crate::params::SEED_BYTES;

    #[test]
    fn a_prepared_query_is_used_once_and_no_more_than_the_limit_are_held() {
        let client = Client::new(Shape::for_capacity(1).unwrap());
        std::thread::scope(|scope| {
            for _ in 0..3 {
                scope.spawn(|| client.prepare());
            }
        });
        let mut seeds = BTreeSet::new();
        for used in 0..Client::MAX_PREPARED + 2 {
            let left = Client::MAX_PREPARED.saturating_sub(used);
            assert_eq!(client.prepared.lock().len(), left);
            assert!(seeds.insert(client.query(0).unwrap()[..SEED_BYTES].to_vec()));
        }
    }
}
