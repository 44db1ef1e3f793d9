//! Functions that see NULLs, and take arguments of any one type or in any number. The builder types their calls.

use epzilla_model::{Type, Value};

use super::builtin::Builtin;
use super::text::join;
use crate::fault::Try;

/// A stored plan finds its functions here.
pub(super) static ALL: [&Builtin; 5] = [&GREATEST, &LEAST, &NULLIF, &CONCAT, &CONCAT_WS];

pub(crate) static GREATEST: Builtin = open("greatest", |values| Ok(or_null(present(values).max())));
pub(crate) static LEAST: Builtin = open("least", |values| Ok(or_null(present(values).min())));
pub(crate) static NULLIF: Builtin = open("nullif", |values| match values {
    [value, excluded] if value != excluded => Ok((*value).clone()),
    _ => Ok(Value::Null),
});
pub(crate) static CONCAT: Builtin = open("concat", |values| concat(values, ""));
pub(crate) static CONCAT_WS: Builtin = open("concat_ws", |values| match values {
    [Value::Varchar(separator), values @ ..] => concat(values, separator),
    _ => Ok(Value::Null),
});

pub(super) const fn open(name: &'static str, run: fn(&[&Value]) -> Try<Value>) -> Builtin {
    Builtin { name, parameters: &[], result: Type::Null, is_safe: |_| true, run }
}

fn present<'a>(values: &[&'a Value]) -> impl Iterator<Item = &'a Value> {
    values.iter().copied().filter(|value| !value.is_null())
}

fn or_null(value: Option<&Value>) -> Value {
    value.cloned().unwrap_or_default()
}

fn concat(values: &[&Value], separator: &str) -> Try<Value> {
    let parts: Vec<&str> = values.iter().filter_map(|value| value.as_str()).collect();
    join(&parts, separator).map(Value::Varchar)
}
