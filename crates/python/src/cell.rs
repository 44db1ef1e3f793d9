//! A value as Python or Arrow has it, before it meets the type of a column.

use std::borrow::Cow;

use epzilla_formats::write::json;
use epzilla_model::read::{self, Step, TimeReader};
use epzilla_model::{ColumnDef, Name, Schema, Time, Value};

#[derive(Clone)]
pub enum Cell<'a> {
    /// Anything but a text or an array.
    Value(Value),
    Text(Cow<'a, str>),
    /// A number that is too long for a `Value`.
    Digits(String),
    /// A time without a zone, as if it were in UTC.
    Clock(Time),
    List(Vec<Self>),
    Object(Vec<(Cow<'a, str>, Self)>),
}

impl<'a> Cell<'a> {
    pub const NULL: Self = Self::Value(Value::Null);

    /// NaN is how pandas says that a number is missing.
    #[inline]
    pub fn double(number: f64) -> Self {
        if number.is_nan() { Self::NULL } else { Self::Value(Value::Double(number)) }
    }

    pub fn is_null(&self) -> bool {
        matches!(self, Self::Value(Value::Null))
    }

    /// Whether it is a time or a date by its type, and so has no use for a column's `FORMAT`.
    pub fn is_temporal(&self) -> bool {
        matches!(self, Self::Clock(_) | Self::Value(Value::Timestamp(_) | Value::Date(_)))
    }

    /// What a column would read of this record.
    pub fn read_by(&mut self, column: &ColumnDef) -> Option<&mut Self> {
        match &column.from {
            Some(path) if self.place_of(column.field()).is_none() => {
                path.steps().iter().try_fold(self, |cell, step| match (step, cell) {
                    (Step::Key(key), cell) => cell.member(key),
                    (Step::Index(index), Self::List(cells)) => cells.get_mut(*index),
                    _ => None,
                })
            }
            _ => self.member(column.field()),
        }
    }

    fn member(&mut self, key: &str) -> Option<&mut Self> {
        let place = self.place_of(key)?;
        if let Self::Object(members) = self { Some(&mut members[place].1) } else { None }
    }

    pub fn members(&self) -> &[(Cow<'a, str>, Self)] {
        if let Self::Object(members) = self { members } else { &[] }
    }

    /// As in JSON, the exact spelling wins over another letter case.
    fn place_of(&self, key: &str) -> Option<usize> {
        let members = self.members();
        let exact = members.iter().position(|(own, _)| own == key);
        exact.or_else(|| members.iter().position(|(own, _)| Name::new(key).is(own)))
    }

    /// Appends it as JSON, in one line.
    pub fn write(&self, times: &mut json::Times, out: &mut Vec<u8>) {
        match self {
            Self::Value(Value::Timestamp(time)) => times.write(*time, out),
            // pandas turns whole numbers into floats as soon as one is missing. As text, the id 17 is still to be `17`.
            &Self::Value(Value::Double(number))
                if number.abs() < 1e15 && (number as i64 as f64).to_bits() == number.to_bits() =>
            {
                json::value(&Value::BigInt(number as i64), out)
            }
            Self::Value(value) => json::value(value, out),
            Self::Text(text) => json::string(text, out),
            Self::Digits(digits) => out.extend_from_slice(digits.as_bytes()),
            Self::Clock(clock) => {
                times.write(*clock, out);
                if out.ends_with(b"Z\"") {
                    out.remove(out.len() - 2);
                }
            }
            Self::List(cells) => write_each(cells, *b"[]", out, |cell, out| cell.write(times, out)),
            Self::Object(members) => write_each(members, *b"{}", out, |(key, cell), out| {
                json::string(key, out);
                out.push(b':');
                cell.write(times, out);
            }),
        }
    }

    pub fn write_line(&self, times: &mut json::Times, out: &mut Vec<u8>) {
        self.write(times, out);
        out.push(b'\n');
    }

    /// As the reader of Parquet gives them: as text if they are UTF-8, and otherwise in hexadecimal.
    pub fn bytes(bytes: &[u8]) -> Cow<'_, str> {
        str::from_utf8(bytes).map_or_else(|_| hex::encode(bytes).into(), Cow::Borrowed)
    }
}

fn write_each<T>(items: &[T], [open, close]: [u8; 2], out: &mut Vec<u8>, mut write: impl FnMut(&T, &mut Vec<u8>)) {
    out.push(open);
    for (nth, item) in items.iter().enumerate() {
        if nth > 0 {
            out.push(b',');
        }
        write(item, out);
    }
    out.push(close);
}

/// Places a `Clock` in the zone of a stream or table.
pub fn clocks(schema: &Schema) -> Result<TimeReader, String> {
    Ok(TimeReader { format: None, zone: schema.read.timezone.as_deref().map(read::zone).transpose()? })
}
