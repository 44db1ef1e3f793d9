//! Takes a record out of the envelopes of Kafka Connect and of Debezium.
//!
//! ```text
//! {"schema": {...}, "payload": {"op": "u", "before": {...}, "after": {"id": 7}, "source": {...}}}
//! ```

use std::collections::BTreeMap;

use base64::prelude::*;
use epzilla_model::{Date, Time};
use memchr::memmem;
use serde_json::Value;
use serde_json::value::RawValue;

/// Which are opened. One is not if the declaration reads its fields itself.
#[derive(Clone, Copy)]
pub struct Envelopes {
    pub connect: bool,
    pub change: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Operation {
    Snapshot,
    Insert,
    Update,
    Delete,
    Truncate,
}

#[derive(Default)]
pub struct Opened {
    pub operation: Option<Operation>,
    /// `None` for a `null`, or for a change event that has none.
    pub record: Option<Vec<u8>>,
    /// Of an update that says what the row was.
    pub before: Option<Vec<u8>>,
}

/// Its values stay text, so that no number loses a digit.
type Object<'a> = BTreeMap<String, &'a RawValue>;

impl Operation {
    pub fn word(self) -> &'static str {
        match self {
            Self::Snapshot => "snapshot",
            Self::Insert => "insert",
            Self::Update => "update",
            Self::Delete => "delete",
            Self::Truncate => "truncate",
        }
    }
}

impl Envelopes {
    pub fn open(self, mut json: Vec<u8>) -> Opened {
        if let Some(fields) = object_with(&json, "\"payload\"").filter(|fields| self.connect && fields.len() == 2)
            && let (Some(schema), Some(payload)) = (fields.get("schema"), fields.get("payload"))
            && let Ok(schema @ (Value::Object(_) | Value::Null)) = serde_json::from_str(schema.get())
        {
            json = by_schema(payload, &schema).into_bytes();
        }
        let record = |json: &[u8]| (json.trim_ascii() != b"null").then(|| json.to_vec());
        if let Some(fields) = object_with(&json, "\"op\"").filter(|_| self.change) {
            let (before, after) = (fields.get("before"), fields.get("after"));
            let is_object = |field: &&&RawValue| field.get().starts_with('{');
            let has_source = fields.get("source").filter(is_object).is_some();
            let (operation, row) = match fields.get("op").map(|op| op.get()) {
                Some("\"r\"") => (Some(Operation::Snapshot), after.filter(is_object)),
                Some("\"c\"") => (Some(Operation::Insert), after.filter(is_object)),
                Some("\"u\"") => (Some(Operation::Update), after.filter(is_object)),
                Some("\"d\"") => (Some(Operation::Delete), before.filter(|it| is_object(it) || has_source)),
                Some("\"t\"") if has_source => {
                    return Opened { operation: Some(Operation::Truncate), ..Opened::default() };
                }
                _ => (None, None),
            };
            if let Some(row) = row {
                let before = before.filter(|it| operation == Some(Operation::Update) && is_object(it));
                let before = before.map(|row| row.get().into());
                return Opened { operation, record: record(row.get().as_bytes()), before };
            }
        }
        Opened { record: Some(json).filter(|json| json.trim_ascii() != b"null"), ..Opened::default() }
    }
}

/// Most messages lack the key, and so are not parsed here.
fn object_with<'a>(json: &'a [u8], key: &str) -> Option<Object<'a>> {
    memmem::find(json, key.as_bytes()).and_then(|_| serde_json::from_slice(json).ok())
}

/// Writes out the decimals, dates and times that a Connect schema shows to be encoded.
fn by_schema(value: &RawValue, schema: &Value) -> String {
    let (text, name) = (value.get(), schema["name"].as_str().unwrap_or_default());
    let decimal = |encoded: &str, scale: i64| {
        let bytes = BASE64_STANDARD.decode(serde_json::from_str::<String>(encoded).ok()?).ok()?;
        super::decimal(&bytes, scale)
    };
    let time =
        |micros: fn(i64) -> Option<i64>| text.parse().ok().and_then(micros).map(|it| format!("\"{}\"", Time(it)));
    let converted = match name.trim_start_matches("org.apache.kafka.connect.data.").trim_start_matches("io.debezium.") {
        "Decimal" => {
            schema["parameters"]["scale"].as_str().and_then(|scale| decimal(text, scale.parse::<i16>().ok()?.into()))
        }
        "data.VariableScaleDecimal" => serde_json::from_str::<Object>(text).ok().and_then(|parts| {
            decimal(parts.get("value")?.get(), parts.get("scale")?.get().parse::<i16>().ok()?.into())
        }),
        "Date" | "time.Date" => text.parse().ok().map(|days| format!("\"{}\"", Date(days))),
        "Timestamp" | "time.Timestamp" => time(|millis| millis.checked_mul(1_000)),
        "time.MicroTimestamp" => time(Some),
        "time.NanoTimestamp" => time(|nanos| Some(nanos.div_euclid(1_000))),
        _ => schema["fields"].as_array().zip(serde_json::from_str::<Object>(text).ok()).map(|(fields, object)| {
            let schemas = BTreeMap::from_iter(fields.iter().filter_map(|it| Some((it["field"].as_str()?, it))));
            let field = |(name, value): (&String, &&RawValue)| {
                format!("{}:{}", Value::from(&**name), by_schema(value, schemas.get(&**name).unwrap_or(&&Value::Null)))
            };
            format!("{{{}}}", Vec::from_iter(object.iter().map(field)).join(","))
        }),
    };
    converted.unwrap_or_else(|| text.into())
}
