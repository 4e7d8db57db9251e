//! Where on a server to post. `https://host/` means the root to some, and to others only the host.

use std::sync::OnceLock;

use bytes::Bytes;
use http::{Request, Response, StatusCode, Uri, header};
use pdns_https::{Client, Endpoint, Error};

/// What `endpoint` may mean: the path as written, and then the `usual` one.
pub(super) fn meanings<'a>(endpoint: &'a Endpoint, usual: &'a str) -> Vec<&'a str> {
    let written = endpoint.has_root_path().then_some("/");
    written
        .into_iter()
        .chain([endpoint.path().unwrap_or(usual)])
        .collect()
}

/// URIs on one server, of which the first to answer in kind is kept to.
pub(super) struct Paths {
    candidates: Vec<Uri>,
    proven: OnceLock<Box<Uri>>,
}

impl Paths {
    pub(super) fn new(candidates: Vec<Uri>) -> Self {
        let proven = OnceLock::new();
        Self { candidates, proven }
    }

    /// The body of a successful response.
    pub(super) async fn post(
        &self,
        client: &Client,
        media_type: &str,
        body: Bytes,
        limit: usize,
    ) -> Result<Bytes, Error> {
        let candidates = self
            .proven
            .get()
            .map_or(&self.candidates[..], |uri| std::slice::from_ref(uri));
        let mut outcome = Err(Error::Status(StatusCode::NOT_FOUND));
        for uri in candidates {
            let request = Request::post(uri)
                .header(header::CONTENT_TYPE, media_type)
                .header(header::ACCEPT, media_type)
                .body(body.clone())?;
            let response = match client.send(request, limit).await {
                // A site's front page may well exceed the limit.
                Err(Error::TooLarge(_)) if candidates.len() > 1 => continue,
                response => response?,
            };
            let given = response.headers().get(header::CONTENT_TYPE);
            if response.status().is_success() && given.is_some_and(|given| given == media_type) {
                self.proven.get_or_init(|| Box::new(uri.clone()));
                return Ok(response.into_body());
            }
            if response.status() != StatusCode::NOT_FOUND {
                outcome = successful(response).map(Response::into_body);
            }
        }
        outcome
    }
}

pub(super) fn successful(response: Response<Bytes>) -> Result<Response<Bytes>, Error> {
    match response.status() {
        status if status.is_success() => Ok(response),
        status => Err(Error::Status(status)),
    }
}
