//! A server's limits on each of its clients: how much one may hold, and how often it may come.

mod rate;
mod seats;

pub use rate::{Rate, RateLimiter};
pub use seats::{ClientPrefix, Seat, Seats};
