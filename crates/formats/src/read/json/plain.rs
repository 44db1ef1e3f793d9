//! What ends the plain text of a JSON string: a quote, a backslash or a control character.
//!
//! The rule is stated once, as two comparisons, and is applied to one byte, to a word of eight and to a vector.

use fearless_simd::prelude::*;
use fearless_simd::{mask8x32, u8x32};

/// Flipping this bit puts the quote just above the control characters, so that one comparison finds them all.
const FLIP: u8 = 2;
const LAST_FLIPPED: u8 = b'"' ^ FLIP;
const ESCAPE: u8 = b'\\';

#[inline(always)]
fn ends_text(byte: u8) -> bool {
    byte ^ FLIP <= LAST_FLIPPED || byte == ESCAPE
}

#[inline(always)]
pub(super) fn which_end_text<S: Simd>(bytes: u8x32<S>) -> mask8x32<S> {
    (bytes ^ FLIP).simd_le(LAST_FLIPPED) | bytes.simd_eq(ESCAPE)
}

/// The position of the next byte that ends plain text, or else the end.
#[inline(always)]
pub(super) fn end_of_plain_text(bytes: &[u8], mut at: usize) -> usize {
    let each = |byte: u8| 0x0101_0101_0101_0101 * u64::from(byte);
    while let Some(chunk) = bytes[at..].first_chunk() {
        let word = u64::from_le_bytes(*chunk);
        let low = (word ^ each(FLIP)).wrapping_sub(each(LAST_FLIPPED + 1));
        let escape = (word ^ each(ESCAPE)).wrapping_sub(each(1));
        let found = (low | escape) & !word & each(0x80);
        if found != 0 {
            return at + found.trailing_zeros() as usize / 8;
        }
        at += 8;
    }
    at + bytes[at..].iter().take_while(|&&byte| !ends_text(byte)).count()
}

#[cfg(test)]
mod tests {
    use fearless_simd::{Level, dispatch};

    use super::*;

    #[test]
    fn every_width_stops_at_the_same_bytes() {
        for byte in 0..=u8::MAX {
            let (mut bytes, stops) = ([b'a'; 32], byte < b' ' || byte == b'"' || byte == b'\\');
            bytes[5] = byte;
            let mask = dispatch!(Level::new(), simd => which_end_text(u8x32::load_array(simd, bytes)).to_bitmask());
            let ends =
                [end_of_plain_text(&bytes, 0), end_of_plain_text(&bytes[..7], 0), mask.trailing_zeros() as usize];
            assert_eq!(ends.map(|end| end == 5), [stops; 3], "{byte}");
        }
    }
}
