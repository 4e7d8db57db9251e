//! The Chrome DevTools Protocol over a pipe: JSON messages, each followed by a zero byte.
//!
//! <https://chromedevtools.github.io/devtools-protocol/>

use std::io;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::UnixStream;

/// A longer message, such as a request for a huge `data:` URL, is passed over.
const MAX_MESSAGE_BYTES: u64 = 16 << 20;

/// What the browser is asked to do.
#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Call {
    /// Comes back in the reply.
    pub id: u64,
    /// The tab, frame or worker that is meant. Without one, it is the browser.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub session_id: Option<String>,
    /// Such as `Page.navigate`.
    pub method: &'static str,
    /// Its arguments, as an object.
    pub params: Value,
}

/// A reply or an event, with the few fields that are of use. Those that it lacks are empty.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Message {
    pub(crate) id: u64,
    pub(crate) session_id: String,
    pub(crate) method: String,
    pub(crate) params: Event,
    pub(crate) result: Reply,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Event {
    pub(crate) session_id: String,
    pub(crate) target_info: Resource,
    pub(crate) request_id: String,
    pub(crate) request: Resource,
    pub(crate) redirect_response: Option<Resource>,
    pub(crate) url: String,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(crate) struct Resource {
    pub(crate) r#type: String,
    pub(crate) url: String,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Reply {
    pub(crate) error_text: String,
    pub(crate) result: Evaluated,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(crate) struct Evaluated {
    pub(crate) value: Vec<String>,
}

/// Our end of a browser's pipe.
pub struct DevTools(BufReader<UnixStream>);

impl DevTools {
    pub(crate) fn new(pipe: std::os::unix::net::UnixStream) -> io::Result<Self> {
        pipe.set_nonblocking(true)?;
        Ok(Self(BufReader::new(UnixStream::from_std(pipe)?)))
    }

    /// Sends them in order.
    pub async fn send(&mut self, calls: Vec<Call>) -> io::Result<()> {
        let mut bytes = Vec::new();
        for call in calls {
            serde_json::to_writer(&mut bytes, &call)?;
            bytes.push(0);
        }
        self.0.write_all(&bytes).await
    }

    /// The next message that reads as an `M`. It fails when the browser has ended.
    pub async fn receive<M: DeserializeOwned>(&mut self) -> io::Result<M> {
        loop {
            let mut bytes = Vec::new();
            let mut bounded = (&mut self.0).take(MAX_MESSAGE_BYTES);
            bounded.read_until(0, &mut bytes).await?;
            if bytes.pop().ok_or(io::ErrorKind::UnexpectedEof)? == 0
                && let Ok(message) = serde_json::from_slice(&bytes)
            {
                return Ok(message);
            }
        }
    }
}
