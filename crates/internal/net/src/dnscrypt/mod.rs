//! The client's side of Anonymized DNSCrypt (draft-denis-dprive-dnscrypt).
//!
//! A *relay* sees the client's address and cannot read the query. A *server* reads the query and
//! sees only the relay. Nothing here can send a packet to a server: a [`Path`] always has both.

mod certificate;
mod path;
mod sealed;
mod stamp;

pub use certificate::Certificate;
pub use path::{Carrier, Path, Probe};
pub use stamp::{Server, Stamp};

/// Gives the bytes to every parser, for the fuzzers.
#[cfg(fuzzing)]
pub fn fuzz(bytes: &[u8]) {
    let encoded = data_encoding::BASE64URL_NOPAD.encode(bytes);
    Stamp::parse(&format!("sdns://{encoded}"));
    Certificate::best_in(bytes, &[0; 32], std::time::SystemTime::now());
    if let Some((certificate, ..)) = Certificate::parse(bytes) {
        let (_, opener) = sealed::seal(&certificate, bytes, 256, &mut rand::rng());
        opener.open(bytes);
    }
    sealed::unpadded(bytes.to_vec());
}
