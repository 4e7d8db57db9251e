//! `pdns-zone` is one replica of a DNS zone. Of *n* replicas any *t* < *n*/3 may lie, and the
//! zone's signing key exists nowhere (Cachin and Samar, *Secure Distributed DNS*, 2004). CometBFT
//! orders the updates, and the replicas sign with FROST (RFC 9591).
//!
//! Each module uses only those below it:
//!
//! | module | its job |
//! |---|---|
//! | `commands`, `gateway` | flags, the subcommands, and TSIG |
//! | `engine` | CometBFT's files, process and protocols |
//! | `replica` | the state folder and the DNS sockets |
//! | `files` | the group file, the zone file and keys |
//! | `member` | one member's secrets, and what it states with them; no I/O |
//! | `machine` | the replicated state; no I/O, clock, randomness or secret |
//! | `update`, `zone` | RFC 2136 and DNSSEC, likewise |
//!
//! This crate is internal to PDNS: its API may change in any release. `docs/zone.md` is the
//! program's manual.

mod commands;
mod engine;
mod files;
#[cfg(any(test, fuzzing))]
pub mod fuzz;
mod gateway;
mod machine;
mod member;
mod replica;
#[cfg(test)]
mod simulation;
mod update;
mod zone;

pub use commands::main;
