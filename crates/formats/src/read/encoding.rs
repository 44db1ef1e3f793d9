//! Bytes to text: as a byte-order mark says, else as the option `encoding` says, else as UTF-8. Nothing is guessed.
//!
//! Bytes that are not valid become U+FFFD, and their record is reported. But a file may hold a U+FFFD of its own, which
//! is no fault, so the replacement waits until the record is known:
//!
//! 1. As the input is read, it becomes *unchecked* UTF-8. UTF-8 passes as it is. Any other encoding is converted, with
//!    one byte that UTF-8 never has in place of each invalid sequence.
//! 2. As whole records enter a block, they are checked. Each invalid sequence is replaced, and its place is noted.

use std::borrow::Cow;

use encoding_rs::{Decoder, DecoderResult, Encoding, UTF_8};

const NEVER_IN_UTF_8: u8 = 0xff;

/// The encoding of an input that starts with `head`, and the length of its byte-order mark.
pub(super) fn choose(head: &[u8], declared: Option<&'static Encoding>) -> (&'static Encoding, usize) {
    Encoding::for_bom(head).unwrap_or((declared.unwrap_or(UTF_8), 0))
}

/// `None` if the bytes can pass as they are.
pub(super) fn decoder(encoding: &'static Encoding) -> Option<Decoder> {
    (encoding != UTF_8).then(|| encoding.new_decoder_without_bom_handling())
}

/// Converts to unchecked UTF-8 until `bytes` or `out` is used up. Gives the numbers of bytes read and written.
pub(super) fn convert(decoder: &mut Decoder, bytes: &[u8], out: &mut [u8], is_last: bool) -> (usize, usize) {
    let (mut read, mut written, room) = (0, 0, out.len() - 1);
    while written < room {
        let (result, more_read, more_written) =
            decoder.decode_to_utf8_without_replacement(&bytes[read..], &mut out[written..room], is_last);
        (read, written) = (read + more_read, written + more_written);
        let DecoderResult::Malformed(..) = result else { break };
        out[written] = NEVER_IN_UTF_8;
        written += 1;
    }
    (read, written)
}

/// Appends one whole message in the form that `Reader::json_lines` takes. What is not valid in it stays so.
pub fn append_as_utf_8(message: &[u8], declared: Option<&'static Encoding>, out: &mut Vec<u8>) {
    let (encoding, mark_bytes) = choose(message, declared);
    let (bytes, start) = (&message[mark_bytes..], out.len());
    let Some(mut decoder) = decoder(encoding) else { return out.extend_from_slice(bytes) };
    let most = decoder.max_utf8_buffer_length(bytes.len()).expect("a message is far smaller than the memory");
    out.resize(start + most + 1, 0);
    let (_, written) = convert(&mut decoder, bytes, &mut out[start..], true);
    out.truncate(start + written);
}

/// Appends unchecked UTF-8 to `text`, and notes where in that each U+FFFD is that stands for invalid bytes.
pub(super) fn append_checked(bytes: &[u8], text: &mut String, replaced: &mut Vec<usize>) {
    if let Ok(valid) = simdutf8::basic::from_utf8(bytes) {
        return text.push_str(valid);
    }
    for chunk in bytes.utf8_chunks() {
        text.push_str(chunk.valid());
        if !chunk.invalid().is_empty() {
            replaced.push(text.len());
            text.push(char::REPLACEMENT_CHARACTER);
        }
    }
}

/// Whether it has more valid characters beyond ASCII than invalid sequences.
pub(super) fn is_mostly_utf_8(bytes: &[u8]) -> bool {
    let valid = bytes.utf8_chunks().flat_map(|chunk| chunk.valid().chars()).filter(|it| !it.is_ascii()).count();
    valid > bytes.utf8_chunks().filter(|chunk| !chunk.invalid().is_empty()).count()
}

/// For a look at unchecked UTF-8. It is borrowed if, and only if, it is valid.
pub(super) fn as_text(bytes: &[u8]) -> Cow<'_, str> {
    simdutf8::basic::from_utf8(bytes).map_or_else(|_| String::from_utf8_lossy(bytes), Cow::Borrowed)
}

/// What to say of invalid bytes in `subject`, such as "the header".
pub(super) fn complaint(subject: &str, encoding: &'static Encoding) -> String {
    format!(
        "{subject} has bytes that are not valid {}, which were read as \u{fffd}; set the option `encoding` to that of the input, unless a byte-order mark names it",
        encoding.name()
    )
}
