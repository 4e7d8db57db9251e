//! The formats of the PDNS protocol: everything that a second client would implement.
//!
//! Nothing here does I/O, reads a clock or draws randomness. Every parser checks its whole input
//! and refuses leftover bytes. `docs/protocol.md` gives each layout byte by byte.
//!
//! | to | use |
//! |---|---|
//! | learn where a name lives | [`Manifest`], [`Layout`], [`Digest`] |
//! | turn DNS responses into cached form and back | [`Entry`] |
//! | sign or check what a query retrieves | [`Slot`] |
//! | frame keys, queries and answers | [`KeyUpload`], [`QueryMessage`], [`AnswerMessage`], [`http`] |
//! | fill the cache from outside | [`PushRequest`], [`Push`], [`NameBatch`], [`Acknowledgement`] |
//! | prove that a record was dropped | [`Challenge`], [`MissProof`], [`Acknowledgement::judge`] |
//! | answer popular names with no query | [`HotList`] |
//!
//! ```
//! use pdns_wire::hickory_proto::op::{Message, OpCode, Query};
//! use pdns_wire::hickory_proto::rr::{Name, RData, Record, RecordType, rdata::A};
//! use pdns_wire::{Entry, Salt, Timestamp};
//!
//! let name = Name::from_ascii("www.example.com.")?;
//! let mut response = Message::response(0, OpCode::Query);
//! response.add_query(Query::query(name.clone(), RecordType::A));
//! response.add_answer(Record::from_rdata(name.clone(), 300, RData::A(A::new(192, 0, 2, 1))));
//!
//! let now = Timestamp::from_secs(1_800_000_000);
//! let entry = Entry::builder(&name, now).response(&response).build(&Salt::new([7; 16]))?;
//!
//! let later = entry.answer(&name, RecordType::A, now.plus(100)).expect("still live");
//! assert_eq!(later.answers[0].ttl, 200);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod acknowledgement;
pub mod codec;
mod edns;
mod entry;
mod error;
mod hot;
pub mod http;
pub mod labels;
mod layout;
mod manifest;
mod message;
mod push;
mod signature;
mod slot;
mod time;

pub use acknowledgement::{Acknowledgement, Outcome, Refusal, Verdict};
pub use edns::{Challenge, MissProof, PushRequest};
pub use entry::{Entry, Shortcut, builder::EntryBuilder};
pub use error::Error;
pub use hickory_proto;
pub use hot::HotList;
pub use layout::{Digest, Layout, LayoutId, Salt, SlotIndex};
pub use manifest::{Limits, Manifest, PROTOCOL};
pub use message::{AnswerMessage, KeyId, KeyUpload, QueryMessage};
pub use push::{NameBatch, Push};
pub use signature::{SigningKey, VerifyingKey};
pub use slot::{Slot, SlotHeader};
pub use time::{BootId, Timestamp};

#[cfg(doctest)]
#[doc = include_str!("../README.md")]
struct Readme;
