//! Aggregates over a group that only grows, and over a frame that moves.

mod distinct;
mod list;
mod moving;
mod partial;
mod ranked;
mod related;
pub mod run;
mod sketch;
mod sorted;
#[cfg(test)]
mod tests;
mod totals;

use std::collections::BTreeMap;

use distinct::Distinct;
use epzilla_model::{Put, Value};
use epzilla_sql::plan::{Aggregate, AggregateFunction};
use list::List;
pub use moving::Moving;
pub use partial::{Outcome, Partial};
use ranked::Ranked;
use related::Related;
use serde::{Deserialize, Serialize};
use sketch::Sketch;
use sorted::Sorted;
pub use totals::Totals;

/// What a row adds to an aggregate, or `None` if it does not count.
#[inline(always)]
pub fn input(aggregate: &Aggregate, row: &[Value]) -> Option<Partial> {
    if aggregate.filter.is_some_and(|column| !row[column].is_true()) {
        return None;
    }
    match aggregate.arguments[..] {
        [] => Some(Partial::Count(1)),
        [column] if aggregate.order.is_empty() => of_value(aggregate, &row[column]),
        [column] => sorted::input(aggregate, &row[column], row),
        [first, second, ..] => of_pair(aggregate.function, &row[first], &row[second]),
    }
}

#[inline(always)]
fn of_value(aggregate: &Aggregate, value: &Value) -> Option<Partial> {
    if aggregate.distinct && !value.is_null() {
        Some(Partial::Pick(value.clone()))
    } else {
        Partial::of(aggregate.function, value)
    }
}

/// Of each value that a function goes through again.
pub const REREAD_COST: u64 = 10;
/// About what a value takes in an accumulator that collects them.
pub const COLLECTED_BYTES: usize = 128;

/// Whether its accumulator grows with its inputs.
pub fn collects(aggregate: &Aggregate) -> bool {
    !matches!(Accumulator::new(aggregate), Accumulator::Folded(_))
}

/// Whether it holds on to any of its inputs, and not only to numbers.
pub fn keeps_values(aggregate: &Aggregate) -> bool {
    use AggregateFunction::{Avg, Count, Ewma, Relation, Spread, Sum};
    aggregate.distinct || !matches!(aggregate.function, Count | Sum(_) | Avg(_) | Spread { .. } | Relation(_) | Ewma(_))
}

/// Whether each result takes a pass over all that it has collected.
pub fn rereads(aggregate: &Aggregate) -> bool {
    match Accumulator::new(aggregate) {
        Accumulator::List(_) | Accumulator::Sorted(_) => true,
        Accumulator::Bag(_) => true,
        Accumulator::Folded(_) | Accumulator::Ranked(_) | Accumulator::Sketch(_) | Accumulator::Distinct(_) => false,
    }
}

/// As in DuckDB, a row counts only if it has both.
fn of_pair(function: AggregateFunction, first: &Value, second: &Value) -> Option<Partial> {
    match (function, first, second) {
        (_, Value::Null, _) | (_, _, Value::Null) => None,
        (AggregateFunction::Relation(_), &Value::Double(y), &Value::Double(x)) => {
            Some(Partial::Related(Related::of(y, x).into()))
        }
        _ => Some(Partial::Keyed([first.clone(), second.clone()].into())),
    }
}

/// The first value that has the fraction of all up to it.
fn discrete<'a>(mut weighed: impl Iterator<Item = (&'a Value, u64)> + Clone, fraction: f64) -> Option<&'a Value> {
    let (wanted, mut passed) =
        ((weighed.clone().map(|(_, weight)| weight).sum::<u64>() as f64 * fraction).ceil() as u64, 0);
    let reaches = |(_, weight): &(_, u64)| {
        passed += weight;
        passed >= wanted
    };
    weighed.find(reaches).map(|(value, _)| value)
}

/// Counts a value once less, and says whether it was the last of its kind.
fn uncount(counts: &mut BTreeMap<Value, u64>, value: &Value) -> bool {
    let Some(count) = counts.get_mut(value) else { return false };
    *count -= 1;
    *count == 0 && counts.remove(value).is_some()
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Accumulator {
    /// For an aggregate that a summary of fixed size can answer.
    Folded(Partial),
    /// Each value with how often it occurs.
    Bag(BTreeMap<Value, u64>),
    Ranked(Box<Ranked>),
    List(Box<List>),
    Sorted(Box<Sorted>),
    Sketch(Sketch),
    /// As `Bag`, where only the number of values is asked for.
    Distinct(Distinct),
}

impl Accumulator {
    #[inline(always)]
    pub fn new(aggregate: &Aggregate) -> Self {
        Self::for_frame(aggregate, false, false)
    }

    /// If it `excludes`, it is also asked what it would give without some of its inputs.
    #[inline(always)]
    fn for_frame(aggregate: &Aggregate, has_start: bool, excludes: bool) -> Self {
        match aggregate.function {
            _ if !aggregate.order.is_empty() => Self::Sorted(Sorted::new(has_start).into()),
            AggregateFunction::Estimate if !has_start && !excludes => Self::Sketch(Sketch::default()),
            AggregateFunction::Estimate => Self::Distinct(Distinct::default()),
            AggregateFunction::Count if aggregate.distinct => Self::Distinct(Distinct::default()),
            AggregateFunction::Discrete { .. } | AggregateFunction::Mode => Self::Bag(BTreeMap::new()),
            AggregateFunction::Quantile(quantile) => Self::Ranked(Ranked::new(quantile, aggregate.distinct).into()),
            AggregateFunction::Collect { .. } => Self::List(List::new(aggregate.distinct, has_start).into()),
            _ if aggregate.distinct => Self::Bag(BTreeMap::new()),
            _ => Self::Folded(Partial::Empty),
        }
    }

    #[inline(always)]
    pub fn prefetch(&self) {
        if let Self::Distinct(distinct) = self {
            distinct.prefetch();
        }
    }

    #[inline(always)]
    pub fn add(&mut self, aggregate: &Aggregate, input: &Partial) {
        if let Self::Folded(total) = self {
            total.append(aggregate.function, input)
        } else {
            self.collect(aggregate, input)
        }
    }

    fn collect(&mut self, aggregate: &Aggregate, input: &Partial) {
        match (self, input) {
            (Self::Distinct(distinct), Partial::Pick(value)) => distinct.add(value),
            (Self::Bag(counts), Partial::Pick(value)) => *counts.entry(value.clone()).or_default() += 1,
            (Self::Ranked(ranked), Partial::Pick(value)) => ranked.add(value),
            (Self::List(list), Partial::Pick(value)) => list.add(value),
            (Self::Sorted(sorted), Partial::Sortable(input)) => sorted.add(aggregate, input),
            (Self::Sketch(sketch), Partial::Pick(value)) => sketch.add(value),
            _ => {}
        }
    }

    /// Takes back an input, which for a list is the oldest. A summary cannot: subtracting from a sum would let it
    /// drift.
    fn remove(&mut self, input: &Partial) {
        match (self, input) {
            (Self::Bag(counts), Partial::Pick(value)) => _ = uncount(counts, value),
            (Self::Distinct(distinct), Partial::Pick(value)) => distinct.remove(value),
            (Self::Ranked(ranked), Partial::Pick(value)) => ranked.remove(value),
            (Self::List(list), Partial::Pick(value)) => list.remove_oldest(value),
            (Self::Sorted(sorted), _) => sorted.remove_oldest(),
            _ => {}
        }
    }

    #[inline(always)]
    pub fn append_result(&self, aggregate: &Aggregate, row: &mut Vec<Value>) -> Result<(), &'static str> {
        match self {
            Self::Folded(total) => row.put(total.result(aggregate.function)?),
            _ => row.push(self.result(aggregate)?),
        }
        Ok(())
    }

    pub fn result(&self, aggregate: &Aggregate) -> Outcome {
        let function = aggregate.function;
        match self {
            Self::Folded(total) => total.result(function),
            Self::Distinct(distinct) => Ok(Value::BigInt(distinct.len() as i64)),
            Self::Ranked(ranked) => ranked.result(),
            Self::List(list) => list.result(std::iter::empty()),
            Self::Sorted(sorted) => sorted.result(aggregate, std::iter::empty()),
            Self::Sketch(sketch) => Ok(Value::BigInt(sketch.estimate())),
            Self::Bag(counts) => {
                let weighed = counts.iter().map(|(value, &count)| (value, if aggregate.distinct { 1 } else { count }));
                let picked = match function {
                    // In state that release 0.1.0 has stored.
                    AggregateFunction::Count | AggregateFunction::Estimate => {
                        return Ok(Value::BigInt(counts.len() as i64));
                    }
                    AggregateFunction::Discrete { fraction, descending: false } => discrete(weighed, fraction),
                    AggregateFunction::Discrete { fraction, descending: true } => discrete(weighed.rev(), fraction),
                    AggregateFunction::Mode => weighed.rev().max_by_key(|(_, weight)| *weight).map(|(value, _)| value),
                    _ => {
                        let inputs = counts.keys().filter_map(|value| Partial::of(function, value));
                        return inputs.fold(Partial::Empty, |total, one| total.then(function, &one)).result(function);
                    }
                };
                Ok(picked.cloned().unwrap_or_default())
            }
        }
    }

    /// The values that it holds, beyond its fixed size.
    #[inline(always)]
    pub fn held(&self) -> usize {
        match self {
            Self::Distinct(distinct) => distinct.len(),
            Self::Folded(_) => 0,
            Self::Bag(counts) => counts.len(),
            Self::Ranked(ranked) => ranked.held(),
            Self::List(list) => list.held(),
            Self::Sorted(sorted) => sorted.held(),
            Self::Sketch(sketch) => sketch.held(),
        }
    }
}
