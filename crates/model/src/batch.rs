//! Decoded events of one stream, or rows of one table, column by column.

mod check;
mod conform;
#[cfg(test)]
mod tests;
mod wire;

use std::collections::BTreeMap;
use std::ops::Range;

pub use conform::Layout;
use serde::{Deserialize, Serialize};

use crate::{KeyHash, Put, Schema, Text, Time, Type, Value};

/// Where an event came from: which input, and the line on which its record starts.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Origin {
    pub input: u32,
    /// Counted from 1. In a JSON array, where a line may hold everything, it is the record's number.
    pub line: u64,
}

impl Origin {
    /// The `input` of an event that was sent as history.
    pub const BACKFILL: u32 = u32::MAX;
}

/// Every column has one value for each origin.
#[derive(Clone, Debug, Default)]
pub struct Batch {
    pub columns: Vec<Column>,
    pub origins: Vec<Origin>,
    /// The row and column of each field that was there but could not be read, by ascending row. Its value is NULL,
    /// and the event is hidden from whatever reads that column.
    pub unreadable: Vec<(usize, usize)>,
}

impl Batch {
    pub fn new(schema: &Schema, capacity: usize) -> Self {
        let columns = schema.columns.iter().map(|column| Column::new(&column.ty, capacity)).collect();
        Self { columns, origins: Vec::with_capacity(capacity), unreadable: Vec::new() }
    }

    pub fn len(&self) -> usize {
        self.origins.len()
    }

    pub fn is_empty(&self) -> bool {
        self.origins.is_empty()
    }

    pub fn push(&mut self, origin: Origin, values: impl IntoIterator<Item = Value>) {
        self.columns.iter_mut().zip(values).for_each(|(column, value)| column.push(value));
        self.origins.push(origin);
    }

    /// Adds a row of a batch of the same schema.
    pub fn push_from(&mut self, origin: Origin, other: &Self, row: usize) {
        self.mark_unreadable(self.len(), other.unreadable_in(row));
        self.push(origin, other.row(row));
    }

    /// No later row may have been marked.
    pub fn mark_unreadable(&mut self, row: usize, columns: impl IntoIterator<Item = usize>) {
        self.unreadable.extend(columns.into_iter().map(|column| (row, column)));
    }

    /// The columns in which the row's field could not be read.
    pub fn unreadable_in(&self, row: usize) -> impl Iterator<Item = usize> {
        let first = self.unreadable.partition_point(|&(other, _)| other < row);
        self.unreadable[first..].iter().take_while(move |&&(other, _)| other == row).map(|&(_, column)| column)
    }

    /// `unreadable` for a batch whose columns come from these, where they come from any.
    fn unreadable_moved(&self, sources: impl Iterator<Item = Option<usize>>) -> Vec<(usize, usize)> {
        let places: BTreeMap<_, _> = sources.enumerate().filter_map(|(place, from)| Some((from?, place))).collect();
        self.unreadable.iter().filter_map(|(row, column)| Some((*row, *places.get(column)?))).collect()
    }

    /// Takes back the values of a row that was begun but given no origin.
    pub fn abandon_row(&mut self) {
        let len = self.len();
        self.columns.iter_mut().for_each(|column| column.truncate(len));
        while self.unreadable.pop_if(|(row, _)| *row >= len).is_some() {}
    }

    pub fn row(&self, row: usize) -> impl Iterator<Item = Value> {
        self.columns.iter().map(move |column| column.get(row))
    }

    /// Only these rows, which are in ascending order.
    #[must_use]
    pub fn pick(&self, rows: &[usize]) -> Self {
        Self {
            columns: self.columns.iter().map(|column| column.pick(rows)).collect(),
            origins: picked(&self.origins, rows),
            unreadable: self
                .unreadable
                .iter()
                .filter_map(|(row, column)| Some((rows.binary_search(row).ok()?, *column)))
                .collect(),
        }
    }

    /// Only these columns, in this order.
    #[must_use]
    pub fn project(&self, columns: &[usize]) -> Self {
        Self {
            columns: columns.iter().map(|&at| self.columns[at].clone()).collect(),
            origins: self.origins.clone(),
            unreadable: self.unreadable_moved(columns.iter().copied().map(Some)),
        }
    }

    /// Adds the rows of a batch of the same schema.
    pub fn append(&mut self, other: &Self) {
        let len = self.len();
        self.unreadable.extend(other.unreadable.iter().map(|(row, column)| (len + row, *column)));
        self.columns.iter_mut().zip(&other.columns).for_each(|(column, other)| column.append(other));
        self.origins.extend_from_slice(&other.origins);
    }
}

#[derive(Clone, Debug)]
pub struct Column {
    data: Data,
    /// Ends at the last NULL, so a column without NULLs pays nothing.
    nulls: Vec<bool>,
}

#[derive(Clone, Debug)]
#[repr(u8)]
enum Data {
    BigInt(Vec<i64>),
    Double(Vec<f64>),
    Timestamp(Vec<Time>),
    Varchar { text: String, ends: Vec<usize> },
    Other(Vec<Value>),
}

impl Column {
    pub fn new(ty: &Type, capacity: usize) -> Self {
        let data = match ty {
            Type::BigInt => Data::BigInt(Vec::with_capacity(capacity)),
            Type::Double => Data::Double(Vec::with_capacity(capacity)),
            Type::Timestamp => Data::Timestamp(Vec::with_capacity(capacity)),
            Type::Varchar => Data::Varchar { text: String::new(), ends: Vec::with_capacity(capacity) },
            _ => Data::Other(Vec::with_capacity(capacity)),
        };
        Self { data, nulls: Vec::new() }
    }

    /// Appends a NULL, or a value of the column's type.
    #[inline(always)]
    pub fn push(&mut self, value: Value) {
        match (&mut self.data, value) {
            (Data::BigInt(values), Value::BigInt(value)) => values.push(value),
            (Data::Double(values), Value::Double(value)) => values.push(value),
            (Data::Timestamp(values), Value::Timestamp(value)) => values.push(value),
            (Data::Other(values), value) => values.push(value),
            (_, Value::Varchar(value)) => self.push_text(&value),
            (_, value) => {
                debug_assert!(value.is_null(), "{value:?} does not fit this column");
                self.push_null();
            }
        }
    }

    /// Appends to a `TIMESTAMP` column without making a `Value` first.
    #[inline(always)]
    pub fn push_time(&mut self, value: Time) {
        let Data::Timestamp(values) = &mut self.data else { unreachable!("a time for a column of another type") };
        values.push(value);
    }

    pub fn extend_integers(&mut self, more: &[i64]) {
        let Data::BigInt(values) = &mut self.data else { unreachable!("integers for a column of another type") };
        values.extend_from_slice(more);
    }

    #[inline(always)]
    pub fn extend_doubles(&mut self, more: impl Iterator<Item = f64>) {
        let Data::Double(values) = &mut self.data else { unreachable!("doubles for a column of another type") };
        values.extend(more);
    }

    /// For a type that has no `extend_` of its own. Gives the number of values.
    #[inline(always)]
    pub fn extend_others(&mut self, more: impl Iterator<Item = Value>) -> usize {
        let Data::Other(values) = &mut self.data else { unreachable!("values for a column of another type") };
        let before = values.len();
        values.extend(more);
        values.len() - before
    }

    pub fn extend_times(&mut self, more: &[Time]) {
        let Data::Timestamp(values) = &mut self.data else { unreachable!("times for a column of another type") };
        values.extend_from_slice(more);
    }

    /// Appends texts that lie end to end.
    pub fn extend_texts(&mut self, more: &str, more_ends: &[usize]) {
        let Data::Varchar { text, ends } = &mut self.data else { unreachable!("texts for a column of another type") };
        ends.extend(more_ends.iter().map(|end| text.len() + end));
        if text.len() + more.len() > text.capacity() && more_ends.len() >= 16 {
            // The rows for which there is room will be much like these.
            let to_come = (more.len() / more_ends.len() + 1) * (ends.capacity() - ends.len());
            text.reserve(more.len() + to_come.min(1 << 18));
        }
        text.push_str(more);
    }

    /// Appends to a `VARCHAR` column without making a `Value` first.
    #[inline]
    pub fn push_text(&mut self, value: &str) {
        let Data::Varchar { text, ends } = &mut self.data else { unreachable!("text for a column of another type") };
        text.push_str(value);
        ends.push(text.len());
    }

    /// The rows that are NULL, ascending.
    pub fn null_rows(&self) -> impl Iterator<Item = usize> {
        let others = if let Data::Other(values) = &self.data { &values[..] } else { &[] };
        let marked = self.nulls.iter().copied().chain(others.iter().map(Value::is_null));
        marked.enumerate().filter(|(_, is_null)| *is_null).map(|(row, _)| row)
    }

    fn push_null(&mut self) {
        fn pad<T>(values: &mut Vec<T>, filler: T) -> usize {
            values.push(filler);
            values.len() - 1
        }
        let row = match &mut self.data {
            Data::BigInt(values) => pad(values, 0),
            Data::Double(values) => pad(values, 0.0),
            Data::Timestamp(values) => pad(values, Time(0)),
            Data::Varchar { text, ends } => pad(ends, text.len()),
            Data::Other(values) => pad(values, Value::Null),
        };
        self.mark_null(row);
    }

    /// For a row that holds a zero or an empty text, and is after all that are NULL.
    #[inline]
    pub fn mark_null(&mut self, row: usize) {
        self.nulls.resize(row, false);
        self.nulls.push(true);
    }

    #[inline]
    #[expect(clippy::len_without_is_empty)]
    pub fn len(&self) -> usize {
        match &self.data {
            Data::BigInt(values) => values.len(),
            Data::Double(values) => values.len(),
            Data::Timestamp(values) => values.len(),
            Data::Varchar { ends, .. } => ends.len(),
            Data::Other(values) => values.len(),
        }
    }

    fn append(&mut self, other: &Self) {
        if !other.nulls.is_empty() {
            self.nulls.resize(self.len(), false);
            self.nulls.extend_from_slice(&other.nulls);
        }
        match (&mut self.data, &other.data) {
            (Data::BigInt(values), Data::BigInt(more)) => values.extend_from_slice(more),
            (Data::Double(values), Data::Double(more)) => values.extend_from_slice(more),
            (Data::Timestamp(values), Data::Timestamp(more)) => values.extend_from_slice(more),
            (_, Data::Varchar { text, ends }) => self.extend_texts(text, ends),
            (Data::Other(values), Data::Other(more)) => values.extend_from_slice(more),
            _ => unreachable!("a column of another type"),
        }
    }

    fn pick(&self, rows: &[usize]) -> Self {
        let data = match &self.data {
            Data::BigInt(values) => Data::BigInt(picked(values, rows)),
            Data::Double(values) => Data::Double(picked(values, rows)),
            Data::Timestamp(values) => Data::Timestamp(picked(values, rows)),
            Data::Other(values) => Data::Other(picked(values, rows)),
            Data::Varchar { text: all, ends } => {
                let mut text = String::new();
                let copy = |&row: &usize| {
                    text.push_str(text_at(all, ends, row));
                    text.len()
                };
                Data::Varchar { ends: rows.iter().map(copy).collect(), text }
            }
        };
        Self { data, nulls: picked(&self.nulls, &rows[..rows.partition_point(|&row| row < self.nulls.len())]) }
    }

    fn truncate(&mut self, len: usize) {
        self.nulls.truncate(len);
        match &mut self.data {
            Data::BigInt(values) => values.truncate(len),
            Data::Double(values) => values.truncate(len),
            Data::Timestamp(values) => values.truncate(len),
            Data::Varchar { text, ends } => {
                ends.truncate(len);
                text.truncate(ends.last().copied().unwrap_or(0));
            }
            Data::Other(values) => values.truncate(len),
        }
    }

    #[inline(always)]
    pub fn get(&self, row: usize) -> Value {
        if self.nulls.get(row) == Some(&true) {
            return Value::Null;
        }
        match &self.data {
            Data::BigInt(values) => Value::BigInt(values[row]),
            Data::Double(values) => Value::Double(values[row]),
            Data::Timestamp(values) => Value::Timestamp(values[row]),
            Data::Varchar { text, ends } => Value::Varchar(Text::within(text, span(ends, row))),
            Data::Other(values) => values[row].clone(),
        }
    }

    /// Writing each kind of value straight to its place is much faster than moving it.
    #[inline(always)]
    pub fn write_to(&self, row: usize, place: &mut Value) {
        match &self.data {
            _ if self.nulls.get(row) == Some(&true) => place.set(Value::Null),
            Data::BigInt(own) => place.set(Value::BigInt(own[row])),
            Data::Double(own) => place.set(Value::Double(own[row])),
            Data::Timestamp(own) => place.set(Value::Timestamp(own[row])),
            Data::Varchar { text, ends } => place.set(Value::Varchar(Text::within(text, span(ends, row)))),
            Data::Other(own) => place.set(own[row].clone()),
        }
    }

    /// Appends the value of each row to that row's list.
    #[inline(always)]
    pub fn append_each<'a>(&self, rows: impl Iterator<Item = (usize, &'a mut Vec<Value>)>) {
        macro_rules! each {
            (|$row:ident| $value:expr) => {
                for ($row, values) in rows {
                    if self.nulls.get($row) == Some(&true) { values.put(Value::Null) } else { values.put($value) }
                }
            };
        }
        match &self.data {
            Data::BigInt(own) => each!(|row| Value::BigInt(own[row])),
            Data::Double(own) => each!(|row| Value::Double(own[row])),
            Data::Timestamp(own) => each!(|row| Value::Timestamp(own[row])),
            Data::Varchar { text, ends } => each!(|row| Value::Varchar(Text::within(text, span(ends, row)))),
            Data::Other(own) => each!(|row| own[row].clone()),
        }
    }

    /// The hash of a key that has this value as its next part.
    #[inline(always)]
    pub fn hash_after(&self, before: KeyHash, row: usize) -> KeyHash {
        match &self.data {
            Data::Varchar { text, ends } if row >= self.nulls.len() => before.and_text(text_at(text, ends, row)),
            _ => before.and(&self.get(row)),
        }
    }

    /// The values of a stream's time column. Empty for a column of another type.
    #[inline]
    pub fn times(&self) -> &[Time] {
        if let Data::Timestamp(values) = &self.data { values } else { &[] }
    }

    /// The values of a `BIGINT` column, with 0 for a NULL.
    pub fn integers(&self) -> Option<&[i64]> {
        if let Data::BigInt(values) = &self.data { Some(values) } else { None }
    }

    /// The values of a `DOUBLE` column, with 0 for a NULL.
    pub fn doubles(&self) -> Option<&[f64]> {
        if let Data::Double(values) = &self.data { Some(values) } else { None }
    }
}

#[inline(always)]
fn text_at<'a>(text: &'a str, ends: &[usize], row: usize) -> &'a str {
    &text[span(ends, row)]
}

#[inline(always)]
fn span(ends: &[usize], row: usize) -> Range<usize> {
    (if row == 0 { 0 } else { ends[row - 1] })..ends[row]
}

fn picked<T: Clone>(values: &[T], rows: &[usize]) -> Vec<T> {
    rows.iter().map(|&row| values[row].clone()).collect()
}
