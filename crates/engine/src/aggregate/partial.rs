//! The summary of a run of rows. Two neighbouring runs' summaries combine, and none is ever subtracted.

use std::cmp::Ordering;
use std::sync::Arc;

use epzilla_model::{Interval, Value, decimal};
use epzilla_sql::plan::{AggregateFunction, Number};
use rust_decimal::Decimal;
use serde::{Deserialize, Serialize};

use super::Related;

/// An aggregate's value, or why it has none.
pub type Outcome = Result<Value, &'static str>;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub enum Partial {
    #[default]
    Empty,
    Count(u64),
    /// Integers or microseconds. Only the final sum can overflow, so the order of adding does not matter.
    Whole {
        sum: Wide,
        count: u64,
    },
    /// `error` collects what rounding took from `sum`.
    Double {
        sum: f64,
        error: f64,
        count: u64,
    },
    Decimal {
        #[serde(with = "epzilla_model::codec::decimal")]
        sum: Decimal,
        count: u64,
    },
    /// `squares` is the sum of squared distances from the mean.
    Moments {
        mean: f64,
        squares: f64,
        count: u64,
    },
    Pick(Value),
    Overflow,
    /// A value, and what `arg_min` or `arg_max` compares for it.
    Keyed(Arc<[Value; 2]>),
    /// A value, and the keys of its aggregate's `ORDER BY`.
    Sortable(Arc<[Value]>),
    Related(Box<Related>),
    /// The run turns a mean `m` into `m * kept + added`. Before the first run, the mean is its `first` value.
    Decaying {
        first: f64,
        kept: f64,
        added: f64,
    },
}

/// An `i128` without its alignment, which would make every summary half as large again.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
#[repr(Rust, packed(8))]
pub struct Wide(pub(super) i128);

/// Knuth's: the sum, and exactly what rounding has taken from it.
#[inline(always)]
pub(super) fn two_sum(a: f64, b: f64) -> (f64, f64) {
    let total = a + b;
    let added = total - a;
    (total, (a - (total - added)) + (b - added))
}

fn combine_bits(total: &mut Value, later: &Value, combine: fn(i64, i64) -> i64) {
    if let (Value::BigInt(total), Value::BigInt(later)) = (total, later) {
        *total = combine(*total, *later);
    }
}

impl Partial {
    /// The summary of one value, or `None` for a NULL that the function skips.
    #[inline(always)]
    pub fn of(function: AggregateFunction, value: &Value) -> Option<Self> {
        use AggregateFunction::{Avg, Collect, Count, Ewma, First, Last, Only, Spread, Sum};
        Some(match (function, value) {
            (
                First { ignore_nulls: false } | Last { ignore_nulls: false } | Collect { ignore_nulls: false } | Only,
                _,
            ) => Self::Pick(value.clone()),
            (_, Value::Null) => return None,
            (Count, _) => Self::Count(1),
            (Sum(_) | Avg(_), Value::Double(number)) => Self::Double { sum: *number, error: 0.0, count: 1 },
            (Sum(_) | Avg(_), Value::BigInt(number)) => Self::Whole { sum: Wide((*number).into()), count: 1 },
            (Sum(_) | Avg(_), Value::Decimal(number)) => Self::Decimal { sum: *number, count: 1 },
            (Sum(_) | Avg(_), Value::Interval(length)) => Self::Whole { sum: Wide(length.nominal()), count: 1 },
            (Spread { .. }, Value::Double(number)) => {
                Self::Moments { mean: *number, squares: if number.is_finite() { 0.0 } else { f64::NAN }, count: 1 }
            }
            (Ewma(weight), &Value::Double(first)) => {
                Self::Decaying { first, kept: 1.0 - weight, added: weight * first }
            }
            _ => Self::Pick(value.clone()),
        })
    }

    /// The input itself, for an aggregate that holds its values.
    pub(super) fn picked(&self) -> Option<&Value> {
        if let Self::Pick(value) = self { Some(value) } else { None }
    }

    /// Extends the run by the one that follows it.
    #[inline(always)]
    pub fn append(&mut self, function: AggregateFunction, later: &Self) {
        match (&mut *self, later) {
            (Self::Double { sum, error, count }, Self::Double { sum: add, error: more_error, count: more }) => {
                let (total, lost) = two_sum(*sum, *add);
                *error += more_error + lost;
                (*sum, *count) = (total, *count + more);
            }
            (Self::Count(count), Self::Count(more)) => *count += more,
            (Self::Whole { sum, count }, Self::Whole { sum: add, count: more }) => {
                (*sum, *count) = (Wide(i128::saturating_add(sum.0, add.0)), *count + more);
            }
            (Self::Decimal { sum, count }, Self::Decimal { sum: add, count: more }) => match decimal::add(sum, add) {
                Some(total) => (*sum, *count) = (total, *count + more),
                None => *self = Self::Overflow,
            },
            (
                Self::Moments { mean, squares, count },
                Self::Moments { mean: other, squares: more_squares, count: more },
            ) => {
                // Chan's update: unlike a sum of squares, it stays exact for large values that lie close together.
                let (gap, share) = (other - *mean, *more as f64 / (*count + more) as f64);
                *squares += more_squares + gap * gap * *count as f64 * share;
                (*mean, *count) = (*mean + gap * share, *count + more);
            }
            (Self::Related(related), Self::Related(later)) => related.append(later),
            (Self::Decaying { kept, added, .. }, Self::Decaying { kept: later_kept, added: later_added, .. }) => {
                (*kept, *added) = (*kept * later_kept, *added * later_kept + later_added);
            }
            (Self::Pick(_), Self::Pick(_)) if matches!(function, AggregateFunction::Only) => *self = Self::Overflow,
            (Self::Pick(picked), Self::Pick(other)) => {
                let replaces = match function {
                    AggregateFunction::Min => other < picked,
                    AggregateFunction::Max => other > picked,
                    AggregateFunction::BitAnd => return combine_bits(picked, other, |a, b| a & b),
                    AggregateFunction::BitOr => return combine_bits(picked, other, |a, b| a | b),
                    AggregateFunction::BitXor => return combine_bits(picked, other, |a, b| a ^ b),
                    other => matches!(other, AggregateFunction::Last { .. }),
                };
                if replaces {
                    picked.clone_from(other);
                }
            }
            (Self::Keyed(best), Self::Keyed(other)) => {
                let better = if function == AggregateFunction::ArgMin { Ordering::Less } else { Ordering::Greater };
                if other[1].cmp(&best[1]) == better {
                    best.clone_from(other);
                }
            }
            (_, Self::Empty) | (Self::Overflow, _) => {}
            _ => self.clone_from(later),
        }
    }

    #[inline(always)]
    #[must_use]
    pub fn then(&self, function: AggregateFunction, later: &Self) -> Self {
        let mut both = self.clone();
        both.append(function, later);
        both
    }

    #[inline(always)]
    pub fn result(&self, function: AggregateFunction) -> Outcome {
        use AggregateFunction::{Avg, Count, Spread, Sum};
        let is_mean = matches!(function, Avg(_));
        Ok(match *self {
            Self::Double { sum, error, count } => {
                let sum = if sum.is_finite() { sum + error } else { sum };
                Value::Double(if is_mean { sum / count as f64 } else { sum })
            }
            Self::Count(count) => Value::BigInt(count as i64),
            Self::Whole { sum: Wide(sum), count } => match function {
                Sum(Number::BigInt) => Value::BigInt(sum.try_into().map_err(|_| "a sum is too large for BIGINT")?),
                Avg(Number::BigInt) => Value::Double(sum as f64 / count as f64),
                _ => {
                    let length = if is_mean { sum / i128::from(count) } else { sum };
                    Value::Interval(Interval::of(length.try_into().map_err(|_| "a sum is too large for INTERVAL")?))
                }
            },
            Self::Decimal { sum, count } if is_mean => Value::Decimal(decimal::mean(&sum, count)),
            Self::Decimal { sum, .. } => Value::Decimal(sum),
            Self::Moments { squares, count, .. } => match function {
                Spread { sample, root } if count > u64::from(sample) => {
                    let variance = squares / (count - u64::from(sample)) as f64;
                    Value::Double(if root { variance.sqrt() } else { variance })
                }
                _ => Value::Null,
            },
            Self::Pick(ref value) => value.clone(),
            Self::Keyed(ref best) => best[0].clone(),
            Self::Sortable(ref input) => input[0].clone(),
            Self::Related(ref related) => match function {
                AggregateFunction::Relation(statistic) => related.result(statistic),
                _ => Value::Null,
            },
            Self::Decaying { first, kept, added } => Value::Double(first * kept + added),
            Self::Overflow if function == AggregateFunction::Only => {
                return Err("a subquery that is used as a value has found more than one row");
            }
            Self::Empty if function == Count => Value::BigInt(0),
            Self::Empty => Value::Null,
            Self::Overflow => return Err("a sum is too large for DECIMAL"),
        })
    }
}
