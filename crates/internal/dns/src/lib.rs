//! DNS as data. Nothing here opens a socket or a file, or reads a clock. This crate is internal to
//! PDNS: its API may change in any release.
//!
//! | to | use |
//! |---|---|
//! | read a query in place | [`Packet`] |
//! | answer it | [`Reply`] |
//! | read or write a whole message, odd records included | [`message`] |
//! | read names and types as people write them | [`text`] |
//! | write what DNSSEC signs | [`canonical`] |
//! | read a master file | [`zonefile`] |
//! | say where the DNS begins | [`Roots`] |

pub mod canonical;
mod domain;
pub mod message;
mod packet;
mod reply;
mod roots;
pub mod text;
pub mod zonefile;

pub use domain::domain_of;
pub use packet::{Key, Packet, Rejection, flag};
pub use reply::{Encoded, Note, Protocol, Reply};
pub use roots::{AnchorLog, RootHints, Roots, TrustAnchors};
