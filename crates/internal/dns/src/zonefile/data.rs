//! A record's data, from words to wire form.

use std::iter::from_fn;
use std::net::{Ipv4Addr, Ipv6Addr};
use std::time::UNIX_EPOCH;

use data_encoding::{BASE32HEX_NOPAD, HEXLOWER_PERMISSIVE};
use hickory_proto::rr::{RData, RecordType};

use super::fields::{Fields, base64, counted, unescape};
use crate::canonical::type_bitmap;
use crate::message::record_data;
use crate::text::type_to_text;

#[derive(Clone, Copy)]
pub(super) enum Field {
    U8,
    U16,
    U32,
    Seconds,
    Date,
    Algorithm,
    V4,
    V6,
    Domain,
    Type,
    /// One string, behind its length.
    Text,
    /// One string, to the record's end.
    Tail,
    Salt,
    Hash,
    Eui,
    // Each of the rest takes all the words that remain.
    Texts,
    Hex,
    Base64,
    Bitmap,
    Parameters,
    Location,
}

pub(super) fn layout(kind: RecordType) -> Option<&'static [Field]> {
    use Field::*;
    Some(match u16::from(kind) {
        1 => &[V4],
        2..=5 | 7..=9 | 12 | 39 => &[Domain], // NS, CNAME, PTR, DNAME and the mailbox types
        6 => &[Domain, Domain, U32, Seconds, Seconds, Seconds, Seconds],
        13 => &[Text, Text],                             // HINFO
        14 | 17 => &[Domain, Domain],                    // MINFO, RP
        15 | 18 | 21 | 36 => &[U16, Domain],             // MX, AFSDB, RT, KX
        16 | 19 | 20 | 99 | 258 | 261 | 262 => &[Texts], // TXT and its likes
        25 | 48 | 60 => &[U16, U8, Algorithm, Base64],   // KEY, DNSKEY, CDNSKEY
        26 => &[U16, Domain, Domain],                    // PX
        28 => &[V6],
        29 => &[Location],
        33 => &[U16, U16, U16, Domain],                        // SRV
        35 => &[U16, U16, Text, Text, Text, Domain],           // NAPTR
        37 => &[U16, U16, Algorithm, Base64],                  // CERT
        43 | 59 | 32768 | 32769 => &[U16, Algorithm, U8, Hex], // DS and its likes
        44 => &[U8, U8, Hex],                                  // SSHFP
        46 => &[
            Type, Algorithm, U8, Seconds, Date, Date, U16, Domain, Base64,
        ],
        47 => &[Domain, Bitmap],                  // NSEC
        49 | 61 => &[Base64],                     // DHCID, OPENPGPKEY
        50 => &[U8, U8, U16, Salt, Hash, Bitmap], // NSEC3
        51 => &[U8, U8, U16, Salt],               // NSEC3PARAM
        52 | 53 => &[U8, U8, U8, Hex],            // TLSA, SMIMEA
        62 => &[U32, U16, Bitmap],                // CSYNC
        63 => &[U32, U8, U8, Hex],                // ZONEMD
        64 | 65 => &[U16, Domain, Parameters],    // SVCB, HTTPS
        108 | 109 => &[Eui],
        256 => &[U16, U16, Tail], // URI
        257 => &[U8, Text, Tail], // CAA
        _ => return None,
    })
}

const ALGORITHMS: [(&str, u8); 7] = [
    ("RSASHA1", 5),
    ("RSASHA256", 8),
    ("RSASHA512", 10),
    ("ECDSAP256SHA256", 13),
    ("ECDSAP384SHA384", 14),
    ("ED25519", 15),
    ("ED448", 16),
];

impl Fields<'_> {
    /// Reads all that remains as the data of a record.
    pub(super) fn data(mut self, kind: RecordType) -> Result<RData, String> {
        let mut wire = Vec::new();
        if self.peek() == Some(b"\\#") {
            self.word("\\#")?;
            let length: usize = self.parse("a length")?;
            if !self.is_empty() {
                self.field(Field::Hex, &mut wire)?;
            }
            if wire.len() != length {
                return Err(format!("the data has {} bytes, not {length}", wire.len()));
            }
        } else {
            let Some(layout) = layout(kind) else {
                let kind = type_to_text(kind);
                return Err(format!(
                    "write the data of {kind} as \\# LENGTH HEX (RFC 3597)"
                ));
            };
            for &field in layout {
                self.field(field, &mut wire)?;
            }
        }
        self.end()?;
        if wire.len() > usize::from(u16::MAX) {
            return Err("the data is longer than 65535 bytes".into());
        }
        Ok(record_data(kind, &wire))
    }

    fn field(&mut self, field: Field, wire: &mut Vec<u8>) -> Result<(), String> {
        match field {
            Field::U8 => wire.push(self.parse("a number up to 255")?),
            Field::U16 => wire.extend(self.parse::<u16>("a number up to 65535")?.to_be_bytes()),
            Field::U32 => wire.extend(self.parse::<u32>("a 32-bit number")?.to_be_bytes()),
            Field::Seconds => wire.extend(self.seconds()?.to_be_bytes()),
            Field::Date => wire.extend(self.take("a date as YYYYMMDDHHMMSS", date)?.to_be_bytes()),
            Field::Algorithm => wire.push(self.take("an algorithm", algorithm)?),
            Field::V4 => wire.extend(self.parse::<Ipv4Addr>("an IPv4 address")?.octets()),
            Field::V6 => wire.extend(self.parse::<Ipv6Addr>("an IPv6 address")?.octets()),
            Field::Domain => {
                for label in &self.name()? {
                    counted(label, wire)?;
                }
                wire.push(0);
            }
            Field::Type => wire.extend(u16::from(self.kind()?).to_be_bytes()),
            Field::Text => counted(&unescape(self.word("a text")?)?, wire)?,
            Field::Tail => wire.extend(unescape(self.word("a text")?)?),
            Field::Salt => counted(&self.take("a salt in hexadecimal, or -", salt)?, wire)?,
            Field::Hash => counted(&self.take("a hash in base32", base32)?, wire)?,
            Field::Eui => wire.extend(self.take("an EUI", |text| hex(text.replace('-', "")))?),
            Field::Texts => loop {
                // Long keys are often pasted in one piece; readers join the strings again.
                let text = unescape(self.word("a text")?)?;
                text.chunks(255)
                    .chain(text.is_empty().then_some(&[][..]))
                    .try_for_each(|piece| counted(piece, wire))?;
                if self.is_empty() {
                    break;
                }
            },
            Field::Hex => wire.extend(hex(self.rest()?).ok_or("the data is not hexadecimal")?),
            Field::Base64 => wire.extend(base64(&self.rest()?).ok_or("the data is not base64")?),
            Field::Bitmap => {
                let kinds = from_fn(|| (!self.is_empty()).then(|| self.kind().map(u16::from)));
                wire.extend(type_bitmap(kinds.collect::<Result<Vec<_>, _>>()?));
            }
            Field::Parameters => super::service::parameters(self, wire)?,
            Field::Location => super::location::location(self, wire)?,
        }
        Ok(())
    }
}

fn algorithm(text: &str) -> Option<u8> {
    let named = ALGORITHMS.iter().find(|it| it.0.eq_ignore_ascii_case(text));
    text.parse().ok().or(named.map(|&(_, number)| number))
}

fn hex(text: impl AsRef<[u8]>) -> Option<Vec<u8>> {
    HEXLOWER_PERMISSIVE.decode(text.as_ref()).ok()
}

fn salt(text: &str) -> Option<Vec<u8>> {
    hex(text.trim_start_matches('-'))
}

fn base32(text: &str) -> Option<Vec<u8>> {
    let text = text.to_ascii_uppercase();
    BASE32HEX_NOPAD.decode(text.as_bytes()).ok()
}

/// RFC 4034 §3.2: fourteen digits are a date, fewer are seconds.
fn date(text: &str) -> Option<u32> {
    if text.len() != 14 || !text.is_ascii() {
        return text.parse().ok();
    }
    let [year, month, day, hour, minute, second] =
        [0..4, 4..6, 6..8, 8..10, 10..12, 12..14].map(|digits| &text[digits]);
    let time = humantime::parse_rfc3339(&format!("{year}-{month}-{day}T{hour}:{minute}:{second}Z"))
        .ok()?;
    Some(time.duration_since(UNIX_EPOCH).ok()?.as_secs() as u32)
}
