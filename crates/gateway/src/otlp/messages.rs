//! The messages of OTLP's logs service, as far as they are read. Each decodes from Protobuf and from OTLP's JSON.
//!
//! That JSON has ids in hexadecimal, enums as numbers, 64-bit integers as strings or numbers, and `null` for a default.

use std::fmt::Display;
use std::str::FromStr;

use base64::prelude::*;
use prost::Message;
use prost::encoding::{DecodeContext, WireType, decode_key, decode_varint, skip_field};
use serde::de::Error;
use serde::{Deserialize, Deserializer};
use serde_json::Value;

/// Declares a message whose JSON fields may be missing, `null` or unknown.
macro_rules! messages {
    ($($name:ident { $($(#[$attribute:meta])* $field:ident: $ty:ty = ($($prost:tt)*) by $read:literal,)* })*) => {$(
        #[derive(Message, Deserialize)]
        #[serde(default, rename_all = "camelCase")]
        pub struct $name {$(
            #[prost($($prost)*)]
            #[serde(deserialize_with = $read)]
            pub $field: $ty,
        )*}
    )*};
}

messages! {
    Request {
        resource_logs: Vec<ResourceLogs> = (message, repeated, tag = "1") by "or_default",
    }
    ResourceLogs {
        resource: Option<Resource> = (message, optional, tag = "1") by "or_default",
        scope_logs: Vec<ScopeLogs> = (message, repeated, tag = "2") by "or_default",
    }
    Resource {
        attributes: Vec<KeyValue> = (message, repeated, tag = "1") by "or_default",
    }
    ScopeLogs {
        scope: Option<Scope> = (message, optional, tag = "1") by "or_default",
        log_records: Vec<LogRecord> = (message, repeated, tag = "2") by "or_default",
    }
    Scope {
        name: String = (string, tag = "1") by "or_default",
        version: String = (string, tag = "2") by "or_default",
        attributes: Vec<KeyValue> = (message, repeated, tag = "3") by "or_default",
    }
    LogRecord {
        time_unix_nano: Option<u64> = (fixed64, optional, tag = "1") by "number",
        severity_number: Option<i32> = (int32, optional, tag = "2") by "number",
        severity_text: String = (string, tag = "3") by "or_default",
        body: Option<AnyValue> = (message, optional, tag = "5") by "or_default",
        attributes: Vec<KeyValue> = (message, repeated, tag = "6") by "or_default",
        trace_id: Vec<u8> = (bytes = "vec", tag = "9") by "hexadecimal",
        span_id: Vec<u8> = (bytes = "vec", tag = "10") by "hexadecimal",
        observed_time_unix_nano: Option<u64> = (fixed64, optional, tag = "11") by "number",
        event_name: String = (string, tag = "12") by "or_default",
    }
    KeyValue {
        key: String = (string, tag = "1") by "or_default",
        value: Option<AnyValue> = (message, optional, tag = "2") by "or_default",
    }
    // One of them. On the wire that is the same as optional fields.
    AnyValue {
        string_value: Option<String> = (string, optional, tag = "1") by "or_default",
        bool_value: Option<bool> = (bool, optional, tag = "2") by "or_default",
        int_value: Option<i64> = (int64, optional, tag = "3") by "number",
        double_value: Option<f64> = (double, optional, tag = "4") by "number",
        array_value: Option<Box<ArrayValue>> = (message, optional, boxed, tag = "5") by "or_default",
        kvlist_value: Option<Box<KeyValueList>> = (message, optional, boxed, tag = "6") by "or_default",
        bytes_value: Option<Vec<u8>> = (bytes = "vec", optional, tag = "7") by "base_64",
    }
    ArrayValue {
        values: Vec<AnyValue> = (message, repeated, tag = "1") by "or_default",
    }
    KeyValueList {
        values: Vec<KeyValue> = (message, repeated, tag = "1") by "or_default",
    }
}

/// Of the messages in a `Request` as Protobuf, up to any mistake in it.
pub fn count(request: &[u8]) -> usize {
    let inner = |outer, tag| match (outer, tag) {
        ("Request", 1) => Some("ResourceLogs"),
        // A resource has the same shape.
        ("ResourceLogs", 1) | ("AnyValue", 6) => Some("KeyValueList"),
        ("ResourceLogs", 2) => Some("ScopeLogs"),
        ("ScopeLogs", 1) => Some("Scope"),
        ("ScopeLogs", 2) => Some("LogRecord"),
        ("KeyValueList", 1) | ("Scope", 3) | ("LogRecord", 6) => Some("KeyValue"),
        ("LogRecord", 5) | ("KeyValue", 2) | ("ArrayValue", 1) => Some("AnyValue"),
        ("AnyValue", 5) => Some("ArrayValue"),
        _ => None,
    };
    let (mut open, mut count) = (vec![("Request", request)], 0);
    while let Some((outer, mut bytes)) = open.pop() {
        let Ok((tag, wire_type)) = decode_key(&mut bytes) else { continue };
        if let Some(inner) = inner(outer, tag).filter(|_| wire_type == WireType::LengthDelimited) {
            let parts = decode_varint(&mut bytes).ok().and_then(|length| bytes.split_at_checked(length as usize));
            open.extend(
                parts.into_iter().flat_map(|(own, rest)| [(outer, rest), (inner, own)]).filter(|it| !it.1.is_empty()),
            );
            count += 1;
        } else if skip_field(wire_type, tag, &mut bytes, DecodeContext::default()).is_ok() {
            open.push((outer, bytes));
        }
    }
    count
}

/// Of the objects and arrays, since either can be read as a message.
pub fn count_in_json(request: &[u8]) -> usize {
    let (mut is_in_string, mut is_escaped) = (false, false);
    let opens = |byte: &&u8| {
        is_in_string ^= **byte == b'"' && !is_escaped;
        is_escaped = **byte == b'\\' && !is_escaped;
        !is_in_string && matches!(byte, b'{' | b'[')
    };
    request.iter().filter(opens).count()
}

#[derive(Message)]
pub struct Response {
    #[prost(message, optional, tag = "1")]
    pub partial_success: Option<PartialSuccess>,
}

#[derive(Message)]
pub struct PartialSuccess {
    #[prost(int64, tag = "1")]
    pub rejected_log_records: i64,
    #[prost(string, tag = "2")]
    pub error_message: String,
}

/// `google.rpc.Status`, whose code OTLP does not use.
#[derive(Message)]
pub struct Status {
    #[prost(string, tag = "2")]
    pub message: String,
}

fn or_default<'de, T: Default + Deserialize<'de>, D: Deserializer<'de>>(from: D) -> Result<T, D::Error> {
    Option::deserialize(from).map(Option::unwrap_or_default)
}

fn number<'de, T: FromStr<Err: Display>, D: Deserializer<'de>>(from: D) -> Result<Option<T>, D::Error> {
    let text =
        Option::<Value>::deserialize(from)?.map(|value| value.as_str().map_or_else(|| value.to_string(), Into::into));
    text.map(|text| text.parse().map_err(D::Error::custom)).transpose()
}

fn hexadecimal<'de, D: Deserializer<'de>>(from: D) -> Result<Vec<u8>, D::Error> {
    hex::decode(or_default::<String, _>(from)?).map_err(D::Error::custom)
}

fn base_64<'de, D: Deserializer<'de>>(from: D) -> Result<Option<Vec<u8>>, D::Error> {
    let decode =
        |text: String| BASE64_STANDARD_NO_PAD.decode(text.trim_end_matches('=').replace('-', "+").replace('_', "/"));
    Option::deserialize(from)?.map(decode).transpose().map_err(D::Error::custom)
}

#[cfg(test)]
mod tests {
    #[test]
    fn what_a_string_holds_is_not_counted() {
        assert_eq!(super::count_in_json(br#"{"a": [[], {"b": "{\"[{\\"}, {}]}"#), 5);
    }
}
