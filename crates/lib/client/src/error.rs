use std::sync::Arc;
use std::time::Duration;

/// Why the resolver could not be used.
///
/// No variant holds a name or depends on what a slot held, so any may be logged or acted on.
#[derive(Clone, Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The connection could not be made, or broke.
    #[error("{0}")]
    Connection(Arc<dyn std::error::Error + Send + Sync>),
    /// The resolver did not reply in time.
    #[error("the resolver did not reply in time")]
    Timeout,
    /// The resolver is overloaded or has no room for a key, or this address is over a limit. It asks
    /// for this pause.
    #[error("the resolver is overloaded, or this address is over its limit")]
    Overloaded(Duration),
    /// The resolver wants an access token, or another one.
    #[error("the resolver is private, and the access token is missing or wrong")]
    Unauthorized,
    /// The access token cannot go in an HTTP header.
    #[error("the access token may hold only printable ASCII")]
    Token,
    /// The resolver answered with a status that the protocol has no use for here.
    #[error("the resolver answered with HTTP status {0}; check that the URL is a PDNS resolver's")]
    Status(u16),
    /// The manifest, a hot list or an acknowledgement is malformed or badly signed.
    #[error("the resolver's reply is not valid: {0}")]
    Invalid(#[from] pdns_wire::Error),
    /// The manifest asks for parameters that this build does not accept.
    #[error("the resolver's parameters are not accepted ({0}); upgrade this program")]
    Parameters(Arc<pdns_cache::Error>),
    /// The resolver does not offer the PIR protocol with this number, which is the client's.
    #[error(
        "the resolver does not offer PIR protocol {0}, which this program speaks; upgrade the older of the two"
    )]
    Protocol(u8),
    /// The hot list is too old to be used.
    #[error("the resolver's hot list is stale")]
    StaleHotList,
    /// The day's allowance for the hot list is spent.
    #[error("the hot list has used its traffic for the day")]
    HotBudget,
    /// The runtime is shutting down.
    #[error("the program is shutting down")]
    Cancelled,
}

impl Error {
    pub(crate) fn connection(error: impl Into<pdns_https::Error>) -> Self {
        Self::Connection(Arc::new(error.into()))
    }

    pub(crate) fn joining(error: tokio::task::JoinError) -> Self {
        match error.try_into_panic() {
            Ok(panic) => std::panic::resume_unwind(panic),
            Err(_) => Self::Cancelled,
        }
    }
}
