//! Takes text out of a regular expression's matches, or replaces them.

use epzilla_model::Value;
use regex::{Captures, Regex};
use serde::{Deserialize, Serialize};

use super::text::check_size;
use crate::fault::Try;

/// A search that keeps track of groups is slow.
const BYTE_COST: usize = 20;

/// Its arguments are the text, the pattern, and the group or the replacement.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) enum Rewrite {
    Extract,
    ReplaceFirst,
    ReplaceAll,
}

impl Rewrite {
    pub(super) fn apply(self, regex: &Regex, text: &str, how: &Value) -> Try<Value> {
        crate::cost::spend(BYTE_COST * text.len());
        Ok(match how {
            Value::BigInt(0) => Value::text(regex.find(text).map_or("", |found| found.as_str())),
            Value::BigInt(number) => {
                let groups = regex.captures(text).zip(usize::try_from(*number).ok());
                Value::text(groups.map_or("", |(groups, number)| group(&groups, number)))
            }
            Value::Varchar(replacement) => {
                let most = if self == Self::ReplaceAll { usize::MAX } else { 1 };
                Value::text(&replace(text, regex.captures_iter(text).take(most), replacement)?)
            }
            _ => Value::Null,
        })
    }
}

fn group<'a>(groups: &Captures<'a>, number: usize) -> &'a str {
    groups.get(number).map_or("", |found| found.as_str())
}

fn replace<'a>(text: &'a str, matches: impl Iterator<Item = Captures<'a>>, replacement: &str) -> Try<String> {
    let (mut result, mut copied) = (String::new(), 0);
    let mut push = |part: &str| check_size(result.len() + part.len()).map(|()| result.push_str(part));
    for groups in matches {
        let whole = groups.get_match();
        push(&text[copied..whole.start()])?;
        copied = whole.end();
        let mut rest = replacement;
        while let Some((plain, escaped)) = rest.split_once('\\') {
            let (meant, length) = match escaped.bytes().next() {
                Some(digit @ b'0'..=b'9') => (group(&groups, (digit - b'0').into()), 1),
                Some(b'&') => (whole.as_str(), 1),
                other => ("\\", usize::from(other == Some(b'\\'))),
            };
            push(plain)?;
            push(meant)?;
            rest = &escaped[length..];
        }
        push(rest)?;
    }
    push(&text[copied..])?;
    crate::cost::spend_on_making(&result);
    Ok(result)
}
