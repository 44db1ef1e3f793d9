//! SQL values as JSON, written by hand: this is the hot path of many alerts, and it allocates nothing for one.

use std::io::Write;

use epzilla_model::{Date, Name, Time, Value, decimal};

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
        Value::Decimal(number) => decimal::write(number, out),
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
        if nth > 0 {
            out.push(b',');
        }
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

/// Remembers the spelling of the last time: the next is often the same, and nearly always on the same day.
#[derive(Default)]
pub struct Times {
    last: Option<Time>,
    date: Option<Date>,
    text: Vec<u8>,
    date_len: usize,
}

impl Times {
    #[inline]
    pub fn write(&mut self, time: Time, out: &mut Vec<u8>) {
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

#[cfg(test)]
mod tests {
    use epzilla_model::{DAY, Interval, SECOND, Type, read};

    use super::*;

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
