//! Arrays from text: JSON's `["a", null]`, PostgreSQL's `{a,NULL}`, and the `['a', None]` of Python and DuckDB.

use std::borrow::Cow;

use super::{TimeReader, parse_with, quote};
use crate::{Array, Type, Value};

/// Recurses no deeper than the type.
pub(super) fn parse(element: &Type, text: &str, times: &TimeReader) -> Result<Array, String> {
    let malformed = || format!("{} is not an ARRAY<{element}>; write one as [1, 2] or {{1,2}}", quote(text));
    let inside = |open, close| text.strip_prefix(open)?.strip_suffix(close);
    let (mut rest, style) = match (inside('[', ']'), inside('{', '}')) {
        (Some(rest), _) => (rest.trim_start(), Style::Brackets),
        (_, Some(rest)) => (rest.trim_start(), Style::Braces),
        _ => return Err(malformed()),
    };
    let mut elements = Vec::new();
    while !rest.is_empty() && elements.len() <= Array::MAX_ELEMENTS {
        let (token, after) = style.split_element(rest).ok_or_else(malformed)?;
        elements.push(match style.is_null(token) {
            true => Value::Null,
            false => parse_with(element, &style.unquote(token).ok_or_else(malformed)?, times)?,
        });
        rest = after.trim_start();
    }
    Ok(Array::new(elements)?)
}

#[derive(Clone, Copy, PartialEq)]
enum Style {
    Brackets,
    Braces,
}

impl Style {
    fn is_null(self, token: &str) -> bool {
        token.eq_ignore_ascii_case("null") || (self == Self::Brackets && token == "None")
    }

    fn is_quote(self, byte: u8) -> bool {
        byte == b'"' || (self == Self::Brackets && byte == b'\'')
    }

    /// The first element as it is written, and what follows its comma.
    fn split_element(self, text: &str) -> Option<(&str, &str)> {
        let (mut depth, mut open_quote) = (0_usize, None);
        let mut bytes = text.bytes().enumerate();
        let mut end = text.len();
        while let Some((at, byte)) = bytes.next() {
            match (open_quote, byte) {
                (Some(_), b'\\') => _ = bytes.next(),
                (Some(quote), _) => open_quote = open_quote.filter(|_| byte != quote),
                (None, _) if self.is_quote(byte) && (at == 0 || depth > 0) => open_quote = Some(byte),
                (None, b'[' | b']') if self == Self::Braces => {}
                (None, b'[' | b'{') => depth += 1,
                (None, b']' | b'}') => depth = depth.checked_sub(1)?,
                (None, b',') if depth == 0 => {
                    end = at;
                    break;
                }
                (None, _) => {}
            }
        }
        (end > 0 && depth == 0 && open_quote.is_none())
            .then(|| (text[..end].trim_end(), text.get(end + 1..).unwrap_or_default()))
    }

    fn unquote(self, token: &str) -> Option<Cow<'_, str>> {
        let Some(quote) = token.bytes().next().filter(|&byte| self.is_quote(byte)) else { return Some(token.into()) };
        let inner = token[1..].strip_suffix(char::from(quote))?;
        if !inner.contains(['\\', char::from(quote)]) {
            return Some(inner.into());
        } else if self == Self::Brackets && quote == b'"' {
            return super::json::text(token);
        }
        let (mut chars, mut text) = (inner.chars(), String::new());
        while let Some(c) = chars.next() {
            text.push(if c == '\\' { chars.next()? } else { Some(c).filter(|&c| c != char::from(quote))? });
        }
        Some(text.into())
    }
}

#[cfg(test)]
mod tests {
    use crate::Type;
    use crate::read::parse;

    #[test]
    fn every_spelling_reads_and_the_text_form_reads_back() {
        let texts = Type::Varchar.array();
        let cases = [
            (&texts, r#"["a", null, "null", "b,\"\u00e9", ""]"#, r#"{a,NULL,"null","b,\"é",""}"#),
            (&texts, r"['it\'s', None, o'clock]", "{it's,NULL,o'clock}"),
            (&texts, r#"{ a b , "\\" ,[}"#, r#"{"a b","\\",[}"#),
            (&texts, r#"[1, {"a":"]"}]"#, r#"{1,"{\"a\":\"]\"}"}"#),
            (&texts, " [ ] ", "{}"),
            (&Type::BigInt.array().array(), r#"[[1, "2"], [], null]"#, "{{1,2},{},NULL}"),
        ];
        for (ty, text, expected) in cases {
            let value = parse(ty, text).unwrap();
            assert_eq!(value.to_string(), expected);
            assert_eq!(parse(ty, expected), Ok(value));
        }
    }

    #[test]
    fn a_broken_array_is_refused() {
        for text in ["", "a", "[a}", "[a,,b]", "[\"a]", "[\"a\" \"b\"]", "{\"a\" \"b\"}", "[[a]", "[a]]", "['a\\']"] {
            assert!(parse(&Type::Varchar.array(), text).unwrap_err().contains("is not an ARRAY<VARCHAR>"), "{text}");
        }
        assert!(parse(&Type::BigInt.array(), "[1, x]").unwrap_err().starts_with("'x' is not"));
    }
}
