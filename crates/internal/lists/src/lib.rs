//! Lists of names. This crate is internal to PDNS: its API may change in any release.

pub mod download;
pub mod har;
mod host;
pub mod ranking;
mod tally;

pub use self::host::requested_host;
pub use self::tally::Tally;
