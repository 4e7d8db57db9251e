//! Version 1 of a change: an entry that keeps its length is sent as a patch, and any other anew.

use crate::codec::{Reader, put_sized, put_varint};
use crate::{Entry, Error};

/// Equal bytes between two differences that are cheaper to resend than to step over.
const PATCH_GAP: usize = 2;

pub(super) fn change(base: &[Entry], entries: &[Entry]) -> Vec<u8> {
    let (mut edits, mut untouched) = (Vec::new(), 0);
    let mut carried = vec![false; entries.len()];
    for old in base {
        let index = entries
            .binary_search_by_key(&old.digest(), Entry::digest)
            .ok();
        let old = old.as_bytes();
        let mut patch = Vec::new();
        if let Some(index) = index.filter(|&index| entries[index].as_bytes().len() == old.len()) {
            carried[index] = true;
            patch = differences(old, entries[index].as_bytes());
            if patch.is_empty() {
                untouched += 1;
                continue;
            }
        }
        put_varint(&mut edits, std::mem::take(&mut untouched));
        put_sized(&mut edits, &patch);
    }
    let mut change = Vec::new();
    put_sized(&mut change, &edits);
    for (entry, _) in entries.iter().zip(carried).filter(|(_, carried)| !carried) {
        change.extend_from_slice(entry.as_bytes());
    }
    change
}

/// Runs of `new` where it differs from `old`, each after the count of bytes before it.
fn differences(old: &[u8], new: &[u8]) -> Vec<u8> {
    let mut differing = (0..new.len()).filter(|&at| old[at] != new[at]).peekable();
    let (mut patch, mut done) = (Vec::new(), 0);
    while let Some(start) = differing.next() {
        let mut end = start + 1;
        while let Some(at) = differing.next_if(|&at| at <= end + PATCH_GAP) {
            end = at + 1;
        }
        put_varint(&mut patch, (start - done) as u64);
        put_sized(&mut patch, &new[start..end]);
        done = end;
    }
    patch
}

fn patched(old: &Entry, patch: &[u8]) -> Result<Entry, Error> {
    let (mut old, mut patch) = (Reader::new(old.as_bytes()), Reader::new(patch));
    let mut new = Vec::new();
    while !patch.is_empty() {
        new.extend_from_slice(old.take(patch.varint()?)?);
        let run = patch.sized()?;
        old.take(run.len())?;
        new.extend_from_slice(run);
    }
    new.extend_from_slice(old.rest());
    Entry::parse(&new)
}

/// The entries of `base` that stay, as they now are. It leaves `reader` at those to add.
pub(super) fn apply(reader: &mut Reader<'_>, mut base: &[Entry]) -> Result<Vec<Entry>, Error> {
    let mut edits = Reader::new(reader.sized()?);
    let mut entries = Vec::with_capacity(base.len());
    while !edits.is_empty() {
        let untouched: usize = edits.varint()?;
        entries.extend_from_slice(base.split_off(..untouched).ok_or(Error::Truncated)?);
        let old = base.split_off_first().ok_or(Error::Truncated)?;
        match edits.sized()? {
            [] => {}
            patch => entries.push(patched(old, patch)?),
        }
    }
    entries.extend_from_slice(base);
    Ok(entries)
}
