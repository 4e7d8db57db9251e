//! Whom to believe, and the TLS settings that follow from that.

mod clock;
mod error;
mod pin;
mod verifier;

use std::fs::File;
use std::io::Read;
use std::path::Path;
use std::sync::Arc;
use std::time::SystemTime;

use encoding_rs_io::DecodeReaderBytes;
use rustls::ClientConfig;
use rustls::client::Resumption;
use rustls::client::danger::ServerCertVerifier;
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use rustls::server::ParsedCertificate;
use tokio_rustls::TlsConnector;

pub use self::clock::{Clock, Floor};
pub use self::error::TrustError;
pub use self::pin::Pin;
use self::verifier::Verifier;
pub use self::verifier::provider;

/// The protocols' names in ALPN.
pub(crate) const HTTP1: &[u8] = b"http/1.1";
pub(crate) const HTTP2: &[u8] = b"h2";
/// Fifty times the authorities that a system ships.
const MAX_PEM_BYTES: u64 = 16 << 20;

/// Which servers a client believes.
///
/// No connection made with it is ever resumed: a ticket would link it to an earlier one.
#[derive(Clone, Debug)]
pub struct Trust {
    config: Arc<ClientConfig>,
    /// The one in `config`, which does not give it back.
    verifier: Arc<dyn ServerCertVerifier>,
    authorities: Arc<[CertificateDer<'static>]>,
    clock: Option<Clock>,
}

impl Trust {
    /// Believes the operating system's certificate authorities.
    pub fn system() -> Self {
        Self::roots(rustls_native_certs::load_native_certs().certs)
    }

    /// Believes the authorities in a PEM file, and no others.
    pub fn ca_file(path: &Path) -> Result<Self, TrustError> {
        let unreadable = |reason: String| TrustError::Unreadable {
            path: path.to_owned(),
            reason,
        };
        let mut pem = Vec::new();
        let file = File::open(path).map_err(|error| unreadable(error.to_string()))?;
        let mut file = file.take(MAX_PEM_BYTES + 1);
        DecodeReaderBytes::new(&mut file)
            .read_to_end(&mut pem)
            .map_err(|error| unreadable(error.to_string()))?;
        if file.limit() == 0 {
            return Err(unreadable("it is larger than the limit of 16 MiB".into()));
        }
        let certificates = CertificateDer::pem_slice_iter(&pem)
            .collect::<Result<Vec<_>, _>>()
            .map_err(|error| unreadable(error.to_string()))?;
        if !certificates
            .iter()
            .any(|der| ParsedCertificate::try_from(der).is_ok())
        {
            return Err(TrustError::Empty(path.to_owned()));
        }
        Ok(Self::roots(certificates))
    }

    /// [`Trust::ca_file`] if there is a file, else [`Trust::system`].
    pub fn ca_file_or_system(path: Option<&Path>) -> Result<Self, TrustError> {
        path.map_or_else(|| Ok(Self::system()), Self::ca_file)
    }

    /// Believes these authorities, and no others.
    pub fn roots(certificates: impl IntoIterator<Item = CertificateDer<'static>>) -> Self {
        let authorities = Arc::from_iter(certificates);
        Self::new(Verifier::issued_by(&authorities, None), authorities)
    }

    /// Believes a server that holds one of these keys, whatever its name and the date.
    pub fn pins(pins: impl IntoIterator<Item = Pin>) -> Self {
        Self::new(Verifier::Pinned(pins.into_iter().collect()), Arc::default())
    }

    fn new(verifier: Verifier, authorities: Arc<[CertificateDer<'static>]>) -> Self {
        let verifier = Arc::new(verifier);
        Self {
            config: config(verifier.clone(), HTTP2).into(),
            verifier,
            authorities,
            clock: None,
        }
    }

    pub(crate) fn offering(self, protocols: &[&[u8]]) -> Self {
        let mut config = Arc::unwrap_or_clone(self.config);
        config.alpn_protocols = protocols.iter().map(|name| name.to_vec()).collect();
        Self {
            config: config.into(),
            ..self
        }
    }

    pub(crate) fn offers_http1(&self) -> bool {
        self.config.alpn_protocols.iter().any(|name| name == HTTP1)
    }

    pub(crate) fn connector(&self) -> TlsConnector {
        Arc::clone(&self.config).into()
    }
}

/// The authorities that `trust` believes, for a library that makes its own connections.
pub fn authorities(trust: &Trust) -> &[CertificateDer<'static>] {
    &trust.authorities
}

/// The time by which `trust` judges.
pub fn now(trust: &Trust) -> SystemTime {
    trust
        .clock
        .as_ref()
        .map_or_else(SystemTime::now, Clock::now)
}

/// `trust`, by a `clock` that may be behind: a certificate from its future is good, and moves it on.
pub fn despite_slow_clock(mut trust: Trust, clock: &Clock) -> Trust {
    trust.clock = Some(clock.clone());
    if trust.authorities.is_empty() {
        return trust;
    }
    let mut config = Arc::unwrap_or_clone(trust.config);
    let verifier = Arc::new(Verifier::issued_by(&trust.authorities, trust.clock.clone()));
    config
        .dangerous()
        .set_certificate_verifier(verifier.clone());
    Trust {
        config: config.into(),
        verifier,
        ..trust
    }
}

/// `trust`, for connections to a server that may speak only HTTP/1.1.
pub fn allowing_http1(trust: Trust) -> Trust {
    trust.offering(&[HTTP2, HTTP1])
}

/// For DoT to an authoritative server: any certificate, and no SNI (RFC 9539 §4.6.3).
pub fn opportunistic() -> TlsConnector {
    let mut config = config(Arc::new(Verifier::Any), b"dot");
    config.enable_sni = false;
    Arc::new(config).into()
}

/// For DoT to a resolver that `trust` believes.
pub fn authenticated(trust: Trust) -> TlsConnector {
    trust.offering(&[b"dot"]).connector()
}

/// For TLS 1.3 with any certificate, which the caller must judge before it sends anything.
pub fn unauthenticated(protocol: &[u8]) -> TlsConnector {
    let verifier = Arc::new(Verifier::Any);
    Arc::new(config_for(&[&rustls::version::TLS13], verifier, protocol)).into()
}

/// What judges a chain of certificates for `trust`.
pub fn verifier(trust: &Trust) -> &dyn ServerCertVerifier {
    &*trust.verifier
}

fn config(verifier: Arc<dyn ServerCertVerifier>, alpn: &[u8]) -> ClientConfig {
    config_for(rustls::DEFAULT_VERSIONS, verifier, alpn)
}

fn config_for(
    versions: &[&'static rustls::SupportedProtocolVersion],
    verifier: Arc<dyn ServerCertVerifier>,
    alpn: &[u8],
) -> ClientConfig {
    let mut config = ClientConfig::builder_with_provider(provider())
        .with_protocol_versions(versions)
        .expect("ring has suites for every version")
        .dangerous()
        .with_custom_certificate_verifier(verifier)
        .with_no_client_auth();
    config.resumption = Resumption::disabled();
    config.alpn_protocols = vec![alpn.to_vec()];
    config
}
