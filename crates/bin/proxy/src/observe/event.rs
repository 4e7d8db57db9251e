//! What the other rooms tell the observer.

use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

use hickory_proto::rr::{Name, RecordType};
use pdns_client::Error;

use super::log::{Served, Summary};
use crate::clients::Client;
use crate::outcome::Outcome;

/// A server is known by its place among `--server`.
pub(crate) enum Event<'a> {
    /// A client's query is answered.
    Query(Client, &'a Arc<Summary>, Served),
    /// A command has asked as that client would.
    Trial(Client, &'a Arc<Summary>),
    /// A query came from outside the allowed networks.
    Stranger(IpAddr),
    LoopProbe,
    Lookup(&'a Name, RecordType, &'a Outcome, Duration),
    /// Bytes to and from a server.
    Traffic(u64),
    /// A server has this trouble, or none.
    Server(usize, Option<Error>),
    /// Whether a server has the key, and a connection.
    Connected(usize, bool),
    /// Whether a slot held its name.
    Slot(bool),
    /// How many of a server's slots have failed under this key, and whether all are now ignored.
    Checks(usize, u32, bool),
    /// One begins, or ends.
    Outage(bool),
    /// So many lookups of one name met an outage; whether they are its first in this one.
    Unanswered(usize, bool),
    HotList(Option<Error>),
    MissRoute(Option<String>),
    /// Why this server of the route for misses, or the attestation service, is not believed.
    Proof(&'a str, Option<String>),
    /// Portal mode begins for this long, or ends.
    Portal(Option<Duration>),
    /// All that is wrong with the lists and the user's own rules.
    Rules(Vec<String>),
    /// Why the last reload did not take all of the configuration.
    Configuration(Option<String>),
}
