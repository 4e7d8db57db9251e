//! The files that an operator writes. Every mistake is reported with its file and line.

pub(crate) mod group;
pub(crate) mod keys;
pub(crate) mod master;
