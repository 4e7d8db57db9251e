use std::time::Duration;

use bytes::Bytes;
use http::{Request, header};
use http_body_util::BodyExt;
use hyper::body::{Body as _, Incoming};
use pdns_https::{Error, read_body};
use tokio::runtime::Handle;
use tokio::time::timeout;

/// A query's body arrives within a round trip. A longer upload is cut off.
const DISCARD_TIME: Duration = Duration::from_millis(500);

/// A request's body, to be read with [`Server::body`](super::Server::body).
///
/// If it is dropped unread, it is briefly left to arrive. Otherwise a refusal that overtakes its
/// request would end in a reset of the stream, and some clients, curl among them, then lose it.
#[derive(Debug)]
pub struct Body(Option<Incoming>);

impl Body {
    /// Whether `request` says that its body has this media type.
    pub fn has_type(request: &Request<Self>, wanted: &str) -> bool {
        let given = request.headers().get(header::CONTENT_TYPE);
        given.is_some_and(|given| given.as_bytes().eq_ignore_ascii_case(wanted.as_bytes()))
    }

    pub(super) fn new(incoming: Incoming) -> Self {
        Self((!incoming.is_end_stream()).then_some(incoming))
    }

    pub(super) async fn read(mut self, limit: usize) -> Result<Bytes, Error> {
        let Some(incoming) = &mut self.0 else {
            return Ok(Bytes::new());
        };
        let bytes = read_body(incoming, limit).await?;
        self.0 = None;
        Ok(bytes)
    }
}

impl Drop for Body {
    fn drop(&mut self) {
        if let Some(mut rest) = self.0.take()
            && let Ok(runtime) = Handle::try_current()
        {
            let discard = async move { while let Some(Ok(_)) = rest.frame().await {} };
            runtime.spawn(timeout(DISCARD_TIME, discard));
        }
    }
}
