//! A connection to one PDNS resolver: private lookups, the hot list, and pushes.
//!
//! ```no_run
//! use std::time::Duration;
//!
//! use pdns_client::wire::hickory_proto::rr::{Name, RecordType};
//! use pdns_client::{Client, Lookup, Trust};
//!
//! # async fn example() -> Result<(), Box<dyn std::error::Error>> {
//! let client = Client::builder("https://pir.example".parse()?, Trust::system()).build()?;
//! match client.lookup(&Name::from_ascii("www.example.com.")?).await?.lookup {
//!     Lookup::Hit(hit) => println!("{:?}", hit.answer(RecordType::A, Duration::ZERO)),
//!     Lookup::Expired(_) | Lookup::Miss => println!("look it up some other way"),
//! }
//! # Ok(()) }
//! ```
//!
//! The [`Client`] connects when first used, and recovers by itself from a lost connection, a
//! forgotten key or a changed manifest. It needs a tokio runtime, and keeps the arithmetic off
//! that runtime's threads.
//!
//! # What the caller must do for privacy
//!
//! Nothing that the client sends depends on a name, except under encryption, or on what a slot
//! held. The caller must keep it so, or a resolver can spoil one slot and watch who reacts:
//!
//! - Look a name up once, whatever the outcome, and remember the outcome.
//! - Never look up a name that another lookup led to, such as an alias's target.
//! - Let no query wait for another lookup to end. It may wait for another's [`Client::fetch`].
//! - Call [`Client::renew`] when the machine changes network or wakes, and never because of what a
//!   lookup returned.
//! - Call [`Client::refresh_hot`] on a timer, whatever the user does.

mod client;
mod clock;
mod compute;
mod error;
mod hot;
mod link;
mod sealed;
mod session;

pub use client::{Builder, Client, Receipt};
pub use clock::Stopwatch;
pub use error::Error;
pub use pdns_cache::{Hit, Lookup, Reading};
pub use pdns_https::{Dialer, Endpoint, EndpointError, HostLookup, Pin, Trust, TrustError};
pub use pdns_wire as wire;
pub use sealed::Sealed;

#[cfg(doctest)]
#[doc = include_str!("../README.md")]
struct Readme;
