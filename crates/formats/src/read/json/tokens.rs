//! Finds the ends of strings and plain numbers with vector instructions. It accepts only what `scan` does.

use std::hint::select_unpredictable;

use fearless_simd::prelude::*;
use fearless_simd::{u8x32, u8x64};

use super::{plain, scan};
use crate::read::cells::{Cell, Form};

/// The string that opens at `at`, and the position after it. `near` are the bytes from there on.
#[inline(always)]
pub(super) fn string<S: Simd>(simd: S, bytes: &[u8], at: usize, near: &[u8; 32]) -> Option<(Cell, usize)> {
    let stops = plain::which_end_text(u8x32::load_array_ref(simd, near)).to_bitmask() & !1;
    let len = stops.trailing_zeros() as usize;
    let (form, close) = if near.get(len) == Some(&b'"') { (Form::Plain, at + len) } else { long(simd, bytes, at)? };
    Some((Cell::new(form, at + 1..close), close + 1))
}

/// Gives the position of the closing quote. Escapes cost no branch, unless they are rare ones.
#[inline(always)]
fn long<S: Simd>(simd: S, bytes: &[u8], open: usize) -> Option<(Form, usize)> {
    const EVEN: u64 = 0x5555_5555_5555_5555;
    let (mut at, mut form, mut is_first_escaped) = (open + 1, Form::Plain, 0);
    while let Some(chunk) = bytes[at..].first_chunk() {
        let chunk = u8x64::load_array_ref(simd, chunk);
        let (quotes, slashes) = (chunk.simd_eq(b'"').to_bitmask(), chunk.simd_eq(b'\\').to_bitmask());
        let mut stops = quotes | chunk.simd_lt(b' ').to_bitmask();
        if slashes | is_first_escaped != 0 {
            // In a run of backslashes every other one escapes, from the first on. Adding a run's first bit to it carries
            // through the run, which marks the runs that start at an odd place.
            let free = slashes & !is_first_escaped;
            let odd_runs = (free.wrapping_add(free & !(free << 1) & !EVEN) ^ free) & free;
            let escaping = free & (EVEN ^ odd_runs);
            let escaped = escaping << 1 | is_first_escaped;
            stops &= !(escaped & quotes);
            let escaped = escaped & (stops ^ stops.wrapping_sub(1));
            let letters = (chunk.simd_eq(b'n') | chunk.simd_eq(b'r') | chunk.simd_eq(b't')).to_bitmask();
            let mut rare = escaped & !(quotes | slashes | letters);
            while rare != 0 {
                scan::escape_len(&bytes[at + rare.trailing_zeros() as usize - 1..])?;
                rare &= rare - 1;
            }
            (form, is_first_escaped) = (if escaped == 0 { form } else { Form::Escaped }, escaping >> 63);
        }
        if stops != 0 {
            let close = at + stops.trailing_zeros() as usize;
            return (bytes[close] == b'"').then_some((form, close));
        }
        at += 64;
    }
    scan::string(bytes, open).ok().map(|end| (Form::Escaped, end - 1))
}

/// As `string`, for a number without an exponent.
#[inline(always)]
pub(super) fn number<S: Simd>(simd: S, at: usize, near: &[u8; 32]) -> Option<(Cell, usize)> {
    let (len, flaws) = number_len(u8x32::load_array_ref(simd, near));
    (flaws == 0).then_some((Cell::new(Form::Json, at..at + len), at + len))
}

/// As `string`, for such a number or a short string without escapes.
#[inline(always)]
pub(super) fn short<S: Simd>(simd: S, at: usize, near: &[u8; 32]) -> Option<(Cell, usize)> {
    let text = u8x32::load_array_ref(simd, near);
    let (quotes, stops) = (text.simd_eq(b'"').to_bitmask(), plain::which_end_text(text).to_bitmask() & !1 | 1 << 32);
    let string = (stops.trailing_zeros() as usize + 1, stops & stops.wrapping_neg() & !quotes);
    let (number, quote) = (number_len(text), quotes as usize & 1);
    let (len, flaws) =
        (select_unpredictable(quote == 1, string.0, number.0), select_unpredictable(quote == 1, string.1, number.1));
    let form = select_unpredictable(quote == 1, Form::Plain, Form::Json);
    (flaws == 0).then(|| (Cell::new(form, at + quote..at + len - quote), at + len))
}

/// With bits that are set unless it is a plain number which ends within these bytes.
#[inline(always)]
fn number_len<S: Simd>(text: u8x32<S>) -> (usize, u64) {
    let (sign, digits) = (text.simd_eq(b'-').to_bitmask() & 1, (text ^ b'0').simd_le(9).to_bitmask());
    let (first, others) = (sign + 1, !(digits | sign));
    let point = text.simd_eq(b'.').to_bitmask() & others & others.wrapping_neg();
    let end = (others ^ point) & (others ^ point).wrapping_neg();
    let lacks_a_digit = others & (first | point << 1);
    let has_leading_zero = text.simd_eq(b'0').to_bitmask() & first & digits >> 1;
    let goes_on = end & ((text | 0x20).simd_eq(b'e').to_bitmask() | 1 << 32);
    (end.trailing_zeros() as usize, lacks_a_digit | has_leading_zero | goes_on)
}

#[cfg(test)]
mod tests {
    use fearless_simd::{Level, dispatch};

    use super::*;

    #[test]
    fn each_ends_where_the_scanner_says() {
        let mut random = fastrand::Rng::with_seed(1);
        let parts = [r"\\", r"\\", r#"\""#, r"\n", r"\/", r"\u00e9", "some plain text", "é", "n", "u"];
        for round in 0..20_000 {
            let mut text = String::from('"');
            for _ in 0..random.usize(..40) {
                let spoils = random.u8(..60) == 0;
                text += if spoils { ["\\", "\n", "\"", r"\u12"][random.usize(..4)] } else { parts[random.usize(..10)] };
            }
            text = format!("{text}\"{}", " ".repeat(32 + round % 64));
            let digits: [u8; 32] = std::array::from_fn(|_| *random.choice(b"0001234567890123456789..,-e}").unwrap());
            let bytes = text.as_bytes();
            for level in [Level::new(), Level::baseline()] {
                let found = dispatch!(level, simd => string(simd, bytes, 0, bytes.first_chunk().unwrap()));
                assert_eq!(found.map(|(_, end)| end), scan::string(bytes, 0).ok(), "{text}");
                assert!(found.is_none_or(|(cell, end)| cell.is(Form::Escaped) || !text[..end].contains('\\')));
                let len = dispatch!(level, simd => number(simd, 0, &digits)).map(|(_, end)| end);
                let either = |near| dispatch!(level, simd => short(simd, 0, near)).map(|(_, end)| end);
                assert_eq!(either(&digits), len);
                assert!(either(bytes.first_chunk().unwrap()).is_none_or(|end| Some(end) == found.map(|it| it.1)));
                let scanned = scan::number(&digits, 0);
                assert!(len.is_none() || len == scanned, "{}", digits.escape_ascii());
                let is_plain =
                    scanned.is_some_and(|end| end < 32 && digits[end] == b',' && !digits[..end].contains(&b'e'));
                assert!(len.is_some() || !is_plain, "{}", digits.escape_ascii());
            }
        }
    }
}
