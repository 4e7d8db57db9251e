//! The `pdns://` link. The input is also given a true check, to reach what lies behind that.
#![no_main]

use pdns_net::Link;
use ring::digest::{SHA256, digest};

libfuzzer_sys::fuzz_target!(|text: &str| {
    let _ = text.parse::<Link>();
    let hash = digest(&SHA256, text.as_bytes());
    let check = u32::from_be_bytes(*hash.as_ref().first_chunk().unwrap());
    if let Ok(link) = format!("pdns://{text}/check={check:08x}").parse::<Link>() {
        let again = link.to_text().parse::<Link>();
        assert!(again.is_ok_and(|again| again.pin == link.pin && again.token == link.token));
    }
});
