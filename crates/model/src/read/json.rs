//! Takes parts out of JSON that is held as text. A part keeps its spelling, so no number loses a digit.

use std::borrow::Cow;
use std::fmt;

use serde::Deserialize;
use serde::de::{Deserializer, Error, MapAccess, Visitor};
use serde_json::value::RawValue;

use super::Step;

/// What the steps lead to, if the text is JSON and has that. After [`Step::Each`] it is an array of all that they
/// lead to. `is_key` says whether a step's key, which it gets first, names a member.
pub fn select<'a>(json: &'a str, steps: &[Step], is_key: fn(&str, &str) -> bool) -> Option<Cow<'a, str>> {
    let mut found = vec![whole(json)?];
    for step in steps {
        found = found.into_iter().flat_map(|json| follow(json, step, is_key)).collect();
    }
    if steps.contains(&Step::Each) {
        let has_array = || select(json, steps.split(|step| *step == Step::Each).next()?, is_key);
        has_array().filter(|array| array.starts_with('[')).map(|_| format!("[{}]", found.join(",")).into())
    } else {
        found.pop().map(Cow::Borrowed)
    }
}

fn follow<'a>(json: &'a str, step: &Step, is_key: fn(&str, &str) -> bool) -> Vec<&'a str> {
    match step {
        Step::Key(wanted) => {
            let last = members(json).into_iter().flatten().rfind(|(key, _)| is_key(wanted, key));
            Vec::from_iter(last.map(|(_, value)| value))
        }
        Step::Index(index) => Vec::from_iter(elements(json).and_then(|all| all.get(*index).copied())),
        Step::Each => elements(json).unwrap_or_default(),
    }
}

/// The text without the blanks around it, if it is JSON.
pub fn whole(text: &str) -> Option<&str> {
    serde_json::from_str::<&RawValue>(text).ok().map(RawValue::get)
}

/// Of an array.
pub fn elements(json: &str) -> Option<Vec<&str>> {
    Some(serde_json::from_str::<Vec<&RawValue>>(json).ok()?.into_iter().map(RawValue::get).collect())
}

/// Of an object, in the order written.
pub fn members(json: &str) -> Option<Vec<(Cow<'_, str>, &str)>> {
    serde_json::Deserializer::from_str(json).deserialize_map(Members).ok()
}

/// A string without its quotes and escapes, and anything else as it is written. `None` for `null`.
pub fn text(json: &str) -> Option<Cow<'_, str>> {
    match json {
        "null" => None,
        _ if json.starts_with('"') => serde_json::from_str(json).ok().map(|Lenient(text)| text),
        _ => Some(json.into()),
    }
}

/// A string in which half a surrogate pair stands for U+FFFD.
struct Lenient<'a>(Cow<'a, str>);

impl<'de> Deserialize<'de> for Lenient<'de> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_bytes(LenientVisitor)
    }
}

struct LenientVisitor;

impl<'de> Visitor<'de> for LenientVisitor {
    type Value = Lenient<'de>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a string")
    }

    fn visit_borrowed_bytes<E: Error>(self, bytes: &'de [u8]) -> Result<Self::Value, E> {
        Ok(Lenient(String::from_utf8_lossy(bytes)))
    }

    /// Half a pair comes as three bytes that are no UTF-8, of which the first is 0xED.
    fn visit_bytes<E: Error>(self, bytes: &[u8]) -> Result<Self::Value, E> {
        let mended = |chunk: std::str::Utf8Chunk<'_>| {
            chunk.valid().to_owned() + if chunk.invalid() == [0xed] { "\u{fffd}" } else { "" }
        };
        Ok(Lenient(bytes.utf8_chunks().map(mended).collect()))
    }
}

struct Members;

impl<'de> Visitor<'de> for Members {
    type Value = Vec<(Cow<'de, str>, &'de str)>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Self::Value, A::Error> {
        let mut members = Vec::new();
        while let Some((Lenient(key), value)) = map.next_entry::<_, &RawValue>()? {
            members.push((key, value.get()));
        }
        Ok(members)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::read::FieldPath;

    #[test]
    fn paths_lead_to_parts_as_they_are_spelled() {
        let json = r#" {"a": [{"n": 1.50}, {"m": 2}, {"n": [3]}], "b": "x\ud800\ud83d\ude00\udc00", "c": null} "#;
        let at = |path| select(json, FieldPath::parse(path).unwrap().steps(), str::eq).map(Cow::into_owned);
        assert_eq!(at("a[0].n").unwrap(), "1.50");
        assert_eq!(at("a[*].n").unwrap(), "[1.50,[3]]");
        assert_eq!(at("a[*].z").unwrap(), "[]");
        assert_eq!([at("a[3]"), at("b.x"), at("c[*]"), at("z[*].n")], [None, None, None, None]);
        assert_eq!(text(&at("b").unwrap()).unwrap(), "x\u{fffd}\u{1f600}\u{fffd}");
        assert_eq!(text(&at("c").unwrap()), None);
        assert_eq!(select("{\"a\": 1} x", &[], str::eq), None);
    }
}
