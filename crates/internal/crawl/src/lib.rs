//! Loads sites in Chromium, to learn which hosts their pages use. This crate is internal to PDNS: its
//! API may change in any release.
//!
//! `browser` runs the process, `devtools` speaks its protocol, `visit` decides what to tell it and
//! when a page is done, and `progress` keeps finished sites. `crawler` joins them.

mod browser;
mod crawler;
mod devtools;
mod progress;
mod visit;

pub use self::browser::{Browser, Running};
pub use self::crawler::Crawler;
pub use self::devtools::{Call, DevTools};
pub use self::progress::Progress;

/// The entry point for this crate's parser.
#[cfg(fuzzing)]
pub fn fuzz_progress(bytes: &[u8]) {
    let _ = progress::parse(bytes);
}
