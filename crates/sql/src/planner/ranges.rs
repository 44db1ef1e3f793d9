//! Finds the conditions of a lookup that ask whether a table's row holds a value between its two ends.

use epzilla_expr::{Comparison, Expr, Typed, build};
use epzilla_model::Type;

/// The event's value, and the least and the greatest that the table's row can hold, if the conditions demand that.
pub fn spanned(
    conditions: &[Expr],
    is_event: impl Fn(&Expr) -> bool,
    is_table: impl Fn(&Expr) -> bool,
) -> Option<(Expr, [Expr; 2])> {
    let of_network = conditions.iter().filter_map(Expr::as_containment).find_map(|(inner, outer)| {
        let end = |name| Some(build::call(name, vec![Typed { expr: outer.clone(), ty: Type::Inet }]).ok()?.expr);
        Some((inner.clone(), [end("network")?, end("last_host")?])).filter(|_| is_event(inner) && is_table(outer))
    });
    let ordered = || conditions.iter().filter_map(as_ordered);
    of_network.or_else(|| {
        ordered().filter(|(low, value)| is_table(low) && is_event(value)).find_map(|(low, value)| {
            let (_, high) = ordered().find(|(other, high)| *other == value && is_table(high))?;
            Some((value.clone(), [low.clone(), high.clone()]))
        })
    })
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
