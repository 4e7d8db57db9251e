//! Every kernel against schoolbook arithmetic, and the fused ones against a plain reference.

use bytemuck::{Zeroable, zeroed_vec};
use rand::{RngExt, SeedableRng, rngs::StdRng};

use super::*;
use crate::{
    cpu::MAX_BATCH,
    cpu::gadget::{add_product, add_switched, to_row},
    engine::KeyRow,
    params::{DEGREE, FOLD_BODY, FOLD_MASK, MODULUS, PACKING, SETS},
    ring::{NARROW, NARROW_BITS, NARROW_MODULUS},
    torus::{Ciphertext, centre},
};

const CONVERSION: Gadget = Gadget {
    low: 0,
    step: 11,
    digits: 5,
};

/// Runs `work` on the same seeded input under every kernel.
fn all_agree<T: PartialEq>(work: impl Fn(Kernel, &mut StdRng) -> T) {
    for seed in 0..4 {
        let run = |kernel| work(kernel, &mut StdRng::seed_from_u64(seed));
        let expected = run(Kernel(Instructions::Reference));
        for kernel in Kernel::available() {
            // The portable one rounds otherwise, so only the checks within `work` hold it.
            assert!(
                run(kernel) == expected || kernel == Kernel::portable(),
                "{kernel} differs with seed {seed}"
            );
        }
    }
}

fn largest_reduced(prime: &Prime) -> i32 {
    prime.value / 1000 * 501
}

/// Reduced values, a third of them at either end of the range.
fn reduced(rng: &mut StdRng, prime: &Prime) -> Residues {
    let (high, mut limb) = (largest_reduced(prime), Residues::zeroed());
    limb.values_mut()
        .fill_with(|| [-high, high, rng.random_range(-high..high)][rng.random_range(0..3)]);
    limb
}

fn integers(rng: &mut StdRng) -> Vec<u64> {
    Vec::from_iter((0..DEGREE).map(|_| rng.random_range(0..MODULUS)))
}

fn fractions(rng: &mut StdRng) -> Torus {
    Torus::new(integers(rng))
}

fn distance(a: f64, b: f64) -> f64 {
    (a - b - (a - b).round()).abs()
}

/// The product modulo x^2048 + 1.
fn schoolbook(a: &[i64], b: &[i64]) -> Vec<i128> {
    let mut product = vec![0; 2 * DEGREE];
    for (i, &a) in a.iter().enumerate() {
        for (sum, &b) in product[i..].iter_mut().zip(b) {
            *sum += i128::from(a) * i128::from(b);
        }
    }
    Vec::from_iter((0..DEGREE).map(|at| product[at] - product[at + DEGREE]))
}

fn digits(kernel: Kernel, gadget: Gadget, poly: &Torus) -> Vec<Vec<i64>> {
    let digit = |at| {
        let mut bins = Spectrum::zeroed();
        kernel.digit(gadget, at, poly, &mut bins);
        let values = (0..2).flat_map(|part| bins.0.iter().flat_map(move |bin| bin.0[part]));
        Vec::from_iter(values.map(|value| value as i64))
    };
    Vec::from_iter((0..gadget.digits).map(digit))
}

#[test]
#[cfg(target_arch = "aarch64")]
fn neon_is_the_best_kernel_on_arm() {
    assert_eq!(Kernel::best().to_string(), "neon");
}

#[test]
fn digits_are_small_and_add_up_to_the_coefficient() {
    all_agree(|kernel, rng| {
        let (poly, mut all) = (fractions(rng), Vec::new());
        let gadgets = SETS[3]
            .rounds
            .iter()
            .chain(&[CONVERSION, FOLD_MASK, FOLD_BODY, PACKING]);
        for &gadget in gadgets.filter(|gadget| gadget.digits > 0) {
            let digits = digits(kernel, gadget, &poly);
            assert!(
                digits
                    .iter()
                    .flatten()
                    .all(|digit| digit.abs() <= 1 << (gadget.step - 1))
            );
            for (at, value) in poly.0.iter().enumerate() {
                let terms = digits.iter().zip(gadget.positions());
                let sum: i64 = terms.map(|(digit, shift)| digit[at] << shift).sum();
                assert!((sum - (value * MODULUS as f64) as i64).abs() <= 1 << gadget.low >> 1 | 1);
            }
            all.push(digits);
        }
        all
    });
}

#[test]
fn a_product_by_digits_errs_little_and_a_keys_mask_hardly_at_all() {
    all_agree(|kernel, rng| {
        let poly = fractions(rng);
        let factors = [(); CONVERSION.digits].map(|()| integers(rng));
        let (mut rows, mut keys) = (zeroed_vec(factors.len()), zeroed_vec(factors.len()));
        let mut exact = vec![0; DEGREE];
        for (at, digit) in digits(kernel, CONVERSION, &poly).iter().enumerate() {
            let factor = || factors[at].iter().copied();
            to_row(kernel, &[Torus::new(factor())], &mut rows[at]);
            let row = KeyRow::Switching([factors[at].clone(), factors[at].clone()]);
            to_row(kernel, &row.fractions(kernel), &mut keys[at]);
            let product = schoolbook(digit, &Vec::from_iter(factor().map(centre)));
            exact
                .iter_mut()
                .zip(product)
                .for_each(|(sum, term)| *sum += term);
        }
        let exact = Torus::new(
            exact
                .iter()
                .map(|sum| sum.rem_euclid(MODULUS.into()) as u64),
        );

        let (mut product, mut switched) = ([Torus::zeroed()], Ciphertext::zeroed());
        add_product(kernel, &[(&poly, CONVERSION)], &rows, &mut product);
        add_switched(kernel, (&poly, CONVERSION), &keys, &mut switched);
        for (result, bits) in [(&product[0], -35), (&switched[0], -52), (&switched[1], -35)] {
            let errors = result.0.iter().zip(&exact.0).map(|(&a, &b)| distance(a, b));
            let bits = bits + i32::from(kernel == Kernel::portable());
            assert!(
                errors.fold(0.0, f64::max) < 2f64.powi(bits),
                "{kernel}, {bits}"
            );
        }
        (product, switched)
    });
}

#[test]
fn a_round_of_expansion_parts_the_coefficients() {
    all_agree(|kernel, rng| {
        let (poly, step) = (fractions(rng), 1 << rng.random_range(0..9));
        let mut even = poly;
        for (at, value) in even.0.iter_mut().enumerate() {
            *value *= f64::from(at % step == 0);
        }
        let (mut image, mut odd, before) = (Torus::zeroed(), Torus::zeroed(), even);
        kernel.substitute(DEGREE / step + 1, &even, &mut image);
        kernel.split(&mut even, &image, step, &mut odd);
        for at in 0..DEGREE {
            let twice = |from| {
                if at % (2 * step) == 0 {
                    2.0 * before.0[from]
                } else {
                    0.0
                }
            };
            assert_eq!(distance(even.0[at], twice(at)), 0.0);
            assert_eq!(distance(odd.0[at], twice(at + step)), 0.0);
        }
        kernel.add(&mut image, -1.0, &before);
        [even, odd, image]
    });
}

#[test]
fn the_exact_transform_multiplies_polynomials() {
    all_agree(|kernel, rng| {
        let (prime, other) = (&NARROW[0], i128::from(NARROW[1].value));
        let (p, [mut a, mut b]) = (
            i64::from(prime.value),
            [(); 2].map(|()| reduced(rng, prime)),
        );
        let wide = |limb: &Residues| Vec::from_iter(limb.values().iter().map(|&v| i64::from(v)));
        let expected = schoolbook(&wide(&a), &wide(&b));
        kernel.forward(prime, &mut a);
        kernel.forward(prime, &mut b);
        for (a, &b) in a.values_mut().iter_mut().zip(b.values()) {
            assert!(b.abs() <= largest_reduced(prime));
            *a = ((i64::from(*a) * i64::from(b) + p / 2).rem_euclid(p) - p / 2) as i32;
        }
        kernel.inverse(prime, &mut a);
        for (&value, expected) in a.values().iter().zip(expected) {
            assert_eq!((i128::from(value) * other - expected) % i128::from(p), 0);
        }
        a
    });
}

#[test]
fn the_largest_reduced_values_do_not_overflow_the_inverse_transform() {
    all_agree(|kernel, _| {
        let (prime, mut limb) = (&NARROW[0], Residues::zeroed());
        limb.values_mut().fill(largest_reduced(prime));
        kernel.inverse(prime, &mut limb);
        let constant = i64::from(limb.values()[0]) * i64::from(NARROW[1].value);
        assert_eq!(
            (constant - i64::from(largest_reduced(prime))) % i64::from(prime.value),
            0
        );
    });
}

#[test]
fn a_change_of_modulus_keeps_the_fraction() {
    all_agree(|kernel, rng| {
        let (before, mut narrow, mut after) = (fractions(rng), Poly::zeroed(), Torus::zeroed());
        kernel.evaluate(&before, &mut narrow);
        kernel.interpolate(&mut narrow, &mut after);
        for (&a, &b) in before.0.iter().zip(&after.0) {
            assert!(distance(a, b) * (NARROW_MODULUS as f64) < 0.6);
        }
        after
    });
}

#[test]
fn the_scan_is_exact_on_the_most_rows_for_every_batch() {
    all_agree(|kernel, rng| {
        let (prime, rows) = (&NARROW[0], (1 << SETS[3].row_bits) - 1);
        let mut tile = zeroed_vec::<TileRow>(rows);
        tile.as_flattened_mut()
            .as_flattened_mut()
            .fill_with(|| rng.random_range(0..i64::MAX));
        let ciphertexts = [(); 7].map(|()| [(); 2].map(|()| [reduced(rng, prime); 2]));
        for batch in 1..=MAX_BATCH {
            let selected = Vec::from_iter(ciphertexts.iter().cycle().take(batch * rows));
            let [mut unused, mut queries] = [(); 2].map(|()| zeroed_vec(batch * rows));
            kernel.widen(&selected, (0, 1), [&mut unused, &mut queries]);
            let mut sums = zeroed_vec::<Sums>(batch);
            kernel.scan(prime, &tile, &queries, &mut zeroed_vec(batch), &mut sums);

            for (sums, query) in sums.iter().zip(selected.chunks(rows)) {
                for (at, &sum) in sums.as_flattened().as_flattened().iter().enumerate() {
                    let (column, part, point) = (at / (2 * POINTS), at / POINTS % 2, at % POINTS);
                    let product = |row: usize| {
                        let word = tile[row][column / FIELDS][point];
                        let field = word >> (column % FIELDS * NARROW_BITS as usize);
                        field % (1 << NARROW_BITS)
                            * i64::from(query[row][part][0].0[1][POINTS + point])
                    };
                    let expected: i64 = (0..rows).map(product).sum();
                    assert_eq!((i64::from(sum) - expected) % i64::from(prime.value), 0);
                    assert!(sum.abs() <= largest_reduced(prime));
                }
            }
        }
    });
}
