//! Reads a list or a hosts file line by line.

use std::io::{self, BufRead, BufReader, Read};
use std::path::Path;

use anyhow::{Context, Result, anyhow, ensure};
use bytesize::ByteSize;
use pdns_daemon::text;

/// Several times the largest block lists that people download.
pub(crate) const MAX_FILE_BYTES: u64 = 256 << 20;
/// Many times the longest rule in the lists for browsers.
const MAX_LINE_BYTES: usize = 1 << 20;

/// Lets `read` read a block list or a hosts file, and puts the file's name before an error's line.
pub fn in_file<T>(path: &Path, read: impl FnOnce(&mut dyn Read) -> Result<T>) -> Result<T> {
    let shown = path.display();
    let file = text::open(path, MAX_FILE_BYTES).with_context(|| format!("cannot read {shown}"));
    read(&mut file?).map_err(|error| anyhow!("{shown}, {error:#}"))
}

/// Calls `each` with every line of a list, as [`text::decode`] would give it, and its number. Only one
/// line is in memory at a time. Every error begins with `line N`.
///
/// A web page is refused. It is what a failed download leaves, and some of its lines may pass for names.
pub fn each_line(source: impl Read, mut each: impl FnMut(&str, u32) -> Result<()>) -> Result<()> {
    let mut source = BufReader::with_capacity(64 << 10, text::utf8(source));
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

/// The words before any comment. A spreadsheet's separators and quotes do as well as blanks.
pub fn words(line: &str) -> impl Iterator<Item = &str> {
    let content = line.split('#').next().unwrap_or_default();
    let is_separator = |it: char| it.is_whitespace() || it == ',' || it == ';';
    let words = content.split(is_separator).map(|it| it.trim_matches('"'));
    words.filter(|word| !word.is_empty())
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
        let utf16 = |text: &str, bytes: fn(u16) -> [u8; 2]| -> Vec<u8> {
            text.encode_utf16().flat_map(bytes).collect()
        };
        for bytes in [
            "\u{feff}bücher\r\nb\r\n".into(),
            "bücher\r\u{feff}b\r".into(),
            utf16("\u{feff}bücher\r\nb\n", u16::to_le_bytes),
            utf16("\u{feff}bücher\nb\n", u16::to_be_bytes),
        ] {
            assert_eq!(lines(&bytes[..]).unwrap(), "1:bücher 2:b ");
            assert_eq!(text::decode(bytes), "bücher\nb\n");
        }
    }
}
