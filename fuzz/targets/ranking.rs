//! A list of names for the resolver.
#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let _ = pdns_lists::ranking::Ranking::read(std::io::Cursor::new(bytes));
});
