//! Names as bare labels, which take a fraction of the memory of a [`Name`].

use hickory_proto::rr::Name;

/// The labels in lower-case wire form, less the root.
pub fn wire(name: &Name) -> Vec<u8> {
    let mut wire = Vec::with_capacity(name.len() + 1);
    for label in name.iter() {
        wire.push(label.len() as u8);
        wire.extend_from_slice(label);
    }
    // A length is at most 63, which is below `A`.
    wire.make_ascii_lowercase();
    wire
}

/// `wire`, and what is left of it after each label.
pub fn suffixes(wire: &[u8]) -> impl Iterator<Item = &[u8]> {
    std::iter::successors(Some(wire), |wire| {
        wire.get(1 + usize::from(*wire.first()?)..)
    })
}

/// Undoes [`wire`], unless the labels are no name's.
pub fn name_of(wire: &[u8]) -> Option<Name> {
    let mut labels =
        suffixes(wire).filter_map(|suffix| suffix.get(1..=usize::from(*suffix.first()?)));
    labels.try_fold(Name::root(), Name::append_label).ok()
}
