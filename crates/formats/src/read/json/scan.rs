//! JSON's grammar: checks values and finds their ends, without building anything.
//!
//! Beyond the standard it takes a comma before a closing bracket, and Python's `NaN` and `Infinity`.

use std::borrow::Cow;
use std::ops::Range;

use epzilla_model::read::quote;
use memchr::memchr;

use super::plain::end_of_plain_text;
use crate::read::MAX_NESTING;

/// What is wrong, and where.
pub(in crate::read) enum Flaw {
    Expected(&'static str, usize),
    TooDeep,
}

impl Flaw {
    /// Whether it may only be that `text` is cut short, perhaps inside a word or an escape.
    pub fn is_near_end_of(&self, text: &str) -> bool {
        matches!(*self, Self::Expected(_, at) if at + "-Infinity".len() >= text.trim_end().len())
    }

    /// `text` ends with the record.
    pub fn describe(&self, text: &str) -> String {
        match *self {
            Self::TooDeep => format!("the JSON is nested deeper than the limit of {MAX_NESTING} levels"),
            Self::Expected(what, at) => match text.get(at..).unwrap_or_default().trim_end() {
                "" => format!("invalid JSON: the record is cut short where {what} should follow"),
                rest => format!("invalid JSON: expected {what} at {}", quote(rest)),
            },
        }
    }
}

/// The position after what was scanned.
pub(in crate::read) type Scanned = Result<usize, Flaw>;

/// A member of an object or array.
pub(in crate::read) enum Member {
    /// With its quotes.
    Key(Range<usize>),
    Index(usize),
}

#[inline]
pub(in crate::read) fn blanks(bytes: &[u8], mut at: usize) -> usize {
    while matches!(bytes.get(at), Some(b' ' | b'\t' | b'\n' | b'\r')) {
        at += 1;
    }
    at
}

/// The position after the `wanted` byte, if that is the next but for blanks.
#[inline(always)]
pub(super) fn past(bytes: &[u8], at: usize, wanted: u8) -> Option<usize> {
    let at = if bytes.get(at) == Some(&wanted) { at } else { blanks(bytes, at) };
    (bytes.get(at) == Some(&wanted)).then_some(at + 1)
}

/// `depth` counts the brackets around the value.
pub(in crate::read) fn value(bytes: &[u8], at: usize, depth: usize) -> Scanned {
    match bytes.get(at) {
        Some(b'"') => string(bytes, at),
        Some(b'{' | b'[') => members(bytes, at, depth, |_, at| value(bytes, at, depth + 1)),
        _ => number(bytes, at).or_else(|| word(bytes, at)).ok_or(Flaw::Expected("a value", at)),
    }
}

/// Scans the object or array at `at`. `each` scans the value of a member.
#[inline]
pub(in crate::read) fn members(
    bytes: &[u8],
    at: usize,
    depth: usize,
    mut each: impl FnMut(Member, usize) -> Scanned,
) -> Scanned {
    if depth >= MAX_NESTING {
        return Err(Flaw::TooDeep);
    }
    let (closer, after_member) = if bytes[at] == b'{' { (b'}', "',' or '}'") } else { (b']', "',' or ']'") };
    let (mut at, mut index) = (blanks(bytes, at + 1), 0);
    while bytes.get(at) != Some(&closer) {
        let mut member = Member::Index(index);
        if closer == b'}' {
            if bytes.get(at) != Some(&b'"') {
                return Err(Flaw::Expected("a key in double quotes", at));
            }
            let end = string(bytes, at)?;
            (member, at) = (Member::Key(at..end), blanks(bytes, end));
            if bytes.get(at) != Some(&b':') {
                return Err(Flaw::Expected("':'", at));
            }
            at = blanks(bytes, at + 1);
        }
        at = blanks(bytes, each(member, at)?);
        match bytes.get(at) {
            Some(b',') => (at, index) = (blanks(bytes, at + 1), index + 1),
            Some(&byte) if byte == closer => {}
            _ => return Err(Flaw::Expected(after_member, at)),
        }
    }
    Ok(at + 1)
}

#[inline(always)]
pub(in crate::read) fn string(bytes: &[u8], mut at: usize) -> Scanned {
    at += 1;
    loop {
        at = end_of_plain_text(bytes, at);
        at += match &bytes[at..] {
            [b'"', ..] => return Ok(at + 1),
            escape @ [b'\\', ..] => escape_len(escape).ok_or(Flaw::Expected(r"an escape such as \\ or \n", at))?,
            _ => return Err(Flaw::Expected("a closing quote", at)),
        };
    }
}

/// Of the escape at the start of `bytes`, if it is one.
#[inline(always)]
pub(super) fn escape_len(bytes: &[u8]) -> Option<usize> {
    match bytes {
        [_, b'"' | b'\\' | b'/' | b'b' | b'f' | b'n' | b'r' | b't', ..] => Some(2),
        [_, b'u', rest @ ..] if rest.get(..4)?.iter().all(u8::is_ascii_hexdigit) => Some(6),
        _ => None,
    }
}

#[inline(always)]
pub(in crate::read) fn number(bytes: &[u8], mut at: usize) -> Option<usize> {
    let digits = |at: usize| {
        Some(at + bytes[at..].iter().take_while(|byte| byte.is_ascii_digit()).count()).filter(|&end| end > at)
    };
    at += usize::from(bytes.get(at) == Some(&b'-'));
    at = if bytes.get(at) == Some(&b'0') { at + 1 } else { digits(at)? };
    if bytes.get(at) == Some(&b'.') {
        at = digits(at + 1)?;
    }
    if matches!(bytes.get(at), Some(b'e' | b'E')) {
        at = digits(at + 1 + usize::from(matches!(bytes.get(at + 1), Some(b'+' | b'-'))))?;
    }
    Some(at)
}

fn word(bytes: &[u8], at: usize) -> Option<usize> {
    let words = ["null", "true", "false", "NaN", "Infinity", "-Infinity"];
    words.iter().find(|word| bytes[at..].starts_with(word.as_bytes())).map(|word| at + word.len())
}

/// The content of a string that has been scanned. Half a surrogate pair is U+FFFD.
pub(in crate::read) fn unquote(string: &str) -> Cow<'_, str> {
    let content = &string[1..string.len() - 1];
    if memchr(b'\\', content.as_bytes()).is_none() {
        return content.into();
    }
    let mut text = String::with_capacity(content.len());
    unescape_onto(content, &mut text);
    text.into()
}

/// As `unquote`, for what stands between the quotes.
pub(super) fn unescape_onto(mut rest: &str, text: &mut String) {
    loop {
        let (plain, escaped) = rest.split_at(end_of_plain_text(rest.as_bytes(), 0));
        text.push_str(plain);
        if escaped.is_empty() {
            return;
        }
        let (meant, len) = unescape(escaped);
        text.push(meant);
        rest = &escaped[len..];
    }
}

/// The character that the escape at the start of `text` stands for, and the escape's length.
fn unescape(text: &str) -> (char, usize) {
    const UNIT_BYTES: usize = r"\u0000".len();
    let meant = match text.as_bytes()[1] {
        b'b' => '\u{8}',
        b'f' => '\u{c}',
        b'n' => '\n',
        b'r' => '\r',
        b't' => '\t',
        b'u' => {
            let unit = |at| u16::from_str_radix(text.get(at..at + UNIT_BYTES)?.strip_prefix(r"\u")?, 16).ok();
            let meant = char::decode_utf16([0, UNIT_BYTES].into_iter().map_while(unit)).next();
            let meant = meant.and_then(Result::ok).unwrap_or(char::REPLACEMENT_CHARACTER);
            return (meant, meant.len_utf16() * UNIT_BYTES);
        }
        itself => itself.into(),
    };
    (meant, 2)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn escapes_mean_what_they_do_to_serde() {
        let parts = [r#"\""#, r"\\", r"\/", r"\b\f", r"\n\r\t", r"\u00e9", r"\u0000", r"\ud83d", r"\uDE00", "é", "u00"];
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..2000 {
            let content: String = (0..random.usize(..5)).map(|_| parts[random.usize(..parts.len())]).collect();
            let string = format!("\"{content}\"");
            assert_eq!(Some(unquote(&string)), epzilla_model::read::json::text(&string), "{string}");
        }
    }
}
