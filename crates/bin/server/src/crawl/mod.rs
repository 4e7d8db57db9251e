//! Loads sites in Chromium, to learn which hosts their pages use.
//!
//! `browser` runs the process, `devtools` speaks its protocol, `visit` decides what to tell it and
//! when a page is done, and `progress` keeps finished sites. `crawler` joins them.

mod browser;
mod crawler;
mod devtools;
pub(crate) mod progress;
mod visit;

pub(crate) use self::browser::Browser;
pub(crate) use self::crawler::Crawler;
pub(crate) use self::progress::Progress;
