//! The rows of one key that a match can still read, numbered from the key's first.
//!
//! Their values lie end to end in one list, so that a row and the one before it are one fetch from memory.

use std::collections::VecDeque;

use epzilla_model::{Time, Value};
use serde::{Deserialize, Serialize};

use crate::prefetch::prefetch;
use crate::row::{Contents, Stamp};

/// Moving the remaining values pays only for this many dropped rows.
const FEWEST_DROPPED: usize = 4;

#[derive(Default, Serialize, Deserialize)]
pub struct History {
    rows: VecDeque<Seen>,
    /// The number of the first that is kept.
    first: u64,
    /// Those of the rows from number `stored` on. Dropped rows' values go when they are half of all.
    values: Vec<Value>,
    stored: u64,
    width: usize,
    /// No row will follow.
    pub has_ended: bool,
}

#[derive(Serialize, Deserialize)]
pub struct Seen {
    pub stamp: Stamp,
    /// The value of the `ORDER BY` column.
    pub time: Time,
    /// For the first variables, one bit each: whether the condition has been evaluated, and whether it held.
    /// Only for conditions that do not depend on the match so far.
    pub known: u16,
    pub holds: u16,
    pub is_matched: bool,
    pub is_rejected: bool,
    /// Why a condition failed in an attempt that an earlier match may yet skip. It is reported if the row is in no
    /// match.
    pub doubt: Option<Box<str>>,
}

/// A row that is needed has not come yet.
pub struct NotYet;

impl History {
    /// Makes it as new, but keeps its storage.
    pub fn clear(&mut self) {
        self.rows.clear();
        Value::clear(&mut self.values);
        (self.first, self.stored, self.width, self.has_ended) = Default::default();
    }

    pub fn capacity(&self) -> usize {
        self.rows.capacity()
    }

    /// The last row, and the place of the next.
    #[inline(always)]
    pub fn prefetch(&self) {
        /// What suits rows of a few columns: one row back from the end, and a little more than one on.
        const VALUES_BEFORE: usize = 3;
        const VALUES_FETCHED: usize = 7;
        let end = self.values.as_ptr_range().end;
        prefetch(end.wrapping_sub(VALUES_BEFORE).cast::<[Value; VALUES_FETCHED]>());
        if let Some(last) = self.rows.back() {
            prefetch(std::ptr::from_ref(last).wrapping_add(1).cast::<[Seen; 2]>());
        }
    }

    /// Takes the row's values.
    #[inline]
    pub fn push(&mut self, row: &mut Contents, time: Time) {
        self.width = row.values.len();
        self.values.append(&mut row.values);
        self.rows.push_back(Seen {
            stamp: row.stamp,
            time,
            known: 0,
            holds: 0,
            is_matched: false,
            is_rejected: false,
            doubt: None,
        });
    }

    /// The number that the next row will have.
    #[inline]
    pub fn end(&self) -> u64 {
        self.first + self.rows.len() as u64
    }

    pub fn len(&self) -> usize {
        self.rows.len()
    }

    /// For a row of a match that is under way.
    #[inline]
    pub fn at(&self, number: u64) -> &Seen {
        &self.rows[(number - self.first) as usize]
    }

    #[inline]
    pub fn at_mut(&mut self, number: u64) -> &mut Seen {
        &mut self.rows[(number - self.first) as usize]
    }

    #[inline]
    pub fn values(&self, number: u64) -> &[Value] {
        &self.values[(number - self.stored) as usize * self.width..][..self.width]
    }

    #[inline]
    pub fn before(&self, number: u64, rows: u64) -> Option<&[Value]> {
        (number - self.first >= rows).then(|| self.values(number - rows))
    }

    /// The number of the row `shift` further on, if the key has such a row.
    #[inline]
    pub fn shifted(&self, number: u64, shift: i64) -> Result<Option<u64>, NotYet> {
        match number.checked_add_signed(shift).filter(|&number| number >= self.first) {
            Some(number) if number >= self.end() && !self.has_ended => Err(NotYet),
            found => Ok(found.filter(|&number| number < self.end())),
        }
    }

    #[inline]
    pub fn drop_before(&mut self, number: u64) {
        if number <= self.first {
            return;
        }
        (self.first..number).for_each(|_| _ = self.rows.pop_front());
        self.first = number;
        if (number - self.stored) as usize >= self.rows.len().max(FEWEST_DROPPED) {
            Value::drop_first(&mut self.values, (number - self.stored) as usize * self.width);
            self.stored = number;
        }
    }
}
