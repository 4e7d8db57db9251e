//! Names as bare labels, which take a fraction of the memory of a [`Name`].

use hickory_proto::rr::Name;

/// The labels in lower-case wire form, less the root.
pub(crate) fn wire(name: &Name) -> Box<[u8]> {
    let mut wire = Vec::new();
    for label in name.iter() {
        wire.push(label.len() as u8);
        wire.extend_from_slice(label);
    }
    wire.make_ascii_lowercase();
    wire.into()
}

pub(crate) fn suffixes(wire: &[u8]) -> impl Iterator<Item = &[u8]> {
    std::iter::successors(Some(wire), |wire| {
        wire.get(1 + usize::from(*wire.first()?)..)
    })
}

pub(crate) fn name_of(wire: &[u8]) -> Name {
    let labels = suffixes(wire).filter_map(|suffix| suffix.get(1..=usize::from(*suffix.first()?)));
    Name::from_labels(labels).expect("they are the labels of a name")
}
