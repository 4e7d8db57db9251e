//! Tells a fault in the set-up from a bad day.

use pdns_client::Error;

/// Whether the server answers, but not on the terms that the user has set: with a key that
/// no pin fits, to another token, or in another protocol. Waiting does not mend that, so it is never
/// an outage. An authority's certificate that fails is one: a hotspot or a lapse causes that.
pub(crate) fn is_in_set_up(error: &Error) -> bool {
    let is_not_pinned = pdns_https::Error::is_not_pinned;
    match error {
        Error::Protocol(_) | Error::Unauthorized => true,
        Error::Connection(cause) => cause.downcast_ref().is_some_and(is_not_pinned),
        _ => false,
    }
}
