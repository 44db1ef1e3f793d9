//! JSON Lines, written by hand: this is the hot path of a run with many alerts, and it allocates nothing for one.

use std::io::Write;
use std::ops::Range;
use std::sync::Arc;

use epzilla_model::{Alert, Date, Digest, Name, Signature, Time, Value};
use foldhash::HashMap;

use super::AlertWriter;

/// One object a line, with `trigger`, `id`, `time`, `row` and, if the trigger has any, `labels`.
#[derive(Default)]
pub struct JsonLines {
    /// The trigger versions that have fired. One that never fires costs nothing.
    triggers: HashMap<Digest, Template>,
    /// The fixed text of their lines, piece after piece.
    text: Vec<u8>,
    /// The pieces before each value and after the last, for each form of row.
    pieces: Vec<Piece>,
    /// The first piece of each form. Triggers share them, so that thousands of triggers still fit the cache.
    forms: HashMap<Form, usize>,
    times: Times,
    /// The last row with its form's first piece, and its text: the next trigger often has the very same.
    last_row: Option<(Arc<[Value]>, usize)>,
    row_text: Vec<u8>,
}

/// A part of the fixed text.
type Piece = Range<u32>;

/// A trigger's columns and labels, as they are spelled.
type Form = Vec<Vec<u8>>;

#[derive(Clone)]
struct Template {
    name: Piece,
    first_piece: usize,
}

impl JsonLines {
    #[cold]
    fn learn(&mut self, trigger: &Signature) -> Template {
        let Self { triggers, text, pieces, forms, .. } = self;
        let mut keep = |piece: &[u8]| {
            text.extend_from_slice(piece);
            (text.len() - piece.len()) as u32..text.len() as u32
        };
        let first_piece = *forms.entry(form(trigger)).or_insert_with_key(|form| {
            pieces.extend(form.iter().map(|piece| keep(piece)));
            pieces.len() - form.len()
        });
        let mut name = Vec::new();
        string(trigger.name.as_str(), &mut name);
        let template = Template { name: keep(&name), first_piece };
        triggers.insert(trigger.version, template.clone());
        template
    }
}

/// Renders the pieces before each value and after the last.
fn form(trigger: &Signature) -> Form {
    let (mut pieces, mut text) = (Vec::new(), b",\"row\":".to_vec());
    object(trigger.columns.iter().map(|name| (name, ())), &mut text, |(), text| pieces.push(std::mem::take(text)));
    if !trigger.labels.is_empty() {
        text.extend_from_slice(b",\"labels\":");
        object(trigger.labels.iter().map(|(name, label)| (name, label.as_str())), &mut text, string);
    }
    text.extend_from_slice(b"}\n");
    pieces.push(text);
    pieces
}

impl AlertWriter for JsonLines {
    fn write(&mut self, alert: &Alert, out: &mut Vec<u8>) {
        let known = self.triggers.get(&alert.trigger.version).cloned();
        let Template { name, first_piece } = known.unwrap_or_else(|| self.learn(&alert.trigger));
        let Self { text, pieces, times, last_row, row_text, .. } = self;
        let fixed = |piece: &Piece, out: &mut Vec<u8>| prefix(&text[piece.start as usize..], piece.len(), out);
        out.extend_from_slice(b"{\"trigger\":");
        fixed(&name, out);
        out.extend_from_slice(b",\"id\":\"");
        out.extend_from_slice(&alert.id().hex());
        out.extend_from_slice(b"\",\"time\":");
        match alert.time {
            Some(time) => times.write(time, out),
            None => value(&Value::Null, out),
        }
        if !last_row.as_ref().is_some_and(|(row, form)| Arc::ptr_eq(row, &alert.row) && *form == first_piece) {
            *last_row = Some((alert.row.clone(), first_piece));
            row_text.clear();
            fixed(&pieces[first_piece], row_text);
            for (cell, after) in alert.row.iter().zip(&pieces[first_piece + 1..]) {
                match cell {
                    Value::Timestamp(time) => times.write(*time, row_text),
                    _ => value(cell, row_text),
                }
                fixed(after, row_text);
            }
        }
        out.extend_from_slice(row_text);
    }
}

/// Remembers the spelling of the last time: the next is often the same, and nearly always on the same day.
#[derive(Default)]
struct Times {
    last: Option<Time>,
    date: Option<Date>,
    text: Vec<u8>,
    date_len: usize,
}

impl Times {
    #[inline]
    fn write(&mut self, time: Time, out: &mut Vec<u8>) {
        if self.last.replace(time) != Some(time) {
            self.spell(time);
        }
        out.extend_from_slice(&self.text);
    }

    fn spell(&mut self, time: Time) {
        if self.date.replace(time.date()) != Some(time.date()) {
            self.text.clear();
            self.text.push(b'"');
            time.date().write(&mut self.text);
            self.date_len = self.text.len();
        }
        self.text.truncate(self.date_len);
        time.write_clock(&mut self.text);
        self.text.push(b'"');
    }
}

/// Appends the first `len` bytes of `source`. Copying a fixed size and cutting it back saves a call.
#[inline(always)]
fn prefix(source: &[u8], len: usize, out: &mut Vec<u8>) {
    match source.first_chunk::<16>() {
        Some(padded) if len <= padded.len() => {
            let end = out.len() + len;
            out.extend_from_slice(padded);
            out.truncate(end);
        }
        _ => out.extend_from_slice(&source[..len]),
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
        Value::Double(number) if number.is_finite() => double(*number, out),
        Value::Decimal(number) => _ = write!(out, "{number}"),
        Value::Varchar(text) => string(text, out),
        Value::Timestamp(time) => quoted(out, |out| time.write(out)),
        Value::Date(date) => quoted(out, |out| date.write(out)),
        Value::Double(_) | Value::Interval(_) | Value::Inet(_) => quoted(out, |out| _ = write!(out, "{value}")),
        Value::Array(elements) => array(elements, out),
    }
}

#[inline(never)]
fn array(elements: &[Value], out: &mut Vec<u8>) {
    out.push(b'[');
    for (nth, element) in elements.iter().enumerate() {
        out.extend((nth > 0).then_some(b','));
        value(element, out);
    }
    out.push(b']');
}

/// The shortest digits that read back as `number`, and no `+` in an exponent, as in a cast to `VARCHAR`.
#[inline]
fn double(number: f64, out: &mut Vec<u8>) {
    let mut buffer = zmij::Buffer::new();
    let text = buffer.format_finite(number);
    if number.abs() < 1e15 {
        out.extend_from_slice(text.as_bytes());
    } else {
        out.extend(text.bytes().filter(|&byte| byte != b'+'));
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
    use epzilla_model::{DAY, Interval, SECOND, Type, read};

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
    fn a_time_owes_nothing_to_the_one_before() {
        let mut times = Times::default();
        for time in [0, 0, 1500, SECOND, DAY, -1, Time::LATEST.0 + 1, Time::LATEST.0 + 2, 0].map(Time) {
            let mut out = Vec::new();
            times.write(time, &mut out);
            assert_eq!(String::from_utf8(out).unwrap(), format!("\"{time}\""));
        }
    }

    #[test]
    fn doubles_are_spelled_as_a_cast_spells_them() {
        let mut random = fastrand::Rng::with_seed(1);
        let powers = (-30..30).flat_map(|power| [10f64.powi(power), -1.25 * 10f64.powi(power)]);
        let any = (0..20_000).map(|_| f64::from_bits(random.u64(..))).filter(|number| number.is_finite());
        for number in powers.chain(any).chain([0.0, -0.0, 5e-324, f64::MAX]) {
            let mut out = Vec::new();
            double(number, &mut out);
            assert_eq!(
                str::from_utf8(out.strip_suffix(b".0").unwrap_or(&out)),
                Ok(&*Value::Double(number).to_string())
            );
        }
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
            (read::parse(&Type::Inet.array(), "{::1,NULL,10.0.0.0/8}").unwrap(), r#"["::1",null,"10.0.0.0/8"]"#),
        ];
        for (given, expected) in cases {
            let mut out = Vec::new();
            value(&given, &mut out);
            assert_eq!(String::from_utf8(out).unwrap(), expected);
        }
    }
}
