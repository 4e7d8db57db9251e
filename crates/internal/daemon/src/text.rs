//! Text files as people save them.

use std::fs::File;
use std::io::{self, BufReader, Cursor, ErrorKind, Read};
use std::path::Path;

use anyhow::{Context, Result};
use bytesize::ByteSize;
use encoding_rs_io::DecodeReaderBytes;
use pdns_dns::zonefile::{self, Reader};

/// Reads a file of at most `limit` bytes and [`decode`]s it.
pub fn read(path: &Path, limit: u64) -> Result<String> {
    read_bytes(path, limit).map(decode)
}

/// Reads a file of at most `limit` bytes.
pub fn read_bytes(path: &Path, limit: u64) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    open(path, limit)
        .and_then(|mut file| file.read_to_end(&mut bytes))
        .with_context(|| format!("cannot read {}", path.display()))?;
    Ok(bytes)
}

/// The access token in a file: its first line that is no comment.
pub fn token(path: &Path) -> Result<String> {
    let text = read(path, 16 << 10)?;
    let mut lines = text.lines().map(str::trim);
    let token = lines.find(|line| !line.is_empty() && !line.starts_with('#'));
    let token = token.with_context(|| format!("{} holds no token", path.display()))?;
    Ok(token.into())
}

/// Opens a file of at most `limit` bytes. One that is known to be larger is refused unread.
pub fn open(path: &Path, limit: u64) -> io::Result<impl Read + use<>> {
    let file = File::open(path)?;
    check_size(file.metadata()?.len(), limit)?;
    Ok(bounded(file, limit))
}

/// Fails if `bytes` exceed `limit`, and says so.
pub fn check_size(bytes: u64, limit: u64) -> io::Result<()> {
    if bytes <= limit {
        return Ok(());
    }
    let problem = format!("it is larger than the limit of {}", ByteSize(limit));
    Err(io::Error::new(ErrorKind::FileTooLarge, problem))
}

/// Fails beyond `limit` bytes, where [`Read::take`] would end in silence.
pub fn bounded<R: Read>(source: R, limit: u64) -> impl Read + use<R> {
    let read = 0;
    Bounded {
        source,
        limit,
        read,
    }
}

struct Bounded<R> {
    source: R,
    limit: u64,
    read: u64,
}

impl<R: Read> Read for Bounded<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.source.read(buffer)?;
        self.read += count as u64;
        check_size(self.read, self.limit).map(|()| count)
    }
}

/// The records of a master file. It, and each that it includes, may have `LIMIT` bytes.
pub fn records<const LIMIT: u64>(path: &Path) -> Result<Reader, zonefile::Error> {
    Reader::open(path, |path| {
        Ok(Box::new(BufReader::new(utf8(open(path, LIMIT)?))))
    })
}

/// A byte order mark says how the bytes are encoded. Without one they are taken as they are.
pub fn utf8<R: Read>(source: R) -> impl Read + use<R> {
    DecodeReaderBytes::new(source)
}

/// Text with `\n` line ends. Bytes that are not UTF-8 spoil only their own line.
pub fn decode(bytes: Vec<u8>) -> String {
    let mut decoded = Vec::with_capacity(bytes.len());
    // Memory cannot fail to be read.
    let _ = utf8(Cursor::new(bytes)).read_to_end(&mut decoded);
    let mut text = String::from_utf8(decoded)
        .unwrap_or_else(|error| String::from_utf8_lossy(error.as_bytes()).into());
    // Joining files leaves marks in the middle.
    if text.contains('\u{feff}') {
        text = text.replace('\u{feff}', "");
    }
    if text.contains('\r') {
        text = text.replace("\r\n", "\n").replace('\r', "\n");
    }
    text
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_stray_byte_spoils_only_its_line() {
        assert_eq!(
            decode(b"# caf\xe9\nb\xc3\xbc".to_vec()),
            "# caf\u{fffd}\nbü"
        );
    }

    #[test]
    fn a_file_over_the_limit_is_refused_by_name() {
        let error = read(Path::new("/dev/zero"), 1024).unwrap_err();
        assert_eq!(
            format!("{error:#}"),
            "cannot read /dev/zero: it is larger than the limit of 1.0 KiB"
        );
    }
}
