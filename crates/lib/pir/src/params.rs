//! The numbers that define the scheme. All of them are part of the wire format: a change needs a
//! new parameter set.

use std::{fmt, sync::OnceLock};

use spiral_rs::params::Params;

use crate::Protocol;

/// Coefficients in a polynomial.
pub(crate) const DEGREE: usize = 2048;
/// The factors of the modulus under which keys and queries are encrypted.
pub(crate) const PRIMES: [i32; 2] = [134_176_769, 134_111_233];
pub(crate) const MODULUS: u64 = PRIMES[0] as u64 * PRIMES[1] as u64;
pub(crate) const MODULUS_BITS: u32 = 54;
/// A polynomial as it is sent.
pub(crate) const BODY_BYTES: usize = DEGREE * MODULUS_BITS as usize / 8;
pub(crate) const SEED_BYTES: usize = 32;
/// The Gaussian's width in protocol 1: σ√(2π) for σ = 3.2.
const NOISE_WIDTH: f64 = 8.022;
/// The Gaussian's σ in protocol 2.
pub(crate) const DENSE_DEVIATION: f64 = 6.4;

/// Protocol 2 expands by every bit of a coefficient's index, which cancels those that are not sent.
pub(crate) const THIN_ROUNDS: usize = DEGREE.ilog2() as usize;
/// The top bits that it sends of the others.
pub(crate) const THIN_BITS: u32 = 48;

/// Bits of a slot in each coefficient.
pub(crate) const PLAIN_BITS: u32 = 12;
/// Columns come in multiples of this, which the scan sums in registers together.
pub(crate) const TILE_COLUMNS: usize = 12;
/// Polynomials in a slot: Spiral's n² for n = 2.
pub(crate) const PLANES: usize = 4;
pub(crate) const PLANE_BYTES: usize = DEGREE * PLAIN_BITS as usize / 8;

/// An answer's two masks are sent modulo this prime, and its four bodies modulo 2^`BODY_BITS`.
pub(crate) const MASK_MODULUS: u64 = 3_604_481;
pub(crate) const MASK_BITS: u32 = 22;
pub(crate) const BODY_BITS: u32 = PLAIN_BITS + 2;
pub(crate) const MASKS_BYTES: usize = 2 * DEGREE * MASK_BITS as usize / 8;
pub(crate) const ANSWER_BYTES: usize = MASKS_BYTES + PLANES * DEGREE * BODY_BITS as usize / 8;

/// Rows that spiral-rs makes for each expansion round. They lie three bits apart, and each round
/// sends only those that its gadget uses.
const EXPANSION_ROWS: usize = 19;
/// Rows of the conversion and packing keys, eleven bits apart.
const CONVERSION_ROWS: usize = 5;
/// Ciphertexts that a query of protocol 1 holds for each bit of the column, and the bits between them.
pub(crate) const SELECTOR_ROWS: usize = 6;
pub(crate) const SELECTOR_SPACING: usize = 10;
/// How many of them a fold uses, which are all that protocol 2 sends.
pub(crate) const SELECTOR_DIGITS: usize = 5;

/// The power of x that negates the coefficients whose index has a round's bit set.
pub(crate) fn round_exponent(round: usize) -> usize {
    (DEGREE >> round) + 1
}

/// A way to write a number as signed digits. The bits below the first digit are rounded away, and
/// the last digit takes all that remain.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Gadget {
    pub(crate) low: u32,
    pub(crate) step: u32,
    pub(crate) digits: usize,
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

    /// The row that goes with each digit, of the `made` that spiral-rs spreads over the modulus.
    pub(crate) fn rows(self, made: usize) -> impl Iterator<Item = usize> {
        let spacing = MODULUS_BITS as usize / made + 1;
        self.positions().map(move |at| at as usize / spacing)
    }
}

/// The gadget of each round of expansion, from its number of digits.
///
/// Each round doubles both the work and the variance of all earlier noise. So the first rounds,
/// which are cheap, take many fine digits, and the last, whose noise stays small, few coarse ones.
///
/// A round with none has no key, and applies the next round's automorphism twice (WhisPIR, eprint
/// 2024/266). The first rounds of protocol 2 have only one or two ciphertexts to do that for.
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

/// The digits of every product in one protocol.
pub(crate) struct Gadgets {
    /// One for each round of expansion.
    pub(crate) rounds: &'static [Gadget],
    pub(crate) conversion: Gadget,
    // Folding and packing come after the scan, whose own noise drowns the low 30 bits.
    pub(crate) fold_mask: Gadget,
    pub(crate) fold_body: Gadget,
    pub(crate) packing: Gadget,
}

impl Gadgets {
    const fn spiral(rounds: &'static [Gadget]) -> Self {
        Self {
            rounds,
            conversion: Gadget::new(0, 11, 5),
            fold_mask: Gadget::new(30, 10, 3),
            fold_body: Gadget::new(30, 10, 2),
            packing: Gadget::new(22, 11, 3),
        }
    }

    const fn thin(rounds: &'static [Gadget; THIN_ROUNDS]) -> Self {
        Self {
            rounds,
            conversion: Gadget::new(10, 11, 4),
            fold_mask: Gadget::new(30, 8, 3),
            fold_body: Gadget::new(34, 10, 2),
            packing: Gadget::new(30, 24, 1),
        }
    }

    /// The base-2 logarithm of the weight of each of a selector's rows.
    pub(crate) fn selector_positions(&self) -> impl Iterator<Item = u32> {
        self.fold_mask.positions().chain(self.fold_body.positions())
    }
}

/// The dimensions that a key and a query can address.
pub(crate) struct ParameterSet {
    pub(crate) name: &'static str,
    /// Spiral's ν1.
    pub(crate) row_bits: u32,
    /// Spiral's ν2.
    pub(crate) column_bits: u32,
    /// For protocol 1, with ν1 + 1 rounds, and for protocol 2.
    gadgets: [Gadgets; 2],
    /// Beyond this many slots the next set is faster.
    pub(crate) preferred_slots: u32,
    spiral: OnceLock<Params>,
}

/// Every set, smallest first.
///
/// The rounds of protocol 2 are about the cheapest, in work and in the key's size, that keep the
/// margin which `answer::noise` measures.
pub(crate) static SETS: [ParameterSet; 4] = [
    ParameterSet::new(
        "spiral-5x4",
        4,
        384,
        &rounds([16, 8, 8, 8, 8, 5]),
        &rounds([0, 16, 0, 12, 0, 12, 0, 8, 7, 6, 5]),
    ),
    ParameterSet::new(
        "spiral-6x6",
        6,
        2_304,
        &rounds([16, 16, 8, 8, 8, 8, 5]),
        &rounds([0, 24, 0, 16, 0, 12, 0, 9, 7, 6, 5]),
    ),
    ParameterSet::new(
        "spiral-7x7",
        7,
        12_288,
        &rounds([16, 16, 8, 8, 8, 8, 8, 5]),
        &rounds([0, 24, 0, 16, 0, 12, 9, 8, 8, 7, 6]),
    ),
    ParameterSet::new(
        "spiral-8x9",
        9,
        129_024,
        &rounds([16, 16, 16, 8, 8, 8, 8, 8, 5]),
        &rounds([0, 24, 0, 24, 0, 16, 0, 12, 9, 8, 6]),
    ),
];

impl ParameterSet {
    const fn new(
        name: &'static str,
        column_bits: u32,
        preferred_slots: u32,
        spiral_rounds: &'static [Gadget],
        thin_rounds: &'static [Gadget; THIN_ROUNDS],
    ) -> Self {
        Self {
            name,
            row_bits: spiral_rounds.len() as u32 - 1,
            column_bits,
            gadgets: [Gadgets::spiral(spiral_rounds), Gadgets::thin(thin_rounds)],
            preferred_slots,
            spiral: OnceLock::new(),
        }
    }

    pub(crate) fn gadgets(&self, protocol: Protocol) -> &Gadgets {
        match protocol {
            Protocol::V1 => &self.gadgets[0],
            Protocol::V2 => &self.gadgets[1],
        }
    }

    pub(crate) fn key_bytes(&self, protocol: Protocol) -> usize {
        let gadgets = self.gadgets(protocol);
        let expansion: usize = gadgets.rounds.iter().map(|gadget| gadget.digits).sum();
        let bodies = 4 * gadgets.packing.digits + expansion + gadgets.conversion.digits;
        SEED_BYTES + bodies * BODY_BYTES
    }

    pub(crate) fn query_bytes(&self, protocol: Protocol) -> usize {
        match protocol {
            Protocol::V1 => SEED_BYTES + BODY_BYTES,
            Protocol::V2 => SEED_BYTES + self.thin_values() * THIN_BITS as usize / 8,
        }
    }

    /// The coefficients that a query of protocol 2 sends: the rows', then the column's.
    pub(crate) fn thin_values(&self) -> usize {
        (1 << self.row_bits) + SELECTOR_DIGITS * self.column_bits as usize
    }

    /// The rounds, after the first, that separate the column's ciphertexts in protocol 1.
    pub(crate) fn selector_rounds(&self) -> u32 {
        let count = SELECTOR_ROWS * self.column_bits as usize;
        count.next_power_of_two().ilog2()
    }

    /// The same set, as spiral-rs describes it.
    pub(crate) fn spiral(&self) -> &Params {
        // One set of expansion keys serves rows and columns alike, so the second is kept minimal.
        self.spiral.get_or_init(|| self.spiral_with(1))
    }

    /// As [`Self::spiral`], with a second set of expansion keys of the given length.
    pub(crate) fn spiral_with(&self, right_rows: usize) -> Params {
        Params::init(
            DEGREE,
            &PRIMES.map(|prime| prime as u64),
            NOISE_WIDTH,
            PLANES.isqrt(),
            1 << PLAIN_BITS,
            MASK_BITS.into(),
            CONVERSION_ROWS,
            EXPANSION_ROWS,
            right_rows,
            SELECTOR_ROWS,
            true,
            self.row_bits as usize,
            self.column_bits as usize,
            1,
            PLANES * PLANE_BYTES,
            0,
        )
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
