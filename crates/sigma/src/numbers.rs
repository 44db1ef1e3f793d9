//! Keeps the spelling of the numbers in a detection.
//!
//! To YAML, `0x1410` is 5136 and `1.10` is 1.1, but events hold such values as text. A parsed document has lost the
//! spelling, so its text is read a second time, and each number is then asked for as a string.

use std::fmt;

use serde::de::{Deserialize, DeserializeSeed, Deserializer, IgnoredAny, MapAccess, SeqAccess, Visitor};
use yaml_serde::Value;

const OF_NUMBERS: [&str; 10] = ["gt", "gte", "lt", "lte", "minute", "hour", "day", "week", "month", "year"];

/// Parses one YAML document.
pub fn parse(text: &str) -> Result<Value, yaml_serde::Error> {
    let mut value = yaml_serde::from_str(text)?;
    Part { value: &mut value, role: Role::Document }.deserialize(yaml_serde::Deserializer::from_str(text))?;
    Ok(value)
}

#[derive(Clone, Copy, PartialEq)]
enum Role {
    Document,
    /// The `detection` or the `filter`.
    Section,
    /// Its numbers are searched for as text.
    Text,
    /// The values of a test for equality, which holds for the text and for the number.
    TextOrNumber,
    Other,
}

impl Role {
    fn under(self, key: &str) -> Self {
        let modifiers = || key.split('|').skip(1);
        match self {
            _ if key == "<<" => self,
            Self::Document if key == "detection" || key == "filter" => Self::Section,
            Self::Document | Self::Other => Self::Other,
            Self::Section => Self::Text,
            _ if modifiers().any(|modifier| OF_NUMBERS.contains(&modifier)) => Self::Other,
            _ if modifiers().all(|modifier| ["neq", "cased", "expand"].contains(&modifier)) => Self::TextOrNumber,
            _ => Self::Text,
        }
    }
}

/// A part of the parsed document, which is mended as its text goes by.
struct Part<'a> {
    value: &'a mut Value,
    role: Role,
}

impl<'de> DeserializeSeed<'de> for Part<'_> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, text: D) -> Result<(), D::Error> {
        match &*self.value {
            Value::Mapping(_) if self.role != Role::Other => text.deserialize_map(self),
            Value::Sequence(_) if self.role != Role::Other => text.deserialize_seq(self),
            Value::Number(number) if number.is_finite() && matches!(self.role, Role::Text | Role::TextOrNumber) => {
                let spelling = String::deserialize(text)?;
                if self.role == Role::Text {
                    *self.value = spelling.into();
                } else if spelling != number.to_string() {
                    *self.value = Value::Sequence(vec![spelling.into(), self.value.clone()]);
                }
                Ok(())
            }
            _ => IgnoredAny::deserialize(text).map(drop),
        }
    }
}

impl<'de> Visitor<'de> for Part<'_> {
    type Value = ();

    fn expecting(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str("a list or a mapping")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut entries: A) -> Result<(), A::Error> {
        for (key, value) in self.value.as_mapping_mut().into_iter().flatten() {
            entries.next_key::<IgnoredAny>()?;
            entries.next_value_seed(Part { value, role: self.role.under(key.as_str().unwrap_or_default()) })?;
        }
        Ok(())
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut elements: A) -> Result<(), A::Error> {
        let Value::Sequence(values) = self.value else { return Ok(()) };
        for mut value in std::mem::take(values) {
            let was_number = value.is_number();
            elements.next_element_seed(Part { value: &mut value, role: self.role })?;
            match value {
                Value::Sequence(both) if was_number => values.extend(both),
                value => values.push(value),
            }
        }
        Ok(())
    }
}
