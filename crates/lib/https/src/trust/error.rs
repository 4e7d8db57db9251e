use std::path::PathBuf;

/// Why roots or a pin could not be used.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum TrustError {
    /// The file could not be read.
    #[error("cannot read {}: {reason}", path.display())]
    Unreadable {
        /// The file.
        path: PathBuf,
        /// What went wrong.
        reason: String,
    },
    /// The file holds no usable certificate.
    #[error("{} holds no certificate; it must be PEM, with a line BEGIN CERTIFICATE", .0.display())]
    Empty(PathBuf),
    /// The text is no pin.
    #[error("a pin is the SHA-256 hash of the server's public key, in base64 or hexadecimal")]
    Pin,
    /// The bytes are no certificate.
    #[error("the certificate is malformed")]
    Certificate,
}
