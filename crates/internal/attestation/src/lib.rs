//! Proof of what a server runs. This crate is internal to PDNS: its API may change in any release.
//! `docs/attestation.md` explains the terms, and describes the formats.
//!
//! | to | use |
//! |---|---|
//! | verify a chip's report | [`Vendors::verify`], which gives a [`Platform`] |
//! | verify evidence over a key, and over one connection | [`Evidence::verify`], which gives a [`Testimony`] |
//! | judge that | a [`Policy`], or the service's [`List`] with a publisher's [`References`] |
//! | prove to clients | [`AttestFlags`], which give a [`Prover`] |
//! | ask a server for proof | a [`Guard`], or a [`Visit`] to see it unjudged |
//!
//! What the first three rows name does no I/O, and takes the time as an argument. No error holds a
//! name that was looked up, or a control character from a server.

mod attester;
mod certificate;
mod chip;
mod claims;
mod codec;
mod error;
mod evidence;
mod flags;
mod guard;
mod key;
mod list;
mod platform;
mod policy;
mod prover;
mod references;
mod subscription;
mod visit;

pub use attester::{Attester, Source};
pub use chip::Vendors;
pub use chip::tpm::{Pcrs, TpmQuote};
pub use claims::{Claims, Role};
pub use error::Error;
pub use evidence::{Evidence, Identity, Testimony};
pub use flags::AttestFlags;
pub use guard::Guard;
pub use key::{PublicKey, SigningKey};
pub use list::List;
pub use platform::{Kind, Platform};
pub use policy::Policy;
pub use prover::Prover;
pub use references::References;
pub use subscription::{LIST_PATH, Subscription};
pub use visit::Visit;

/// The parsers that only the fuzz targets call from outside.
#[cfg(fuzzing)]
pub mod fuzz {
    /// An attested certificate.
    pub fn certificate(bytes: &[u8]) {
        let _ = crate::certificate::Attested::parse(bytes);
    }

    /// The table of certificates that the host of an SEV-SNP guest supplies.
    pub fn certificate_table(bytes: &[u8]) {
        let _ = crate::chip::snp::table_to_pem(bytes);
    }

    /// References and a list, as they are and with good signatures.
    pub fn signed(bytes: &[u8]) {
        use crate::{List, References, SigningKey};

        static KEY: std::sync::LazyLock<SigningKey> =
            std::sync::LazyLock::new(|| SigningKey::generate().unwrap());
        let (key, now) = (KEY.public(), std::time::UNIX_EPOCH);
        let text = String::from_utf8_lossy(bytes);
        for text in [&*text, &crate::references::seal(&text, &KEY)] {
            let _ = References::verify(text, key, now);
        }
        for bytes in [bytes, &crate::list::seal(bytes, &KEY)] {
            let _ = List::read(bytes, key, key, now);
        }
    }

    /// What a TPM replies.
    pub fn tpm_replies(bytes: &[u8]) {
        crate::attester::fuzz_tpm_replies(bytes);
    }
}
