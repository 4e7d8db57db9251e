//! The suite of every engine, and what is particular to a card. They run on the device that
//! `--engine gpu` would take, which in CI is the one in software.

use std::ops::Range;

use cubecl::wgpu::WgpuDevice;
use pdns_pir::Database;
use pdns_pir::suite::noise::assert_margins;
use pdns_pir::suite::{User, content};

use super::*;
use crate::device::{vulkan, with_card};

fn on<R: Runtime>(card: &Card<R>) -> impl Fn(Shape) -> Gpu<R> {
    |shape| Gpu::new(card, card.plan(shape, 0).unwrap()).unwrap()
}

/// It folds the first eight columns. Then each further bit chooses the result over an older column.
fn deepest<R: Runtime>(gpu: &Gpu<R>, key: &dyn UnpackedKey, query: &Query) -> Packed {
    let asked = downcast(&[(key, query)]).unwrap();
    let work = || {
        let mut rack = gpu.rack.lock();
        let batch = gpu.expand(&mut rack, &asked);
        let mut level = gpu.fold.gather(&batch, &gpu.expansion, &gpu.matrix, 0);
        level.columns = 8;
        for bit in 0..gpu.plan.shape.parameters().column_bits as usize {
            let mut next = gpu.fold.scratch(bit, level.columns / 2);
            next.first = usize::from(next.columns == 1);
            level.halve(&batch, &gpu.expansion, bit, next);
            (next.first, next.columns) = (0, next.columns.max(2));
            level = next;
        }
        level.first = 1;
        gpu.fold.pack(&batch, level)
    };
    gpu.card.run(work).unwrap()[0]
}

/// Each of `slots` has a user of its own, and each range of them asks together.
fn assert_batches<R: Runtime>(gpu: Gpu<R>, slots: &[u32], batches: &[Range<usize>]) {
    let (shape, database) = (gpu.shape(), Database::on(gpu));
    database
        .write_all(slots, |slot| content(shape, slot))
        .unwrap();
    let users = Vec::from_iter(slots.iter().map(|&slot| (slot, User::new(shape))));
    for users in batches.iter().map(|batch| &users[batch.clone()]) {
        let queries = Vec::from_iter(users.iter().map(|(slot, user)| user.query(*slot)));
        let batch = Vec::from_iter(users.iter().map(|(_, user)| &user.key).zip(&queries));
        for ((slot, user), answer) in users.iter().zip(database.answer_batch(&batch).unwrap()) {
            assert!(
                user.client.extract(&answer).unwrap() == content(shape, *slot),
                "{slot}"
            );
        }
    }
}

pdns_pir::test_engine!(|shape| with_card!(|card| Database::on(on(card)(shape))));

#[test]
fn every_parameter_set_keeps_its_noise_margin() {
    with_card!(|card| assert_margins(on(card), deepest));
}

/// A card gets the first size, and the device in software the second.
#[test]
fn slabs_of_the_full_size_read_back_alone_and_in_a_full_batch() {
    let shapes = [600, 48].map(|mib| Shape::for_capacity(mib << 20).unwrap());
    with_card!(|card| {
        let plan = shapes
            .into_iter()
            .find_map(|it| card.plan(it, 0).ok())
            .unwrap();
        assert!(plan.slabs().count() > 1);
        let (all, batch) = (plan.shape.slots(), plan.batch as u32);
        let slots = Vec::from_iter((1..=batch).map(|at| all - at * (all / (batch + 1))));
        assert_batches(
            Gpu::new(card, plan).unwrap(),
            &slots,
            &[0..plan.batch, 0..1],
        );
    });
}

#[test]
fn slabs_fold_alone_and_together_and_keys_make_room_for_each_other() {
    let shape = Shape::new("spiral-6x7", 60 * 64).unwrap();
    let plan = Plan {
        shape,
        batch: 3,
        slab_words: 8,
        keys: 3,
    };
    assert_eq!([1, 2, 3].map(|queries| plan.early_bits(queries)), [0, 1, 2]);
    let slots = [23, 24, 60 * 9 + 47, 60 * 63 + 48, 60 * 64 - 1];
    let batches = [0..3, 3..5, 0..1];
    with_card!(|card| assert_batches(Gpu::new(card, plan).unwrap(), &slots, &batches));
}

/// A second way to name the device opens it anew, so that it can be spoiled.
#[test]
fn a_lost_device_refuses_every_answer_and_write() {
    let (card, device) = vulkan::start(&WgpuDevice::DefaultDevice);
    let shape = Shape::for_capacity(1).unwrap();
    let (database, user) = (Database::on(on(&card)(shape)), User::new(shape));
    database.write(1, b"one").unwrap();
    assert_eq!(user.read(&database, 1), b"one");

    database.check().unwrap();
    device.destroy();
    let refusal = database.answer(&user.key, &user.query(1)).unwrap_err();
    assert!(
        refusal.to_string().contains("through Vulkan has failed: "),
        "{refusal}"
    );
    assert!(database.write_all(&[1], |_| b"two".into()).is_err());
    assert!(database.check().is_err());
    assert!(matches!(card.plan(shape, 0), Err(Fault::Broken { .. })));
}
