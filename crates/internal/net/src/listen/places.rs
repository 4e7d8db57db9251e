//! The proxy's name for [`Seats::elastic`].

use std::net::IpAddr;

use super::seats::{Seat, Seats};

/// Use `Seats<IpAddr>`, made by [`Seats::elastic`].
pub struct Places(Seats<IpAddr>);

impl Places {
    /// See [`Seats::elastic`].
    pub fn new(most: usize) -> Self {
        Self(Seats::elastic(most))
    }

    /// See [`Seats::take`].
    pub fn take(&self, client: IpAddr) -> Option<Seat<IpAddr>> {
        self.0.take(client)
    }
}
