//! The text of a file that people write and that is read whole, such as rules or settings.

use std::borrow::Cow;

use encoding_rs::{DecoderResult, Encoding, UTF_8};

/// Where a document stops being text.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("this is not {encoding} text")]
pub struct NotText {
    pub line: usize,
    encoding: &'static str,
}

impl NotText {
    pub const HELP: &str = "save it with the encoding UTF-8, or UTF-16 with a byte-order mark";

    /// One sentence with the line and the fix.
    pub fn in_full(&self) -> String {
        format!("line {} is not {} text; {}", self.line, self.encoding, Self::HELP)
    }
}

/// Decodes as a byte-order mark says, and else as UTF-8. The mark is left out.
pub fn document(bytes: &[u8]) -> Result<Cow<'_, str>, NotText> {
    let (text, encoding, has_errors) = UTF_8.decode(bytes);
    if has_nul_at_start(text.as_bytes()) {
        Err(NotText { line: 1, encoding: encoding.name() })
    } else if has_errors {
        Err(NotText { line: first_invalid_line(bytes, encoding, text.len()), encoding: encoding.name() })
    } else {
        Ok(text)
    }
}

/// Whether just one of the first two bytes is NUL. No text starts so in UTF-8, but most does in UTF-16 without a mark.
///
/// Such bytes are valid UTF-8, so they have to be refused, or they would be misread in silence.
pub fn has_nul_at_start(bytes: &[u8]) -> bool {
    matches!(bytes, [1..=0xff, 0, ..] | [0, 1..=0xff, ..])
}

/// The document may hold a U+FFFD of its own, so the first of those does not tell.
fn first_invalid_line(bytes: &[u8], encoding: &'static Encoding, text_bytes: usize) -> usize {
    const LONGEST_CHARACTER: usize = 4;
    let mut valid = String::with_capacity(text_bytes + LONGEST_CHARACTER);
    let (result, _) = encoding.new_decoder().decode_to_string_without_replacement(bytes, &mut valid, true);
    debug_assert!(matches!(result, DecoderResult::Malformed(..)));
    1 + valid.matches('\n').count()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn wide(text: &str, to_bytes: fn(u16) -> [u8; 2]) -> Vec<u8> {
        text.encode_utf16().flat_map(to_bytes).collect()
    }

    #[test]
    fn only_a_mark_makes_it_other_than_utf_8() {
        assert_eq!(document("\u{feff}é \u{fffd}".as_bytes()).unwrap(), "é \u{fffd}");
        for to_bytes in [u16::to_le_bytes, u16::to_be_bytes] {
            assert_eq!(document(&wide("\u{feff}a é", to_bytes)).unwrap(), "a é");
            assert_eq!(document(&wide("a\nb", to_bytes)), Err(NotText { line: 1, encoding: "UTF-8" }));
        }
    }

    #[test]
    fn the_line_is_that_of_the_first_invalid_byte() {
        assert_eq!(document(b"\xef\xbf\xbd\n\ncaf\xe9\n\xe9"), Err(NotText { line: 3, encoding: "UTF-8" }));
        let cut = [wide("\u{feff}a\nb", u16::to_le_bytes), vec![b'c']].concat();
        assert_eq!(document(&cut), Err(NotText { line: 2, encoding: "UTF-16LE" }));
    }
}
