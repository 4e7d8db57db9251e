//! The Chrome DevTools Protocol over a pipe: JSON messages, each followed by a zero byte.
//!
//! <https://chromedevtools.github.io/devtools-protocol/>

use std::io;

use serde::{Deserialize, Serialize};
use serde_json::Value;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::UnixStream;

/// A longer message, such as a request for a huge `data:` URL, is passed over.
const MAX_MESSAGE_BYTES: u64 = 16 << 20;

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Call {
    /// Comes back in the reply.
    pub(super) id: u64,
    /// The tab, frame or worker that is meant. Without one, it is the browser.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) session_id: Option<String>,
    pub(super) method: &'static str,
    pub(super) params: Value,
}

/// A reply or an event, with the few fields that are of use. Those that it lacks are empty.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Message {
    pub(super) id: u64,
    pub(super) session_id: String,
    pub(super) method: String,
    pub(super) params: Event,
    pub(super) result: Reply,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Event {
    pub(super) session_id: String,
    pub(super) target_info: Resource,
    pub(super) request_id: String,
    pub(super) request: Resource,
    pub(super) redirect_response: Option<Resource>,
    pub(super) url: String,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Resource {
    pub(super) r#type: String,
    pub(super) url: String,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Reply {
    pub(super) error_text: String,
    pub(super) result: Evaluated,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Evaluated {
    pub(super) value: Vec<String>,
}

pub(super) struct DevTools(BufReader<UnixStream>);

impl DevTools {
    pub(super) fn new(pipe: std::os::unix::net::UnixStream) -> io::Result<Self> {
        pipe.set_nonblocking(true)?;
        Ok(Self(BufReader::new(UnixStream::from_std(pipe)?)))
    }

    pub(super) async fn send(&mut self, calls: Vec<Call>) -> io::Result<()> {
        let mut bytes = Vec::new();
        for call in calls {
            serde_json::to_writer(&mut bytes, &call)?;
            bytes.push(0);
        }
        self.0.write_all(&bytes).await
    }

    /// The next message that fits [`Message`]. It fails when the browser has ended.
    pub(super) async fn receive(&mut self) -> io::Result<Message> {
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
