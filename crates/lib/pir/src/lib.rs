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
//! [Spiral]: https://eprint.iacr.org/2022/368

#[cfg(target_endian = "big")]
compile_error!("masks are drawn in the machine's byte order, so it must be little-endian");

mod answer;
mod bits;
mod client;
mod cpu;
mod database;
pub mod engine;
mod error;
mod kernel;
mod key;
#[cfg(test)]
mod oracle;
mod params;
mod plaintext;
mod query;
mod ring;
mod seeded;
mod shape;
#[cfg(feature = "suite")]
pub mod suite;
mod torus;

pub use client::Client;
pub use cpu::Cpu;
pub use database::{Database, DatabaseBuilder};
pub use engine::Stages;
pub use error::Error;
pub use kernel::Kernel;
pub use key::PublicKey;
pub use query::Query;
pub use shape::Shape;
