//! Aggregates over a group that only grows, and over a frame that moves.

mod list;
mod moving;
mod partial;
mod ranked;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;

use epzilla_model::Value;
use epzilla_sql::plan::{Aggregate, AggregateFunction};
use list::List;
pub use moving::Moving;
pub use partial::{Outcome, Partial};
use ranked::Ranked;
use serde::{Deserialize, Serialize};

/// What a row adds to an aggregate, or `None` if it does not count.
#[inline(always)]
pub fn input(aggregate: &Aggregate, row: &[Value]) -> Option<Partial> {
    if aggregate.filter.is_some_and(|column| !row[column].is_true()) {
        return None;
    }
    match aggregate.arguments[..] {
        [] => Some(Partial::Count(1)),
        [column] if aggregate.distinct && !row[column].is_null() => Some(Partial::Pick(row[column].clone())),
        [column] => Partial::of(aggregate.function, &row[column]),
        [column, key, ..] => keyed(&row[column], &row[key]),
    }
}

/// About what a value takes in an accumulator that collects them.
pub const COLLECTED_BYTES: usize = 128;

/// Whether its accumulator grows with its inputs.
pub fn collects(aggregate: &Aggregate) -> bool {
    !matches!(Accumulator::new(aggregate), Accumulator::Folded(_))
}

/// Whether it holds on to any of its inputs, and not only to numbers.
pub fn keeps_values(aggregate: &Aggregate) -> bool {
    use AggregateFunction::{Avg, Count, Spread, Sum};
    aggregate.distinct || !matches!(aggregate.function, Count | Sum(_) | Avg(_) | Spread { .. })
}

/// Whether each result takes a pass over all that it has collected.
pub fn rereads(aggregate: &Aggregate) -> bool {
    match Accumulator::new(aggregate) {
        Accumulator::List(_) => true,
        Accumulator::Bag(_) => aggregate.function != AggregateFunction::Count,
        Accumulator::Folded(_) | Accumulator::Ranked(_) => false,
    }
}

/// As in DuckDB, a row counts only if it has both.
fn keyed(value: &Value, key: &Value) -> Option<Partial> {
    (!value.is_null() && !key.is_null()).then(|| Partial::Keyed([value.clone(), key.clone()].into()))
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
    /// For `DISTINCT`: each value with how often it occurs.
    Bag(BTreeMap<Value, u64>),
    Ranked(Box<Ranked>),
    List(Box<List>),
}

impl Accumulator {
    pub fn new(aggregate: &Aggregate) -> Self {
        Self::for_frame(aggregate, false)
    }

    fn for_frame(aggregate: &Aggregate, has_start: bool) -> Self {
        match aggregate.function {
            AggregateFunction::Quantile(quantile) => Self::Ranked(Ranked::new(quantile, aggregate.distinct).into()),
            AggregateFunction::Collect { .. } => Self::List(List::new(aggregate.distinct, has_start).into()),
            _ if aggregate.distinct => Self::Bag(BTreeMap::new()),
            _ => Self::Folded(Partial::Empty),
        }
    }

    #[inline]
    pub fn add(&mut self, aggregate: &Aggregate, input: &Partial) {
        match (self, input) {
            (Self::Folded(total), _) => total.append(aggregate.function, input),
            (Self::Bag(counts), Partial::Pick(value)) => *counts.entry(value.clone()).or_default() += 1,
            (Self::Ranked(ranked), Partial::Pick(value)) => ranked.add(value),
            (Self::List(list), Partial::Pick(value)) => list.add(value),
            _ => {}
        }
    }

    /// Takes back an input, which for a list is the oldest. A summary cannot: subtracting from a sum would let it
    /// drift.
    fn remove(&mut self, input: &Partial) {
        match (self, input) {
            (Self::Bag(counts), Partial::Pick(value)) => _ = uncount(counts, value),
            (Self::Ranked(ranked), Partial::Pick(value)) => ranked.remove(value),
            (Self::List(list), Partial::Pick(value)) => list.remove_oldest(value),
            _ => {}
        }
    }

    pub fn result(&self, aggregate: &Aggregate) -> Outcome {
        let function = aggregate.function;
        match self {
            Self::Folded(total) => total.result(function),
            Self::Ranked(ranked) => ranked.result(),
            Self::List(list) => list.result(std::iter::empty()),
            Self::Bag(counts) if function == AggregateFunction::Count => Ok(Value::BigInt(counts.len() as i64)),
            Self::Bag(counts) => {
                let mut total = Partial::Empty;
                counts
                    .keys()
                    .filter_map(|value| Partial::of(function, value))
                    .for_each(|one| total.append(function, &one));
                total.result(function)
            }
        }
    }

    /// The values that it holds, beyond its fixed size.
    pub fn held(&self) -> usize {
        match self {
            Self::Folded(_) => 0,
            Self::Bag(counts) => counts.len(),
            Self::Ranked(ranked) => ranked.held(),
            Self::List(list) => list.held(),
        }
    }
}
