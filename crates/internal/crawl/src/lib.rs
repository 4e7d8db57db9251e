//! This crate is internal to PDNS: its API may change in any release.
