//! A change: which entries change, where, and to what, each in a column of its own.
//!
//! New addresses do not compress, while their places are nearly always the same. Apart, the places
//! cost next to nothing.

use std::ops::Range;

use crate::codec::{Reader, put_sized, put_varint};
use crate::{Entry, Error};

/// The three columns, and the entries to add.
pub(super) fn change(base: &[Entry], entries: &[Entry]) -> [Vec<u8>; 4] {
    let [mut steps, mut shapes, mut bytes, mut added] = <[Vec<u8>; 4]>::default();
    let (mut entries, mut untouched) = (entries.iter().peekable(), 0);
    for old in base {
        while let Some(new) = entries.next_if(|new| new.digest() < old.digest()) {
            added.extend(new.as_bytes());
        }
        let new = entries.next_if(|new| new.digest() == old.digest());
        if new == Some(old) {
            untouched += 1;
            continue;
        }
        put_varint(&mut steps, std::mem::take(&mut untouched));
        let runs = new.map_or(Vec::new(), |new| runs(old.as_bytes(), new.as_bytes()));
        put_varint(&mut shapes, runs.len() as u64);
        let mut done = 0;
        for (dropped, inserted) in runs {
            for number in [dropped.start - done, dropped.len(), inserted.len()] {
                put_varint(&mut shapes, number as u64);
            }
            bytes.extend(inserted);
            done = dropped.end;
        }
    }
    added.extend(entries.flat_map(Entry::as_bytes));
    let [steps, shapes, bytes] = [steps, shapes, bytes].map(|column| {
        let mut sized = Vec::new();
        put_sized(&mut sized, &column);
        sized
    });
    [steps, shapes, bytes, added]
}

/// The parts of `old` to replace, each with its replacement. Bytes are compared in place, which
/// suits an entry: where its length changes, one set of records has grown or shrunk.
fn runs<'a>(old: &[u8], new: &'a [u8]) -> Vec<(Range<usize>, &'a [u8])> {
    let backwards = old.iter().rev().zip(new.iter().rev());
    let tail = backwards.take_while(|(a, b)| a == b).count();
    let (old, new) = (&old[..old.len() - tail], &new[..new.len() - tail]);
    let common = old.len().min(new.len());
    let mut differing = (0..common).filter(|&at| old[at] != new[at]).peekable();
    let mut runs = Vec::new();
    while let Some(start) = differing.next() {
        let mut end = start + 1;
        while differing.next_if_eq(&end).is_some() {
            end += 1;
        }
        runs.push((start..end, &new[start..end]));
    }
    if old.len() != new.len() {
        runs.push((common..old.len(), &new[common..]));
    }
    runs
}

/// The entries of `base` that stay, as they now are. It leaves `reader` at those to add.
pub(super) fn apply(reader: &mut Reader<'_>, mut base: &[Entry]) -> Result<Vec<Entry>, Error> {
    let mut column = || reader.sized().map(Reader::new);
    let (mut steps, mut shapes, mut bytes) = (column()?, column()?, column()?);
    let mut entries = Vec::with_capacity(base.len());
    while !steps.is_empty() {
        let untouched: usize = steps.varint()?;
        entries.extend_from_slice(base.split_off(..untouched).ok_or(Error::Truncated)?);
        let mut old = Reader::new(base.split_off_first().ok_or(Error::Truncated)?.as_bytes());
        let (runs, mut new) = (shapes.varint::<u16>()?, Vec::new());
        for _ in 0..runs {
            new.extend(old.take(shapes.varint()?)?);
            old.take(shapes.varint()?)?;
            new.extend(bytes.take(shapes.varint()?)?);
        }
        if runs > 0 {
            new.extend(old.rest());
            entries.push(Entry::parse(&new)?);
        }
    }
    entries.extend_from_slice(base);
    shapes.finish().and(bytes.finish()).map(|()| entries)
}
