use std::io;

use http::StatusCode;
use rustls::CertificateError;

/// Why an exchange with a server failed.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The operating system refused, or the peer did.
    #[error("{0}")]
    Io(#[from] io::Error),
    /// No reply came in time.
    #[error("no reply in time")]
    Timeout,
    /// The server's certificate is not one that [`Trust`](crate::Trust) accepts.
    #[error("the server's certificate is not trusted{}", advice(.0))]
    Certificate(rustls::Error),
    /// The TLS handshake failed for another reason.
    #[error("the TLS handshake failed: {0}")]
    Tls(rustls::Error),
    /// The HTTP connection or stream failed.
    #[error("HTTP failed: {0}")]
    Http(#[from] hyper::Error),
    /// The request could not be formed.
    #[error("the request is not valid HTTP: {0}")]
    Request(#[from] http::Error),
    /// The server answered with a status other than success.
    #[error("the server answered with HTTP status {0}")]
    Status(StatusCode),
    /// The SOCKS proxy could not be reached, or refused.
    #[error("the SOCKS proxy failed: {0}")]
    Socks(#[from] tokio_socks::Error),
    /// The server's host name has no address.
    #[error("the server's address could not be looked up; give it as URL=IP")]
    NoAddress,
    /// A body or message exceeds its limit.
    #[error("a message exceeds the limit of {0} bytes")]
    TooLarge(usize),
}

impl Error {
    /// Why a handshake failed, from the I/O error that tokio-rustls wraps the reason in.
    pub fn of_handshake(error: io::Error) -> Self {
        match error.get_ref().and_then(|inner| inner.downcast_ref()) {
            Some(tls @ rustls::Error::InvalidCertificate(_)) => Self::Certificate(tls.clone()),
            Some(tls) => Self::Tls(tls.clone()),
            None => Self::Io(error),
        }
    }

    /// Whether the server's key fits no pin: it has another, or it vouches for itself and has none.
    pub fn is_not_pinned(&self) -> bool {
        matches!(self, Self::Certificate(tls) if *tls == NOT_PINNED.into())
    }
}

/// How a key is refused that only a pin could vouch for, and none does.
pub(crate) const NOT_PINNED: CertificateError = CertificateError::ApplicationVerificationFailure;

fn advice(error: &rustls::Error) -> String {
    match *error == NOT_PINNED.into() {
        true => ": no pin fits its key; check --pin, or ask its operator for a link".into(),
        false => format!(" ({error}); check the clock, --ca-file and --pin"),
    }
}

impl From<tokio::time::error::Elapsed> for Error {
    fn from(_: tokio::time::error::Elapsed) -> Self {
        Self::Timeout
    }
}
