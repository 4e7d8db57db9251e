//! The names to keep fresh: read from `--names`, merged, and read again when they may have changed.

mod abridged;
mod archive;
mod har;
mod host;
mod lookup;
mod merge;
mod order;
mod ranking;
mod remote;
mod row;
mod source;
mod spool;
mod tally;

pub use self::host::requested_host;
pub(crate) use self::lookup::Lookup;
pub(crate) use self::merge::merge;
pub(crate) use self::ranking::Ranking;
pub use self::source::listed_names;
pub(crate) use self::source::{Sources, read_once};
pub(crate) use self::tally::Tally;
