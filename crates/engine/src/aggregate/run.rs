//! An aggregate over a short run of rows, worked out afresh. That needs no state but the rows.

use epzilla_model::{Value, decimal};
use epzilla_sql::plan::{Aggregate, AggregateFunction};

use super::partial::{Wide, two_sum};
use super::{Outcome, Partial, input};

pub const LONGEST: usize = 24;

/// The longest run that is gone through sooner than a summary of it is fetched and kept up. `None` if the result would
/// not be that of the summary.
pub fn longest(aggregate: &Aggregate) -> Option<usize> {
    match aggregate.function {
        _ if aggregate.combines_in_any_grouping() => Some(LONGEST),
        AggregateFunction::Count if aggregate.order.is_empty() => Some(LONGEST / 2),
        _ => None,
    }
}

/// Whether a sum of a few such values is the same in any grouping. Very large ones may overflow or be rounded on the way.
#[inline(always)]
pub fn suits(value: &Value) -> bool {
    match value {
        Value::Double(number) => number.abs() < 1e300,
        Value::Decimal(number) => number.unpack().hi == 0,
        _ => true,
    }
}

/// The rows lie end to end, and each has `width` values. The aggregate must have a [`longest`] run.
#[inline(always)]
pub fn over(aggregate: &Aggregate, rows: &[Value], width: usize) -> Outcome {
    let Aggregate { function, filter, distinct, .. } = *aggregate;
    let counts = |row: &&[Value]| filter.is_none_or(|column| row[column].is_true());
    let rows = rows.chunks_exact(width).filter(counts);
    match (function, &aggregate.arguments[..]) {
        (_, []) => Ok(Value::BigInt(rows.count() as i64)),
        (_, &[column]) if distinct => Ok(Value::BigInt(count_distinct(rows.map(|row| &row[column])))),
        (AggregateFunction::Sum(_) | AggregateFunction::Avg(_), &[column])
            if let Some(total) = sum(rows.clone().map(|row| &row[column])) =>
        {
            total.result(function)
        }
        _ => {
            let mut total = Partial::Empty;
            rows.filter_map(|row| input(aggregate, row)).for_each(|one| total.append(function, &one));
            total.result(function)
        }
    }
}

#[inline(always)]
fn count_distinct<'a>(mut values: impl Iterator<Item = &'a Value> + Clone) -> i64 {
    let mut count = 0;
    while let Some(value) = values.next() {
        count += i64::from(!value.is_null() && !values.clone().any(|later| later == value));
    }
    count
}

/// What appending their summaries gives, with the total in registers. `None` unless they are numbers.
#[inline(always)]
fn sum<'a>(values: impl Iterator<Item = &'a Value>) -> Option<Partial> {
    let (mut values, mut count) = (values.filter(|value| !value.is_null()), 1);
    match *values.next()? {
        Value::Double(mut sum) => {
            let mut error = 0.0;
            for value in values {
                let &Value::Double(more) = value else { return None };
                let (total, lost) = two_sum(sum, more);
                (sum, error, count) = (total, error + lost, count + 1);
            }
            Some(Partial::Double { sum, error, count })
        }
        Value::BigInt(first) => {
            let mut sum = i128::from(first);
            for value in values {
                let &Value::BigInt(more) = value else { return None };
                (sum, count) = (sum + i128::from(more), count + 1);
            }
            Some(Partial::Whole { sum: Wide(sum), count })
        }
        Value::Decimal(first) => {
            let mut sum = decimal::Sum::of(&first)?;
            for value in values {
                let Value::Decimal(more) = value else { return None };
                (sum, count) = (sum.plus(more)?, count + 1);
            }
            Some(Partial::Decimal { sum: sum.total()?, count })
        }
        _ => None,
    }
}
