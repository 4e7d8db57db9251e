//! The secret: three uniform ternary polynomials.

use super::{
    blank::Blank,
    modular::{Evaluations, Polynomial, collect, reduce, sum_with_multiple},
    random,
};
use crate::{
    bits,
    bits::reverse,
    params::{
        BODY_BITS, CONVERSION, DEGREE, MASK_BITS, MASK_BYTES, PACKING, PLAIN_BITS, PLANE_BYTES,
        PLANES, ParameterSet, THIN_ROUNDS, round_exponent,
    },
    seeded::{self, Seed},
};

pub(super) struct Secret {
    coefficients: Polynomial,
    /// The secret of queries, and of all that the server makes of them until it packs.
    query: Evaluations,
    /// The secret of each of the answer's planes.
    answer: [Evaluations; PLANES],
}

impl Secret {
    /// From the coefficients of the query's secret, and of the answer's two.
    pub(super) fn new([coefficients, answer @ ..]: [Polynomial; 3]) -> Self {
        Self {
            query: Evaluations::new(coefficients.clone()),
            answer: answer.map(Evaluations::new),
            coefficients,
        }
    }

    pub(super) fn public_key(&self, set: &ParameterSet) -> Vec<u8> {
        let seed = random::seed();
        let mut bytes = Vec::with_capacity(set.key_bytes());
        bytes.extend(seed);
        let mut masks_used = 0;
        let mut next_mask = || {
            masks_used += 1;
            mask(&seed, masks_used - 1)
        };
        let mut encrypt = |mask: &Evaluations, secret, message: &[i64], weight| {
            let zero = encrypt_zero(mask, secret);
            seeded::push_body(sum_with_multiple(&zero, message, weight), &mut bytes);
        };

        for packed in 0..PLANES {
            for position in PACKING.positions() {
                let mask = next_mask();
                for (plane, secret) in self.answer.iter().enumerate() {
                    let weight = u64::from(plane == packed) << position;
                    encrypt(&mask, secret, &self.coefficients, weight);
                }
            }
        }
        for (round, gadget) in set.rounds.iter().enumerate() {
            let image = substitute(&self.coefficients, round_exponent(round));
            for position in gadget.positions() {
                encrypt(&next_mask(), &self.query, &image, 1 << position);
            }
        }
        let square = self.query.times(&self.query);
        for position in CONVERSION.positions() {
            encrypt(&next_mask(), &self.query, &square, 1 << position);
        }
        bytes
    }

    pub(super) fn blank(&self, set: &ParameterSet) -> Blank {
        let seed = random::seed();
        let product = mask(&seed, 0).times(&self.query);
        let noise = random::noise(set.thin_values());
        let value = |(at, noise)| reduce(noise - product[reverse(at, THIN_ROUNDS as u32)]);
        let values = collect(noise.iter().enumerate().map(value));
        Blank { seed, values }
    }

    /// The slot's planes, from an answer of the right length.
    pub(super) fn decrypt(&self, answer: &[u8]) -> Vec<u8> {
        let (mask, bodies) = answer.split_at(MASK_BYTES);
        let mask = bits::unpack(mask, MASK_BITS).map(|value| value as i64);
        let (mask, mut bodies) = (
            Evaluations::new(collect(mask)),
            bits::unpack(bodies, BODY_BITS),
        );

        let mut planes = Vec::with_capacity(PLANES * PLANE_BYTES);
        for secret in &self.answer {
            // A product is below 2^31, so the modulus does not touch it.
            let products = mask.times(secret);
            let plain = products.iter().zip(&mut bodies).map(|(&product, body)| {
                // These are fractions of 2^64, so what overflows is whole.
                let unmask = (product as u64) << (64 - MASK_BITS);
                let phase = unmask.wrapping_add(body << (64 - BODY_BITS));
                phase.wrapping_add(1 << (63 - PLAIN_BITS)) >> (64 - PLAIN_BITS)
            });
            bits::pack(plain, PLAIN_BITS, &mut planes);
        }
        planes
    }

    /// The product over the integers.
    #[cfg(feature = "suite")]
    pub(super) fn times_answer_secret(&self, plane: usize, mask: &[u64]) -> Polynomial {
        Evaluations::new(collect(mask.iter().map(|&value| value as i64))).times(&self.answer[plane])
    }
}

fn mask(seed: &Seed, index: usize) -> Evaluations {
    Evaluations::new(bytemuck::cast_vec(seeded::mask(seed, index)).into())
}

/// The body that decrypts to fresh noise.
fn encrypt_zero(mask: &Evaluations, secret: &Evaluations) -> Polynomial {
    let mut body = random::noise(DEGREE);
    for (body, product) in body.iter_mut().zip(mask.times(secret).iter()) {
        *body -= product;
    }
    body
}

/// Replaces x by x^`exponent`, which must be odd.
fn substitute(from: &[i64], exponent: usize) -> Polynomial {
    let mut to = Polynomial::new(vec![0; DEGREE]);
    for (power, value) in (0..).step_by(exponent).zip(from) {
        to[power & (DEGREE - 1)] = if power & DEGREE == 0 { *value } else { -value };
    }
    to
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{
        params::{BODY_BYTES, DEVIATION, MODULUS, MODULUS_BITS, SEED_BYTES, SETS},
        torus::centre,
    };

    fn assert_fresh(noise: impl Iterator<Item = i64>) {
        let squares = Vec::from_iter(noise.map(|value| (value as f64).powi(2)));
        let deviation = (squares.iter().sum::<f64>() / squares.len() as f64).sqrt();
        assert!((deviation / DEVIATION - 1.0).abs() < 0.15);
    }

    /// Retrieval would work just as well without the noise, and hide nothing.
    #[test]
    fn keys_and_queries_carry_their_noise() {
        let (secret, set) = (Secret::new([(); 3].map(|()| random::ternary())), &SETS[3]);
        let phase = |body: u64, product: i64| {
            centre((body as i64 + product).rem_euclid(MODULUS as i64) as u64)
        };
        // The second body of a key encrypts zero.
        let bytes = secret.public_key(set);
        let body = bits::unpack(&bytes[SEED_BYTES + BODY_BYTES..], MODULUS_BITS);
        let products = mask(bytes.first_chunk().unwrap(), 0).times(&secret.answer[1]);
        assert_fresh(body.zip(&*products).map(|(b, &p)| phase(b, p)));

        assert_fresh((0..8).flat_map(|_| {
            let blank = secret.blank(set);
            let products = mask(&blank.seed, 0).times(&secret.query);
            let noise = |(at, &body)| phase(body, products[reverse(at, THIN_ROUNDS as u32)]);
            Vec::from_iter(blank.values.iter().enumerate().map(noise))
        }));
    }
}
