//! The certificate of a key that exists only in memory.
//!
//! No authority can have signed it. So it holds a signature by the server's ordinary key, as a
//! delegated credential does (RFC 9345), and the ordinary chain follows it in the handshake. That
//! gives the server's name. The evidence beside the signature gives what it runs.

use anyhow::Context;
use pdns_net::provider;
use rcgen::{CertificateParams, CustomExtension};
use rustls::SignatureScheme;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::sign::CertifiedKey;
use x509_cert::certificate::{CertificateInner, Raw};
use x509_cert::der::asn1::{ObjectIdentifier, OctetString};
use x509_cert::der::{Decode, Encode};

use crate::codec::{field, read, read_field};
use crate::error::Error;
use crate::evidence::Evidence;
use crate::key::{PublicKey, SigningKey};

const WHAT: &str = "the attested certificate";
/// A random GUID, under the arc that is open to any GUID.
const EXTENSION: &[u64] = &[
    1, 2, 840, 113556, 1, 8000, 2554, 41877, 9310, 52064, 17893, 39472, 7215391, 12068457,
];
const ED25519: ObjectIdentifier = ObjectIdentifier::new_unwrap("1.3.101.112");
/// For each kind of key that rustls serves, a scheme that TLS 1.3 allows.
const SCHEMES: [SignatureScheme; 4] = [
    SignatureScheme::ED25519,
    SignatureScheme::ECDSA_NISTP256_SHA256,
    SignatureScheme::ECDSA_NISTP384_SHA384,
    SignatureScheme::RSA_PSS_SHA256,
];

/// What the certificate holds, unverified.
pub(crate) struct Attested {
    pub(crate) key: PublicKey,
    pub(crate) evidence: Evidence,
    scheme: SignatureScheme,
    endorsement: Vec<u8>,
}

impl Attested {
    /// The certificate, before the `ordinary` chain.
    pub(crate) fn issue(
        key: &SigningKey,
        evidence: &Evidence,
        ordinary: &CertifiedKey,
    ) -> anyhow::Result<CertifiedKey> {
        let signer = ordinary.key.choose_scheme(&SCHEMES);
        let signer = signer.context("the key of --tls-key cannot sign for TLS 1.3")?;
        let content = [
            &u16::from(signer.scheme()).to_be_bytes()[..],
            &field(&signer.sign(&endorsed(key.public()))?),
            &evidence.to_bytes(),
        ];
        let content = OctetString::new(content.concat())?.to_der()?;
        let mut parameters = CertificateParams::default();
        parameters.custom_extensions = vec![CustomExtension::from_oid_content(EXTENSION, content)];
        let own = parameters.self_signed(&key.0)?.into();
        let chain = [&[own], &ordinary.cert[..]].concat();
        let secret = PrivateKeyDer::Pkcs8(key.0.serialize_der().into());
        Ok(CertifiedKey::from_der(chain, secret, &provider())?)
    }

    pub(crate) fn parse(der: &[u8]) -> Result<Self, Error> {
        const MALFORMED: Error = Error::Malformed(WHAT);
        let certificate = CertificateInner::<Raw>::from_der(der).or(Err(MALFORMED))?;
        let signed = certificate.tbs_certificate();
        let mut extensions = signed.extensions().into_iter().flatten();
        let is_ours = |id: ObjectIdentifier| id.arcs().map(u64::from).eq(EXTENSION.iter().copied());
        let ours = extensions.find(|it| is_ours(it.extn_id));
        let content = OctetString::from_der(ours.ok_or(Error::Absent)?.extn_value.as_bytes())
            .or(Err(MALFORMED))?;
        let subject = signed.subject_public_key_info();
        let is_ed25519 = subject.algorithm.oid == ED25519;
        let key = subject.subject_public_key.as_bytes().filter(|_| is_ed25519);
        let (scheme, endorsement, evidence) = read(content.as_bytes(), WHAT, |it| {
            Ok((it.u16()?, read_field(it)?, it.rest()))
        })?;
        Ok(Self {
            key: PublicKey(key.and_then(|key| key.try_into().ok()).ok_or(MALFORMED)?),
            scheme: scheme.into(),
            endorsement: endorsement.into(),
            evidence: Evidence::parse(evidence)?,
        })
    }

    /// Checks that the holder of the `ordinary` certificate stands behind this one's key.
    pub(crate) fn check_endorsement(&self, ordinary: &CertificateDer<'_>) -> Result<(), Error> {
        let ordinary = webpki::EndEntityCert::try_from(ordinary)
            .or(Err(Error::Malformed("the server's certificate")))?;
        let known = provider().signature_verification_algorithms.mapping.iter();
        let mut algorithms = known
            .filter(|(scheme, _)| *scheme == self.scheme && SCHEMES.contains(scheme))
            .flat_map(|(_, algorithms)| *algorithms);
        let message = endorsed(self.key);
        let verify = |algorithm| ordinary.verify_signature(algorithm, &message, &self.endorsement);
        let is_signed = algorithms.any(|&algorithm| verify(algorithm).is_ok());
        is_signed.then_some(()).ok_or(Error::Signature(WHAT))
    }
}

/// Framed as in RFC 8446 §4.4.3, so that no signature from a handshake can pass for it.
fn endorsed(key: PublicKey) -> Vec<u8> {
    [&[b' '; 64][..], b"PDNS attested key 1\0", key.as_bytes()].concat()
}
