//! A quantile of values that come and go, in logarithmic time a change.
//!
//! The values are counted in order, and a cursor rests on the one that has the quantile's rank. One change moves
//! that rank by at most one, so the cursor takes at most a step or two.

use std::collections::BTreeMap;
use std::ops::Bound::{Excluded, Unbounded};

use epzilla_model::{Interval, Time, Value};
use epzilla_sql::plan::Quantile;
use rust_decimal::Decimal;
use rust_decimal::prelude::FromPrimitive;
use serde::{Deserialize, Serialize};

use super::Outcome;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Ranked {
    is_distinct: bool,
    quantile: Quantile,
    counts: BTreeMap<Value, u64>,
    /// The weight of all values.
    total: u64,
    cursor: Value,
    /// The weight of the values before the cursor.
    before: u64,
}

impl Ranked {
    pub fn new(quantile: Quantile, is_distinct: bool) -> Self {
        Self { is_distinct, quantile, counts: BTreeMap::new(), total: 0, cursor: Value::Null, before: 0 }
    }

    pub fn add(&mut self, value: &Value) {
        let count = self.counts.entry(value.canonical()).or_default();
        *count += 1;
        if *count == 1 || !self.is_distinct {
            self.total += 1;
            self.before += u64::from(*value < self.cursor);
            self.settle();
        }
    }

    pub fn remove(&mut self, value: &Value) {
        if super::uncount(&mut self.counts, value) || !self.is_distinct {
            self.total -= 1;
            self.before -= u64::from(*value < self.cursor);
            self.settle();
        }
    }

    pub fn result(&self) -> Outcome {
        if self.total == 0 {
            return Ok(Value::Null);
        }
        let is_repeated = self.rank().ceil() as u64 - self.before < self.weight(&self.cursor);
        let above = self.next().filter(|_| !is_repeated).unwrap_or(&self.cursor);
        self.between(&self.cursor, above).ok_or("a quantile is out of range")
    }

    pub fn held(&self) -> usize {
        self.counts.len()
    }

    /// Counted from 0, and between two whole numbers if the quantile lies between two values.
    fn rank(&self) -> f64 {
        self.total.saturating_sub(1) as f64 * self.quantile.fraction
    }

    fn weight(&self, value: &Value) -> u64 {
        self.counts.get(value).map_or(0, |&count| if self.is_distinct { 1 } else { count })
    }

    fn next(&self) -> Option<&Value> {
        self.counts.range((Excluded(&self.cursor), Unbounded)).next().map(|(value, _)| value)
    }

    /// The quantile between two neighbours, or the first if nothing lies between such values.
    fn between(&self, low: &Value, high: &Value) -> Option<Value> {
        let (Quantile { fraction, scale }, share) = (self.quantile, self.rank().fract());
        let micros = |low: i128, high: i128| i64::try_from(low + ((high - low) as f64 * share).round() as i128).ok();
        Some(match (low, high) {
            (Value::Double(a), Value::Double(b)) if low != high => Value::Double(a * (1.0 - share) + b * share),
            (Value::Decimal(a), Value::Decimal(b)) => {
                // In decimal throughout, or the cut would turn 4.18 less a rounding error into 4.17.
                let share =
                    Decimal::from_f64(fraction)? * Decimal::from(self.total - 1) - Decimal::from(self.rank() as u64);
                let exact = a.checked_add(b.checked_sub(*a)?.checked_mul(share)?)?;
                Value::Decimal(scale.map_or(exact.normalize(), |scale| exact.trunc_with_scale(scale.into())))
            }
            (Value::Timestamp(a), Value::Timestamp(b)) => Value::Timestamp(Time(micros(a.0.into(), b.0.into())?)),
            (Value::Interval(a), Value::Interval(b)) => {
                Value::Interval(Interval::of(micros(a.nominal(), b.nominal())?))
            }
            _ => low.clone(),
        })
    }

    fn settle(&mut self) {
        let rank = self.rank() as u64;
        while rank < self.before
            && let Some((previous, _)) = self.counts.range(..&self.cursor).next_back()
        {
            self.before -= self.weight(previous);
            self.cursor = previous.clone();
        }
        while let through = self.before + self.weight(&self.cursor)
            && rank >= through
            && let Some(next) = self.next()
        {
            (self.cursor, self.before) = (next.clone(), through);
        }
    }
}
