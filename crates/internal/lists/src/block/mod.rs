//! Block and allow lists.

mod adguard;
mod dialects;
mod line;
mod list;
mod patterns;
mod probe;
mod ruling;
mod shelf;
#[cfg(test)]
mod tests;
mod zones;

pub use self::list::Purpose;
pub use self::ruling::{Choice, Lists, Ruling};
pub use self::shelf::{Key, ListStatus, Shelf, Shelved};
pub use self::zones::{Fields, unbound_option};

/// The entry point for the parser, and for matching.
#[cfg(fuzzing)]
pub fn fuzz(bytes: &[u8], name: &hickory_proto::rr::Name) {
    for purpose in [Purpose::Block, Purpose::BlockDomains] {
        if let Ok(list) = list::List::read(bytes, purpose, list::MAX_RULES) {
            Lists(vec![(String::new(), list.into())])
                .rule_on(name, hickory_proto::rr::RecordType::A);
        }
    }
}
