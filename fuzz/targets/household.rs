//! The proxy's stored counts, and what a browser sends its dashboard.
#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| pdns_proxy::fuzz::household(bytes));
