//! Aggregates over a group that only grows, and over a frame that moves.

mod moving;
mod partial;

use std::collections::BTreeMap;

use epzilla_model::Value;
use epzilla_sql::plan::{Aggregate, AggregateFunction};
pub use moving::Moving;
pub use partial::{Outcome, Partial};
use serde::{Deserialize, Serialize};

/// What a row adds to an aggregate, or `None` if it does not count.
#[inline]
pub fn input(aggregate: &Aggregate, row: &[Value]) -> Option<Partial> {
    if aggregate.filter.is_some_and(|column| !row[column].is_true()) {
        return None;
    }
    let Some(&column) = aggregate.arguments.first() else { return Some(Partial::Count(1)) };
    let value = &row[column];
    if aggregate.distinct {
        return (!value.is_null()).then(|| Partial::Pick(value.clone()));
    }
    Partial::of(aggregate.function, value)
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Accumulator {
    /// For an aggregate that a summary of fixed size can answer.
    Folded(Partial),
    /// For one that needs the values themselves: each with how often it occurs.
    Bag(BTreeMap<Value, u64>),
}

impl Accumulator {
    pub fn new(aggregate: &Aggregate) -> Self {
        if aggregate.distinct { Self::Bag(BTreeMap::new()) } else { Self::Folded(Partial::Empty) }
    }

    #[inline]
    pub fn add(&mut self, aggregate: &Aggregate, input: &Partial) {
        match (self, input) {
            (Self::Folded(total), _) => total.append(aggregate.function, input),
            (Self::Bag(counts), Partial::Pick(value)) => *counts.entry(value.clone()).or_default() += 1,
            (Self::Bag(_), _) => {}
        }
    }

    /// Takes back an input. Only a bag can: subtracting from a sum would let it drift.
    fn remove(&mut self, input: &Partial) {
        if let (Self::Bag(counts), Partial::Pick(value)) = (self, input)
            && let Some(count) = counts.get_mut(value)
        {
            *count -= 1;
            if *count == 0 {
                counts.remove(value);
            }
        }
    }

    pub fn result(&self, aggregate: &Aggregate) -> Outcome {
        let function = aggregate.function;
        match self {
            Self::Folded(total) => total.result(function),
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
        }
    }
}
