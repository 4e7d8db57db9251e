//! A client's public key: for each digit of each gadget, an encryption of a function of the secret.

use std::{fmt, sync::Arc};

use parking_lot::Mutex;

use crate::{
    Error, Shape,
    engine::{Engine, KeyRows, UnpackedKey},
    error::expect_length,
    params::{MODULUS, ParameterSet, SEED_BYTES},
    seeded,
};

/// What the server needs to answer one client's queries. It identifies that client.
///
/// The first database to use it has its engine unpack it, which takes milliseconds, so keep it.
/// From then on it serves only engines of that kind.
pub struct PublicKey {
    pub(crate) set: &'static ParameterSet,
    form: Mutex<Form>,
}

enum Form {
    Packed(Box<[u8]>),
    Unpacked(Arc<dyn UnpackedKey>),
}

// Its form changes by one assignment, so no panic leaves it half changed.
impl std::panic::UnwindSafe for PublicKey {}
impl std::panic::RefUnwindSafe for PublicKey {}

impl PublicKey {
    /// Checks what [`Client::public_key`](crate::Client::public_key) made.
    pub fn parse(shape: Shape, bytes: &[u8]) -> Result<Self, Error> {
        expect_length(bytes, shape.key_bytes())?;
        let bodies = bytes[SEED_BYTES..].as_chunks().0.iter();
        let largest = |body| seeded::read_body(body).into_iter().fold(0, u64::max);
        if bodies.map(largest).any(|value| value >= MODULUS) {
            return Err(Error::CoefficientOutOfRange);
        }
        Ok(Self {
            set: shape.set,
            form: Mutex::new(Form::Packed(bytes.into())),
        })
    }

    /// The memory that it takes, which grows when it is unpacked.
    pub fn resident_bytes(&self) -> usize {
        match &*self.form.lock() {
            Form::Packed(bytes) => bytes.len(),
            Form::Unpacked(key) => key.resident_bytes(),
        }
    }

    pub(crate) fn unpacked(&self, engine: &dyn Engine) -> Result<Arc<dyn UnpackedKey>, Error> {
        let mut form = self.form.lock();
        let key = match &*form {
            Form::Packed(bytes) => engine.unpack(KeyRows::new(self.set, bytes))?.into(),
            Form::Unpacked(key) => Arc::clone(key),
        };
        *form = Form::Unpacked(Arc::clone(&key));
        Ok(key)
    }
}

impl fmt::Debug for PublicKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("PublicKey")
            .field("set", self.set)
            .finish_non_exhaustive()
    }
}
