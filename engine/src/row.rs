//! A row on its way through the network.

use epzilla_model::{Origin, Rank, Time, Value};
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

    /// The stamp of the row that joins two.
    pub fn joined(&self, right: &Self) -> Self {
        let (first, last) = if self.rank <= right.rank { (self, right) } else { (right, self) };
        let lineage = self.rank.lineage.and(right.rank.lineage);
        let rank = Rank { arrival: last.rank.arrival, tie: first.rank.arrival.0, lineage };
        Self { time: self.time.max(right.time), rank, origin: last.origin }
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Row {
    pub stamp: Stamp,
    pub values: Vec<Value>,
}

impl Row {
    /// The value of a time column, which the planner has shown to be a time and never NULL.
    #[inline]
    pub fn time_in(&self, column: usize) -> Time {
        self.values[column].as_time().unwrap_or(self.stamp.time)
    }
}

/// Spent rows' storage, so that a steady flow of rows allocates nothing.
#[derive(Default)]
pub struct Spares(Vec<Vec<Value>>);

impl Spares {
    const MOST: usize = 256;

    #[inline]
    pub fn take(&mut self) -> Vec<Value> {
        self.0.pop().unwrap_or_default()
    }

    #[inline]
    pub fn copy(&mut self, values: &[Value]) -> Vec<Value> {
        let mut copy = self.take();
        copy.extend_from_slice(values);
        copy
    }

    #[inline]
    pub fn give(&mut self, mut values: Vec<Value>) {
        if self.0.len() < Self::MOST {
            values.clear();
            self.0.push(values);
        }
    }
}
