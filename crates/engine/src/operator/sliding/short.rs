//! A history so short that it keeps just its rows, once for all functions, and goes through them for each result.
//!
//! Most keys have a few rows in their frames, and come too seldom to stay in the processor's cache. Fetching one small list
//! then costs much less than fetching a queue of summaries for each function.

use epzilla_model::{Micros, Put, Time, Value};
use epzilla_sql::plan::{self, Aggregate, Frame, WindowFunction};

use crate::aggregate::{Outcome, run};
use crate::row::Row;

/// Reads and changes lists in which such rows lie end to end, oldest first. Each is its inputs, followed by its time.
pub struct Short {
    /// One for each function, with the columns of such a row.
    aggregates: Vec<Aggregate>,
    width: usize,
    reach: Micros,
    pub most_rows: usize,
}

#[inline(always)]
pub fn time_of(row: &[Value]) -> Time {
    row.last().and_then(Value::as_time).unwrap_or(Time::START)
}

impl Short {
    /// If all the functions allow it. `inputs` are the columns that they read, ascending.
    pub fn new(plan: &plan::Sliding, inputs: &[usize]) -> Option<Self> {
        let (mut aggregates, mut most_rows) = (Vec::new(), usize::MAX);
        let moved = |column: &usize| inputs.partition_point(|input| input < column);
        for function in &plan.functions {
            let WindowFunction::Aggregate(aggregate, Frame::Range { without_current: false, .. }) = function else {
                return None;
            };
            most_rows = most_rows.min(run::longest(aggregate)?);
            let (arguments, filter) = (aggregate.arguments.iter().map(moved).collect(), aggregate.filter.as_ref().map(moved));
            aggregates.push(Aggregate { arguments, filter, ..aggregate.clone() });
        }
        let reach = plan.reach().filter(|_| plan.ties.is_empty())?;
        Some(Self { aggregates, width: inputs.len() + 1, reach, most_rows })
    }

    /// Drops the rows that no frame reaches any more, and gives how many are left.
    #[inline(always)]
    pub fn expire(&self, kept: &mut Vec<Value>, now: Time) -> usize {
        let gone = self.values_before(kept, now.plus(-self.reach));
        if gone > 0 {
            Value::drop_first(kept, gone);
        }
        (kept.len() as u32 / self.width as u32) as usize
    }

    #[inline(always)]
    fn values_before(&self, kept: &[Value], time: Time) -> usize {
        let mut end = self.width;
        while kept.get(end - 1).and_then(Value::as_time).is_some_and(|own| own < time) {
            end += self.width;
        }
        end - self.width
    }

    #[inline(always)]
    pub fn append(kept: &mut Vec<Value>, inputs: &[usize], rows: &[Row], now: Time) {
        for row in rows {
            inputs.iter().for_each(|&column| kept.put(row.values[column].clone()));
            kept.put(Value::Timestamp(now));
        }
    }

    /// `function` is the one at that place, with a frame that is no longer.
    #[inline(always)]
    pub fn result(&self, kept: &[Value], at: usize, function: &WindowFunction, now: Time) -> Outcome {
        let &WindowFunction::Aggregate(_, Frame::Range { start: Some(start), end, .. }) = function else {
            unreachable!("a short history has only such frames")
        };
        let kept = if end > 0 { &kept[..self.values_before(kept, now.plus(1 - end))] } else { kept };
        let first = if start < self.reach { self.values_before(kept, now.plus(-start)) } else { 0 };
        run::over(&self.aggregates[at], &kept[first..], self.width)
    }
}
