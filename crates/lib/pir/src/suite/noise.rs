//! Measures each parameter set's noise, and from it the chance that an answer fails to decrypt.

use super::User;
use crate::{
    Client, Query, Shape,
    answer::{Packed, encode_answer, top_bits},
    engine::{Engine, UnpackedKey},
    params::{DEGREE, MASK_BITS, PLAIN_BITS, PLANES, ParameterSet, SETS, TILE_COLUMNS},
    plaintext,
};

/// Each set's deviation, as `docs/pir.md` gives it.
const RECORDED: [f64; SETS.len()] = [0.0264, 0.0259, 0.0252, 0.0253, 0.0254];
/// Keys that each set is measured under, with one query each.
const KEYS: usize = 4;
/// How far the mean over those keys may exceed the recorded one.
const TOLERANCE: f64 = 1.08;

/// Fails if a key's answer could fail with a chance of 2^−40, or a set is noisier than recorded.
/// It prints the figures.
///
/// The widest matrices would not fit a test. So `deepest` answers as if the engine's twelve columns
/// stood for all that the parameter set addresses: it folds by every bit, each of which is set.
pub fn assert_margins<E: Engine>(
    make: impl Fn(Shape) -> E,
    deepest: impl Fn(&E, &dyn UnpackedKey, &Query) -> Packed,
) {
    for (set, recorded) in SETS.iter().zip(RECORDED) {
        let engine = make(Shape::new(set.name, (TILE_COLUMNS as u32) << set.row_bits).unwrap());
        let deviations = deviations(set, &engine, &deepest);
        let mean = (deviations.iter().map(|d| d * d).sum::<f64>() / KEYS as f64).sqrt();
        let worst = deviations.iter().copied().fold(0.0, f64::max);
        let failures = [mean, worst].map(log2_failure);
        println!(
            "{engine} {set:?}: deviation {mean:.4}, at worst {worst:.4}, failure 2^{failures:.0?}"
        );
        assert!(failures[1] < -40.0, "{set:?} has deviations {deviations:?}");
        assert!(
            mean < recorded * TOLERANCE,
            "{set:?} has grown noisier: {deviations:?}"
        );
    }
}

/// The noise's deviation in an answer, in units of the distance between two plaintexts.
///
/// It takes the worst case: every row, every slot full of extreme bytes, and the last column of
/// all, whose every bit is set and so adds the fold's rounding error.
fn deviations<E: Engine>(
    set: &ParameterSet,
    engine: &E,
    deepest: impl Fn(&E, &dyn UnpackedKey, &Query) -> Packed,
) -> Vec<f64> {
    let (shape, extreme) = (engine.shape(), plaintext::extreme());
    let slots = (0..shape.slots()).map(|slot| (slot, plaintext::encode(&extreme, rand::random())));
    engine.write(&Vec::from_iter(slots)).unwrap();
    let measure = |_| {
        let User { client, key } = User::new(shape);
        let query = client.query_at((1 << set.row_bits) - 1, (1 << set.column_bits) - 1);
        let query = Query::parse(shape, &query).unwrap();
        let packed = deepest(engine, &*key.unpacked(engine).unwrap(), &query);
        assert_eq!(client.extract(&encode_answer(&packed)).unwrap(), extreme);
        deviation(&client, &packed)
    };
    (0..KEYS).map(measure).collect()
}

/// Decrypts with the mask rounded as it is sent, and the bodies not rounded.
fn deviation(client: &Client, [mask, bodies @ ..]: &Packed) -> f64 {
    let (mask, mut squares) = (Vec::from_iter(top_bits(mask, MASK_BITS)), 0.0);
    for (plane, body) in bodies.iter().enumerate() {
        for (unmask, body) in client.unmask(plane, &mask).iter().zip(&body.0) {
            let steps = (unmask + body) * f64::from(1 << PLAIN_BITS);
            squares += (steps - steps.round()).powi(2);
        }
    }
    (squares / (PLANES * DEGREE) as f64).sqrt()
}

/// A bound on log₂ of the chance that any coefficient of an answer is wrong, for Gaussian noise.
fn log2_failure(deviation: f64) -> f64 {
    // Half a step is tolerated, and the bodies' rounding to half a step takes up to a quarter.
    let deviations = (0.5 - 0.25) / deviation;
    (2.0 * (PLANES * DEGREE) as f64).log2() - deviations.powi(2) / 2.0 * std::f64::consts::LOG2_E
}
