//! The labels of names.

use hickory_proto::rr::Name;

/// The number of labels. hickory's own count leaves out a leading `*`.
pub(crate) fn depth(name: &Name) -> usize {
    name.iter().len()
}

/// How many labels two names share, from the root down.
pub(crate) fn shared_labels(one: &Name, other: &Name) -> usize {
    let pairs = one.iter().rev().zip(other.iter().rev());
    pairs.take_while(|(a, b)| a.eq_ignore_ascii_case(b)).count()
}

pub(crate) fn wildcard(parent: &Name) -> Option<Name> {
    parent.prepend_label(&b"*"[..]).ok()
}
