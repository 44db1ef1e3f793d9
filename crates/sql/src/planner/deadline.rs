//! Recognises an upper time bound that each row brings along, as in `reply.ts <= ticket.due` or
//! `b.ts - a.ts <= device.timeout`.

use epzilla_expr::{BinaryOp, Comparison, Expr, Typed, build};
use epzilla_model::{Interval, SECOND, Type, Value};

use super::bounds::{Bound, as_ordered, shifted_column};
use super::join::bounds_between;
use super::relation::{Relation, certain, is_constant, reads_only};

/// If no constant bounds the right row from above: the bound, whose `base` is yet to be computed by the expression.
pub fn own_deadline(left: &Relation, right: &Relation, conditions: &[Expr]) -> Option<(Bound, Expr)> {
    let timing = right.timing.as_ref()?;
    if !bounds_between(left.timing.as_ref()?, timing, conditions).0.is_empty() {
        return None;
    }
    conditions.iter().find_map(|condition| {
        let condition = certain(condition);
        let (time, deadline) = as_deadline(condition)?;
        let (column, ahead) = shifted_column(time).filter(|(column, _)| timing.has(*column))?;
        let is_strict = matches!(condition, Expr::Compare(Comparison::Less | Comparison::Greater, _));
        let is_left = reads_only(&deadline, |id| left.columns.contains(&id)) && !is_constant(&deadline);
        is_left.then_some((Bound { column, base: column, offset: -ahead, is_strict }, deadline))
    })
}

/// A time, and what it must not be after.
fn as_deadline(condition: &Expr) -> Option<(&Expr, Expr)> {
    let (lesser, greater) = as_ordered(condition)?;
    let typed = |expr: &Expr, ty| Typed { expr: expr.clone(), ty };
    let Some((later, earlier)) = lesser.as_epoch_of().unwrap_or(lesser).as_time_difference() else {
        return Some((lesser, greater.clone()));
    };
    let second = Typed::literal(Value::Interval(Interval::of(SECOND)));
    // A month that is compared counts as 30 days, wherever it lies.
    let seconds = match lesser.as_epoch_of() {
        Some(_) => typed(greater, Type::Double),
        None => build::call("epoch", vec![typed(greater, Type::Interval)]).ok()?,
    };
    let length = build::binary(BinaryOp::Multiply, seconds, second).ok()?;
    Some((later, build::binary(BinaryOp::Add, typed(earlier, Type::Timestamp), length).ok()?.expr))
}
