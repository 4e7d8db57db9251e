//! Text files as people save them.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Cursor, ErrorKind, Read};
use std::path::Path;

use anyhow::{Context, Result, ensure};
use bytesize::ByteSize;
use encoding_rs_io::DecodeReaderBytes;
use pdns_dns::zonefile::{self, Reader};

/// Many times the longest rule in the lists for browsers.
const MAX_LINE_BYTES: usize = 1 << 20;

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

/// Calls `each` with every line of a list, as [`decode`] would give it, and its number. Only one
/// line is in memory at a time. Every error begins with `line N`.
///
/// A web page is refused. It is what a failed download leaves, and some of its lines may pass for names.
pub fn each_line(source: impl Read, mut each: impl FnMut(&str, u32) -> Result<()>) -> Result<()> {
    let mut source = BufReader::with_capacity(64 << 10, utf8(source));
    let (mut bytes, mut after_return, mut has_begun) = (Vec::new(), false, false);
    for number in 1.. {
        bytes.clear();
        let ending = read_line(&mut source, &mut bytes, after_return)
            .with_context(|| format!("line {number}"))?;
        ensure!(
            bytes.len() <= MAX_LINE_BYTES,
            "line {number}: it is longer than the limit of {}",
            ByteSize(MAX_LINE_BYTES as u64)
        );
        if ending.is_none() && bytes.is_empty() {
            break;
        }
        after_return = ending == Some(b'\r');
        let text = String::from_utf8_lossy(&bytes);
        // Joining files leaves marks in the middle.
        let line = match !text.is_ascii() && text.contains('\u{feff}') {
            true => text.replace('\u{feff}', "").into(),
            false => text,
        };
        if !has_begun && let Some(first) = line.trim_start().chars().next() {
            ensure!(
                first != '<',
                "line {number}: this is a web page, not a list; check the address that it came from"
            );
            has_begun = true;
        }
        each(&line, number).with_context(|| format!("line {number}"))?;
    }
    Ok(())
}

/// Returns the byte that ended the line. It gives up once the line is too long.
fn read_line(
    source: &mut impl BufRead,
    line: &mut Vec<u8>,
    after_return: bool,
) -> io::Result<Option<u8>> {
    if after_return && source.fill_buf()?.starts_with(b"\n") {
        source.consume(1);
    }
    while line.len() <= MAX_LINE_BYTES
        && let buffer @ [_, ..] = source.fill_buf()?
    {
        let end = memchr::memchr2(b'\n', b'\r', buffer);
        let (length, ending) = (end.unwrap_or(buffer.len()), end.map(|end| buffer[end]));
        line.extend_from_slice(&buffer[..length]);
        source.consume(length + usize::from(ending.is_some()));
        if ending.is_some() {
            return Ok(ending);
        }
    }
    Ok(None)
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

    fn lines(source: impl Read) -> Result<String> {
        let mut all = String::new();
        each_line(source, |line, number| {
            all += &format!("{number}:{line} ");
            Ok(())
        })?;
        Ok(all)
    }

    #[test]
    fn an_endless_line_and_a_web_page_are_refused_with_their_line() {
        let endless = lines(b"a\r\n\r\n".chain(io::repeat(b'a'))).unwrap_err();
        assert_eq!(
            endless.to_string(),
            "line 3: it is longer than the limit of 1.0 MiB"
        );
        let page = lines(&b"\n <!DOCTYPE html>\na.example"[..]).unwrap_err();
        assert!(page.to_string().starts_with("line 2: this is a web page"));
    }

    #[test]
    fn every_usual_encoding_reads_alike() {
        let utf16 =
            |text: &str, bytes: fn(u16) -> [u8; 2]| text.encode_utf16().flat_map(bytes).collect();
        for bytes in [
            "\u{feff}bücher\r\nb\r\n".into(),
            "bücher\r\u{feff}b\r".into(),
            utf16("\u{feff}bücher\r\nb\n", u16::to_le_bytes),
            utf16("\u{feff}bücher\nb\n", u16::to_be_bytes),
        ] {
            assert_eq!(lines(Cursor::new(&bytes)).unwrap(), "1:bücher 2:b ");
            assert_eq!(decode(bytes), "bücher\nb\n");
        }
    }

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
