use pdns_dns::message;

/// Why an exchange with a name server failed.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The operating system refused, or the peer did.
    #[error("{0}")]
    Io(#[from] std::io::Error),
    /// TLS or HTTP failed, or the way to an HTTPS server.
    #[error(transparent)]
    Connection(#[from] pdns_https::Error),
    /// No reply came in time.
    #[error("no reply in time")]
    Timeout,
    /// The reply is malformed, or answers another question.
    #[error(transparent)]
    Message(#[from] message::Error),
    /// The connection ended before the reply.
    #[error("the connection was closed")]
    Closed,
    /// An ODoH message or key could not be read, sealed or opened.
    #[error("the ODoH target's key or reply is unusable: {0}")]
    Oblivious(#[from] odoh_rs::Error),
    /// The path of an ODoH relay's URL is no URI template.
    #[error(
        "the relay's URL is not a valid template; write https://host/path{{?targethost,targetpath}}"
    )]
    RelayTemplate,
    /// The server did not prove what a [`Handshake`](crate::Handshake) asks of it.
    #[error("attestation failed: {0}")]
    Unproven(String),
    /// The relay offers no tunnel to the ODoH target, which must not be dialled.
    #[error(
        "the ODoH relay offers no tunnel to the target's keys; choose another relay, or add --odoh-direct-keys, which shows the target your address"
    )]
    NoTunnel,
    /// A name server's certificate holds none of the names that it should.
    #[error("the name server has no certificate for its name")]
    Uncertified,
    /// A DNSCrypt server offers no certificate that is signed, current and of a known kind.
    #[error("the DNSCrypt server offers no usable certificate; check this machine's clock")]
    NoCertificate,
    /// There is no relay and server to ask, for this reason.
    #[error("{0}")]
    NoRelay(String),
    /// Redirects are in force, and none names this address.
    #[error("no --redirect names the name server's address")]
    NotRedirected,
}

impl From<tokio::time::error::Elapsed> for Error {
    fn from(_: tokio::time::error::Elapsed) -> Self {
        Self::Timeout
    }
}
