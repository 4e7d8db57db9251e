//! Believing a server by its key alone.

use std::fmt;
use std::str::FromStr;

use data_encoding::{BASE64, BASE64_NOPAD, BASE64URL_NOPAD, HEXLOWER_PERMISSIVE};
use rustls::pki_types::CertificateDer;
use rustls::server::ParsedCertificate;

use super::error::TrustError;

/// The SHA-256 hash of a certificate's SubjectPublicKeyInfo (RFC 7858 §4.2).
///
/// It prints as base64, and parses from base64 or hexadecimal, with or without `sha256//`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Pin([u8; 32]);

impl Pin {
    /// The pin of the key in `certificate`.
    pub fn of(certificate: &CertificateDer<'_>) -> Result<Self, TrustError> {
        let parsed =
            ParsedCertificate::try_from(certificate).map_err(|_| TrustError::Certificate)?;
        let hash = ring::digest::digest(&ring::digest::SHA256, &parsed.subject_public_key_info());
        let hash = hash.as_ref().try_into();
        hash.map(Self).or(Err(TrustError::Certificate))
    }
}

impl FromStr for Pin {
    type Err = TrustError;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let text = text.trim().trim_end_matches('=');
        ["", "sha256//", "sha256/", "sha256:"]
            .iter()
            .filter_map(|prefix| text.strip_prefix(prefix))
            .flat_map(|hash| {
                [
                    BASE64_NOPAD.decode(hash.as_bytes()),
                    BASE64URL_NOPAD.decode(hash.as_bytes()),
                    HEXLOWER_PERMISSIVE.decode(hash.replace(':', "").as_bytes()),
                ]
            })
            .find_map(|bytes| bytes.ok()?.try_into().ok())
            .map(Self)
            .ok_or(TrustError::Pin)
    }
}

impl fmt::Display for Pin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&BASE64.encode(&self.0))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pin_reads_in_each_notation_that_tools_print() {
        let pin = Pin([0xfb; 32]);
        for text in [
            pin.to_string(),
            format!("sha256//{pin}"),
            "FB".repeat(32),
            ["fb"; 32].join(":"),
        ] {
            assert_eq!(text.parse::<Pin>().unwrap(), pin);
        }
        assert!(matches!("fbfb".parse::<Pin>(), Err(TrustError::Pin)));
    }
}
