//! JSON Lines, written by hand: this is the hot path of a run with many alerts, and it allocates nothing for one.

use std::io::Write;

use epzilla_model::{Alert, Digest, Name, Signature, Value};
use foldhash::HashMap;

use super::AlertWriter;

/// One object a line, with `trigger`, `id`, `time`, `row` and, if the trigger has any, `labels`.
#[derive(Default)]
pub struct JsonLines {
    /// The fixed text of each trigger version that has fired: the pieces between its values, end to end.
    /// A trigger that never fires costs nothing.
    text: Vec<u8>,
    /// Where each piece starts, and where a trigger's last one ends.
    cuts: Vec<usize>,
    first_cuts: HashMap<Digest, usize>,
}

impl JsonLines {
    /// Renders the pieces before the id, before each value and after the last, and returns the first of their cuts.
    #[cold]
    fn learn(&mut self, trigger: &Signature) -> usize {
        let Self { text, cuts, first_cuts } = self;
        let first = cuts.len();
        cuts.push(text.len());
        text.extend_from_slice(b"{\"trigger\":");
        string(trigger.name.as_str(), text);
        text.extend_from_slice(b",\"id\":\"");
        cuts.push(text.len());
        text.extend_from_slice(b",\"row\":");
        object(trigger.columns.iter().map(|name| (name, ())), text, |(), text| cuts.push(text.len()));
        if !trigger.labels.is_empty() {
            text.extend_from_slice(b",\"labels\":");
            object(trigger.labels.iter().map(|(name, label)| (name, label.as_str())), text, string);
        }
        text.extend_from_slice(b"}\n");
        cuts.push(text.len());
        first_cuts.insert(trigger.version, first);
        first
    }
}

impl AlertWriter for JsonLines {
    fn write(&mut self, alert: &Alert, out: &mut Vec<u8>) {
        let known = self.first_cuts.get(&alert.trigger.version).copied();
        let first = known.unwrap_or_else(|| self.learn(&alert.trigger));
        let piece = |nth: usize| &self.text[self.cuts[first + nth]..self.cuts[first + nth + 1]];
        out.extend_from_slice(piece(0));
        out.extend_from_slice(&alert.id().hex());
        out.extend_from_slice(b"\",\"time\":");
        value(&alert.time.map_or(Value::Null, Value::Timestamp), out);
        out.extend_from_slice(piece(1));
        for (column, cell) in alert.row.iter().enumerate() {
            value(cell, out);
            out.extend_from_slice(piece(column + 2));
        }
    }
}

/// Appends an object, with `write` for each of its values.
pub fn object<'a, T>(
    fields: impl IntoIterator<Item = (&'a Name, T)>,
    out: &mut Vec<u8>,
    mut write: impl FnMut(T, &mut Vec<u8>),
) {
    out.push(b'{');
    for (nth, (name, field)) in fields.into_iter().enumerate() {
        if nth > 0 {
            out.push(b',');
        }
        string(name.as_str(), out);
        out.push(b':');
        write(field, out);
    }
    out.push(b'}');
}

/// Appends a value. What JSON has no form for (times, intervals, NaN, infinities) becomes a string.
#[inline]
pub fn value(value: &Value, out: &mut Vec<u8>) {
    match value {
        Value::Null => out.extend_from_slice(b"null"),
        Value::Boolean(truth) => out.extend_from_slice(if *truth { b"true" } else { b"false" }),
        Value::BigInt(number) => out.extend_from_slice(itoa::Buffer::new().format(*number).as_bytes()),
        Value::Double(number) if number.is_finite() => {
            out.extend_from_slice(ryu::Buffer::new().format_finite(*number).as_bytes());
        }
        Value::Decimal(number) => _ = write!(out, "{number}"),
        Value::Varchar(text) => string(text, out),
        Value::Timestamp(time) => quoted(out, |out| time.write(out)),
        Value::Date(date) => quoted(out, |out| date.write(out)),
        Value::Double(_) | Value::Interval(_) => quoted(out, |out| _ = write!(out, "{value}")),
    }
}

#[inline]
pub fn string(text: &str, out: &mut Vec<u8>) {
    // Without an early exit the scan is vectorised.
    let needs_escapes =
        text.bytes().fold(false, |found, byte| found | (byte < b' ') | (byte == b'"') | (byte == b'\\'));
    if needs_escapes {
        serde_json::to_writer(out, text).expect("a vector takes every write");
    } else {
        quoted(out, |out| out.extend_from_slice(text.as_bytes()));
    }
}

#[inline]
fn quoted(out: &mut Vec<u8>, write: impl FnOnce(&mut Vec<u8>)) {
    out.push(b'"');
    write(out);
    out.push(b'"');
}

#[cfg(test)]
mod tests {
    use epzilla_model::{Date, Interval, SECOND};

    use super::*;
    use crate::write::samples::{alert, trigger, written};

    #[test]
    fn each_trigger_has_its_own_columns_and_labels() {
        let (plain, labelled) = (trigger("a", &["x", "y\""], &[]), trigger("b", &[], &[("level", "high")]));
        let pair = alert(&plain, [Value::BigInt(-1), Value::Null]);
        let lines = written(JsonLines::default(), &[pair.clone(), alert(&labelled, []), Alert { time: None, ..pair }]);
        let expected = [
            r#"{"trigger":"a","id":"ID","time":"1970-01-01T00:00:00Z","row":{"x":-1,"y\"":null}}"#,
            r#"{"trigger":"b","id":"ID","time":"1970-01-01T00:00:00Z","row":{},"labels":{"level":"high"}}"#,
            r#"{"trigger":"a","id":"ID","time":null,"row":{"x":-1,"y\"":null}}"#,
        ];
        assert_eq!(lines, expected.join("\n") + "\n");
    }

    #[test]
    fn values_keep_their_digits_and_stay_valid_json() {
        let cases = [
            (Value::Boolean(true), "true"),
            (Value::Double(2.0), "2.0"),
            (Value::Double(f64::NAN), r#""NaN""#),
            (Value::Double(f64::NEG_INFINITY), r#""-Infinity""#),
            (Value::Decimal("12345678901234567890.10".parse().unwrap()), "12345678901234567890.10"),
            (Value::text("é\n\x1b\\"), r#""é\n\u001b\\""#),
            (Value::Date(Date(1)), r#""1970-01-02""#),
            (Value::Interval(Interval::of(90 * SECOND)), r#""00:01:30""#),
        ];
        for (given, expected) in cases {
            let mut out = Vec::new();
            value(&given, &mut out);
            assert_eq!(String::from_utf8(out).unwrap(), expected);
        }
    }
}
