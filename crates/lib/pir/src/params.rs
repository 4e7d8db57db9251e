//! The numbers that define the scheme. All of them are part of the wire format: a change needs a
//! new parameter set.

use std::{fmt, ops::Range};

/// Coefficients in a polynomial.
pub const DEGREE: usize = 2048;
/// The factors of the modulus under which keys and queries are encrypted.
pub(crate) const PRIMES: [i32; 2] = [134_176_769, 134_111_233];
pub(crate) const MODULUS: u64 = PRIMES[0] as u64 * PRIMES[1] as u64;
pub(crate) const MODULUS_BITS: u32 = 54;
/// A polynomial as it is sent.
pub(crate) const BODY_BYTES: usize = DEGREE * MODULUS_BITS as usize / 8;
pub(crate) const SEED_BYTES: usize = 32;
/// The σ of the Gaussian noise.
pub(crate) const DEVIATION: f64 = 6.4;

/// A query is expanded by every bit of a coefficient's index, which cancels those that are not sent.
pub const THIN_ROUNDS: usize = DEGREE.ilog2() as usize;
/// The top bits that are sent of the others.
pub(crate) const THIN_BITS: u32 = 48;

/// Bits of a slot in each coefficient.
pub const PLAIN_BITS: u32 = 11;
/// Columns come in multiples of this, which the scan sums in registers together.
pub(crate) const TILE_COLUMNS: usize = 12;
/// Polynomials in a slot. With a third, the answer would exceed TCP's first flight.
pub const PLANES: usize = 2;
pub(crate) const PLANE_BYTES: usize = DEGREE * PLAIN_BITS as usize / 8;

/// The top bits that an answer sends of its mask, and of each plane's body.
pub(crate) const MASK_BITS: u32 = 20;
pub(crate) const BODY_BITS: u32 = PLAIN_BITS + 1;
pub(crate) const MASK_BYTES: usize = DEGREE * MASK_BITS as usize / 8;
pub(crate) const ANSWER_BYTES: usize = MASK_BYTES + PLANES * DEGREE * BODY_BITS as usize / 8;

/// Turns an encryption of m into one of m times the secret.
pub const CONVERSION: Gadget = Gadget::new(10, 11, 4);
/// For a mask that is folded. By then the scan's own noise drowns the low 30 bits.
pub const FOLD_MASK: Gadget = Gadget::new(30, 8, 3);
/// For a body that is folded.
pub const FOLD_BODY: Gadget = Gadget::new(34, 10, 2);
/// Switches a plane's mask to the secrets of the answer.
pub const PACKING: Gadget = Gadget::new(30, 24, 1);
/// Ciphertexts that a query holds for each bit of the column.
pub const SELECTOR_DIGITS: usize = FOLD_MASK.digits + FOLD_BODY.digits;

/// The power of x that negates the coefficients whose index has a round's bit set.
pub fn round_exponent(round: usize) -> usize {
    (DEGREE >> round) + 1
}

/// A way to write a number as signed digits. The bits below the first digit are rounded away, and
/// the last digit takes all that remain.
#[derive(Clone, Copy, Debug)]
pub struct Gadget {
    pub(crate) low: u32,
    pub(crate) step: u32,
    /// How many digits it has.
    pub digits: usize,
}

impl Gadget {
    pub(crate) const MAX_DIGITS: usize = 24;

    const fn new(low: u32, step: u32, digits: usize) -> Self {
        Self { low, step, digits }
    }

    /// The base-2 logarithm of each digit's weight.
    pub(crate) fn positions(self) -> impl Iterator<Item = u32> {
        (0..self.digits as u32).map(move |digit| self.low + digit * self.step)
    }

    /// A scale and a base. Digit number `at` of a fraction x of the modulus is the integer nearest
    /// to x · scale · base, less the base times the one nearest to x · scale.
    #[inline(always)]
    pub fn window(self, at: usize) -> [f64; 2] {
        let low = self.low + at as u32 * self.step;
        let high = match at + 1 == self.digits {
            true => MODULUS_BITS,
            false => low + self.step,
        };
        let scale = MODULUS as f64 / (1u64 << high) as f64;
        [scale, (1u64 << (high - low)) as f64]
    }
}

/// The gadget of each round of expansion, from its number of digits.
///
/// Each round doubles both the work and the variance of all earlier noise. So the first rounds,
/// which are cheap, take many fine digits, and the last, whose noise stays small, few coarse ones.
///
/// A round with none has no key, and applies the next round's automorphism twice (WhisPIR, eprint
/// 2024/266). The first rounds have only one or two ciphertexts to do that for.
const fn rounds<const N: usize>(digits: [usize; N]) -> [Gadget; N] {
    let (mut gadgets, mut round) = ([Gadget::new(0, 0, 0); N], 0);
    while round < N {
        let step = match digits[round] {
            0 => 0,
            5 => 9,
            6 | 7 => 7,
            8 => 6,
            9 => 5,
            12 => 4,
            16 => 3,
            24 => 2,
            _ => panic!("no step is known for so many digits"),
        };
        let low = MODULUS_BITS - step * digits[round] as u32;
        gadgets[round] = Gadget::new(low, step, digits[round]);
        round += 1;
    }
    gadgets
}

/// The dimensions that a key and a query can address.
pub struct ParameterSet {
    pub(crate) name: &'static str,
    /// Spiral's ν1.
    pub row_bits: u32,
    /// Spiral's ν2.
    pub column_bits: u32,
    /// Beyond this many slots the next set is faster.
    pub(crate) preferred_slots: u32,
    /// One for each round of expansion.
    pub rounds: [Gadget; THIN_ROUNDS],
}

/// Every set, smallest first.
///
/// The rounds are about the cheapest, in work and in the key's size, that keep the margin which
/// `suite::noise` measures.
pub(crate) static SETS: [ParameterSet; 5] = [
    ParameterSet::new(
        "spiral-5x5",
        (5, 5),
        768,
        [0, 16, 0, 12, 0, 12, 0, 8, 7, 6, 5],
    ),
    ParameterSet::new(
        "spiral-6x7",
        (6, 7),
        4_608,
        [0, 24, 0, 16, 0, 12, 0, 9, 7, 6, 5],
    ),
    ParameterSet::new(
        "spiral-7x8",
        (7, 8),
        24_576,
        [0, 24, 0, 16, 0, 12, 9, 8, 8, 7, 6],
    ),
    ParameterSet::new(
        "spiral-8x11",
        (8, 11),
        522_240,
        [0, 24, 0, 24, 0, 16, 0, 12, 9, 8, 6],
    ),
    ParameterSet::new(
        "spiral-8x14",
        (8, 14),
        3_055_829,
        [0, 24, 0, 24, 0, 16, 0, 12, 9, 8, 7],
    ),
];

impl ParameterSet {
    const fn new(
        name: &'static str,
        (row_bits, column_bits): (u32, u32),
        preferred_slots: u32,
        digits: [usize; THIN_ROUNDS],
    ) -> Self {
        Self {
            name,
            row_bits,
            column_bits,
            preferred_slots,
            rounds: rounds(digits),
        }
    }

    /// The first rows of a key, which have two bodies each.
    pub(crate) fn packing_rows(&self) -> Range<usize> {
        0..PLANES * PACKING.digits
    }

    /// How many rows of a key come before those for a round. The conversion's follow the last.
    pub fn rows_before(&self, round: usize) -> usize {
        let earlier = self.rounds[..round].iter().map(|gadget| gadget.digits);
        self.packing_rows().end + earlier.sum::<usize>()
    }

    /// How many rows a key has.
    pub fn key_rows(&self) -> usize {
        self.rows_before(THIN_ROUNDS) + CONVERSION.digits
    }

    pub(crate) fn key_bytes(&self) -> usize {
        SEED_BYTES + (self.key_rows() + self.packing_rows().len()) * BODY_BYTES
    }

    pub(crate) fn query_bytes(&self) -> usize {
        SEED_BYTES + self.thin_values() * THIN_BITS as usize / 8
    }

    /// The coefficients that a query sends: the rows', then the column's.
    pub fn thin_values(&self) -> usize {
        (1 << self.row_bits) + SELECTOR_DIGITS * self.column_bits as usize
    }
}

impl PartialEq for ParameterSet {
    fn eq(&self, other: &Self) -> bool {
        self.name == other.name
    }
}

impl Eq for ParameterSet {}

impl fmt::Debug for ParameterSet {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name)
    }
}
