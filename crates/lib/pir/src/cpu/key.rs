//! A public key as spectra, ready to be multiplied by digits.

use super::{
    gadget::{SwitchingRow, to_row},
    memory::Mapped,
};
use crate::{
    Error, Kernel,
    engine::{KeyRows, UnpackedKey},
    params::{PACKING, ParameterSet, THIN_ROUNDS},
    torus::Row,
};

pub(super) struct Key {
    pub(super) set: &'static ParameterSet,
    /// A mapping returns to the system with its key. From glibc's heap, each thread that ever
    /// unpacked keys would keep their room, and a server would grow by several times its limit.
    rows: Mapped<Row<3>>,
}

impl Key {
    pub(super) fn new(
        kernel: Kernel,
        set: &'static ParameterSet,
        key: KeyRows<'_>,
    ) -> Result<Self, Error> {
        let mut rows = Mapped::new(set.key_rows())?;
        for (row, to) in key.zip(&mut *rows) {
            to_row(kernel, &row.fractions(kernel), to);
        }
        Ok(Self { set, rows })
    }

    /// For each plane, a mask and two bodies for each digit.
    pub(super) fn packing(&self) -> impl Iterator<Item = &[Row<3>]> {
        self.rows[self.set.packing_rows()].chunks(PACKING.digits)
    }

    /// The secret's image under a round's automorphism, for each digit.
    pub(super) fn expansion(&self, round: usize) -> &[SwitchingRow] {
        &self.rows[self.set.rows_before(round)..self.set.rows_before(round + 1)]
    }

    /// The secret's square, for each digit.
    pub(super) fn conversion(&self) -> &[SwitchingRow] {
        &self.rows[self.set.rows_before(THIN_ROUNDS)..]
    }
}

impl UnpackedKey for Key {
    fn resident_bytes(&self) -> usize {
        size_of_val(&self.rows[..])
    }
}
