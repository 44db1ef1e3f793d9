//! `GROUP BY ... FILL FOR length`: a key that has had rows also gets a result for the empty windows that follow.

use epzilla_expr::Expr;
use epzilla_model::{Micros, Value};

use super::group::Grouped;
use super::relation::Relation;
use super::timing::{Point, Timing};
use super::{ColumnId, Planner};
use crate::declare;
use crate::plan::{AggregateFunction, Fill, Logic, Operator, Port};
use crate::syntax::ast;

/// The most empty windows that may follow one with rows.
const MAX_EMPTY_WINDOWS: Micros = 100_000;

impl Planner<'_> {
    pub(super) fn fill(&mut self, relation: Relation, grouped: &Grouped, written: &ast::Expr) -> Option<Relation> {
        let (length, span) = (self.checked(declare::duration(written))?, written.span);
        let timing = relation.timing.clone()?;
        let Some((edges, next, step)) = self.succession(&timing, &grouped.groups) else {
            let help = "group by the window_start and window_end of a TUMBLE or HOP in this query, or by `date_trunc('hour', ts)`";
            return self.refuse(
                span,
                "FILL needs windows that follow each other, and no other time column among the keys",
                help,
            );
        };
        if grouped.is_key_timed {
            let help = "take it out of GROUP BY, and compute it in the select list from the window's start";
            return self.refuse(span, "FILL cannot carry a key that is computed from the time", help);
        } else if length / step > MAX_EMPTY_WINDOWS {
            let message =
                format!("a key would get {} empty windows, and the limit is {MAX_EMPTY_WINDOWS}", length / step);
            return self.refuse(span, message, "fill for a shorter time, or use longer windows");
        }
        let empty = grouped.results.iter().map(|&(id, function)| {
            let counts = matches!(function, AggregateFunction::Count | AggregateFunction::Estimate);
            (id, Expr::literal(if counts { Value::BigInt(0) } else { Value::Null }))
        });
        let changes = edges.into_iter().zip(next).chain(empty).collect();
        let operator = Operator {
            frontier: timing.frontier.clone(),
            ports: vec![Port { order: None, key: grouped.key.clone() }],
            logic: Logic::Fill(Fill { changes, end: edges[1], length }),
            ttl: None,
        };
        let timing = timing.project(Point::RowTime, edges.map(|edge| (edge, edge)));
        self.appending(relation, operator, Vec::new(), timing, span)
    }

    /// The edges that `groups` are, the next window's edges from those, and about how far that lies ahead.
    fn succession(&self, timing: &Timing, groups: &[ColumnId]) -> Option<([ColumnId; 2], [Expr; 2], Micros)> {
        let &[end, start] = groups else { return None };
        if let Some(window) = self.windows.iter().find(|window| window.edges == [start, end]) {
            return Some(([start, end], window.next.clone()?, window.step));
        }
        let period = timing.period(start)?;
        let [shortest, longest] = period.lengths?;
        let step = if shortest > 1 { shortest } else { longest - epzilla_model::DAY };
        Some(([start, end], [Expr::Column(end), period.end.substitute(&|_| Expr::Column(end))], step.max(1)))
    }
}
