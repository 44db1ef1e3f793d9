//! Functions of JSON, which is held as text. Text that is not JSON gives NULL, as a missing part does.

use std::borrow::Cow;

use epzilla_model::read::{Step, json};
use epzilla_model::{Text, Value};
use serde::{Deserialize, Serialize};

use super::builtin::Builtin;
use super::text::check_size;
use super::variadic::open;
use crate::Fault;
use crate::fault::Try;

table! {
    "->"(object: &str, key: &str) -> Option<Text> = member(object, key).map(Text::new);
    "->"(array: &str, index: i64) -> Option<Text> = element(array, index).map(Text::new);
    "->>"(object: &str, key: &str) -> Option<Text> = member(object, key).and_then(json::text).map(Text::from);
    "->>"(array: &str, index: i64) -> Option<Text> = element(array, index).and_then(json::text).map(Text::from);
    "json_step"(whole: &str, step: &str) -> Option<Text> = member(whole, step).or_else(|| element(whole, step.parse().ok()?)).map(Text::new);
    "?"(whole: &str, key: &str) -> Option<bool> = json::whole(read(whole)).map(|whole| has_key(whole, key));
    "@>"(whole: &str, part: &str) -> Option<bool> = contains(whole, part);
    "<@"(part: &str, whole: &str) -> Option<bool> = contains(whole, part);
    "!fail"(message: &str) -> Try<Text> = Err(Fault::new(message.to_owned()));
    "json_valid"(text: &str) -> bool = json::whole(read(text)).is_some();
    "json_typeof"(text: &str) -> Option<Text> = json::whole(read(text)).map(type_of).map(Text::new);
    "json_array_length"(array: &str) -> Option<i64> = json::elements(read(array)).map(|all| all.len() as i64);
    "json_key_list"(object: &str) -> Option<Text> = {
        let keys = Vec::from_iter(json::members(read(object))?.into_iter().map(|(key, _)| key));
        serde_json::to_string(&keys).ok().map(Text::from)
    };
}

/// A stored plan finds its functions here.
pub(super) static ALL: [&Builtin; 2] = [&TO_JSON, &OBJECT];

pub(crate) static TO_JSON: Builtin = open("to_json", |values| match values {
    [value] if !value.is_null() => made(write(value)),
    _ => Ok(Value::Null),
});

/// Takes keys and values in turn.
pub(crate) static OBJECT: Builtin = open("json_object", |values| {
    let member = |[key, value]: &[&Value; 2]| format!("{}:{}", write(&Value::text(&key.to_string())), write(value));
    made(format!("{{{}}}", Vec::from_iter(values.as_chunks().0.iter().map(member)).join(",")))
});

/// What a function makes of the part that its path leads to.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) enum Extract {
    Json,
    /// A string loses its quotes.
    Text,
    /// As `Text`, but an object or an array gives NULL.
    Scalar,
    Exists,
}

impl Extract {
    pub fn name(self) -> &'static str {
        match self {
            Self::Json => "json_query",
            Self::Text => "json_extract_string",
            Self::Scalar => "json_value",
            Self::Exists => "json_exists",
        }
    }

    pub(super) fn apply(self, whole: &str, steps: &[Step]) -> Value {
        let part = json::select(read(whole), steps, str::eq);
        let text = match (self, part.as_deref()) {
            (Self::Exists, Some("[]")) => return Value::Boolean(!steps.contains(&Step::Each)),
            (Self::Exists, _) => return Value::Boolean(part.is_some()),
            (Self::Json, part) => part.map(Cow::Borrowed),
            (Self::Scalar, Some(part)) if part.starts_with(['{', '[']) => None,
            (Self::Text | Self::Scalar, part) => part.and_then(json::text),
        };
        text.map_or(Value::Null, |text| Value::text(&text))
    }
}

/// Counts the work of reading it.
fn read(text: &str) -> &str {
    crate::cost::spend(4 * text.len());
    text
}

fn member<'a>(object: &'a str, key: &str) -> Option<&'a str> {
    json::members(json::whole(read(object))?)?.into_iter().rfind(|(other, _)| other == key).map(|(_, value)| value)
}

/// From 0, or from -1 at the end.
fn element(array: &str, index: i64) -> Option<&str> {
    let all = json::elements(read(array))?;
    all.get(usize::try_from(if index < 0 { index + all.len() as i64 } else { index }).ok()?).copied()
}

fn has_key(whole: &str, key: &str) -> bool {
    let is_it = |string: &str| string.starts_with('"') && json::text(string).is_some_and(|text| text == key);
    member(whole, key).is_some() || json::elements(whole).unwrap_or_else(|| vec![whole]).into_iter().any(is_it)
}

fn type_of(whole: &str) -> &'static str {
    match whole.bytes().next() {
        Some(b'{') => "object",
        Some(b'[') => "array",
        Some(b'"') => "string",
        Some(b't' | b'f') => "boolean",
        Some(b'n') => "null",
        _ => "number",
    }
}

fn contains(whole: &str, part: &str) -> Option<bool> {
    use serde_json::Value::{Array, Number, Object};
    fn holds(whole: &serde_json::Value, part: &serde_json::Value) -> bool {
        crate::cost::spend(4);
        match (whole, part) {
            (Object(whole), Object(part)) => {
                part.iter().all(|(key, part)| whole.get(key).is_some_and(|whole| holds(whole, part)))
            }
            (Array(whole), Array(part)) => part.iter().all(|part| whole.iter().any(|whole| holds(whole, part))),
            (Number(a), Number(b)) if a.is_f64() || b.is_f64() => a.as_f64() == b.as_f64(),
            _ => whole == part,
        }
    }
    let [whole, part] = [whole, part].map(|text| serde_json::from_str::<serde_json::Value>(read(text)).ok());
    Some(match (whole?, part?) {
        (Array(whole), part) if !part.is_array() && !part.is_object() => whole.iter().any(|one| holds(one, &part)),
        (whole, part) => holds(&whole, &part),
    })
}

fn write(value: &Value) -> String {
    match value {
        Value::Null => "null".into(),
        Value::Boolean(_) | Value::BigInt(_) | Value::Decimal(_) => value.to_string(),
        Value::Double(number) if number.is_finite() => value.to_string(),
        Value::Array(elements) => format!("[{}]", Vec::from_iter(elements.iter().map(write)).join(",")),
        _ => serde_json::Value::from(value.to_string()).to_string(),
    }
}

fn made(text: String) -> Try<Value> {
    crate::cost::spend_on_making(&text);
    check_size(text.len()).map(|()| Value::text(&text))
}
