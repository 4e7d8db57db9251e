//! The limits of one HTTP message.

use bytes::{Bytes, BytesMut};
use http_body_util::BodyExt;
use hyper::body::Body;

use crate::error::Error;

/// Fits a DoH GET of any real query, and a relay's template.
pub(crate) const MAX_HEADER_BYTES: u32 = 16 << 10;

/// Reads a body of at most `limit` bytes. Memory follows what arrives, not what is announced.
pub async fn read_body(
    body: impl Body<Data = Bytes, Error: Into<Error>>,
    limit: usize,
) -> Result<Bytes, Error> {
    let mut body = std::pin::pin!(body);
    if body.size_hint().lower() > limit as u64 {
        return Err(Error::TooLarge(limit));
    }
    let mut bytes = BytesMut::new();
    while let Some(frame) = body.frame().await {
        if let Some(data) = frame.map_err(Into::into)?.data_ref() {
            if bytes.len() + data.len() > limit {
                return Err(Error::TooLarge(limit));
            }
            bytes.extend_from_slice(data);
        }
    }
    Ok(bytes.freeze())
}
