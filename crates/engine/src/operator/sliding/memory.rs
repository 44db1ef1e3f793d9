//! What one window function remembers of a key's rows, and what it gives for the next.

use std::collections::VecDeque;

use epzilla_model::{Micros, Put, Time, Value};
use epzilla_sql::plan::{Aggregate, Frame, WindowFunction};
use serde::{Deserialize, Serialize};

use crate::aggregate::{self, Moving, Outcome};
use crate::prefetch::prefetch;
use crate::row::Row;

#[derive(Serialize, Deserialize)]
#[repr(u8)]
pub enum Memory {
    Range(Moving),
    Lag(VecDeque<Value>),
    /// With the number of rows so far.
    Rows(Moving, u64),
}

/// Rows that `ORDER BY` does not tell apart, as their results are appended.
pub struct Peers<'a> {
    pub rows: &'a mut [Row],
    /// The place of the first among all rows of the key and time, by which `faults` names them.
    pub first: usize,
    pub faults: &'a mut Vec<(usize, &'static str)>,
}

impl Peers<'_> {
    #[inline(always)]
    pub fn append(&mut self, peer: usize, outcome: Outcome) {
        let value = outcome.unwrap_or_else(|fault| {
            self.faults.push((self.first + peer, fault));
            Value::Null
        });
        self.rows[peer].values.put(value);
    }

    #[inline(always)]
    pub fn append_to_all(&mut self, outcome: Outcome) {
        (1..self.rows.len()).for_each(|peer| self.append(peer, outcome.clone()));
        self.append(0, outcome);
    }
}

impl Memory {
    pub fn new(function: &WindowFunction) -> Self {
        match function {
            WindowFunction::Aggregate(aggregate, Frame::Range { start, without_current, .. }) => {
                Self::Range(Moving::new(aggregate, start.is_some(), *without_current))
            }
            WindowFunction::Aggregate(aggregate, Frame::Rows { start, .. }) => {
                Self::Rows(Moving::new(aggregate, start.is_some(), false), 0)
            }
            WindowFunction::Lag { .. } => Self::Lag(VecDeque::new()),
        }
    }

    #[inline(always)]
    pub fn prefetch(&self) {
        match self {
            Self::Range(moving) | Self::Rows(moving, _) => moving.prefetch(),
            Self::Lag(recent) => recent.front().into_iter().for_each(|value| prefetch(value)),
        }
    }

    #[inline(always)]
    pub fn held(&self) -> usize {
        match self {
            Self::Range(moving) | Self::Rows(moving, _) => moving.held(),
            Self::Lag(recent) => recent.len(),
        }
    }

    /// Takes the rows, and appends its result to each.
    #[inline(always)]
    pub fn append_results(&mut self, function: &WindowFunction, now: Time, peers: &mut Peers) {
        match (function, self) {
            (
                &WindowFunction::Aggregate(ref aggregate, Frame::Range { start, end, without_current }),
                Self::Range(moving),
            ) => {
                if without_current {
                    over_others(aggregate, moving, now.0, start, peers);
                } else {
                    enter(aggregate, moving, now.0, start, end, peers.rows);
                    peers.append_to_all(moving.result(aggregate));
                }
            }
            (&WindowFunction::Aggregate(ref aggregate, Frame::Rows { start, end }), Self::Rows(moving, before)) => {
                over_rows(aggregate, moving, *before, start, end, peers);
                *before += peers.rows.len() as u64;
            }
            (&WindowFunction::Lag { column, offset, default, ignore_nulls }, Self::Lag(recent)) => {
                peers
                    .rows
                    .iter_mut()
                    .for_each(|row| lag(recent, &mut row.values, column, offset, default, ignore_nulls));
            }
            _ => unreachable!("a memory is made from its function"),
        }
    }

    /// Takes the rows of a function that has a class. Afterwards it can answer for any frame that is longer than `shortest`.
    #[inline(always)]
    pub fn take(&mut self, function: &WindowFunction, shortest: Micros, now: Time, rows: &[Row]) {
        if let (&WindowFunction::Aggregate(ref aggregate, Frame::Range { start, end, .. }), Self::Range(moving)) =
            (function, self)
        {
            enter(aggregate, moving, now.0, start, end, rows);
            moving.prepare_for_starts_before(aggregate, now.0.saturating_sub(shortest));
        }
    }

    /// For one such frame.
    #[inline(always)]
    pub fn result(&self, function: &WindowFunction, now: Time) -> Outcome {
        match (function, self) {
            (WindowFunction::Aggregate(aggregate, Frame::Range { start, .. }), Self::Range(moving)) => {
                moving.result_from(aggregate, first_place(now.0, *start))
            }
            _ => unreachable!("only frames of time have a class"),
        }
    }

    /// Drops what time has passed by.
    pub fn expire(&mut self, function: &WindowFunction, now: Time) {
        if let (WindowFunction::Aggregate(aggregate, Frame::Range { start, end, .. }), Self::Range(moving)) =
            (function, self)
        {
            moving.slide(aggregate, first_place(now.0, *start), now.0.saturating_sub((*end).max(1)));
        }
    }
}

#[inline]
fn first_place(current: i64, start: Option<i64>) -> i64 {
    start.map_or(i64::MIN, |start| current.saturating_sub(start))
}

#[inline(always)]
fn enter(aggregate: &Aggregate, moving: &mut Moving, now: i64, start: Option<Micros>, end: Micros, rows: &[Row]) {
    let last = now.saturating_sub(end);
    for row in rows {
        if let Some(input) = &mut aggregate::input(aggregate, &row.values) {
            moving.push(aggregate, now, input, last);
        }
    }
    moving.slide(aggregate, first_place(now, start), last);
}

fn over_others(aggregate: &Aggregate, moving: &mut Moving, now: i64, start: Option<Micros>, peers: &mut Peers) {
    moving.slide(aggregate, first_place(now, start), now);
    let inputs: Vec<_> = peers.rows.iter().map(|row| aggregate::input(aggregate, &row.values)).collect();
    for (peer, outcome) in moving.results_without_each(aggregate, &inputs).into_iter().enumerate() {
        peers.append(peer, outcome);
    }
    inputs.into_iter().flatten().for_each(|mut input| moving.push(aggregate, now, &mut input, now));
}

fn over_rows(aggregate: &Aggregate, moving: &mut Moving, before: u64, start: Option<u64>, end: u64, peers: &mut Peers) {
    for peer in 0..peers.rows.len() {
        let place = before as i64 + peer as i64;
        let last = place - end as i64;
        if let Some(input) = &mut aggregate::input(aggregate, &peers.rows[peer].values) {
            moving.push(aggregate, place, input, last);
        }
        moving.slide(aggregate, first_place(place, start.map(|start| start as i64)), last);
        peers.append(peer, moving.result(aggregate));
    }
}

/// `offset` is at least 1.
fn lag(
    recent: &mut VecDeque<Value>,
    row: &mut Vec<Value>,
    column: usize,
    offset: u64,
    default: Option<usize>,
    ignore_nulls: bool,
) {
    let is_full = recent.len() as u64 >= offset;
    let result = if is_full { recent.front().cloned() } else { default.map(|column| row[column].clone()) };
    if !(ignore_nulls && row[column].is_null()) {
        recent.pop_front_if(|_| is_full);
        recent.push_back(row[column].clone());
    }
    row.push(result.unwrap_or_default());
}
