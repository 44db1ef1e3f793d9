//! Counts how often each value occurs. Most keys see only a few, which a short list holds best.

use epzilla_model::{Put, Value};
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::HashMap;
use crate::prefetch::prefetch_all;

const MOST_LISTED: usize = 12;

/// It is stored as a sorted list, in which each value is the one that stands for all its equals.
#[derive(Clone, Debug)]
pub enum Distinct {
    Few(Vec<(Value, u64)>),
    Many(Box<HashMap<Value, u64>>),
}

impl Default for Distinct {
    fn default() -> Self {
        Self::Few(Vec::new())
    }
}

impl Distinct {
    #[inline(always)]
    pub fn len(&self) -> usize {
        match self {
            Self::Few(counts) => counts.len(),
            Self::Many(counts) => counts.len(),
        }
    }

    #[inline(always)]
    pub fn prefetch(&self) {
        if let Self::Few(counts) = self {
            prefetch_all(counts);
        }
    }

    #[inline]
    pub fn add(&mut self, value: &Value) {
        match self {
            Self::Few(counts) => match counts.iter().position(|(other, _)| other == value) {
                Some(at) => counts[at].1 += 1,
                None if counts.len() < MOST_LISTED => counts.put((value.clone(), 1)),
                None => *self = Self::Many(Box::new(counts.drain(..).chain([(value.clone(), 1)]).collect())),
            },
            Self::Many(counts) => *counts.entry(value.clone()).or_default() += 1,
        }
    }

    #[inline]
    pub fn remove(&mut self, value: &Value) {
        let is_the_last = |count: &mut u64| {
            *count -= 1;
            *count == 0
        };
        match self {
            Self::Few(counts) => {
                if let Some(at) = counts.iter().position(|(other, _)| other == value)
                    && is_the_last(&mut counts[at].1)
                {
                    counts.swap_remove(at);
                }
            }
            Self::Many(counts) => {
                if counts.get_mut(value).is_some_and(is_the_last) {
                    counts.remove(value);
                }
            }
        }
    }
}

impl Serialize for Distinct {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut counts: Vec<_> = match self {
            Self::Few(counts) => counts.iter().map(|(value, count)| (value.canonical(), *count)).collect(),
            Self::Many(counts) => counts.iter().map(|(value, count)| (value.canonical(), *count)).collect(),
        };
        counts.sort_unstable();
        counts.serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for Distinct {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let counts = Vec::deserialize(deserializer)?;
        Ok(if counts.len() <= MOST_LISTED {
            Self::Few(counts)
        } else {
            Self::Many(Box::new(counts.into_iter().collect()))
        })
    }
}
