//! The rows of one key that a match can still read, numbered from the key's first.

use std::collections::VecDeque;

use epzilla_model::Time;
use serde::{Deserialize, Serialize};

use crate::row::Row;

#[derive(Default, Serialize, Deserialize)]
pub struct History {
    rows: VecDeque<Seen>,
    /// The number of the first that is kept.
    first: u64,
    /// No row will follow.
    pub has_ended: bool,
}

#[derive(Serialize, Deserialize)]
pub struct Seen {
    pub row: Row,
    /// The value of the `ORDER BY` column.
    pub time: Time,
    /// For the first variables, one bit each: whether the condition has been evaluated, and whether it held.
    /// Only for conditions that do not depend on the match so far.
    pub known: u32,
    pub holds: u32,
    pub is_matched: bool,
    pub fault: Fault,
}

/// Whether a condition has failed on a row.
#[derive(Default, PartialEq, Serialize, Deserialize)]
pub enum Fault {
    #[default]
    None,
    /// In an attempt that an earlier match may yet skip. It is reported if the row ends up in no match.
    Doubtful(Box<str>),
    Reported,
}

/// A row that is needed has not come yet.
pub struct NotYet;

impl History {
    pub fn push(&mut self, row: Row, time: Time) {
        self.rows.push_back(Seen { row, time, known: 0, holds: 0, is_matched: false, fault: Fault::None });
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
    pub fn before(&self, number: u64, rows: u64) -> Option<&Row> {
        Some(&self.rows.get((number - self.first).checked_sub(rows)? as usize)?.row)
    }

    /// The number of the row `shift` further on, if the key has such a row.
    #[inline]
    pub fn shifted(&self, number: u64, shift: i64) -> Result<Option<u64>, NotYet> {
        match number.checked_add_signed(shift).filter(|&number| number >= self.first) {
            Some(number) if number >= self.end() => {
                if self.has_ended {
                    Ok(None)
                } else {
                    Err(NotYet)
                }
            }
            found => Ok(found),
        }
    }

    /// Takes the oldest row, if it is before `number`.
    #[inline]
    pub fn pop_before(&mut self, number: u64) -> Option<Row> {
        let seen = self.rows.pop_front_if(|_| self.first < number)?;
        self.first += 1;
        Some(seen.row)
    }
}
