//! Recognises the conditions that bound one time column by another.

use epzilla_expr::{Comparison, Expr};
use epzilla_model::{DAY, Interval, Micros, SECOND, Value};
use rust_decimal::prelude::ToPrimitive;

use super::relation::certain;
use super::{ColumnId, timing};

/// `column` is at most `offset` after `base`, or with `is_strict` less than that.
#[derive(Clone, Copy, Debug)]
pub struct Bound {
    pub column: ColumnId,
    pub base: ColumnId,
    pub offset: Micros,
    pub is_strict: bool,
}

impl Bound {
    pub fn most(self) -> Micros {
        self.offset - Micros::from(self.is_strict)
    }
}

/// The bounds that hold wherever the condition is true. The caller checks that they are between time columns.
pub fn implied_by(condition: &Expr) -> Vec<Bound> {
    let Expr::Compare(comparison, sides) = condition else { return Vec::new() };
    let [left, right] = &**sides;
    let found =
        |comparison, left, right| of_times(comparison, left, right).or_else(|| of_distance(comparison, left, right));
    found(*comparison, left, right).or_else(|| found(comparison.flipped(), right, left)).unwrap_or_default()
}

/// Bounds that are wider than the condition, for one that has months, periods or whole units. It is still tested itself.
pub fn loosely_implied_by(condition: &Expr) -> Vec<Bound> {
    let Expr::Compare(comparison, sides) = certain(condition) else { return Vec::new() };
    let is_strict = matches!(comparison, Comparison::Less | Comparison::Greater);
    let both_ways = [(&sides[0], &sides[1]), (&sides[1], &sides[0])].into_iter();
    let pairs = both_ways.filter(|_| *comparison == Comparison::Equal).chain(as_ordered(certain(condition)));
    pairs.filter_map(|(lesser, greater)| loose_bound(lesser, greater, is_strict)).collect()
}

/// The lesser and the greater side.
pub fn as_ordered(condition: &Expr) -> Option<(&Expr, &Expr)> {
    let Expr::Compare(comparison, sides) = condition else { return None };
    match comparison {
        Comparison::Less | Comparison::LessOrEqual => Some((&sides[0], &sides[1])),
        Comparison::Greater | Comparison::GreaterOrEqual => Some((&sides[1], &sides[0])),
        Comparison::Equal | Comparison::NotEqual => None,
    }
}

fn loose_bound(lesser: &Expr, greater: &Expr, is_strict: bool) -> Option<Bound> {
    let count = |expr: &Expr| if let Value::BigInt(count) = expr.as_literal()? { Some(*count) } else { None };
    let units = |count: i64, unit| {
        timing::clamp(count.saturating_add((!is_strict).into()).max(1).saturating_mul(lengths(unit)[1]))
    };
    let (lesser, greater, more, is_strict) = match (lesser.as_units_between(), greater.as_units_between()) {
        (Some((later, earlier, unit)), None) => (later, earlier, units(count(greater)?, unit), true),
        (None, Some((later, earlier, unit))) => (earlier, later, units(count(lesser)?.saturating_neg(), unit), true),
        _ => (lesser, greater, 0, is_strict),
    };
    let ((column, [least, _]), (base, [_, most])) = (near_column(lesser)?, near_column(greater)?);
    Some(Bound { column, base, offset: timing::clamp(most + more - least), is_strict })
}

/// A column, with the least and the most by which the expression is after it.
fn near_column(expr: &Expr) -> Option<(ColumnId, [Micros; 2])> {
    let (inner, [least, most]) = match expr {
        Expr::Column(column) => return Some((*column, [0; 2])),
        Expr::Shift(inner, offset) => (&**inner, [timing::clamp(*offset); 2]),
        _ => match expr.as_calendar_shift() {
            Some((time, length)) => (time, lengths(length)),
            None => expr.as_period().filter(|it| it.shortest.is_some()).map(|it| (it.time, [1 - it.longest, 0]))?,
        },
    };
    near_column(inner).map(|(column, [a, b])| (column, [timing::clamp(a + least), timing::clamp(b + most)]))
}

/// The least and the most that it moves a time.
fn lengths(Interval { months, micros }: Interval) -> [Micros; 2] {
    let of = |days| timing::clamp(Micros::from(months).saturating_mul(days * DAY).saturating_add(micros));
    [of(28).min(of(31)), of(28).max(of(31))]
}

/// A column, perhaps plus a constant.
pub fn shifted_column(expr: &Expr) -> Option<(ColumnId, Micros)> {
    match expr {
        Expr::Column(column) => Some((*column, 0)),
        Expr::Shift(inner, offset) => {
            shifted_column(inner).map(|(column, more)| (column, timing::clamp(timing::clamp(*offset) + more)))
        }
        _ => None,
    }
}

/// `b.ts <= a.ts + INTERVAL '5' SECOND`
fn of_times(comparison: Comparison, left: &Expr, right: &Expr) -> Option<Vec<Bound>> {
    of_difference(comparison, left, right, 0)
}

/// `b.ts - a.ts <= INTERVAL '5' SECOND`, `epoch(b.ts - a.ts) <= 5` and `abs(epoch(b.ts - a.ts)) <= 5`
fn of_distance(comparison: Comparison, distance: &Expr, limit: &Expr) -> Option<Vec<Bound>> {
    if let Some(inner) = distance.as_abs_of() {
        let is_upper_bound = matches!(comparison, Comparison::Less | Comparison::LessOrEqual);
        let above = of_distance(comparison, inner, limit).filter(|_| is_upper_bound)?;
        return Some(
            above
                .iter()
                .flat_map(|bound| [*bound, Bound { column: bound.base, base: bound.column, ..*bound }])
                .collect(),
        );
    }
    let (later, earlier) = distance.as_epoch_of().unwrap_or(distance).as_time_difference()?;
    let seconds = match limit.as_literal()? {
        Value::Interval(interval) => {
            return of_difference(comparison, later, earlier, interval.nominal().try_into().ok()?);
        }
        Value::BigInt(seconds) => *seconds as f64,
        Value::Double(seconds) => *seconds,
        Value::Decimal(seconds) => seconds.to_f64()?,
        _ => return None,
    };
    let micros = (seconds * SECOND as f64).round();
    (micros / SECOND as f64 == seconds).then(|| of_difference(comparison, later, earlier, micros as Micros))?
}

/// `left - right`, compared with `limit`.
fn of_difference(comparison: Comparison, left: &Expr, right: &Expr, limit: Micros) -> Option<Vec<Bound>> {
    let ((column, ahead), (base, behind)) = (shifted_column(left)?, shifted_column(right)?);
    let offset = timing::clamp(timing::clamp(limit) + behind - ahead);
    let is_strict = matches!(comparison, Comparison::Less | Comparison::Greater);
    let (above, below) =
        (Bound { column, base, offset, is_strict }, Bound { column: base, base: column, offset: -offset, is_strict });
    match comparison {
        Comparison::Less | Comparison::LessOrEqual => Some(vec![above]),
        Comparison::Greater | Comparison::GreaterOrEqual => Some(vec![below]),
        Comparison::Equal => Some(vec![above, below]),
        Comparison::NotEqual => None,
    }
}
