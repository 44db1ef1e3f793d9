//! The values of `array_agg`, in the order in which they came. The oldest is the first to leave.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use epzilla_model::{Array, Value};
use serde::{Deserialize, Serialize};

use super::Outcome;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum List {
    All(VecDeque<Value>),
    /// Each value with the turns at which it came, so that a result costs only as much as it is long. If nothing
    /// `can_leave`, the first turn is enough.
    Distinct {
        turns: BTreeMap<Value, VecDeque<u64>>,
        next_turn: u64,
        can_leave: bool,
    },
}

impl List {
    pub fn new(is_distinct: bool, can_leave: bool) -> Self {
        if is_distinct {
            Self::Distinct { turns: BTreeMap::new(), next_turn: 0, can_leave }
        } else {
            Self::All(VecDeque::new())
        }
    }

    pub fn add(&mut self, value: &Value) {
        match self {
            Self::All(values) => values.push_back(value.clone()),
            Self::Distinct { turns, next_turn, can_leave } => {
                let own = turns.entry(value.clone()).or_default();
                if *can_leave || own.is_empty() {
                    own.push_back(*next_turn);
                    *next_turn += 1;
                }
            }
        }
    }

    pub fn remove_oldest(&mut self, oldest: &Value) {
        match self {
            Self::All(values) => _ = values.pop_front(),
            Self::Distinct { turns, .. } => {
                if turns.get_mut(oldest).is_some_and(|own| own.pop_front().is_some() && own.is_empty()) {
                    turns.remove(oldest);
                }
            }
        }
    }

    /// The array that it would give after `later` were added: NULL if that is empty.
    pub fn result<'a>(&'a self, later: impl Iterator<Item = &'a Value>) -> Outcome {
        let array = match self {
            Self::All(values) => Array::new(values.iter().chain(later).cloned()),
            Self::Distinct { turns, .. } => {
                let mut firsts: Vec<_> = turns.iter().map(|(value, own)| (own.front(), value)).collect();
                firsts.sort_unstable_by_key(|&(turn, _)| turn);
                let mut seen = BTreeSet::new();
                let new = later.filter(|&value| !turns.contains_key(value) && seen.insert(value));
                Array::new(firsts.into_iter().map(|(_, value)| value).chain(new).cloned())
            }
        }?;
        Ok(if array.is_empty() { Value::Null } else { Value::Array(array) })
    }

    pub fn held(&self) -> usize {
        match self {
            Self::All(values) => values.len(),
            Self::Distinct { turns, .. } => turns.len(),
        }
    }
}
