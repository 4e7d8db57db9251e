//! What DoH and ODoH ask of HTTP.

use bytes::Bytes;
use http::{Request, Response, header};
use pdns_https::{Client, Endpoint, Error};

/// The path as it was written, even a bare `/`, or with none the `usual` one.
pub(super) fn path_or<'a>(endpoint: &'a Endpoint, usual: &'a str) -> &'a str {
    match endpoint.has_root_path() {
        true => "/",
        false => endpoint.path().unwrap_or(usual),
    }
}

/// The body of a successful response.
pub(super) async fn post(
    client: &Client,
    path: &str,
    media_type: &str,
    body: Bytes,
    limit: usize,
) -> Result<Bytes, Error> {
    let request = Request::post(path)
        .header(header::CONTENT_TYPE, media_type)
        .header(header::ACCEPT, media_type);
    Ok(successful(client.send(request.body(body)?, limit).await?)?.into_body())
}

pub(super) fn successful(response: Response<Bytes>) -> Result<Response<Bytes>, Error> {
    match response.status() {
        status if status.is_success() => Ok(response),
        status => Err(Error::Status(status)),
    }
}
