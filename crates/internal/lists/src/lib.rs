//! Lists of names. This crate is internal to PDNS: its API may change in any release.

mod abridged;
pub mod download;
mod har;
mod host;
pub mod ranking;
mod tally;

pub use self::host::requested_host;
pub use self::tally::Tally;
