//! The names that a resolver keeps fresh: read from `--names`, merged, and read again when they may
//! have changed.

mod archive;
mod merge;
mod order;
mod read;
mod row;
mod source;

pub use self::merge::{distinct_hosts, merge};
pub use self::read::Ranking;
pub use self::source::{Loaded, Publish, Sources, read_once};
