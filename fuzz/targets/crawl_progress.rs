//! The file in which a crawl keeps the sites that it has finished.
#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| pdns_crawl::fuzz_progress(bytes));
