//! A list of the directory of relays, with its signature.
#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| pdns_proxy::fuzz::directory(bytes));
