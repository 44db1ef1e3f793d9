//! The inputs of an aggregate with its own `ORDER BY`. Each is a value, followed by its keys.

use std::cmp::Ordering;
use std::collections::VecDeque;
use std::sync::Arc;

use epzilla_model::Value;
use epzilla_sql::plan::{Aggregate, AggregateFunction};
use serde::{Deserialize, Serialize};

use super::{Accumulator, Outcome, Partial};
use crate::row::compare;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Sorted {
    /// In the order in which they came, which decides between equal keys.
    inputs: VecDeque<Arc<[Value]>>,
    can_leave: bool,
}

impl Sorted {
    pub fn new(can_leave: bool) -> Self {
        Self { inputs: VecDeque::new(), can_leave }
    }

    pub fn add(&mut self, aggregate: &Aggregate, input: &Arc<[Value]>) {
        let is_before = |best: &Arc<[Value]>| order(aggregate, input, best).is_lt();
        match (self.inputs.front_mut().filter(|_| !self.can_leave && !aggregate.distinct), aggregate.function) {
            (Some(best), AggregateFunction::First { .. }) if !is_before(best) => {}
            (Some(best), AggregateFunction::Last { .. }) if is_before(best) => {}
            (Some(best), AggregateFunction::First { .. } | AggregateFunction::Last { .. }) => best.clone_from(input),
            _ => self.inputs.push_back(input.clone()),
        }
    }

    pub fn remove_oldest(&mut self) {
        self.inputs.pop_front();
    }

    /// What it would give after `later` were added.
    pub fn result<'a>(&'a self, aggregate: &Aggregate, later: impl Iterator<Item = &'a Arc<[Value]>>) -> Outcome {
        let mut inputs = Vec::from_iter(self.inputs.iter().chain(later));
        inputs.sort_by(|a, b| order(aggregate, a, b));
        let in_turn = Aggregate { order: Vec::new(), ..aggregate.clone() };
        let mut accumulator = Accumulator::new(&in_turn);
        for input in inputs.into_iter().filter_map(|input| super::of_value(&in_turn, &input[0])) {
            accumulator.add(&in_turn, &input);
        }
        accumulator.result(&in_turn)
    }

    pub fn held(&self) -> usize {
        self.inputs.len()
    }
}

/// What a row adds, unless the function skips its value.
pub fn input(aggregate: &Aggregate, value: &Value, row: &[Value]) -> Option<Partial> {
    Partial::of(aggregate.function, value)?;
    Some(Partial::Sortable(
        [value].into_iter().chain(aggregate.order.iter().map(|key| &row[key.column])).cloned().collect(),
    ))
}

fn order(aggregate: &Aggregate, a: &[Value], b: &[Value]) -> Ordering {
    let by_key = aggregate.order.iter().zip(a.iter().zip(b).skip(1)).map(|(key, (a, b))| compare(key, a, b));
    by_key.fold(Ordering::Equal, Ordering::then)
}
