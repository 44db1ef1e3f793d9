//! Finds a `GROUP BY` over a hop that needs each row only once, and not once for each of its windows.
//!
//! The hop then gives only a row's first window, and the [grouping](crate::operator::Windows) works out the others. That is
//! possible if all windows are whole numbers of slides, and nothing but the grouping itself looks at their edges.

use epzilla_expr::Expr;
use epzilla_sql::plan::{Aggregate, Closing, Grouping, Logic, Plan, Step};

use crate::operator::Windows;

/// If the plan is such a grouping.
pub fn of(plan: &Plan) -> Option<Windows> {
    let Step::Stateful(operator) = &plan.step else { return None };
    let Logic::Grouping(Grouping { closing: Closing::At { wait }, groups, aggregates }) = &operator.logic else {
        return None;
    };
    let (windows, [start, end]) = edges(&plan.inputs[0])?;
    let mut others = aggregates.iter().flat_map(Aggregate::columns).chain(operator.ports[0].key.iter().copied());
    let is_plain = operator.ports[0].order.is_none() && !operator.frontier.is_unbounded() && operator.ttl.is_none();
    (is_plain && *groups == [end, start] && others.all(|column| ![start, end].contains(&column)))
        .then_some(Windows { wait: *wait, ..windows })
}

/// The windows, and the columns of their starts and ends, if the plan is a hop with selections that only copy those.
pub fn edges(plan: &Plan) -> Option<(Windows, [usize; 2])> {
    match &plan.step {
        &Step::Hop { slide, size, layout, .. } if size % slide == 0 => {
            let (is_cumulative, width) = (layout.is_some_and(|it| it.is_cumulative), plan.inputs[0].names().len());
            Some((Windows { slide, size, is_cumulative, wait: 0 }, [width, width + 1]))
        }
        Step::Select { filter, columns } => {
            let (windows, below) = edges(&plan.inputs[0])?;
            let [start, end] = below.map(|edge| columns.iter().position(|column| *column == Expr::Column(edge)));
            let others = columns.iter().enumerate().filter(|(at, _)| ![start, end].contains(&Some(*at)));
            let mut reads_an_edge = false;
            for expr in others.map(|(_, column)| column).chain([filter]) {
                expr.visit_columns(&mut |column| reads_an_edge |= below.contains(&column));
            }
            (!reads_an_edge).then_some((windows, [start?, end?]))
        }
        _ => None,
    }
}
