//! Functions of arrays, whose elements may have any type. The builder types their calls.

use std::borrow::Cow;

use epzilla_model::{Array, Value};

use super::builtin::Builtin;
use super::text::join;
use super::variadic::open;
use crate::fault::Try;
use crate::{Comparison, Fault};

/// A stored plan finds its functions here.
pub(super) static ALL: [&Builtin; 10] =
    [&ARRAY, &CARDINALITY, &SUBSCRIPT, &ELEMENT_AT, &CONTAINS, &POSITION, &OVERLAP, &CONCAT, &TO_STRING, &SPLIT];

pub(crate) static ARRAY: Builtin = open("array", |values| collect(values.iter().copied().cloned()));
pub(crate) static CARDINALITY: Builtin = open("cardinality", |values| match values {
    [Value::Array(elements)] => Ok(Value::BigInt(elements.len() as i64)),
    _ => Ok(Value::Null),
});
pub(crate) static SUBSCRIPT: Builtin = open("subscript", |values| match values {
    [Value::Array(elements), Value::BigInt(position)] => Ok(element(elements, *position)),
    _ => Ok(Value::Null),
});
pub(crate) static ELEMENT_AT: Builtin = open("element_at", |values| match values {
    [Value::Array(elements), Value::BigInt(back @ ..0)] => Ok(element(elements, elements.len() as i64 + 1 + back)),
    _ => (SUBSCRIPT.run)(values),
});
pub(crate) static CONTAINS: Builtin = open("array_contains", |values| match values {
    [Value::Array(elements), wanted] if !wanted.is_null() => Ok(Value::Boolean(elements.contains(wanted))),
    _ => Ok(Value::Null),
});
pub(crate) static POSITION: Builtin = open("array_position", |values| {
    let [Value::Array(elements), wanted] = values else { return Ok(Value::Null) };
    Ok(elements.iter().position(|element| element == *wanted).map_or(Value::Null, |at| Value::BigInt(at as i64 + 1)))
});
pub(crate) static OVERLAP: Builtin = open("&&", |values| {
    let [Value::Array(a), Value::Array(b)] = values else { return Ok(Value::Null) };
    let mut sorted: Vec<_> = a.iter().filter(|element| !element.is_null()).collect();
    sorted.sort_unstable();
    Ok(Value::Boolean(b.iter().any(|element| sorted.binary_search(&element).is_ok())))
});
pub(crate) static CONCAT: Builtin = open("array_cat", |values| match values {
    [Value::Null, Value::Null] => Ok(Value::Null),
    _ => collect(values.iter().filter_map(|value| value.as_array()).flatten().cloned()),
});
pub(crate) static TO_STRING: Builtin = open("array_to_string", |values| {
    let [Value::Array(elements), Value::Varchar(separator), for_null @ ..] = values else { return Ok(Value::Null) };
    let mut texts = Vec::new();
    flatten(elements, for_null.first().and_then(|text| text.as_str()), &mut texts);
    join(&texts.iter().map(AsRef::as_ref).collect::<Vec<_>>(), separator).map(Value::Varchar)
});
pub(crate) static SPLIT: Builtin = open("string_split", |values| match values {
    [Value::Varchar(text), Value::Varchar(separator)] if separator.is_empty() && !text.is_empty() => {
        collect(text.split_inclusive(|_| true).map(Value::text))
    }
    [Value::Varchar(text), Value::Varchar(separator)] if !text.is_empty() => {
        collect(text.split(separator.as_str()).map(Value::text))
    }
    [text @ Value::Varchar(_), _] => collect([(*text).clone()]),
    _ => Ok(Value::Null),
});

pub(super) fn collect(elements: impl IntoIterator<Item = Value>) -> Try<Value> {
    Array::new(elements).map(Value::Array).map_err(Fault::new)
}

fn element(elements: &[Value], position: i64) -> Value {
    let index = usize::try_from(position).ok().and_then(|position| position.checked_sub(1));
    index.and_then(|index| elements.get(index)).cloned().unwrap_or_default()
}

fn flatten<'a>(elements: &'a [Value], for_null: Option<&'a str>, texts: &mut Vec<Cow<'a, str>>) {
    for element in elements {
        match element {
            Value::Null => texts.extend(for_null.map(Cow::from)),
            Value::Varchar(text) => texts.push(text.as_str().into()),
            Value::Array(inner) => flatten(inner, for_null, texts),
            other => texts.push(other.to_string().into()),
        }
    }
}

/// `ANY` as an `OR` of comparisons, or `ALL` as an `AND`.
pub(super) fn quantified(comparison: Comparison, all: bool, value: &Value, elements: &[Value]) -> Value {
    let mut result = Value::Boolean(all);
    for element in elements {
        match comparison.of(value, element) {
            Some(truth) if truth != all => return Value::Boolean(truth),
            Some(_) => {}
            None => result = Value::Null,
        }
    }
    result
}
