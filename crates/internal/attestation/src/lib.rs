//! Proof of what a server runs. This crate is internal to PDNS: its API may change in any release.
//! `docs/attestation.md` explains the terms.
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
//!
//! # On the wire
//!
//! At its start a server makes an Ed25519 key, which exists only in its memory. A client that wants
//! evidence connects over TLS 1.3 with the ALPN name `pdns-attested/1`, and the server then uses
//! that key for the handshake.
//!
//! 1. The server shows a certificate for the key, and its ordinary chain behind that. The
//!    certificate holds evidence over the key and the claims, and a signature by `--tls-key`. The
//!    client checks the server's name or pin by the ordinary chain.
//! 2. The client sends one byte: 1 to ask for fresh evidence, or 0 if it has a verdict.
//! 3. After a 1 the server sends fresh evidence, behind a 16-bit length. This evidence also covers
//!    the connection's channel binding (RFC 9266), so it is of no use on another. One report from
//!    the chip serves up to 256 connections that wait for one.
//! 4. The connection goes on as DoT or HTTP/2. The proxy believes the evidence for ten minutes, and
//!    then connects anew.
//!
//! Numbers are big-endian, hashes are SHA-256, and a *field* is bytes behind a 16-bit length. A
//! *label* tells one kind of signed message from another, and ends in a zero byte.
//!
//! | format | content |
//! |---|---|
//! | evidence | the version, 1; the kind, 1 to 3 for `tpm`, `snp` and `tdx`; then four fields: the claims as sorted `name=value` lines, the hashes of the channel bindings, the report, and the collateral. Fresh evidence leaves the collateral empty, and the certificate's applies |
//! | what the chip signs | the hash of the label `PDNS evidence 1`, the key, the claims as a field, and the hashes of the bindings. For a VM, 32 zeros follow |
//! | a TPM's report | four fields: the key's uncompressed P-256 point, the `TPMS_ATTEST`, the `TPMT_SIGNATURE`, and the PCRs' values |
//! | the certificate's extension | `1.2.840.113556.1.8000.2554.41877.9310.52064.17893.39472.7215391.12068457`, an octet string: a TLS signature scheme in two bytes; a field with the signature over 64 spaces, the label `PDNS attested key 1` and the key; the evidence |
//! | references | a first line with the publisher's signature over the label `PDNS references 1` and the other lines, less the last line's end. Those are a policy, with `number`, and `expires` in Unix seconds |
//! | the list, at `GET /v1/list` | the version, 1; the service's signature over the label `PDNS list 1` and the rest; a number and the expiry, of eight bytes each; a field of verdicts; the references. A verdict is the hash that a chip signs for a certificate |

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
