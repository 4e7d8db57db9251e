//! Checks that slots read back. Each is named for what it shows.
#![expect(missing_docs)]

use std::sync::atomic::{AtomicBool, Ordering};

use super::{User, content};
use crate::{Database, Error, Shape};

fn small(make: impl Fn(Shape) -> Database) -> (Database, User) {
    let shape = Shape::for_capacity(1 << 20).unwrap();
    (make(shape), User::new(shape))
}

pub fn slots_read_back_under_every_parameter_set(make: impl Fn(Shape) -> Database) {
    let shapes = [
        ("spiral-5x5", 1),
        ("spiral-5x5", 100),
        ("spiral-6x7", 2000),
        ("spiral-7x8", 5000),
        ("spiral-8x11", 7000),
        ("spiral-8x14", 7000),
    ];
    for (set, slots) in shapes {
        let shape = Shape::new(set, slots).unwrap();
        let database = make(shape);
        (0..slots).for_each(|slot| database.write(slot, &content(shape, slot)).unwrap());
        let user = User::new(shape);
        for slot in [0, slots / 3, slots / 2, slots - 1] {
            assert!(
                user.read(&database, slot) == content(shape, slot),
                "{set}, {slot}"
            );
            user.client.prepare();
        }
    }
}

pub fn a_slot_holds_what_was_last_written(make: impl Fn(Shape) -> Database) {
    let (database, user) = small(make);
    assert_eq!(user.read(&database, 4), b"");
    database.write(5, b"neighbour").unwrap();
    for length in [database.shape().slot_bytes(), 1, 5000, 0] {
        database.write(4, &vec![0xff; length]).unwrap();
        assert_eq!(user.read(&database, 4), vec![0xff; length]);
        assert_eq!(user.read(&database, 5), b"neighbour");
    }
}

pub fn slots_that_are_written_together_replace_what_was_queued_for_them(
    make: impl Fn(Shape) -> Database,
) {
    let shape = Shape::for_capacity(8 << 20).unwrap();
    let (database, user) = (make(shape), User::new(shape));
    database.write(7, b"earlier").unwrap();
    let slots = Vec::from_iter((0..shape.slots()).chain([shape.slots() - 1]));
    database
        .write_all(&slots, |slot| content(shape, slot))
        .unwrap();
    for slot in [7, 1023, 1024, shape.slots() - 1] {
        assert!(user.read(&database, slot) == content(shape, slot), "{slot}");
    }
    let beyond = database.write_all(&[shape.slots()], |_| Vec::new());
    assert!(matches!(beyond, Err(Error::NoSuchSlot)));
}

pub fn a_batch_gives_each_user_their_own_slot(make: impl Fn(Shape) -> Database) {
    let (database, first) = small(make);
    let shape = database.shape();
    let users = [first, User::new(shape)];
    (0..shape.slots()).for_each(|slot| database.write(slot, &content(shape, slot)).unwrap());
    let asked: Vec<_> = (0..database.max_batch() as u32 + 3)
        .zip(users.iter().cycle())
        .map(|(slot, user)| (slot, user, user.query(slot)))
        .collect();
    let batch: Vec<_> = asked
        .iter()
        .map(|(_, user, query)| (&user.key, query))
        .collect();
    let answers = database.answer_batch(&batch).unwrap();
    assert_eq!(answers.len(), asked.len());
    for ((slot, user, _), answer) in asked.iter().zip(answers) {
        assert!(user.client.extract(&answer).unwrap() == content(shape, *slot));
    }
}

pub fn no_answer_sees_half_a_write(make: impl Fn(Shape) -> Database) {
    let (database, user) = small(make);
    let (shape, done) = (database.shape(), AtomicBool::new(false));
    let version = |number: u8| vec![number; 1 + usize::from(number) * 22];
    database.write(0, &version(0)).unwrap();
    let reads = std::thread::scope(|scope| {
        scope.spawn(|| {
            let slots = (0..shape.slots()).cycle().zip((0..=250).cycle());
            for (slot, number) in slots.take_while(|_| !done.load(Ordering::Relaxed)) {
                database.write(slot, &version(number)).unwrap();
                if number == 0 {
                    database.flush();
                }
            }
        });
        let answers: Vec<_> = (0..40)
            .map(|_| database.answer(&user.key, &user.query(0)))
            .collect();
        done.store(true, Ordering::Relaxed);
        answers
    });
    for answer in reads {
        let read = user.client.extract(&answer.unwrap()).unwrap();
        assert!(read == version(read[0]));
    }
}
