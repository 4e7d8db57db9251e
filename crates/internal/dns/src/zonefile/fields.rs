//! The words of one entry, taken one at a time.

use std::str::FromStr;

use data_encoding::BASE64_NOPAD;
use hickory_proto::rr::{Name, RecordType};

use crate::text::{Unescaped, parse_relative, parse_type};

/// A cursor over an entry's words. An error says what was expected and what stands there.
pub(super) struct Fields<'a> {
    words: &'a [Vec<u8>],
    origin: Option<&'a Name>,
}

impl<'a> Fields<'a> {
    pub(super) fn new(words: &'a [Vec<u8>], origin: Option<&'a Name>) -> Self {
        Self { words, origin }
    }

    pub(super) fn is_empty(&self) -> bool {
        self.words.is_empty()
    }

    pub(super) fn peek(&self) -> Option<&'a [u8]> {
        self.words.first().map(Vec::as_slice)
    }

    pub(super) fn end(&self) -> Result<(), String> {
        self.peek().map_or(Ok(()), |word| {
            Err(format!("{} is one word too many", shown(word)))
        })
    }

    pub(super) fn word(&mut self, what: &str) -> Result<&'a [u8], String> {
        let word = self.words.split_off_first();
        Ok(word.ok_or_else(|| format!("{what} is missing"))?)
    }

    pub(super) fn take<T>(
        &mut self,
        what: &str,
        read: impl FnOnce(&'a str) -> Option<T>,
    ) -> Result<T, String> {
        let word = self.word(what)?;
        let value = str::from_utf8(word).ok().and_then(read);
        value.ok_or_else(|| format!("{} is not {what}", shown(word)))
    }

    pub(super) fn parse<T: FromStr>(&mut self, what: &str) -> Result<T, String> {
        self.take(what, |text| text.parse().ok())
    }

    pub(super) fn name(&mut self) -> Result<Name, String> {
        match (self.word("a name")?, self.origin) {
            (b"@", Some(origin)) => Ok(origin.clone()),
            (b"@", None) => Err("@ stands for the origin, but no $ORIGIN comes before it".into()),
            (word, origin) => {
                parse_relative(word, origin).map_err(|it| format!("{}: {it}", shown(word)))
            }
        }
    }

    pub(super) fn seconds(&mut self) -> Result<u32, String> {
        self.take("a time such as 300 or 1h30m", seconds)
    }

    pub(super) fn kind(&mut self) -> Result<RecordType, String> {
        self.take("a record type of class IN", parse_type)
    }

    pub(super) fn rest(&mut self) -> Result<Vec<u8>, String> {
        let first = self.word("the data")?;
        Ok([first, &std::mem::take(&mut self.words).concat()].concat())
    }
}

/// A word for a message: quoted, escaped and short.
pub(super) fn shown(word: &[u8]) -> String {
    format!("{:?}", String::from_utf8_lossy(&word[..word.len().min(80)]))
}

pub(super) fn counted(bytes: &[u8], wire: &mut Vec<u8>) -> Result<(), String> {
    let length = u8::try_from(bytes.len());
    wire.push(length.map_err(|_| "a text is longer than 255 bytes")?);
    wire.extend(bytes);
    Ok(())
}

pub(super) fn unescape(word: &[u8]) -> Result<Vec<u8>, String> {
    let bytes: Option<_> = Unescaped(word).map(|it| it.map(|(byte, _)| byte)).collect();
    bytes.ok_or_else(|| format!("{} has a broken backslash escape", shown(word)))
}

pub(super) fn base64(text: &[u8]) -> Option<Vec<u8>> {
    let text = str::from_utf8(text).ok()?.trim_end_matches('=');
    BASE64_NOPAD.decode(text.as_bytes()).ok()
}

fn seconds(text: &str) -> Option<u32> {
    text.split_inclusive(|character: char| character.is_ascii_alphabetic())
        .try_fold(0u32, |total, part| {
            let number = part.trim_end_matches(|character: char| character.is_ascii_alphabetic());
            let unit = match part[number.len()..].to_ascii_lowercase().as_str() {
                "" | "s" => 1,
                "m" => 60,
                "h" => 3600,
                "d" => 86_400,
                "w" => 604_800,
                _ => return None,
            };
            total.checked_add(number.parse::<u32>().ok()?.checked_mul(unit)?)
        })
}
