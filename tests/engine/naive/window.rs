//! Fixed windows, window functions and aggregates, each computed afresh from all the rows.

use std::ptr;

use epzilla_model::{Micros, Time, Value};

use super::scalar::{Scope, as_f64};
use super::{Row, Stop};
use crate::model::{Aggregate, Column, Expr, Fold, Frame, Over, Unit, WindowFunction, Windows};

/// Repeats each row for each of its windows, with the start and end appended.
pub(super) fn assign(windows: &Windows, rows: &[Row]) -> Vec<Row> {
    let mut assigned = Vec::new();
    for row in rows {
        let spans = match windows {
            Windows::Tumble { size } => hops(row.ts(0), *size, *size),
            Windows::Hop { slide, size } => hops(row.ts(0), *slide, *size),
            Windows::Session { partition, gap } => vec![session(row, rows, partition, *gap)],
        };
        assigned.extend(spans.into_iter().map(|span| {
            let cells = row.tables[0][..Column::ALL.len()].iter().cloned().chain(span.map(Value::Timestamp));
            Row { tables: vec![cells.collect()], ..row.clone() }
        }));
    }
    assigned
}

fn hops(time: Time, slide: Micros, size: Micros) -> Vec<[Time; 2]> {
    let starts = (0..).map(|back| Time((time.0.div_euclid(slide) - back) * slide));
    starts.map(|start| [start, start.plus(size)]).take_while(|[_, end]| time < *end).collect()
}

fn session(row: &Row, rows: &[Row], partition: &[Column], gap: Micros) -> [Time; 2] {
    let same_key = |other: &&Row| partition.iter().all(|&column| row.cell(0, column) == other.cell(0, column));
    let mut times: Vec<_> = rows.iter().filter(same_key).map(|other| other.ts(0)).collect();
    times.sort();
    let mut sessions = times.chunk_by(|earlier, later| *later <= earlier.plus(gap));
    let session = sessions.find(|session| session.contains(&row.ts(0))).expect("every row is in a session");
    [session[0], session[session.len() - 1].plus(gap)]
}

impl Scope<'_> {
    /// The scope's other rows are in order, and its own row is one of them.
    pub(super) fn over(&self, over: &Over) -> Result<Value, Stop> {
        let key = |row| over.partition.iter().map(|key| Scope::of(row).value(key)).collect::<Vec<_>>();
        let own_key = key(self.row);
        let partition: Vec<_> = self.others.iter().filter(|row| key(row) == own_key).collect();
        let frame = over.frame.unwrap_or(Frame { unit: Unit::Micros, start: None, end: 0, exclude_current: false });
        let ttl = self.state_ttl.filter(|_| frame.unit == Unit::Rows || frame.start.is_none());
        let mut lives =
            partition.chunk_by(|earlier, later| ttl.is_none_or(|ttl| later.ts(0) < earlier.ts(0).plus(ttl)));
        let own = lives.find_map(|life| Some((life, life.iter().position(|row| ptr::eq(*row, self.row))?)));
        let (partition, at) = own.expect("a row is in its own partition");

        let order_matters = frame.unit == Unit::Rows || !matches!(over.function, WindowFunction::Aggregate(_));
        let ts = self.row.ts(0);
        if order_matters && partition.iter().any(|row| row.ts(0) == ts && row.is_unordered_with(self.row)) {
            return Err(Stop::Undetermined);
        }
        let framed = partition.iter().enumerate().filter(|&(index, row)| {
            let distance = if frame.unit == Unit::Rows { at as i64 - index as i64 } else { ts.0 - row.ts(0).0 };
            (frame.end..=frame.start.unwrap_or(i64::MAX)).contains(&distance) && !(frame.exclude_current && index == at)
        });
        let framed = framed.map(|(_, row)| *row);

        Ok(match &over.function {
            WindowFunction::Aggregate(function) => aggregate(function, framed)?,
            WindowFunction::First { value, ignore_nulls } => {
                values(value, framed, *ignore_nulls)?.first().cloned().unwrap_or_default()
            }
            WindowFunction::Last { value, ignore_nulls } => {
                values(value, framed, *ignore_nulls)?.pop().unwrap_or_default()
            }
            WindowFunction::Lag { value, offset, default, ignore_nulls } => {
                let earlier = values(value, partition[..at].iter().copied(), *ignore_nulls)?;
                earlier.into_iter().nth_back(offset - 1).unwrap_or(self.value(default)?)
            }
            WindowFunction::RowNumber => Value::BigInt(at as i64 + 1),
        })
    }
}

fn values<'a>(value: &Expr, rows: impl Iterator<Item = &'a Row>, ignore_nulls: bool) -> Result<Vec<Value>, Stop> {
    let values = rows.map(|row| Scope::of(row).value(value));
    values.filter(|value| !(ignore_nulls && *value == Ok(Value::Null))).collect()
}

pub(super) fn aggregate<'a>(aggregate: &Aggregate, rows: impl Iterator<Item = &'a Row>) -> Result<Value, Stop> {
    let rows = rows.filter(|row| Scope::of(row).holds(aggregate.filter.as_ref()) == Ok(true));
    let every_row = Expr::Literal(Value::Boolean(true));
    let values = values(aggregate.argument.as_ref().unwrap_or(&every_row), rows, false)?;
    Ok(fold(aggregate.fold, aggregate.distinct, values))
}

pub fn fold(function: Fold, distinct: bool, mut values: Vec<Value>) -> Value {
    values.retain(|value| !value.is_null());
    values.sort();
    if distinct {
        values.dedup();
    }
    let count = values.len() as f64;
    let sum = || values.iter().filter_map(as_f64).sum::<f64>();
    let variance =
        || values.iter().filter_map(as_f64).map(|x| (x - sum() / count).powi(2)).sum::<f64>() / (count - 1.0);
    match (function, &values[..]) {
        (Fold::Count, _) => Value::BigInt(count as i64),
        (_, []) | (Fold::Variance | Fold::Stddev, [_]) => Value::Null,
        (Fold::Min | Fold::BoolAnd, [least, ..]) => least.clone(),
        (Fold::Max | Fold::BoolOr, [.., greatest]) => greatest.clone(),
        (Fold::Sum, [Value::BigInt(_), ..]) => Value::BigInt(sum() as i64),
        (Fold::Sum, _) => Value::Double(sum()),
        (Fold::Avg, _) => Value::Double(sum() / count),
        (Fold::Variance, _) => Value::Double(variance()),
        (Fold::Stddev, _) => Value::Double(variance().sqrt()),
    }
}
