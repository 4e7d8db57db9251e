//! Block and allow lists.

mod dialects;
mod list;
mod patterns;
mod ruling;
mod shelf;
#[cfg(test)]
mod tests;

pub use self::list::Role;
pub use self::ruling::{Choice, Lists, Ruling};
pub use self::shelf::{ListStatus, Shelf, Shelved};

/// The entry point for the parser, and for matching.
#[cfg(fuzzing)]
pub fn fuzz(bytes: &[u8], name: &hickory_proto::rr::Name) {
    if let Ok(list) = list::List::read(bytes, Role::Block, list::MAX_RULES) {
        Lists(vec![(String::new(), list.into())]).rule_on(name);
    }
}
