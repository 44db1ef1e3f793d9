//! Finds the conditions of a lookup that ask whether a table's row holds a value between its two ends.

use epzilla_expr::{Expr, Typed, build};
use epzilla_model::Type;

use super::bounds::as_ordered;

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
