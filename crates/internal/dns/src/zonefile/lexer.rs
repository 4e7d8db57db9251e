//! Splits a master file into entries, and those into words.

use std::io::{BufRead, Bytes};
use std::iter::Peekable;

/// Four characters for each byte of the largest record, and room to spare.
const MAX_ENTRY_BYTES: usize = 1 << 20;

/// The bytes of one file.
pub type Source = Box<dyn BufRead + Send>;

/// A directive or a record.
pub(super) struct Statement {
    /// Whether it began with a blank, and so has the previous owner.
    pub(super) indented: bool,
    /// At least one. Quotes are removed, escapes are not.
    pub(super) words: Vec<Vec<u8>>,
}

pub(super) struct Lexer {
    bytes: Peekable<Bytes<Source>>,
    line: usize,
    /// Where the latest entry began.
    pub(super) entry_line: usize,
}

impl Lexer {
    pub(super) fn new(source: Source) -> Self {
        Self {
            bytes: std::io::Read::bytes(source).peekable(),
            line: 1,
            entry_line: 1,
        }
    }

    pub(super) fn next_entry(&mut self) -> Result<Option<Statement>, String> {
        while self.bytes.peek().is_some() {
            self.entry_line = self.line;
            let entry = self.logical_line()?;
            if !entry.words.is_empty() {
                return Ok(Some(entry));
            }
        }
        Ok(None)
    }

    fn logical_line(&mut self) -> Result<Statement, String> {
        let mut entry = Statement {
            indented: matches!(self.bytes.peek(), Some(Ok(b' ' | b'\t'))),
            words: Vec::new(),
        };
        let mut word: Option<Vec<u8>> = None;
        let (mut open, mut quoted, mut comment) = (0u32, false, false);
        for _ in 0..MAX_ENTRY_BYTES {
            let byte = self.byte()?;
            match byte {
                None | Some(b'\n') if quoted => return Err("a quotation mark is not closed".into()),
                None if open > 0 => return Err("a parenthesis is not closed".into()),
                None | Some(b'\n') => {
                    entry.words.extend(word.take());
                    comment = false;
                    if open == 0 {
                        return Ok(entry);
                    }
                }
                Some(_) if comment => {}
                Some(b'\\') => word
                    .get_or_insert_default()
                    .extend([b'\\'].into_iter().chain(self.byte()?)),
                Some(b'"') => {
                    quoted = !quoted;
                    word.get_or_insert_default();
                    if !quoted {
                        entry.words.extend(word.take());
                    }
                }
                Some(byte @ (b' ' | b'\t' | b';' | b'(' | b')')) if !quoted => {
                    entry.words.extend(word.take());
                    match byte {
                        b';' => comment = true,
                        b'(' => open += 1,
                        b')' if open > 0 => open -= 1,
                        b')' => return Err("a parenthesis closes that was not opened".into()),
                        _ => {}
                    }
                }
                Some(byte) => word.get_or_insert_default().push(byte),
            }
        }
        Err("the record is longer than 1 MiB; is this a master file?".into())
    }

    /// The next byte, with any line ending as `\n`.
    fn byte(&mut self) -> Result<Option<u8>, String> {
        let byte = self.bytes.next().transpose().map_err(|it| it.to_string())?;
        if byte == Some(b'\r') {
            self.bytes.next_if(|next| matches!(next, Ok(b'\n')));
        }
        if matches!(byte, Some(b'\r' | b'\n')) {
            self.line += 1;
            return Ok(Some(b'\n'));
        }
        Ok(byte)
    }
}
