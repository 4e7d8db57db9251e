//! One HTTPS connection: where to ([`Endpoint`]), whom to believe ([`Trust`]), and by which way
//! ([`Dialer`]). `pdns-client` shows these types, so they are as stable as its own.
//!
//! Another protocol over TLS can use the same parts: [`Endpoint::without_scheme`],
//! [`Dialer::dial`] and [`Trust::tls_config`].
//!
//! The other end of the connection has its [`limit`]s here, which `pdns-serve` applies.
//!
//! No error holds a domain name that was looked up, so all may be logged.

mod connection;
mod dial;
mod endpoint;
mod error;
mod gather;
mod http1;
pub mod limit;
mod message;
pub mod nat64;
mod race;
mod stream;
pub mod tcp;
mod trust;

pub use connection::Connection;
pub use dial::{Client, Dialer, HostLookup};
pub use endpoint::{Endpoint, EndpointError};
pub use error::Error;
pub use message::read_body;
pub use race::race;
pub use stream::Stream;
pub use trust::{Clock, Floor, Pin, Trust, TrustError};

#[cfg(doctest)]
#[doc = include_str!("../README.md")]
struct Readme;
