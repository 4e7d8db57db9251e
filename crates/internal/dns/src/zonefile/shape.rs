//! Whether a record's data could have come from a master file.

use hickory_proto::rr::{RData, RecordType};
use hickory_proto::serialize::binary::{BinDecoder, Restrict};

use super::data::{Field, layout};

/// Whether uncompressed `data` has the fields of `kind`, and nothing else. Any data suits a type
/// that is not known.
pub fn is_well_formed(kind: RecordType, data: &[u8]) -> bool {
    let (Some(fields), mut rest) = (layout(kind), data) else {
        return true;
    };
    let mut fields = fields.iter();
    fields.all(|&field| skip(field, kind, &mut rest).is_some()) && rest.is_empty() && {
        // Their fields have rules of their own.
        let is_intricate = matches!(kind, RecordType::SVCB | RecordType::HTTPS | RecordType::CAA);
        let length = Restrict::new(data.len() as u16);
        !is_intricate || RData::read(&mut BinDecoder::new(data), kind, length).is_ok()
    }
}

fn skip(field: Field, kind: RecordType, rest: &mut &[u8]) -> Option<()> {
    use Field::*;
    let length = match field {
        U8 | Algorithm => 1,
        U16 | Type => 2,
        U32 | Seconds | Date | V4 => 4,
        V6 | Location => 16,
        Eui if u16::from(kind) == 108 => 6,
        Eui => 8,
        Text | Salt | Hash => 1 + usize::from(*rest.first()?),
        Domain => {
            let mut at = 0;
            while let label @ 1..64 = *rest.get(at)? {
                at += 1 + usize::from(label);
            }
            (rest[at] == 0 && at < 255).then_some(at + 1)?
        }
        Texts => {
            skip(Text, kind, rest)?;
            while !rest.is_empty() {
                skip(Text, kind, rest)?;
            }
            0
        }
        Hex | Base64 => rest.len().max(1),
        Tail | Bitmap | Parameters => rest.len(),
    };
    rest.split_off(..length).map(drop)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn data_with_a_field_missing_or_to_spare_is_not_well_formed() {
        for (kind, data) in [
            (RecordType::A, &b"\xc0\0\x02\x01"[..]),
            (RecordType::MX, b"\0\x0a\x01a\0"),
            (RecordType::TXT, b"\x01a\x02bc"),
            (RecordType::HTTPS, b"\0\x01\0\0\x03\0\x02\x01\xbb"),
        ] {
            assert!(is_well_formed(kind, data), "{kind}");
            assert!(!is_well_formed(kind, &data[..data.len() - 1]), "{kind}");
            assert!(!is_well_formed(kind, &[data, b"\x07"].concat()), "{kind}");
        }
        assert!(!is_well_formed(RecordType::NS, b"\xc0\x0c"));
        assert!(is_well_formed(RecordType::Unknown(65_280), b""));
    }
}
