//! A small DNS tree for tests and the demo. This crate is internal to PDNS.
//!
//! A [`Plan`] starts with a signed root, the signed TLD `example.` and the unsigned TLD `plain.`.
//! Add [`Zone`]s to it, then run it in one of three ways:
//!
//! | method | servers | signer | for |
//! |---|---|---|---|
//! | [`Plan::in_memory`] | our own, with no sockets | our own | odd servers, under a paused clock |
//! | [`Plan::serve`] | our own, on loopback | our own | the demo, and tests of who hears what |
//! | [`Plan::serve_nsd`] | NSD, on loopback | ldns | agreement with other software |
//!
//! The servers have addresses in 198.51.100.0/24, which `--redirect` flags map to loopback ports.
//!
//! ```
//! # #[tokio::main(flavor = "current_thread")]
//! # async fn main() -> anyhow::Result<()> {
//! use hickory_proto::rr::RecordType;
//! use pdns_testbed::{Plan, Zone, name};
//!
//! let tree = Plan::new().zone(Zone::new("shop.example.", "www A 192.0.2.1").signed()).serve()?;
//! let recursor = tree.recursor().build(tree.network());
//! assert!(recursor.resolve(&name("www.shop.example"), RecordType::A).await?.secure);
//! # Ok(())
//! # }
//! ```

mod authority;
mod build;
mod certificate;
pub mod dnscrypt;
mod memory;
mod nsd;
mod plan;
mod program;
mod replicas;
mod signer;
mod site;
mod tpm;
mod tree;
mod wiretap;

pub use build::{PROGRAMS, binary, build, build_with_gpu, start_bench};
pub use certificate::Certificate;
pub use memory::{Heard, Memory};
pub use plan::{Plan, Zone};
pub use program::{Launch, Program, eventually, free_address, until_signal};
pub use replicas::{Founding, Replicas};
pub use signer::Key;
pub use site::Site;
pub use tpm::Tpm;
pub use tree::Tree;
pub use wiretap::{Conduct, Tapped, Wiretap};

/// A name that is known to be well formed.
///
/// # Panics
///
/// If it is not.
pub fn name(text: &str) -> hickory_proto::rr::Name {
    pdns_dns::text::parse_name(text).expect("a well-formed name")
}

/// Records from the lines of a master file with absolute names.
///
/// # Panics
///
/// If a line is malformed.
pub fn records(text: &str) -> Vec<hickory_proto::rr::Record> {
    pdns_dns::zonefile::Reader::from_text(text)
        .map(|record| record.expect("a well-formed record"))
        .collect()
}
