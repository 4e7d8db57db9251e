//! Serves a [`Cache`](pdns_cache::Cache) to PDNS proxies: the routes of the protocol, a fair queue
//! for the queries, clients' keys and the hot list.
//!
//! You fill the cache, and accept the connections with TLS 1.3 and HTTP/2. A [`Service`] does the
//! rest, and keeps the arithmetic off the runtime's threads. It needs tokio.
//!
//! ```no_run
//! use std::sync::Arc;
//!
//! use pdns_serve::{Service, cache::Cache};
//!
//! # fn example(client: std::net::IpAddr) -> Result<(), Box<dyn std::error::Error>> {
//! let cache = Arc::new(Cache::new(64 << 20)?);
//! let service = Service::builder(Arc::clone(&cache)).build();
//! tokio::spawn(service.clone().run());
//!
//! // For each connection, give hyper this:
//! let for_hyper = service.for_client(client);
//! # Ok(()) }
//! ```
//!
//! What is inserted into the cache is served some milliseconds later. Each address is held to a
//! share of the requests, the uploads and the queue, and the queue to two seconds' work.

mod clock;
mod fair;
mod hooks;
mod hot;
mod keys;
mod list;
mod queue;
mod refusal;
mod routes;
mod service;

pub use hooks::{Event, Intake, KeyStore};
pub use hot::{HotEditor, HotSize};
pub use list::{List, Rank};
pub use pdns_cache as cache;
pub use routes::Body;
pub use service::{Builder, Service};

#[cfg(doctest)]
#[doc = include_str!("../README.md")]
struct Readme;
