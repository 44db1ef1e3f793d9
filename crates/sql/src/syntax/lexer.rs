//! Cuts text into tokens, one at a time. A token borrows its text, and a copy of the lexer looks ahead.

use epzilla_model::Text;

use crate::diagnostic::{Diagnostic, Span};

#[derive(Clone, Copy, Debug)]
pub struct Token<'a> {
    pub kind: TokenKind,
    /// As written, with any quotes: a quoted word never looks like a keyword.
    pub text: &'a str,
    pub span: Span,
    outline: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TokenKind {
    Word,
    QuotedName,
    String,
    Number,
    Symbol,
    Flawed(Flaw),
    End,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Flaw {
    OpenQuote,
    OpenComment,
    EmptyName,
    CurlyQuote,
    ForeignComment,
    GluedNumber,
    Stray,
}

/// The length and the first character in lower case, which tell most words apart.
#[inline(always)]
const fn outline(text: &str) -> u32 {
    match text.as_bytes() {
        [first, ..] => (text.len() as u32) << 8 | (*first | 0x20) as u32,
        [] => 0,
    }
}

/// Of some keywords: for each first letter, one bit for each length.
pub struct Outlines([u32; 32]);

impl Outlines {
    pub const NONE: Self = Self([0; 32]);

    pub const fn with(mut self, mut words: &[&str]) -> Self {
        while let [word, rest @ ..] = words {
            self.0[outline(word) as usize % 32] |= 1 << (word.len() % 32);
            words = rest;
        }
        self
    }
}

impl Token<'_> {
    /// Whether this is the given keyword or symbol.
    #[inline(always)]
    pub fn is(&self, text: &str) -> bool {
        self.outline == outline(text) && self.is_spelled(text)
    }

    #[inline(never)]
    fn is_spelled(&self, text: &str) -> bool {
        self.text.eq_ignore_ascii_case(text)
    }

    #[inline]
    pub fn is_any(&self, texts: &[&str]) -> bool {
        texts.iter().any(|text| self.is(text))
    }

    /// A test to make ahead of searching a long list.
    #[inline]
    pub fn may_be_in(&self, outlines: &Outlines) -> bool {
        outlines.0[self.outline as usize % 32] >> ((self.outline >> 8) % 32) & 1 == 1
    }

    /// The text without its quotes, inside which a doubled quote stands for one.
    pub fn content(&self) -> Text {
        if !matches!(self.kind, TokenKind::String | TokenKind::QuotedName) {
            return self.text.into();
        }
        let (quote, inner) = (&self.text[..1], &self.text[1..self.text.len() - 1]);
        if inner.contains(quote) { inner.replace(&quote.repeat(2), quote).into() } else { inner.into() }
    }

    pub fn flaw(&self) -> Option<Diagnostic> {
        let TokenKind::Flawed(flaw) = self.kind else { return None };
        let (message, help) = match flaw {
            Flaw::OpenQuote => ("this quote is never closed", "close it; a quote inside a text is doubled: 'it''s'"),
            Flaw::OpenComment => ("this comment is never closed", "end it with `*/`"),
            Flaw::EmptyName => ("a name cannot be empty", "double quotes make a name; the empty text is ''"),
            Flaw::CurlyQuote => (
                "this is a curly quote, such as a word processor writes",
                "retype it as a straight one: 'text', or \"name\"",
            ),
            Flaw::ForeignComment => (
                "this does not start a comment",
                "write `-- comment` or `/* comment */`; the exclusive or of bits is `xor(a, b)`",
            ),
            Flaw::GluedNumber => (
                "this is neither a number nor a name",
                "write a length of time as INTERVAL '5' MINUTE, and a name that starts with a digit in double quotes",
            ),
            Flaw::Stray => {
                let message = format!("the character `{}` has no meaning here", self.text.escape_debug());
                let help = "remove it, or put it inside a 'text' or a \"name\"";
                return Some(Diagnostic::error(self.span, message).help(help));
            }
        };
        Some(Diagnostic::error(self.span, message).help(help))
    }
}

#[derive(Clone, Copy)]
pub struct Lexer<'a> {
    file: u32,
    text: &'a str,
    offset: usize,
}

impl<'a> Lexer<'a> {
    /// The length of `text` must fit a `u32`.
    pub fn new(file: u32, text: &'a str) -> Self {
        Self { file, text, offset: 0 }
    }

    pub fn text_of(&self, span: Span) -> &'a str {
        &self.text[span.range()]
    }

    /// After the last token, `End` for ever.
    pub fn token(&mut self) -> Token<'a> {
        loop {
            let rest = self.text[self.offset..].trim_ascii_start();
            let start = self.text.len() - rest.len();
            let (kind, length) = scan(rest);
            self.offset = start + length;
            if let Some(kind) = kind {
                let span = Span { file: self.file, start: start as u32, end: self.offset as u32 };
                let text = &rest[..length];
                return Token { kind, text, span, outline: outline(text) };
            }
        }
    }
}

/// Beyond the blanks of ASCII, which are skipped sooner.
fn is_blank(c: char) -> bool {
    c.is_whitespace() || matches!(c, '\u{feff}' | '\u{200b}')
}

fn is_in_word(c: char) -> bool {
    c.is_alphanumeric() || matches!(c, '_' | '\u{300}'..='\u{36f}')
}

/// The kind and the length of what `text` starts with. A comment or a blank has no kind.
fn scan(text: &str) -> (Option<TokenKind>, usize) {
    let line = || text.find(['\n', '\r']).unwrap_or(text.len());
    let (kind, length) = match text.as_bytes() {
        [] => (TokenKind::End, 0),
        [b'a'..=b'z' | b'A'..=b'Z' | b'_', ..] => (TokenKind::Word, word(text)),
        [b'-', b'-', ..] => return (None, line()),
        [b'/', b'*', ..] => match block_comment(text.as_bytes()) {
            Some(length) => return (None, length),
            None => (TokenKind::Flawed(Flaw::OpenComment), text.len()),
        },
        [b'#' | b'-', b'>', b'>', ..] => (TokenKind::Symbol, 3),
        [b'#' | b'-' | b'@', b'>', ..] | [b'<', b'@', ..] => (TokenKind::Symbol, 2),
        [b'#', ..] | [b'/', b'/', ..] => (TokenKind::Flawed(Flaw::ForeignComment), line()),
        [quote @ (b'\'' | b'"' | b'`'), ..] => match (quote, quoted(text, char::from(*quote))) {
            (_, None) => (TokenKind::Flawed(Flaw::OpenQuote), line()),
            (b'\'', Some(length)) => (TokenKind::String, length),
            (_, Some(2)) => (TokenKind::Flawed(Flaw::EmptyName), 2),
            (_, Some(length)) => (TokenKind::QuotedName, length),
        },
        [b'0', b'x' | b'X', _, ..] if u64::from_str_radix(&text[2..word(text)], 16).is_ok() => {
            (TokenKind::Number, word(text))
        }
        [b'0'..=b'9', ..] | [b'.', b'0'..=b'9', ..] => {
            let length = number(text.as_bytes());
            match word(&text[length..]) {
                0 => (TokenKind::Number, length),
                glued => (TokenKind::Flawed(Flaw::GluedNumber), length + glued),
            }
        }
        [b'!', b'~', b'*', ..] | [b'<', b'<', b'=', ..] | [b'>', b'>', b'=', ..] => (TokenKind::Symbol, 3),
        [b'<' | b'>' | b'!' | b'=', b'=', ..]
        | [b'<' | b'=', b'>', ..]
        | [b'<', b'<', ..]
        | [b'|', b'|', ..]
        | [b'&', b'&', ..]
        | [b':', b':', ..]
        | [b'!', b'~', ..]
        | [b'~', b'*', ..] => (TokenKind::Symbol, 2),
        [b'(' | b')' | b'[' | b']' | b',' | b';' | b'.' | b'{' | b'}' | b'|' | b'?' | b'$', ..]
        | [b'+' | b'-' | b'*' | b'/' | b'%' | b'^' | b'=' | b'<' | b'>' | b'~' | b'&', ..] => (TokenKind::Symbol, 1),
        _ if text.starts_with(is_blank) => return (None, text.ceil_char_boundary(1)),
        _ if text.starts_with(char::is_alphabetic) => (TokenKind::Word, word(text)),
        _ if text.starts_with(['‘', '’', '‚', '“', '”', '„']) => {
            (TokenKind::Flawed(Flaw::CurlyQuote), '‘'.len_utf8())
        }
        _ => (TokenKind::Flawed(Flaw::Stray), text.ceil_char_boundary(1)),
    };
    (Some(kind), length)
}

fn word(text: &str) -> usize {
    let is_plain = |byte: &u8| (byte | 0x20).is_ascii_lowercase() || byte.is_ascii_digit() || *byte == b'_';
    let plain = text.bytes().take_while(is_plain).count();
    match text.as_bytes().get(plain) {
        Some(byte) if !byte.is_ascii() => text.find(|c| !is_in_word(c)).unwrap_or(text.len()),
        _ => plain,
    }
}

fn quoted(text: &str, quote: char) -> Option<usize> {
    let mut length = 0;
    while text[length..].starts_with(quote) {
        length += text[length + 1..].find(quote)? + 2;
    }
    Some(length)
}

/// As in PostgreSQL, comments nest.
fn block_comment(text: &[u8]) -> Option<usize> {
    let (mut length, mut open) = (2, 1_usize);
    while open > 0 {
        (length, open) = match text.get(length..length + 2)? {
            b"/*" => (length + 2, open + 1),
            b"*/" => (length + 2, open - 1),
            _ => (length + 1, open),
        };
    }
    Some(length)
}

/// Digits, which single underscores may group, then a fraction and an exponent.
fn number(text: &[u8]) -> usize {
    let digits = |mut end: usize| {
        while let [b'0'..=b'9', ..] | [b'_', b'0'..=b'9', ..] = text[end..] {
            end += 1;
        }
        end
    };
    let whole = digits(0);
    let end = if text.get(whole) == Some(&b'.') { digits(whole + 1) } else { whole };
    match text[end..] {
        [b'e' | b'E', b'0'..=b'9', ..] => digits(end + 1),
        [b'e' | b'E', b'+' | b'-', b'0'..=b'9', ..] => digits(end + 2),
        _ => end,
    }
}
