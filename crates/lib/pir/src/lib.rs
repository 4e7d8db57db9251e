//! Private information retrieval over plain bytes: a client reads one slot of a server's
//! database, and the server does not learn which.
//!
//! The scheme is [Spiral]. This crate knows nothing of DNS and does no I/O.
//!
//! ```
//! use pdns_pir::{Client, Database, PublicKey, Query, Shape};
//!
//! // The server fills a database and publishes its shape.
//! let shape = Shape::for_capacity(1 << 20)?;
//! let database = Database::builder(shape).build()?;
//! database.write(7, b"seven")?;
//!
//! // A client sends its public key once, then any number of queries.
//! let client = Client::new(shape);
//! let key = PublicKey::parse(shape, client.public_key())?;
//! let query = Query::parse(shape, &client.query(7)?)?;
//!
//! let answer = database.answer(&key, &query)?;
//! assert_eq!(client.extract(&answer)?, b"seven");
//! # Ok::<(), pdns_pir::Error>(())
//! ```
//!
//! # What it protects
//!
//! A query hides its slot from a server that sees the public key and every query. Nothing here
//! authenticates an answer, and a client that reacts to a spoiled one tells the server what it
//! asked for: sign the slots, and behave alike whatever [`Client::extract`] returns.
//!
//! Every parameter set has degree 2048 and a 54-bit modulus. The secret is uniform ternary and the
//! noise has deviation 6.4. The client runs in constant time, and wipes its secrets.
//!
//! # Cost
//!
//! A full database takes 3.9 bytes of memory for each byte that it holds, and every answer reads
//! them all. [`Database::answer_batch`] shares that read between queries. A slot is two planes
//! of 2.75 KiB, and a plane that no slot reaches is neither stored nor read: do not pad slots.
//!
//! # Features
//!
//! Without the default feature `server`, only [`Client`], [`Shape`] and [`Error`] are built.
//!
//! [Spiral]: https://eprint.iacr.org/2022/368
#![cfg_attr(
    not(feature = "server"),
    allow(
        dead_code,
        unreachable_pub,
        reason = "each format keeps its two sides together"
    )
)]

#[cfg(target_endian = "big")]
compile_error!("masks are drawn in the machine's byte order, so it must be little-endian");

#[cfg(feature = "server")]
mod answer;
mod bits;
mod client;
#[cfg(feature = "server")]
mod cpu;
#[cfg(feature = "server")]
mod database;
#[cfg(feature = "server")]
pub mod engine;
mod error;
#[cfg(feature = "server")]
mod kernel;
#[cfg(feature = "server")]
mod key;
#[cfg(test)]
mod oracle;
mod params;
mod plaintext;
#[cfg(feature = "server")]
mod query;
#[cfg(feature = "server")]
mod ring;
mod seeded;
mod shape;
#[cfg(feature = "suite")]
pub mod suite;
#[cfg(feature = "server")]
mod torus;

pub use self::{client::Client, error::Error, shape::Shape};
#[cfg(feature = "server")]
pub use self::{
    cpu::Cpu,
    database::{Database, DatabaseBuilder},
    engine::Stages,
    kernel::Kernel,
    key::PublicKey,
    query::Query,
};

#[cfg(doctest)]
#[doc = include_str!("../README.md")]
struct Readme;
