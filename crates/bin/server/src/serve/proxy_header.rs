//! The header by which a load balancer names its client: HAProxy's PROXY protocol, versions 1 and 2.

use std::io::{self, ErrorKind};
use std::net::IpAddr;

use tokio::io::{AsyncRead, AsyncReadExt};

const BINARY_SIGNATURE: &[u8; 12] = b"\r\n\r\n\0\r\nQUIT\n";
/// The longest text header that the protocol allows.
const MAX_LINE_BYTES: usize = 107;

/// Reads the header and nothing after it. `None` is the balancer's own connection, such as a probe.
pub(crate) async fn read_proxy_header(
    stream: &mut (impl AsyncRead + Unpin),
) -> io::Result<Option<IpAddr>> {
    let mut start = [0; 12];
    stream.read_exact(&mut start).await?;
    let client = if &start == BINARY_SIGNATURE {
        let (command, family) = (stream.read_u8().await?, stream.read_u8().await?);
        let mut body = vec![0; stream.read_u16().await?.into()];
        stream.read_exact(&mut body).await?;
        binary(command, family, &body)
    } else if start.starts_with(b"PROXY ") {
        let mut line = start.to_vec();
        while !line.ends_with(b"\r\n") && line.len() < MAX_LINE_BYTES {
            line.push(stream.read_u8().await?);
        }
        text(&line)
    } else {
        None
    };
    client.ok_or_else(|| ErrorKind::InvalidData.into())
}

fn binary(command: u8, family: u8, body: &[u8]) -> Option<Option<IpAddr>> {
    match (command, family >> 4) {
        (0x21, 1) => body.first_chunk::<4>().map(|&source| Some(source.into())),
        (0x21, 2) => body.first_chunk::<16>().map(|&source| Some(source.into())),
        (0x20 | 0x21, _) => Some(None),
        _ => None,
    }
}

fn text(line: &[u8]) -> Option<Option<IpAddr>> {
    let mut words = str::from_utf8(line)
        .ok()?
        .strip_suffix("\r\n")?
        .split(' ')
        .skip(1);
    match words.next()? {
        "TCP4" | "TCP6" => words.next()?.parse().ok().map(Some),
        "UNKNOWN" => Some(None),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn both_versions_name_the_client_and_leave_what_follows() {
        let binary = |rest: &[u8]| [BINARY_SIGNATURE, rest].concat();
        for (header, client) in [
            (
                b"PROXY TCP4 192.0.2.1 192.0.2.2 5 443\r\n".to_vec(),
                Some("192.0.2.1"),
            ),
            (
                b"PROXY TCP6 2001:db8::1 2001:db8::2 5 443\r\n".to_vec(),
                Some("2001:db8::1"),
            ),
            (b"PROXY UNKNOWN\r\n".to_vec(), None),
            (
                binary(&[0x21, 0x11, 0, 12, 192, 0, 2, 1, 192, 0, 2, 2, 0, 5, 1, 187]),
                Some("192.0.2.1"),
            ),
            (binary(&[0x20, 0, 0, 0]), None),
        ] {
            let bytes = [&header[..], b"TLS"].concat();
            let mut stream = &bytes[..];
            assert_eq!(
                read_proxy_header(&mut stream).await.unwrap(),
                client.map(|text| text.parse().unwrap())
            );
            assert_eq!(stream, b"TLS");
        }
    }

    #[tokio::test]
    async fn anything_else_is_refused() {
        let endless = [&b"PROXY TCP4 "[..], &[b'1'; 500]].concat();
        for mut bytes in [
            &[0x16; 40][..],
            b"PROXY TCP4 nobody\r\n",
            &endless,
            BINARY_SIGNATURE,
        ] {
            assert!(read_proxy_header(&mut bytes).await.is_err());
        }
    }
}
