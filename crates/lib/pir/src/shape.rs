use crate::{
    Error,
    params::{ANSWER_BYTES, ParameterSet, SETS, TILE_COLUMNS},
    plaintext::CONTENT_BYTES,
};

/// What client and server must agree on: a parameter set and a number of slots.
///
/// ```
/// use pdns_pir::Shape;
///
/// let shape = Shape::for_capacity(64 << 20)?;
/// assert!(shape.slots() as usize * shape.slot_bytes() >= 64 << 20);
/// assert_eq!(Shape::new(shape.parameter_set(), shape.slots())?, shape);
/// # Ok::<(), pdns_pir::Error>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Shape {
    pub(crate) set: &'static ParameterSet,
    slots: u32,
}

impl Shape {
    /// The fastest shape whose slots hold at least `bytes` together, up to 16 GiB.
    pub fn for_capacity(bytes: u64) -> Result<Self, Error> {
        let needed = bytes.div_ceil(CONTENT_BYTES as u64).max(1);
        let Some(set) = SETS.iter().find(|set| needed <= set.preferred_slots.into()) else {
            let [.., largest] = &SETS;
            let limit = u64::from(largest.preferred_slots) * CONTENT_BYTES as u64;
            return Err(Error::CapacityTooLarge { limit });
        };
        // The last row is scanned whole, so its spare slots are free.
        let least = Self::new(set.name, needed as u32)?;
        Self::new(set.name, (least.rows() * least.columns()) as u32)
    }

    /// The shape that a server announced.
    ///
    /// Only the built-in parameter sets are known, so a server cannot propose a weak one.
    pub fn new(parameter_set: &str, slots: u32) -> Result<Self, Error> {
        let set = SETS.iter().find(|set| set.name == parameter_set);
        let set = set.ok_or(Error::UnknownParameterSet)?;
        let tiles = (1 << set.column_bits) / TILE_COLUMNS as u32;
        let limit = (tiles * TILE_COLUMNS as u32) << set.row_bits;
        if !(1..=limit).contains(&slots) {
            return Err(Error::BadSlotCount { limit });
        }
        Ok(Self { set, slots })
    }

    /// The parameter set's name. Shapes that share it take the same keys.
    pub fn parameter_set(&self) -> &'static str {
        self.set.name
    }

    /// The number of slots.
    pub fn slots(&self) -> u32 {
        self.slots
    }

    /// The most bytes that one slot holds.
    pub fn slot_bytes(&self) -> usize {
        CONTENT_BYTES
    }

    /// The length of every query.
    pub fn query_bytes(&self) -> usize {
        self.set.query_bytes()
    }

    /// The length of every answer.
    pub fn answer_bytes(&self) -> usize {
        ANSWER_BYTES
    }

    /// The length of every public key.
    pub fn key_bytes(&self) -> usize {
        self.set.key_bytes()
    }

    /// For an [engine](crate::engine): the parameter set's numbers.
    #[cfg(feature = "server")]
    pub fn parameters(&self) -> &'static ParameterSet {
        self.set
    }

    /// The slots in a row: the least multiple of 12 that leaves no more rows than a query can address.
    pub fn columns(&self) -> usize {
        (self.slots as usize).div_ceil(TILE_COLUMNS << self.set.row_bits) * TILE_COLUMNS
    }

    /// The rows that the slots fill, one after another.
    pub fn rows(&self) -> usize {
        (self.slots as usize).div_ceil(self.columns())
    }

    /// A slot's row and column. A client's slot is secret, and a division's time would depend on it.
    pub fn locate(&self, slot: u32) -> Result<(usize, usize), Error> {
        self.check(slot)?;
        let (slot, columns) = (u64::from(slot), self.columns() as u64);
        // This is exact while the slot times the columns is below 2^40.
        let row = (slot * (1u64 << 40).div_ceil(columns)) >> 40;
        Ok((row as usize, (slot - row * columns) as usize))
    }

    /// Whether the slot exists is no secret. `scripts/constant-time` allows this one branch by name.
    #[inline(never)]
    fn check(&self, slot: u32) -> Result<(), Error> {
        if slot >= self.slots {
            // Without the barrier this becomes a conditional move, and the branch is the caller's.
            return Err(std::hint::black_box(Error::NoSuchSlot));
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_capacity_gets_a_shape_that_holds_it_with_little_to_spare() {
        for mib in 1..=16_384 {
            let shape = Shape::for_capacity(mib << 20).unwrap();
            let held = u64::from(shape.slots()) * shape.slot_bytes() as u64;
            assert!(held >= mib << 20 && held < (mib << 20) * 9 / 8, "{shape:?}");
            assert!(shape.rows() <= 1 << shape.set.row_bits);
            assert!(shape.columns() <= 1 << shape.set.column_bits);
        }
    }

    #[test]
    fn keys_and_queries_have_the_documented_lengths() {
        let documented = [
            (374, 1_023_008),
            (626, 1_202_720),
            (1_040, 1_354_784),
            (1_898, 1_479_200),
            (1_988, 1_493_024),
        ];
        for (set, lengths) in SETS.iter().zip(documented) {
            let shape = Shape::new(set.name, 1).unwrap();
            assert_eq!((shape.query_bytes(), shape.key_bytes()), lengths);
            assert_eq!(shape.answer_bytes(), 11_264);
        }
    }

    #[test]
    fn a_slot_is_located_as_by_division() {
        for mib in (1..=2800).step_by(29).chain([2800, 2801, 16_384]) {
            let shape = Shape::for_capacity(mib << 20).unwrap();
            let columns = shape.columns();
            for slot in 0..shape.slots() as usize {
                let expected = (slot / columns, slot % columns);
                assert_eq!(shape.locate(slot as u32).unwrap(), expected);
            }
        }
    }

    #[test]
    fn shapes_beyond_the_built_in_ones_are_refused() {
        let too_large = Shape::for_capacity(16_385 << 20);
        assert!(matches!(too_large, Err(Error::CapacityTooLarge { .. })));
        let unknown = Shape::new("weak", 1);
        assert!(matches!(unknown, Err(Error::UnknownParameterSet)));
        for slots in [0, 769, u32::MAX] {
            let shape = Shape::new("spiral-5x5", slots);
            assert!(matches!(shape, Err(Error::BadSlotCount { limit: 768 })));
        }
    }
}
