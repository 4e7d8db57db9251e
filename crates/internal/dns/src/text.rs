//! Names, types and records as people write them (RFC 1035 §5.1).

use std::fmt::Write;
use std::mem::take;

use data_encoding::HEXLOWER;
use hickory_proto::rr::domain::Label;
use hickory_proto::rr::{Name, RData, Record, RecordType};
use hickory_proto::serialize::binary::BinDecodable;

/// Types that hickory has no word for.
const OTHER_TYPES: &[(&str, u16)] = &[
    ("MD", 3),
    ("MF", 4),
    ("MB", 7),
    ("MG", 8),
    ("MR", 9),
    ("WKS", 11),
    ("MINFO", 14),
    ("RP", 17),
    ("AFSDB", 18),
    ("X25", 19),
    ("ISDN", 20),
    ("RT", 21),
    ("PX", 26),
    ("LOC", 29),
    ("KX", 36),
    ("OPT", 41),
    ("APL", 42),
    ("IPSECKEY", 45),
    ("DHCID", 49),
    ("HIP", 55),
    ("ZONEMD", 63),
    ("DSYNC", 66),
    ("SPF", 99),
    ("EUI48", 108),
    ("EUI64", 109),
    ("TKEY", 249),
    ("IXFR", 251),
    ("URI", 256),
    ("AVC", 258),
    ("RESINFO", 261),
    ("WALLET", 262),
    ("TA", 32768),
    ("DLV", 32769),
];

/// Why a text is no domain name.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum NameError {
    /// The name, or a label of it, is empty.
    #[error("the name has an empty label")]
    EmptyLabel,
    /// A label exceeds 63 bytes, or the name 255.
    #[error("the name or one of its labels is too long")]
    TooLong,
    /// A space or a control character is not escaped, or a character has no IDNA form.
    #[error("the name holds a character that names cannot have")]
    Character,
    /// A backslash is followed by nothing, or by a number that is not three digits up to 255.
    #[error("the name has a broken backslash escape")]
    Escape,
    /// The name has no final dot, and nothing says what it is relative to.
    #[error("the name is relative, but no $ORIGIN comes before it")]
    NoOrigin,
}

/// Reads a name, with or without its final dot. It takes any printable character, `\DDD` and `\.`
/// escapes, and international names, which it turns into Punycode.
pub fn parse_name(text: &str) -> Result<Name, NameError> {
    parse_relative(text.trim().as_bytes(), Some(&Name::root()))
}

pub(crate) fn parse_relative(text: &[u8], origin: Option<&Name>) -> Result<Name, NameError> {
    if text == b"." {
        return Ok(Name::root());
    }
    let (mut name, mut label, mut international) = (Name::root(), Vec::with_capacity(64), false);
    for character in Unescaped(text) {
        match character.ok_or(NameError::Escape)? {
            (b'.', false) => {
                name = append(name, &label, take(&mut international))?;
                label.clear();
            }
            (..=b' ' | 0x7f, false) => return Err(NameError::Character),
            (byte, escaped) => {
                international |= !escaped && !byte.is_ascii();
                label.push(byte);
            }
        }
    }
    if label.is_empty() && !text.is_empty() {
        return Ok(name);
    }
    let name = append(name, &label, international)?;
    (name.append_name(origin.ok_or(NameError::NoOrigin)?)).or(Err(NameError::TooLong))
}

fn append(name: Name, label: &[u8], international: bool) -> Result<Name, NameError> {
    let label = match label {
        [] => Err(NameError::EmptyLabel),
        _ if international => str::from_utf8(label)
            .ok()
            .and_then(|text| Label::from_utf8(text).ok())
            .ok_or(NameError::Character),
        _ => Label::from_raw_bytes(label).or(Err(NameError::TooLong)),
    };
    name.append_label(label?).or(Err(NameError::TooLong))
}

/// Each byte of a text, and whether it was escaped; `None` for a broken escape.
pub(crate) struct Unescaped<'a>(pub(crate) &'a [u8]);

impl Iterator for Unescaped<'_> {
    type Item = Option<(u8, bool)>;

    fn next(&mut self) -> Option<Self::Item> {
        let (item, rest) = match self.0 {
            [] => return None,
            [b'\\', a, b, c, rest @ ..] if [a, b, c].into_iter().all(u8::is_ascii_digit) => {
                let [a, b, c] = [a, b, c].map(|digit| u16::from(digit - b'0'));
                let byte = u8::try_from(100 * a + 10 * b + c).ok();
                (byte.map(|byte| (byte, true)), rest)
            }
            [b'\\'] | [b'\\', b'0'..=b'9', ..] => (None, &[][..]),
            [b'\\', byte, rest @ ..] => (Some((*byte, true)), rest),
            [byte, rest @ ..] => (Some((*byte, false)), rest),
        };
        self.0 = rest;
        Some(item)
    }
}

/// Writes a name, with its final dot, in printable ASCII that [`parse_name`] reads back.
pub fn name_to_text(name: &Name) -> String {
    let mut text = String::with_capacity(name.len());
    for label in name {
        for &byte in label {
            let _ = match byte {
                b'.' | b'\\' | b'"' | b';' | b'(' | b')' | b'@' | b'$' => {
                    write!(text, "\\{}", char::from(byte))
                }
                b'!'..=b'~' => text.write_char(byte.into()),
                _ => write!(text, "\\{byte:03}"),
            };
        }
        text.push('.');
    }
    if text.is_empty() { ".".into() } else { text }
}

/// Reads a type's mnemonic, in any case, or `TYPE` and its number.
pub fn parse_type(text: &str) -> Option<RecordType> {
    let text = text.to_ascii_uppercase();
    let other = OTHER_TYPES.iter().find(|(name, _)| *name == text);
    let number = || text.strip_prefix("TYPE")?.parse().ok();
    let code = other.map(|&(_, code)| code).or_else(number);
    text.parse().ok().or(code.map(RecordType::from))
}

/// Writes a type so that [`parse_type`] reads it back.
pub fn type_to_text(kind: RecordType) -> String {
    let other = OTHER_TYPES.iter().find(|it| it.1 == u16::from(kind));
    match (kind, other) {
        (_, Some((name, _))) => (*name).to_owned(),
        (RecordType::Unknown(code), _) => format!("TYPE{code}"),
        _ => kind.to_string(),
    }
}

/// A master-file line with nothing in it that a terminal would act on.
pub fn record_to_text(record: &Record) -> String {
    let data = match &record.data {
        RData::CNAME(target) => name_to_text(target),
        RData::TXT(text) => {
            let quoted = |string: &[u8]| format!("\"{}\"", string.escape_ascii());
            Vec::from_iter(text.txt_data.iter().map(|it| quoted(it))).join(" ")
        }
        RData::Unknown { code, rdata } => match (code, &rdata.anything) {
            (RecordType::DNAME, data) if let Ok(name) = Name::from_bytes(data) => {
                name_to_text(&name)
            }
            (_, data) => format!("\\# {} {}", data.len(), HEXLOWER.encode(data)),
        },
        data => {
            // Some of hickory's types refuse to print odd data, which `to_string` would panic on.
            let mut text = String::new();
            let _ = write!(text, "{data}");
            text.replace(char::is_control, "\u{fffd}")
        }
    };
    let (name, kind) = (name_to_text(&record.name), record.record_type());
    format!("{name} {} IN {} {data}", record.ttl, type_to_text(kind))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn odd_names_read_and_print_back() {
        for text in [
            ".",
            "a_b.example.",
            "-x-.example.",
            "sp\\032ace.example.",
            "dot\\.ted.example.",
            "*.example.",
            "0/25.example.",
        ] {
            assert_eq!(name_to_text(&parse_name(text).unwrap()), text);
        }
        assert_eq!(
            name_to_text(&parse_name(" Bücher.example ").unwrap()),
            "xn--bcher-kva.example."
        );
    }

    #[test]
    fn each_mistake_has_its_error() {
        for (text, error) in [
            ("", NameError::EmptyLabel),
            ("a..b", NameError::EmptyLabel),
            (&"x".repeat(64), NameError::TooLong),
            (&"x.".repeat(128), NameError::TooLong),
            ("not a name", NameError::Character),
            ("a\\256", NameError::Escape),
            ("a\\", NameError::Escape),
        ] {
            assert_eq!(parse_name(text), Err(error), "{text}");
        }
    }

    #[test]
    fn every_type_prints_and_reads_back() {
        for kind in (1..300).map(RecordType::from) {
            assert_eq!(parse_type(&type_to_text(kind).to_lowercase()), Some(kind));
        }
    }
}
