//! Recognises the conditions that bound one time column by another.

use epzilla_expr::{Comparison, Expr};
use epzilla_model::{Micros, SECOND, Value};
use rust_decimal::prelude::ToPrimitive;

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
        Value::Interval(interval) => return of_difference(comparison, later, earlier, interval.fixed()?),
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
