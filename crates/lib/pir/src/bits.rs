//! Numbers of a fixed width, up to 56 bits, packed from the least significant bit on.

/// Appends `values`, which must be below 2^`width` and fill a whole number of bytes.
pub(crate) fn pack(values: impl IntoIterator<Item = u64>, width: u32, out: &mut Vec<u8>) {
    let (mut pending, mut count) = (0u64, 0);
    for value in values {
        pending |= value << count;
        count += width;
        while count >= 8 {
            out.push(pending as u8);
            pending >>= 8;
            count -= 8;
        }
    }
}

/// Every whole value in `bytes`, which are eight or more.
pub(crate) fn unpack(bytes: &[u8], width: u32) -> impl ExactSizeIterator<Item = u64> {
    (0..bytes.len() * 8 / width as usize).map(move |index| read(bytes, width, index))
}

/// The value with that index, of eight bytes or more.
#[inline(always)]
pub(crate) fn read(bytes: &[u8], width: u32, index: usize) -> u64 {
    let bit = index * width as usize;
    let start = (bit / 8).min(bytes.len() - 8);
    let word = bytes[start..].first_chunk().expect("eight bytes remain");
    (u64::from_le_bytes(*word) >> (bit - 8 * start)) & ((1 << width) - 1)
}

/// The low `bits` bits of `index` in reverse order.
pub(crate) fn reverse(index: usize, bits: u32) -> usize {
    index.reverse_bits().unbounded_shr(usize::BITS - bits)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_lowest_bits_come_first() {
        let mut bytes = Vec::new();
        pack([0xabc, 0x123], 12, &mut bytes);
        assert_eq!(bytes, [0xbc, 0x3a, 0x12]);
    }

    #[test]
    fn every_width_reads_back() {
        for width in 1..=56 {
            let spread = |i: u64| i.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> (64 - width);
            let mut bytes = Vec::new();
            pack((0..64).map(spread), width, &mut bytes);
            assert!(unpack(&bytes, width).eq((0..64).map(spread)));
        }
    }
}
