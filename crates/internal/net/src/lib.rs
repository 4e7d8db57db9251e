//! DNS over UDP, TCP, TLS and HTTPS. This crate is internal to PDNS: its API may change in any
//! release.
//!
//! | to | use |
//! |---|---|
//! | ask one name server | [`Network`], [`DotClient`], [`DohClient`] or [`OdohClient`] |
//! | ask one through a relay | [`dnscrypt`] |
//! | answer queries | a [`Handler`], behind a [`Listener`] |
//! | serve any HTTPS route | [`https`] |
//! | serve any other stream | [`accept_each`] |
//!
//! No error of an exchange holds a domain name or a name server's address, so all may be logged.

mod ask;
pub mod dnscrypt;
mod error;
pub mod framing;
pub mod link;
mod listen;

pub use ask::*;
pub use error::Error;
pub use link::{Link, LinkError};
pub use listen::*;
pub use pdns_https::limit::*;

/// The cryptography behind the servers' side of TLS: the same as behind the clients'.
#[allow(deprecated)]
pub fn provider() -> std::sync::Arc<rustls::crypto::CryptoProvider> {
    rustls::crypto::ring::default_provider().into()
}
