use std::pin::Pin;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use bytes::Bytes;
use http::{Request, header};
use http_body_util::BodyExt;
use hyper::body::{Body as _, Frame, Incoming};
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
}

impl hyper::body::Body for Body {
    type Data = Bytes;
    type Error = hyper::Error;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
    ) -> Poll<Option<hyper::Result<Frame<Bytes>>>> {
        let Some(incoming) = &mut self.0 else {
            return Poll::Ready(None);
        };
        let frame = ready!(Pin::new(incoming).poll_frame(context));
        self.0.take_if(|_| frame.is_none());
        Poll::Ready(frame)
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
