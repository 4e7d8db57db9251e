//! The data of LOC records (RFC 1876).

use super::fields::Fields;

/// Size, horizontal and vertical precision where none is written, in centimetres.
const DEFAULT_PRECISIONS: [f64; 3] = [100.0, 1_000_000.0, 1000.0];
/// Altitudes count from 100 km below the spheroid.
const ALTITUDE_BASE: f64 = 10_000_000.0;

pub(super) fn location(fields: &mut Fields<'_>, wire: &mut Vec<u8>) -> Result<(), String> {
    let position = [
        angle(fields, *b"NS")?,
        angle(fields, *b"EW")?,
        (centimetres(fields)? + ALTITUDE_BASE) as u32,
    ];
    wire.push(0);
    for default in DEFAULT_PRECISIONS {
        let written = (!fields.is_empty()).then(|| centimetres(fields));
        let length = (written.unwrap_or(Ok(default))? as u64).min(9_000_000_000);
        let exponent = length.checked_ilog10().unwrap_or(0);
        wire.push(((length / 10u64.pow(exponent)) as u8) << 4 | exponent as u8);
    }
    wire.extend(position.into_iter().flat_map(u32::to_be_bytes));
    Ok(())
}

/// Thousandths of a second of arc, with 2³¹ at the equator or the prime meridian.
fn angle(fields: &mut Fields<'_>, [positive, negative]: [u8; 2]) -> Result<u32, String> {
    let mut angle = 0.0;
    for unit in [3_600_000.0, 60_000.0, 1000.0] {
        if let Some([b'0'..=b'9', ..]) = fields.peek() {
            angle += unit * fields.parse::<f64>("an angle")?;
        }
    }
    let sign = fields.take("a compass direction", |text| {
        match text.to_ascii_uppercase().as_bytes() {
            [letter] if *letter == positive => Some(1.0),
            [letter] if *letter == negative => Some(-1.0),
            _ => None,
        }
    })?;
    Ok((f64::from(1u32 << 31) + sign * angle).round() as u32)
}

fn centimetres(fields: &mut Fields<'_>) -> Result<f64, String> {
    fields.take("a length in metres", |text| {
        Some((text.trim_end_matches(['m', 'M']).parse::<f64>().ok()? * 100.0).round())
    })
}
