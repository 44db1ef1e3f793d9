//! The functions of PostgreSQL, Flink and DuckDB that are other functions, put together.

use std::mem::take;

use epzilla_model::{Type, Value};

use super::call::call;
use super::coerce::cast;
use super::matching::regex_match;
use super::overload::resolve;
use super::time::{self, at_time_zone, from_time_zone};
use super::{Built, TypeError, Typed, json, time_format};
use crate::Expr;
use crate::function::json::Extract;

/// How each is called.
pub(super) const FORMS: &[(&str, &str)] = &[
    ("convert_from", "decode(text, 'base64'), 'encoding'"),
    ("convert_tz", "time, 'from zone', 'to zone'"),
    ("date_bin", "size, time, origin"),
    ("date_format", "time, 'format'"),
    ("decode", "text, 'base64' or 'hex'"),
    ("encode", "text, 'base64' or 'hex'"),
    ("hex", "text or integer"),
    ("json_array_elements", "json"),
    ("json_exists", "json, 'path'"),
    ("json_extract_path", "json, 'key', ..."),
    ("json_extract_path_text", "json, 'key', ..."),
    ("json_extract_string", "json, 'path'"),
    ("json_keys", "json"),
    ("json_object", "key, value, ..."),
    ("json_query", "json, 'path'"),
    ("json_value", "json, 'path'"),
    ("locate", "part, text"),
    ("st_contains", "polygon, st_point(x, y)"),
    ("st_geomfromtext", "'POLYGON(...)'"),
    ("st_point", "x, y"),
    ("st_within", "st_point(x, y), polygon"),
    ("time_bucket", "size, time [, origin]"),
    ("timestampadd", "unit, count, time"),
    ("timestampdiff", "unit, start, end"),
    ("to_date", "text [, 'format']"),
    ("to_json", "value"),
    ("to_timestamp_ltz", "number [, 0 or 3]"),
    ("unix_timestamp", "time or text [, 'format']"),
];

/// `None`, with the arguments untouched, if this is not a call of one of them.
pub(super) fn call_of(name: &str, all: &mut Vec<Typed>) -> Option<Built> {
    let is_overloaded = ["to_char", "to_timestamp"].contains(&name);
    if !is_overloaded && !name.contains(['>', ' ']) && FORMS.iter().all(|(known, _)| *known != name) {
        return None;
    }
    let is_time = |first: &Typed| matches!(first.ty, Type::Timestamp | Type::Date);
    let (count, mut next) = (all.len(), all.clone().into_iter());
    let mut next = || next.next();
    Some(match (name, count) {
        ("json_value", 2) => json::extract(Extract::Scalar, next()?, next()?),
        ("json_value on", 5) => json::value_or(next()?, next()?, next()?.ty, next()?, next()?),
        ("json_query", 2) => json::extract(Extract::Json, next()?, next()?),
        ("json_extract_string", 2) => json::extract(Extract::Text, next()?, next()?),
        ("json_exists", 2) => json::extract(Extract::Exists, next()?, next()?),
        ("->" | "->>", 2) => json::arrow(name, next()?, next()?),
        ("#>", 2) => json::by_array(Extract::Json, next()?, next()?),
        ("#>>", 2) => json::by_array(Extract::Text, next()?, next()?),
        ("json_extract_path" | "json_extract_path_text", 2..) => {
            let (extract, whole) = (if name.ends_with("text") { Extract::Text } else { Extract::Json }, all.remove(0));
            call("array", take(all)).and_then(|path| json::by_array(extract, whole, path))
        }
        ("json_array_elements", 1) => json::elements(next()?),
        ("json_keys", 1) => resolve("json_key_list", take(all)).and_then(json::elements),
        ("json_object", _) if count % 2 == 0 => Ok(json::object(take(all))),
        ("to_json", 1) => Ok(json::to_json(next()?)),

        ("date_bin" | "time_bucket", 3) | ("time_bucket", 2) => time::date_bin(next()?, next()?, next()),
        ("timestampadd", 3) => time::timestamp_add(&next()?, next()?, next()?),
        ("timestampdiff", 3) => time::timestamp_diff(&next()?, next()?, next()?),
        ("floor to", 2) => time::date_trunc(&next()?, next()?, None),
        ("ceil to", 2) => time::date_ceil(&next()?, next()?),
        ("to_char", 2) if is_time(&all[0]) => time_format::to_char(next()?, &next()?),
        ("date_format", 2) => time_format::date_format(next()?, &next()?),
        ("to_timestamp", 2) => time_format::to_timestamp(next()?, &next()?),
        ("to_timestamp", 1) if all[0].ty == Type::Varchar && all[0].as_text().is_none_or(is_no_number) => {
            cast(next()?, Type::Timestamp, false)
        }
        ("to_date", 1) => cast(next()?, Type::Date, false),
        ("to_date", 2) => call("to_timestamp", take(all)).and_then(|time| cast(time, Type::Date, false)),
        ("to_timestamp_ltz", 1 | 2) => match all.get(1).map(|digits| digits.expr.as_literal()) {
            Some(Some(Value::BigInt(0))) => resolve("to_timestamp", vec![next()?]),
            Some(Some(Value::BigInt(3))) | None => {
                cast(next()?, Type::BigInt, false).and_then(|millis| resolve("epoch_ms", vec![millis]))
            }
            _ => Err(TypeError::new("the precision is 0 for seconds, or 3 for milliseconds").help("write one of them")),
        },
        ("unix_timestamp", 1 | 2) => unix_timestamp(take(all)),
        ("convert_tz", 3) => {
            let (time, from, to) = (cast(next()?, Type::Timestamp, false), next()?, next()?);
            time.and_then(|time| at_time_zone(from_time_zone(time, from)?, to))
        }

        ("similar to", 3) => {
            let text = next()?;
            resolve("similar_to_escape", all.split_off(1)).and_then(|regex| checked_match(text, regex))
        }
        ("locate", 2) => call("position", take(all)),
        ("hex", 1) => resolve("to_hex", take(all)).and_then(|hex| resolve("upper", vec![hex])),
        ("encode" | "decode", 2) => code(name == "encode", next()?, &next()?),
        ("convert_from", 2) => convert_from(next()?, next()?),

        ("st_geomfromtext", 1 | 2) => cast(next()?, Type::Varchar, false),
        ("st_point", 2) => call("array", take(all)).and_then(|point| cast(point, Type::Double.array(), false)),
        ("st_contains", 2) => st_contains(next()?, next()?),
        ("st_within", 2) => st_contains(all.remove(1), all.remove(0)),
        _ => return None,
    })
}

fn is_no_number(text: &str) -> bool {
    text.trim().parse::<f64>().is_err()
}

fn unix_timestamp(mut arguments: Vec<Typed>) -> Built {
    let time = match arguments.len() {
        1 => cast(arguments.remove(0), Type::Timestamp, false)?,
        _ => call("to_timestamp", arguments)?,
    };
    cast(resolve("floor", vec![resolve("epoch", vec![time])?])?, Type::BigInt, false)
}

/// A constant pattern that is wrong is a mistake in the rule.
fn checked_match(text: Typed, regex: Typed) -> Built {
    if regex.expr.children().iter().all(|part| part.as_literal().is_some()) && !matches!(regex.expr, Expr::Column(_)) {
        regex.expr.eval(crate::Row::one(&[]))?;
    }
    regex_match(text, regex, false)
}

fn code(encodes: bool, text: Typed, format: &Typed) -> Built {
    match format.as_text().map(str::to_ascii_lowercase).as_deref() {
        Some(format @ ("hex" | "base64")) => {
            resolve(&format!("{}_{format}", if encodes { "to" } else { "from" }), vec![text])
        }
        _ => Err(TypeError::new("the format is 'hex' or 'base64'").help("write one of them")),
    }
}

fn convert_from(text: Typed, encoding: Typed) -> Built {
    if encoding.as_text().is_some_and(|it| it.replace('-', "").eq_ignore_ascii_case("utf8")) {
        return Ok(text);
    }
    Err(TypeError::new("`convert_from` needs bytes, and this is text already")
        .help("write `from_base64(text, 'UTF-16LE')`"))
}

fn st_contains(polygon: Typed, point: Typed) -> Built {
    point.check_repeats(2)?;
    let coordinate = |nth| call("subscript", vec![point.clone(), Typed::literal(Value::BigInt(nth))]);
    resolve("point_in_polygon", vec![coordinate(1)?, coordinate(2)?, polygon])
}
