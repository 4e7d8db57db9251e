//! A DNS cache that answers a question without learning it.
//!
//! The [`Cache`] lives in a resolver. It hashes each name to one of many large slots, each a
//! priority queue on expiry, and signs every slot. A [`Reader`] on the user's machine retrieves a
//! slot by private information retrieval and looks for the name inside. Carrying the bytes between
//! the two is the caller's job: there are no sockets here, and nothing is async.
//!
//! ```
//! use std::time::{Duration, SystemTime};
//!
//! use pdns_cache::wire::hickory_proto::op::{Message, OpCode, Query};
//! use pdns_cache::wire::hickory_proto::rr::{Name, RData, Record, RecordType, rdata::A};
//! use pdns_cache::{Cache, Entry, Lookup, Reader};
//!
//! let name = Name::from_ascii("www.example.com.")?;
//! let mut response = Message::response(0, OpCode::Query);
//! response.add_query(Query::query(name.clone(), RecordType::A));
//! response.add_answer(Record::from_rdata(name.clone(), 300, RData::A(A::new(192, 0, 2, 1))));
//! let now = SystemTime::now().into();
//!
//! // In the resolver.
//! let cache = Cache::new(1 << 20)?;
//! let entry = Entry::builder(&name, now).response(&response).build(cache.layout().salt())?;
//! cache.insert(&entry, now)?;
//!
//! // On the user's machine.
//! let reader = Reader::new(cache.layout())?;
//! cache.register(reader.public_key(), now)?;
//! let (query, pending) = reader.query(&name);
//!
//! let answer = cache.answer(&query, now)?;
//! let Lookup::Hit(hit) = pending.read(&answer) else { panic!("it was just inserted") };
//! assert_eq!(hit.answer(RecordType::A, Duration::ZERO).unwrap().answers, response.answers);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! Making a key and answering a query each take milliseconds or more of processor time: keep them
//! off an async runtime's threads.
//!
//! Without the default feature `server`, only the [`Reader`]'s side is built.

#[cfg(feature = "server")]
mod cache;
mod error;
#[cfg(feature = "server")]
mod identity;
#[cfg(feature = "server")]
mod keys;
#[cfg(feature = "server")]
mod queue;
mod reader;

pub use error::Error;
pub use pdns_wire::{self as wire, Entry, Layout, Shortcut, Timestamp};
pub use reader::{Hit, Lookup, Pending, Reader, Reading};
#[cfg(feature = "server")]
pub use {
    cache::{Accepted, Builder, Cache, Usage},
    identity::Identity,
    keys::{Claim, KeyTable},
    queue::Standing,
};

#[cfg(doctest)]
#[doc = include_str!("../README.md")]
struct Readme;
