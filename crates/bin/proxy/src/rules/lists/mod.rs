//! Block and allow lists.

mod dialects;
mod download;
mod list;
mod patterns;
mod ruling;
mod shelf;
mod shelved;
#[cfg(test)]
mod tests;

pub(crate) use self::download::Copies;
pub(crate) use self::list::Role;
pub(crate) use self::ruling::Choice;
pub(super) use self::ruling::{Lists, Ruling};
pub(crate) use self::shelf::{ListStatus, Shelf};

#[cfg(fuzzing)]
pub(super) fn fuzz(bytes: &[u8], name: &hickory_proto::rr::Name) {
    if let Ok(list) = list::List::read(bytes, Role::Block, list::MAX_RULES) {
        Lists(vec![(String::new(), list.into())]).rule_on(name);
    }
}
