//! The value of an `ARRAY`: elements of one type, shared and of bounded size.

use std::cmp::Ordering;
use std::fmt::{self, Write};
use std::ops::Deref;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::Value;

/// Ordered element by element, with NULL equal to NULL and last.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Array(Arc<[Value]>);

impl Array {
    /// Counts the elements of inner arrays too.
    pub const MAX_ELEMENTS: usize = 1_000_000;
    const MAX_TEXT_BYTES: usize = 64 << 20;
    /// How many `ARRAY`s one type may nest.
    pub const MAX_DEPTH: usize = 8;
    const TOO_LARGE: &str = "an array may hold 1,000,000 elements and 64 MiB of text, and this would hold more";

    /// Stops taking elements once they are too many.
    pub fn new(elements: impl IntoIterator<Item = Value>) -> Result<Self, &'static str> {
        let mut room = Room { elements: Self::MAX_ELEMENTS, text_bytes: Self::MAX_TEXT_BYTES };
        let fitting = elements.into_iter().map(|element| room.take(&element).map(|()| element));
        fitting.collect::<Option<_>>().map(Self).ok_or(Self::TOO_LARGE)
    }
}

struct Room {
    elements: usize,
    text_bytes: usize,
}

impl Room {
    fn take(&mut self, element: &Value) -> Option<()> {
        self.elements = self.elements.checked_sub(1)?;
        self.text_bytes = self.text_bytes.checked_sub(element.as_str().map_or(0, str::len))?;
        element.as_array().unwrap_or_default().iter().try_for_each(|inner| self.take(inner))
    }
}

impl Deref for Array {
    type Target = [Value];

    fn deref(&self) -> &[Value] {
        &self.0
    }
}

impl Ord for Array {
    /// Kept apart, since recursion would keep the comparison of plain values from being inlined.
    #[inline(never)]
    fn cmp(&self, other: &Self) -> Ordering {
        self.0.cmp(&other.0)
    }
}

impl PartialOrd for Array {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

/// As in PostgreSQL: `{a,"b c",NULL}`.
impl fmt::Display for Array {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_char('{')?;
        for (nth, element) in self.iter().enumerate() {
            f.write_str(if nth == 0 { "" } else { "," })?;
            let text = element.to_string();
            let is_plain = !text.is_empty()
                && !text.eq_ignore_ascii_case("null")
                && !text.contains(|c: char| c.is_whitespace() || "{},\"\\".contains(c));
            if is_plain || matches!(element, Value::Null | Value::Array(_)) {
                f.write_str(&text)?;
            } else {
                write!(f, "\"{}\"", text.replace('\\', r"\\").replace('"', "\\\""))?;
            }
        }
        f.write_char('}')
    }
}

#[cfg(test)]
mod tests {
    use std::iter::{repeat, repeat_n};

    use super::*;

    #[test]
    fn the_limits_count_what_is_shared_or_nested() {
        let thousand = Value::Array(Array::new(repeat_n(Value::Null, 1000)).unwrap());
        assert!(Array::new(repeat_n(thousand.clone(), 999)).is_ok());
        assert_eq!(Array::new(repeat_n(thousand, 1000)), Err(Array::TOO_LARGE));
        assert_eq!(Array::new(repeat(Value::text(&"a".repeat(1 << 20)))), Err(Array::TOO_LARGE));
    }
}
