//! The PDNS resolver. This crate is a program and has no API: to put the cache in another resolver,
//! use `pdns-cache`.
//!
//! `sources` write to `holdings`, `replicas` follow it, and `serve` reads it. `commands` joins them,
//! and alone sees the command line. `crawl` stands apart: it makes a list for `sources` to read.

mod clock;
mod commands;
mod crawl;
mod holdings;
mod labels;
mod load;
mod metrics;
mod replicas;
mod serve;
mod sources;

pub use commands::main;

/// What `benches/hot.rs` and `pdns-compare` model a resolver with. It is no API.
#[doc(hidden)]
pub mod model {
    pub use crate::holdings::List;
    pub use crate::serve::hot::{Editor, Size};
    pub use crate::sources::list::{listed_names, requested_host};
}

/// One entry point for each parser in this crate.
#[cfg(fuzzing)]
#[allow(missing_docs)]
pub mod fuzz {
    pub fn ranking(bytes: &[u8]) {
        let _ = crate::sources::list::Ranking::read(std::io::Cursor::new(bytes));
    }

    pub fn crawl_progress(bytes: &[u8]) {
        let _ = crate::crawl::progress::parse(bytes);
    }

    pub fn proxy_header(mut bytes: &[u8]) {
        let _ = futures_util::FutureExt::now_or_never(
            crate::serve::proxy_header::read_proxy_header(&mut bytes),
        );
    }

    pub fn stored_records(bytes: &[u8]) {
        crate::holdings::Record::read_all(bytes);
    }

    pub fn identity(bytes: &[u8]) {
        let _ = crate::replicas::identity::decode(bytes);
    }
}
