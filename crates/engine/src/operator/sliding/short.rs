//! A history so short that it keeps just its rows, once for all functions, and goes through them for each result.
//!
//! Most keys have a few rows in their frames, and come too seldom to stay in the processor's cache. Fetching one small list
//! then costs much less than fetching a queue of summaries for each function.

use epzilla_model::{Micros, Put, Time, Value};
use epzilla_sql::plan::{self, AggregateFunction, Frame, WindowFunction};

use super::memory::Peers;
use crate::aggregate::{Outcome, run};
use crate::row::Row;

/// Reads and changes lists in which such rows lie end to end, oldest first. Each is its inputs, followed by its time.
pub struct Short {
    /// As in the plan, but with the columns of such a row.
    functions: Vec<WindowFunction>,
    /// The columns of the inputs, each with whether it only matters that it is not NULL.
    inputs: Vec<(usize, bool)>,
    width: usize,
    /// How far the functions look back: in time if any does, and in values of the list.
    reach: Option<Micros>,
    reached_values: usize,
    pub most_rows: usize,
}

#[inline(always)]
pub fn time_of(row: &[Value]) -> Time {
    row.last().and_then(Value::as_time).unwrap_or(Time::START)
}

impl Short {
    /// If all the functions allow it. `inputs` are the columns that they read, ascending.
    pub fn new(plan: &plan::Sliding, inputs: &[usize]) -> Option<Self> {
        let (mut functions, mut most_rows, mut reach, mut reached_rows) =
            (plan.functions.clone(), run::LONGEST, None, 0);
        let relocate = |column: &mut usize| *column = inputs.partition_point(|input| input < column);
        for function in &mut functions {
            match function {
                WindowFunction::Aggregate(aggregate, frame) => {
                    most_rows = most_rows.min(run::longest(aggregate)?);
                    aggregate.arguments.iter_mut().chain(&mut aggregate.filter).for_each(relocate);
                    match *frame {
                        Frame::Range { start, without_current: false, .. } => reach = reach.max(Some(start?)),
                        Frame::Range { .. } => return None,
                        Frame::Rows { start, .. } => reached_rows = reached_rows.max(start?),
                    }
                }
                WindowFunction::Lag { column, offset, ignore_nulls: false, .. } => {
                    relocate(column);
                    reached_rows = reached_rows.max(*offset);
                }
                WindowFunction::Lag { .. } => return None,
            }
        }
        let (width, fits) = (inputs.len() + 1, reached_rows < most_rows as u64);
        let needs_value = |function: &WindowFunction, column: usize| match function {
            WindowFunction::Aggregate(it, _) if it.function == AggregateFunction::Count && !it.distinct => {
                it.filter == Some(column)
            }
            WindowFunction::Aggregate(it, _) => it.columns().any(|own| own == column),
            WindowFunction::Lag { column: own, .. } => *own == column,
        };
        let inputs =
            inputs.iter().map(|&column| (column, !plan.functions.iter().any(|it| needs_value(it, column)))).collect();
        fits.then(|| Self { functions, inputs, width, reach, reached_values: reached_rows as usize * width, most_rows })
    }

    /// Drops the rows that no later one can reach, and gives how many are left.
    #[inline(always)]
    pub fn expire(&self, kept: &mut Vec<Value>, now: Time) -> usize {
        let too_old = self.reach.map_or(kept.len(), |reach| self.values_before(kept, now.plus(-reach)));
        let gone = too_old.min(kept.len().saturating_sub(self.reached_values));
        if gone > 0 {
            Value::drop_first(kept, gone);
        }
        (kept.len() as u32 / self.width as u32) as usize
    }

    #[inline(always)]
    fn values_before(&self, kept: &[Value], time: Time) -> usize {
        let mut end = self.width;
        while matches!(kept.get(end - 1), Some(Value::Timestamp(own)) if *own < time) {
            end += self.width;
        }
        end - self.width
    }

    /// Returns whether all their values [suit](run::suits) it.
    #[inline(always)]
    pub fn append(&self, kept: &mut Vec<Value>, rows: &[Row], now: Time) -> bool {
        let mut all_suit = true;
        for row in rows {
            for &(column, is_only_counted) in &self.inputs {
                let value = &row.values[column];
                if is_only_counted && !value.is_null() {
                    kept.put(Value::Boolean(true));
                } else {
                    all_suit &= run::suits(value);
                    kept.put(value.clone());
                }
            }
            kept.put(Value::Timestamp(now));
        }
        all_suit
    }

    /// Appends each function's result to the rows, which are the last of the list.
    #[inline(never)]
    pub fn append_results(&self, kept: &[Value], now: Time, peers: &mut Peers) {
        for (at, function) in self.functions.iter().enumerate() {
            if let WindowFunction::Aggregate(_, Frame::Range { .. }) = function {
                peers.append_to_all(self.result(kept, at, function, now));
                continue;
            }
            for peer in 0..peers.rows.len() {
                // Where the row ends that is so many before the peer.
                let end_of =
                    |back: u64| kept.len().saturating_sub((peers.rows.len() - 1 - peer + back as usize) * self.width);
                let outcome = match *function {
                    WindowFunction::Aggregate(ref aggregate, Frame::Rows { start: Some(start), end }) => {
                        run::over(aggregate, kept.get(end_of(start + 1)..end_of(end)).unwrap_or_default(), self.width)
                    }
                    WindowFunction::Lag { column, offset, default, .. } => Ok(match end_of(offset) {
                        0 => default.map_or(Value::Null, |column| peers.rows[peer].values[column].clone()),
                        end => kept[end - self.width + column].clone(),
                    }),
                    WindowFunction::Aggregate(..) => unreachable!("each frame has a start"),
                };
                peers.append(peer, outcome);
            }
        }
    }

    /// Of the function at that place, over the frame of `reader`. That is one of time, and no longer than its own.
    #[inline(always)]
    pub fn result(&self, kept: &[Value], at: usize, reader: &WindowFunction, now: Time) -> Outcome {
        let (WindowFunction::Aggregate(aggregate, _), &WindowFunction::Aggregate(_, Frame::Range { start, end, .. })) =
            (&self.functions[at], reader)
        else {
            unreachable!("only an aggregate has a frame")
        };
        let kept = if end > 0 { &kept[..self.values_before(kept, now.plus(1 - end))] } else { kept };
        let is_all = start == self.reach && self.reached_values == 0;
        let first = start.filter(|_| !is_all).map_or(0, |start| self.values_before(kept, now.plus(-start)));
        run::over(aggregate, &kept[first..], self.width)
    }
}
