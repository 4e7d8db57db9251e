//! Judging a server's certificate.

use std::sync::Arc;
use std::time::{Duration, UNIX_EPOCH};

use rustls::CertificateError::NotValidYetContext;
use rustls::client::WebPkiServerVerifier;
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::crypto::{self, CryptoProvider};
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::{DigitallySignedStruct, Error, RootCertStore, SignatureScheme};
use webpki::EndEntityCert;

use super::clock::Clock;
use super::pin::Pin;
use crate::error::NOT_PINNED;

/// Each certificate of a chain may move the time on once.
const MAX_CLOCK_STEPS: usize = 4;

/// Which certificates pass. Under each rule the server must also prove that it holds the key.
#[derive(Debug)]
pub(super) enum Verifier {
    Any,
    Pinned(Vec<Pin>),
    /// Without a clock, the system's is taken to be right.
    Issued(Arc<WebPkiServerVerifier>, Option<Clock>),
}

impl Verifier {
    pub(super) fn issued_by(authorities: &[CertificateDer<'static>], clock: Option<Clock>) -> Self {
        let mut roots = RootCertStore::empty();
        roots.add_parsable_certificates(authorities.iter().cloned());
        match WebPkiServerVerifier::builder_with_provider(roots.into(), provider()).build() {
            Ok(chains) => Self::Issued(chains, clock),
            // With no roots there is nobody to believe.
            Err(_) => Self::Pinned(Vec::new()),
        }
    }
}

/// Authorities date no certificate ahead, so one from the future shows that the clock is slow. The
/// chain must still be valid as a whole at some time, and the clock never goes back before that.
fn at_or_after<T>(clock: &Clock, at: impl Fn(UnixTime) -> Result<T, Error>) -> Result<T, Error> {
    let now = clock.for_certificates().duration_since(UNIX_EPOCH);
    let now = now.unwrap_or_default();
    let mut verified = at(UnixTime::since_unix_epoch(now));
    for _ in 0..MAX_CLOCK_STEPS {
        if let Err(Error::InvalidCertificate(NotValidYetContext { not_before, .. })) = verified {
            let time = UNIX_EPOCH + Duration::from_secs(not_before.as_secs());
            verified = at(not_before).inspect(|_| clock.certified.advance(time));
        }
    }
    verified
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        certificate: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        match self {
            Self::Pinned(pins) if !Pin::of(certificate).is_ok_and(|pin| pins.contains(&pin)) => {
                Err(NOT_PINNED.into())
            }
            Self::Any | Self::Pinned(_) => Ok(ServerCertVerified::assertion()),
            Self::Issued(chains, clock) => {
                let at =
                    |time| chains.verify_server_cert(certificate, intermediates, name, ocsp, time);
                let verified = match clock {
                    Some(clock) => at_or_after(clock, at),
                    None => at(now),
                };
                match verified {
                    // Its user needs a pin, and should not be sent to check the clock.
                    Err(_) if is_self_made(certificate) => Err(NOT_PINNED.into()),
                    verified => verified,
                }
            }
        }
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        let algorithms = &provider().signature_verification_algorithms;
        crypto::verify_tls12_signature(message, certificate, signature, algorithms)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        let algorithms = &provider().signature_verification_algorithms;
        crypto::verify_tls13_signature(message, certificate, signature, algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        provider()
            .signature_verification_algorithms
            .supported_schemes()
    }
}

/// The cryptography behind every TLS connection.
// ring has no post-quantum key exchange, but is the one provider that builds with Rust and cc alone.
#[allow(deprecated)]
pub(super) fn provider() -> Arc<CryptoProvider> {
    Arc::new(crypto::ring::default_provider())
}

fn is_self_made(certificate: &CertificateDer<'_>) -> bool {
    EndEntityCert::try_from(certificate).is_ok_and(|it| it.issuer() == it.subject())
}
