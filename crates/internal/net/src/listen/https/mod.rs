//! HTTPS for any route.

mod body;
mod server;
mod unsent;

pub use body::Body;
pub use server::{Busy, Server, ServerLimits, status, typed};
