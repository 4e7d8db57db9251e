//! Lists of names. This crate is internal to PDNS: its API may change in any release.
//!
//! A resolver reads a [`ranking`], which may be a [`har`] file, and a proxy reads [`block`] lists.
//! Either may be at a URL: then `kept` has it [`download`]ed, vets it and keeps a copy, as often as
//! a [`Schedule`] says.

pub mod block;
pub mod download;
pub mod har;
mod host;
mod kept;
pub mod lines;
pub mod ranking;
mod remarks;
mod schedule;
mod spool;
mod tally;

pub use self::host::requested_host;
pub use self::remarks::Remarks;
pub use self::schedule::Schedule;
pub use self::tally::Tally;
