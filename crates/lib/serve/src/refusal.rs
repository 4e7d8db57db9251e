//! How a request is turned down.

use std::time::Duration;

use bytes::Bytes;
use http::{HeaderName, HeaderValue, Response, StatusCode, header};
use pdns_cache::Error;
use pdns_wire::http::{MANIFEST_CHANGED, UNKNOWN_KEY};

/// The `Retry-After` of a full queue, which drains in about this many seconds.
const SHED_PAUSE: u64 = 1;

/// A request that is not served: its status, the reason in words, and a header that goes with it.
pub(crate) struct Refusal(StatusCode, String, Option<(HeaderName, HeaderValue)>);

impl Refusal {
    pub(crate) fn new(status: StatusCode, reason: impl ToString) -> Self {
        Self(status, reason.to_string(), None)
    }

    pub(crate) fn with(self, header: HeaderName, value: HeaderValue) -> Self {
        Self(self.0, self.1, Some((header, value)))
    }

    pub(crate) fn media_type(wanted: &str) -> Self {
        let reason = format!(
            "POST {wanted} here; this resolver takes no plain DoH, which would tell it the name"
        );
        Self::new(StatusCode::UNSUPPORTED_MEDIA_TYPE, reason)
    }

    pub(crate) fn method(allowed: &'static str) -> Self {
        let refusal = Self::new(StatusCode::METHOD_NOT_ALLOWED, format!("use {allowed}"));
        refusal.with(header::ALLOW, HeaderValue::from_static(allowed))
    }

    pub(crate) fn unavailable(reason: &str, seconds: u64) -> Self {
        Self::new(StatusCode::SERVICE_UNAVAILABLE, reason).with(header::RETRY_AFTER, seconds.into())
    }

    pub(crate) fn overloaded() -> Self {
        Self::unavailable("overloaded", SHED_PAUSE)
    }

    pub(crate) fn over_rate(wait: Duration) -> Self {
        let refusal = Self::new(
            StatusCode::TOO_MANY_REQUESTS,
            "this address is over its rate",
        );
        refusal.with(header::RETRY_AFTER, (wait.as_secs() + 1).into())
    }

    pub(crate) fn into_response(self) -> Response<Bytes> {
        let Self(status, reason, header) = self;
        let mut response = reply(status, "text/plain; charset=utf-8", reason + "\n");
        response.headers_mut().extend(header);
        response
    }
}

/// A response that no cache may keep.
pub(crate) fn reply(
    status: StatusCode,
    media_type: &'static str,
    body: impl Into<Bytes>,
) -> Response<Bytes> {
    let mut response = Response::new(body.into());
    *response.status_mut() = status;
    let headers = [
        (header::CONTENT_TYPE, media_type),
        (header::CACHE_CONTROL, "no-store"),
    ];
    response
        .headers_mut()
        .extend(headers.map(|(name, value)| (name, HeaderValue::from_static(value))));
    response
}

impl From<Error> for Refusal {
    fn from(error: Error) -> Self {
        let status = match error {
            Error::KeysFull => return Self::overloaded(),
            Error::OtherLayout => StatusCode::from_u16(MANIFEST_CHANGED).ok(),
            Error::UnknownKey => StatusCode::from_u16(UNKNOWN_KEY).ok(),
            _ => None,
        };
        Self::new(status.unwrap_or(StatusCode::BAD_REQUEST), error)
    }
}

impl From<pdns_wire::Error> for Refusal {
    fn from(error: pdns_wire::Error) -> Self {
        Self::new(StatusCode::BAD_REQUEST, error)
    }
}
