//! One exchange with one name server.

mod doh;
mod dot;
mod dot_client;
mod handshake;
mod network;
mod odoh;
mod post;
mod relay_uri;
mod resolvers;

pub use doh::DohClient;
pub use dot_client::{DotClient, DotServer};
pub use handshake::{Belief, Handshake, Secured};
pub use network::{Network, bind_toward, default_source, default_sources, source_toward};
pub use odoh::{ODOH_CONFIGS_PATH, ODOH_MAX_BYTES, OdohClient};
pub use resolvers::ask_resolvers;
