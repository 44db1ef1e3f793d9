//! `LIKE` patterns. Matching only ever returns to the last `%`, so it costs at most the text times the pattern.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::Fault;
use crate::function::text::lower;
use crate::pattern::check_size;

/// Canonical: patterns that differ only in their escapes or in repeated `%` are equal.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct LikePattern(Arc<[LikePart]>);

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) enum LikePart {
    Text(String),
    /// `_`
    One,
    /// `%`
    Any,
}

impl LikePattern {
    /// With `lowered`, the pattern is for text in lower case. An empty `escape` means none.
    pub(crate) fn new(source: &str, escape: &str, lowered: bool) -> Result<Self, Fault> {
        check_size(source)?;
        if escape.chars().nth(1).is_some() {
            return Err(Fault::new("ESCAPE takes one character, or none"));
        }
        let mut pieces = Vec::new();
        let mut chars = source.chars();
        while let Some(next) = chars.next() {
            match next {
                _ if escape.starts_with(next) => {
                    let dangling = || Fault::new("a LIKE pattern cannot end with its escape character: write it twice");
                    push_char(&mut pieces, chars.next().ok_or_else(dangling)?);
                }
                '%' if pieces.last() == Some(&LikePart::Any) => {}
                '%' => pieces.push(LikePart::Any),
                '_' => pieces.push(LikePart::One),
                _ => push_char(&mut pieces, next),
            }
        }
        for piece in &mut pieces {
            if lowered && let LikePart::Text(text) = piece {
                *text = lower(text).into();
            }
        }
        Ok(Self(pieces.into()))
    }

    pub(crate) fn pieces(&self) -> &[LikePart] {
        &self.0
    }

    /// The pattern, with `\` as its escape.
    pub fn source(&self) -> String {
        let spell = |piece: &LikePart| match piece {
            LikePart::Text(text) => escape(text),
            LikePart::One => "_".into(),
            LikePart::Any => "%".into(),
        };
        self.0.iter().map(spell).collect()
    }

    pub fn matches(&self, text: &str) -> bool {
        if matches!(self.pieces(), [LikePart::Text(first), ..] if first.as_bytes().first() != text.as_bytes().first()) {
            return false;
        }
        let (mut pieces, mut rest) = (self.pieces(), text);
        // The pieces from the last `%` on, and the text from where that `%` last stopped.
        let mut retry = None;
        loop {
            let advanced = match pieces {
                [] if rest.is_empty() => return true,
                [] => None,
                [LikePart::Any] => return true,
                [LikePart::Any, LikePart::Text(last)] => return rest.ends_with(last),
                [LikePart::Any, after @ ..] => {
                    let skipped = if let [LikePart::Text(next), ..] = after { rest.find(next) } else { Some(0) };
                    let Some(skipped) = skipped else { return false };
                    retry = Some((pieces, &rest[skipped..]));
                    Some(&rest[skipped..])
                }
                [LikePart::One, ..] => skip_char(rest),
                [LikePart::Text(next), ..] => rest.strip_prefix(next),
            };
            let next = advanced.map(|rest| (&pieces[1..], rest));
            match next.or_else(|| retry.and_then(|(pieces, rest)| Some((pieces, skip_char(rest)?)))) {
                Some(state) => (pieces, rest) = state,
                None => return false,
            }
        }
    }
}

fn push_char(pieces: &mut Vec<LikePart>, next: char) {
    match pieces.last_mut() {
        Some(LikePart::Text(text)) => text.push(next),
        _ => pieces.push(LikePart::Text(next.into())),
    }
}

fn skip_char(text: &str) -> Option<&str> {
    let mut chars = text.chars();
    chars.next().map(|_| chars.as_str())
}

/// The pattern that matches just this text.
pub(crate) fn escape(text: &str) -> String {
    text.replace('\\', r"\\").replace('%', r"\%").replace('_', r"\_")
}
