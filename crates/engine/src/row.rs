//! A row on its way through the network.

use std::cmp::Ordering;

use epzilla_model::{Digest, Origin, Put, Rank, Time, Value};
use epzilla_sql::plan::SortKey;
use serde::{Deserialize, Serialize};

/// What a row carries besides its columns.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Stamp {
    /// `Time::START` for an event of a stream without time.
    pub time: Time,
    pub rank: Rank,
    /// Of the event that `rank.arrival` names.
    pub origin: Origin,
}

impl Stamp {
    /// The stamp of one of the `count` rows that this row can become. `identity` tells it from the others.
    pub fn branch(mut self, number: u64, count: u64, identity: u64) -> Self {
        self.rank.tie = self.rank.tie.wrapping_mul(count).wrapping_add(number);
        self.rank.lineage = self.rank.lineage.nth(identity);
        self
    }

    /// As `joined`, for a row that has one partner at most, and so keeps its place among rows of equal time.
    pub fn with_partner(&self, partner: &Self) -> Self {
        let rank = Rank { lineage: self.rank.lineage.and(partner.rank.lineage), ..self.rank };
        Self { time: self.time.max(partner.time), rank, origin: self.origin }
    }

    /// The stamp of the row that joins this one and a table's row.
    pub fn with_fact(mut self, number: u64, identity: Digest) -> Self {
        (self.rank.tie, self.rank.lineage) = (number, self.rank.lineage.and(identity));
        self
    }

    /// The stamp of the row that joins two.
    pub fn joined(&self, right: &Self) -> Self {
        let (first, last) = if self.rank <= right.rank { (self, right) } else { (right, self) };
        let lineage = self.rank.lineage.and(right.rank.lineage);
        // Never 0, so that it follows the rows that are no pairs wherever the log begins.
        let rank = Rank { arrival: last.rank.arrival, tie: first.rank.arrival.0.wrapping_add(1), lineage };
        Self { time: self.time.max(right.time), rank, origin: last.origin }
    }
}

/// Boxed, because a row is handed on many times between a stream and an alert.
pub type Row = Box<Contents>;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Contents {
    pub stamp: Stamp,
    pub values: Vec<Value>,
}

impl Contents {
    /// The value of a time column, which the planner has shown to be a time and never NULL.
    #[inline]
    pub fn time_in(&self, column: usize) -> Time {
        self.values[column].as_time().unwrap_or(self.stamp.time)
    }
}

/// Spent rows, so that a steady flow of rows allocates nothing.
#[derive(Default)]
pub struct Spares(Vec<Row>);

impl Spares {
    const MOST: usize = 4_096;

    /// A row without values.
    #[inline(always)]
    pub fn take(&mut self, stamp: &Stamp) -> Row {
        let Some(mut row) = self.0.pop() else { return Box::new(Contents { stamp: *stamp, values: Vec::new() }) };
        row.stamp = *stamp;
        row
    }

    #[inline]
    pub fn copy(&mut self, stamp: &Stamp, values: &[Value]) -> Row {
        let mut row = self.take(stamp);
        append_all(values, &mut row.values);
        row
    }

    #[inline(always)]
    pub fn give(&mut self, mut row: Row) {
        if self.0.len() < Self::MOST {
            Value::clear(&mut row.values);
            self.0.put(row);
        }
    }
}

#[inline(always)]
pub fn append_all(values: &[Value], row: &mut Vec<Value>) {
    for value in values {
        row.put(value.clone());
    }
}

/// The order of two values by one key of an `ORDER BY`.
pub fn compare(key: &SortKey, a: &Value, b: &Value) -> Ordering {
    let is_reversed = if a.is_null() || b.is_null() { key.nulls_first } else { key.descending };
    if is_reversed { b.cmp(a) } else { a.cmp(b) }
}
