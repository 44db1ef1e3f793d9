//! Where a value is in a record: `reader.zone`, `items[0].price`, `items[*].price`, or a CSV header.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::quote;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct FieldPath {
    text: String,
    steps: Vec<Step>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Step {
    Key(String),
    /// Counted from 0.
    Index(usize),
    /// `[*]`: every element of an array.
    Each,
}

impl FieldPath {
    pub const MAX_STEPS: usize = 32;

    /// Text that is no path, such as the header `Price [EUR]`, is the name of one field.
    pub fn parse(text: &str) -> Result<Self, String> {
        if text.is_empty() {
            return Err("the path is empty; name a field, such as 'reader.zone' or 'items[0]'".into());
        }
        let steps = match steps(text) {
            Some(steps) => steps,
            None if text.rfind('[') > text.rfind(']') => return Err(format!("{} lacks a closing ]", quote(text))),
            None => vec![Step::Key(text.into())],
        };
        if steps.len() > Self::MAX_STEPS {
            return Err(format!("{} has more than {} steps", quote(text), Self::MAX_STEPS));
        }
        Ok(Self { text: text.into(), steps })
    }

    /// The path as it was written, which is also the header or flat key that it matches.
    pub fn as_str(&self) -> &str {
        &self.text
    }

    /// At least one.
    pub fn steps(&self) -> &[Step] {
        &self.steps
    }
}

fn steps(text: &str) -> Option<Vec<Step>> {
    let mut rest =
        text.strip_prefix("$.").or_else(|| text.strip_prefix('$').filter(|rest| rest.starts_with('['))).unwrap_or(text);
    let mut steps = Vec::new();
    loop {
        let (step, after) = if let Some(inner) = rest.strip_prefix('[') {
            match quoted_key(inner) {
                Some((key, after)) => (key, after.strip_prefix(']')?),
                None if inner.starts_with("*]") => (Step::Each, &inner[2..]),
                None => {
                    inner.split_once(']').and_then(|(index, after)| Some((Step::Index(index.parse().ok()?), after)))?
                }
            }
        } else if let Some(found) = quoted_key(rest) {
            found
        } else {
            let (key, after) = rest.split_at(rest.find(['.', '[']).unwrap_or(rest.len()));
            (!key.is_empty()).then(|| (Step::Key(key.into()), after))?
        };
        steps.push(step);
        rest = match after.bytes().next() {
            None => return Some(steps),
            Some(b'[') => after,
            Some(_) => after.strip_prefix('.')?,
        };
    }
}

fn quoted_key(text: &str) -> Option<(Step, &str)> {
    let mark = text.chars().next().filter(|mark| matches!(mark, '"' | '\''))?;
    text[1..].split_once(mark).map(|(key, after)| (Step::Key(key.into()), after))
}

impl fmt::Display for FieldPath {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.text)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn paths_and_plain_headers() {
        let key = |key: &str| Step::Key(key.into());
        let steps = |text| FieldPath::parse(text).unwrap().steps;
        assert_eq!(steps("$.a.b[0]"), [key("a"), key("b"), Step::Index(0)]);
        assert_eq!(steps(r#"a["x.y"]."z""#), [key("a"), key("x.y"), key("z")]);
        assert_eq!(steps("Price [EUR]"), [key("Price [EUR]")]);
        assert_eq!(steps("a[*].b"), [key("a"), Step::Each, key("b")]);
        assert_eq!(steps("No."), [key("No.")]);
        assert!(FieldPath::parse("a[0").is_err());
    }
}
