//! A signed zone as data. It says what needs a signature, and does not know how one is made.

mod chain;
pub(crate) mod dnssec;
mod draft;
mod lookup;
pub(crate) mod node;
mod owner;

pub(crate) use draft::{Delta, MAX_WEIGHT, SetId, Zone};
pub(crate) use lookup::Published;
pub(crate) use node::{Flaw, Node, Rr, RrSet, kind};
pub(crate) use owner::Owner;
