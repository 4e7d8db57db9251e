//! HTTPS for any route.

mod body;
mod server;
mod unsent;

pub use body::Body;
pub(crate) use server::MAX_HEADER_BYTES;
pub use server::{Busy, Server, ServerLimits, status, typed};
