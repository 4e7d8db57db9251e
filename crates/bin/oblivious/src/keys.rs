//! The target's keys. They exist only in memory, so an old query dies with its key.

use bytes::Bytes;
use odoh_rs::{
    Error, ObliviousDoHConfigs, ObliviousDoHKeyPair, ObliviousDoHMessage,
    ObliviousDoHMessagePlaintext, OdohSecret,
};
use rand::CryptoRng;

pub(crate) struct Keys {
    current: ObliviousDoHKeyPair,
    /// Still accepted, for the clients that have not fetched the current one yet.
    previous: Option<ObliviousDoHKeyPair>,
}

impl Keys {
    pub(crate) fn new(rng: &mut impl CryptoRng) -> Self {
        Self {
            current: ObliviousDoHKeyPair::new(rng),
            previous: None,
        }
    }

    pub(crate) fn rotate(&mut self, rng: &mut impl CryptoRng) {
        self.previous = Some(std::mem::replace(
            &mut self.current,
            ObliviousDoHKeyPair::new(rng),
        ));
    }

    pub(crate) fn published(&self) -> Result<Bytes, Error> {
        let configs = ObliviousDoHConfigs::from(vec![self.current.public().clone().into()]);
        Ok(odoh_rs::compose(&configs)?.freeze())
    }

    pub(crate) fn open(
        &self,
        query: &ObliviousDoHMessage,
    ) -> Result<(ObliviousDoHMessagePlaintext, OdohSecret), Error> {
        match (odoh_rs::decrypt_query(query, &self.current), &self.previous) {
            (Err(Error::KeyIdMismatch), Some(previous)) => odoh_rs::decrypt_query(query, previous),
            (opened, _) => opened,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_key_is_accepted_for_one_rotation_after_it_was_published() {
        let rng = &mut rand::rng();
        let mut keys = Keys::new(rng);
        let published = keys.published().unwrap();
        let plaintext = ObliviousDoHMessagePlaintext::new(b"query", 0);
        let (sealed, _) = odoh_rs::encrypt_query(&plaintext, keys.current.public(), rng).unwrap();
        keys.rotate(rng);
        assert_ne!(keys.published().unwrap(), published);
        assert_eq!(keys.open(&sealed).unwrap().0, plaintext);
        keys.rotate(rng);
        assert!(matches!(keys.open(&sealed), Err(Error::KeyIdMismatch)));
    }
}
