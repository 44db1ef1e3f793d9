//! logfmt: lines of `key=value` pairs in any order, such as `level=warn msg="disk \"a\" is full" free=0`.

use std::borrow::Cow;
use std::ops::Range;

use epzilla_model::read::{json, quote};
use epzilla_model::{Name, Type};
use foldhash::HashMap;

use super::field::Field;
use super::rows::Rows;

/// The columns of each key.
pub(super) struct Keys(HashMap<Name, Vec<usize>>);

struct Pair<'a> {
    key: &'a str,
    /// As it is written, with its quotes. `None` for a word without `=`.
    value: Option<&'a str>,
}

impl Keys {
    pub fn new(fields: &[Field]) -> Self {
        let mut keys = HashMap::<_, Vec<_>>::default();
        for (index, field) in fields.iter().enumerate() {
            keys.entry(Name::new(field.def.field())).or_default().push(index);
        }
        Self(keys)
    }

    pub fn decoder(&self, fields: &[Field]) -> impl FnMut(&mut Rows, Range<usize>) {
        move |rows, span| {
            let line = rows.text[span.clone()].trim_start_matches('\u{feff}').trim();
            if line.is_empty() || line.starts_with('#') {
                return;
            }
            let pairs = match pairs(line) {
                Some(pairs) if pairs.iter().any(|pair| pair.value.is_some()) => pairs,
                Some(_) => return rows.reject(span, format!("the line {} has no key=value", quote(line))),
                None => return rows.reject(span, "a quote opens a value and does not close it".into()),
            };
            let mut values = vec![None; fields.len()];
            for Pair { key, value } in pairs {
                for &index in self.0.get(&Name::new(key)).into_iter().flatten() {
                    let flag = (fields[index].def.ty == Type::Boolean).then_some("true");
                    values[index] = value.or(flag).or(values[index]);
                }
            }
            rows.read_fields(span, fields, |index, field, column, separators| match values[index] {
                Some(value) if value.starts_with('"') => field.push_text(column, &unquote(value), separators),
                Some(value) => field.push_cell(column, value, separators),
                None => field.push_null(column, "is missing"),
            });
        }
    }
}

/// The line's keys, if it is plainly logfmt: it starts with a pair, and at least two thirds of its words are pairs.
pub(super) fn keys(line: &str) -> Option<Vec<&str>> {
    let pairs = pairs(line.trim())?;
    let is_name = |key: &str| !key.is_empty() && key.chars().all(|c| c.is_alphanumeric() || "_-./@".contains(c));
    let is_pair = |pair: &&Pair| pair.value.is_some() && is_name(pair.key);
    let keys: Vec<_> = pairs.iter().filter(is_pair).map(|pair| pair.key).collect();
    (is_pair(&pairs.first()?) && keys.len() >= 2 && 3 * keys.len() >= 2 * pairs.len()).then_some(keys)
}

/// `None` if a quote is not closed.
fn pairs(mut rest: &str) -> Option<Vec<Pair<'_>>> {
    let mut pairs = Vec::new();
    while !rest.is_empty() {
        let (key, after) = rest.split_at(rest.find([' ', '\t', '=']).unwrap_or(rest.len()));
        let (value, after) = match after.strip_prefix('=') {
            Some(after) => after.split_at_checked(value_len(after)?).map(|(value, after)| (Some(value), after))?,
            None => (None, after),
        };
        pairs.push(Pair { key, value });
        rest = after.trim_start();
    }
    Some(pairs)
}

fn value_len(text: &str) -> Option<usize> {
    if !text.starts_with('"') {
        return Some(text.find([' ', '\t']).unwrap_or(text.len()));
    }
    let mut at = 1;
    loop {
        match text.as_bytes().get(at)? {
            b'"' => return Some(at + 1),
            b'\\' => at += 2,
            _ => at += 1,
        }
    }
}

/// The escapes are JSON's. Where a writer has others, only `\"` is undone.
fn unquote(value: &str) -> Cow<'_, str> {
    json::text(value).unwrap_or_else(|| value[1..value.len() - 1].replace(r#"\""#, "\"").into())
}
