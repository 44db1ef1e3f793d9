//! A Sigma string with its wildcards: what the modifiers make of it, and the test that finds it among terms.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use rsigma_parser::{Modifier, SigmaString, SpecialChar, StringPart};

use crate::form::{MARK, NOT_MARK};
use crate::logic::Logic;
use crate::sql::{is_printable, lower, quote};
use crate::{Outcome, regex};

const DASHES: [char; 5] = ['-', '/', '–', '—', '―'];
/// Each multiplies the spellings of a value by five.
const MOST_ENCODED_DASHES: usize = 4;

#[derive(Clone, Copy, PartialEq)]
enum Piece {
    Char(char),
    /// `?`
    One,
    /// `*`
    Any,
    /// Any of `DASHES`.
    Dash,
}

#[derive(Clone)]
pub struct Pattern(Vec<Piece>);

impl Pattern {
    pub fn parse(text: &str) -> Self {
        let pieces = |part| match part {
            StringPart::Plain(text) => Self::plain(&text).0,
            StringPart::Special(SpecialChar::WildcardSingle) => vec![Piece::One],
            StringPart::Special(SpecialChar::WildcardMulti) => vec![Piece::Any],
        };
        Self(SigmaString::new(text).parts.into_iter().flat_map(pieces).collect())
    }

    fn plain(text: &str) -> Self {
        Self(text.chars().map(Piece::Char).collect())
    }

    /// With a `*` at the chosen ends.
    pub fn open(mut self, (start, end): (bool, bool)) -> Self {
        if start {
            self.0.insert(0, Piece::Any);
        }
        if end {
            self.0.push(Piece::Any);
        }
        self
    }

    /// `windash`: a dash or slash that starts a word is a flag's, and may be written in any way.
    pub fn with_any_dash(self) -> Self {
        let is_word = |at: usize| matches!(self.0.get(at), Some(&Piece::Char(c)) if c.is_alphanumeric() || c == '_');
        let piece = |(at, &piece): (usize, &Piece)| match piece {
            Piece::Char('-' | '/') if is_word(at + 1) && (at == 0 || !is_word(at - 1)) => Piece::Dash,
            _ => piece,
        };
        Self(self.0.iter().enumerate().map(piece).collect())
    }

    fn dashes(&self) -> usize {
        self.0.iter().filter(|piece| **piece == Piece::Dash).count()
    }

    /// One pattern for each choice of dashes.
    fn spellings(self) -> Vec<Self> {
        let Some(at) = self.0.iter().position(|piece| *piece == Piece::Dash) else { return vec![self] };
        let spell = |dash| {
            let mut spelled = self.clone();
            spelled.0[at] = Piece::Char(dash);
            spelled.spellings()
        };
        DASHES.into_iter().flat_map(spell).collect()
    }

    fn text(&self) -> Option<String> {
        self.0.iter().map(|piece| if let Piece::Char(c) = piece { Some(*c) } else { None }).collect()
    }

    /// Applies the modifiers that encode, in their order.
    pub fn encoded(self, encodings: &[Modifier]) -> Outcome<Vec<Self>> {
        if encodings.is_empty() {
            return Ok(vec![self]);
        } else if self.dashes() > MOST_ENCODED_DASHES {
            return Err(format!("with `windash`, an encoded value may have at most {MOST_ENCODED_DASHES} flags"));
        }
        let bytes = |pattern: Self| pattern.text().map(String::into_bytes);
        let all: Option<Vec<_>> = self.spellings().into_iter().map(bytes).collect();
        let mut all = all.ok_or(r"a value with a wildcard cannot be encoded; write \* or \? for the character")?;
        for &encoding in encodings {
            all = all.iter().flat_map(|bytes| encode(encoding, bytes)).collect();
        }
        if all.iter().any(Vec::is_empty) {
            return Err("the value is too short to be found once it is encoded".into());
        }
        Ok(all.iter().map(|bytes| Self::plain(&String::from_utf8_lossy(bytes))).collect())
    }

    /// `terms` is a column in the form `Terms`, or if `cased` in the form `CasedTerms`.
    pub fn test(self, terms: &str, cased: bool) -> Logic {
        if self.dashes() == 1 {
            return Logic::any(self.spellings().into_iter().map(|spelled| spelled.test(terms, cased)));
        }
        let mut pieces = vec![Piece::Char(MARK)];
        for piece in self.0 {
            match piece {
                Piece::Any if pieces.last() == Some(&Piece::Any) => {}
                Piece::Char(MARK) => pieces.push(Piece::Char(NOT_MARK)),
                Piece::Char(c) if !cased => pieces.extend(Self::plain(&lower(&c.to_string())).0),
                _ => pieces.push(piece),
            }
        }
        pieces.push(Piece::Char(MARK));
        let inner = pieces.strip_prefix(&[Piece::Char(MARK), Piece::Any]).unwrap_or(&pieces);
        let inner = Self(inner.strip_suffix(&[Piece::Any, Piece::Char(MARK)]).unwrap_or(inner).into());
        Logic::Test(match inner.text().filter(|text| text.chars().all(is_printable)) {
            Some(text) => format!("contains({terms}, {})", quote(&text)),
            None => format!("{terms} ~ {}", quote(&inner.regex())),
        })
    }

    fn regex(&self) -> String {
        let spell = |piece: &Piece| match piece {
            Piece::Char(c) => regex::literal(*c),
            Piece::One => format!("[^{MARK}]"),
            Piece::Any => format!("[^{MARK}]*"),
            Piece::Dash => format!("[{}]", String::from_iter(DASHES)),
        };
        self.0.iter().map(spell).collect()
    }
}

fn encode(encoding: Modifier, bytes: &[u8]) -> Vec<Vec<u8>> {
    let text = String::from_utf8_lossy(bytes);
    match encoding {
        Modifier::Base64 => vec![STANDARD.encode(bytes).into()],
        Modifier::Base64Offset => (0..3).map(|offset| shifted_base64(bytes, offset)).collect(),
        Modifier::Utf16be => vec![text.encode_utf16().flat_map(u16::to_be_bytes).collect()],
        Modifier::Utf16 => vec![[0xfeff].into_iter().chain(text.encode_utf16()).flat_map(u16::to_le_bytes).collect()],
        _ => vec![text.encode_utf16().flat_map(u16::to_le_bytes).collect()],
    }
}

/// The characters that depend on `bytes` alone, when `offset` other bytes come before them. Each stands for six bits.
fn shifted_base64(bytes: &[u8], offset: usize) -> Vec<u8> {
    let encoded = STANDARD.encode([&[0; 2][..offset], bytes].concat());
    encoded.as_bytes().get((8 * offset).div_ceil(6)..8 * (offset + bytes.len()) / 6).unwrap_or_default().into()
}
