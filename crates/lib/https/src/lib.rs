//! One HTTPS connection: where to ([`Endpoint`]), whom to believe ([`Trust`]), and by which way
//! ([`Dialer`]). `pdns-client` shows these types, so they are as stable as its own.
//!
//! No error holds a domain name that was looked up, so all may be logged.

mod connection;
mod dial;
mod endpoint;
mod error;
mod gather;
mod http1;
mod message;
mod nat64;
mod race;
mod stream;
mod tcp;
mod trust;

pub use connection::Connection;
pub use dial::{Client, Dialer, HostLookup};
pub use endpoint::{Endpoint, EndpointError};
pub use error::Error;
pub use stream::Stream;
pub use trust::{Pin, Trust, TrustError};

/// What PDNS's own servers share with this client. It may change in any release.
#[doc(hidden)]
pub mod internal {
    pub use crate::connection::{CONNECTION_WINDOW, STREAM_WINDOW, over_tls};
    pub use crate::endpoint::{after_scheme, server_name};
    pub use crate::error::{handshake_error, is_not_pinned};
    pub use crate::message::{MAX_HEADER_BYTES, collect};
    pub use crate::nat64::{Prefix, detour, route_through};
    pub use crate::tcp::{connect, tune_listener};
    pub use crate::trust::{
        Clock, Floor, allowing_http1, authenticated, authorities, despite_slow_clock, now,
        opportunistic, provider, unauthenticated, verifier,
    };
}
