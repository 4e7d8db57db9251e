//! DNSCrypt's stamps, certificates and replies.
#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| pdns_net::dnscrypt::fuzz(bytes));
