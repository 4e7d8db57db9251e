//! How messages travel: on a stream each behind a two-byte length (RFC 1035 §4.2.2), and over HTTPS
//! as a body (RFC 8484).

use std::io;

use bytes::{Buf, Bytes, BytesMut};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};

pub(crate) const DOH_PATH: &str = "/dns-query";
pub(crate) const DOH_MEDIA_TYPE: &str = "application/dns-message";
/// Room for a burst of pipelined queries, or a usual reply, in one read.
const READ_BYTES: usize = 2048;

#[derive(Default)]
pub(crate) struct Deframer {
    buffer: BytesMut,
}

impl Deframer {
    /// The next message, if all of it has arrived.
    pub(crate) fn buffered(&mut self) -> Option<Bytes> {
        let length = usize::from(u16::from_be_bytes(*self.buffer.first_chunk()?));
        (self.buffer.len() >= 2 + length).then(|| {
            self.buffer.advance(2);
            self.buffer.split_to(length).freeze()
        })
    }

    /// The next message, or `None` at the stream's end. Cancelling it loses nothing.
    pub(crate) async fn next(
        &mut self,
        stream: &mut (impl AsyncRead + Unpin),
    ) -> io::Result<Option<Bytes>> {
        loop {
            if let Some(message) = self.buffered() {
                return Ok(Some(message));
            }
            self.buffer.reserve(READ_BYTES);
            if stream.read_buf(&mut self.buffer).await? == 0 {
                return Ok(None);
            }
        }
    }
}

/// Reads one message, and nothing beyond it.
pub async fn read(stream: &mut (impl AsyncRead + Unpin)) -> io::Result<Vec<u8>> {
    let mut message = vec![0; stream.read_u16().await?.into()];
    stream.read_exact(&mut message).await.map(|_| message)
}

/// Sends one message, in one write.
pub async fn write(stream: &mut (impl AsyncWrite + Unpin), message: &[u8]) -> io::Result<()> {
    let mut framed = Vec::new();
    frame(message, &mut framed);
    stream.write_all(&framed).await?;
    stream.flush().await
}

/// Appends `message` behind its length. One too long for that is left out.
pub(crate) fn frame(message: &[u8], out: &mut Vec<u8>) {
    if let Ok(length) = u16::try_from(message.len()) {
        out.extend_from_slice(&length.to_be_bytes());
        out.extend_from_slice(message);
    }
}
