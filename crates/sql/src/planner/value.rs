//! A subquery that is used as a value. It is always a summary of the rows that it finds: by its own aggregates, by the
//! first row of its order, or by the only row.

use epzilla_expr::{Expr, Typed};

use super::Planner;
use super::binder::{Binder, Clause};
use super::calls::{AggregateCall, Order, Summary};
use super::query::Ctes;
use super::relation::Answer;
use super::scope::Scope;
use super::subquery::{Purpose, is_ungrouped};
use crate::diagnostic::Span;
use crate::plan::{self, AggregateFunction};
use crate::syntax::ast::{Branch, Query, Select};

/// What it selects, over its aggregates if it has any.
struct Selection {
    items: Vec<Typed>,
    aggregates: Vec<Summary<AggregateCall>>,
    order: Vec<Order>,
}

impl Planner<'_> {
    pub(super) fn value_of(&mut self, query: &Query, outer: &Scope, ctes: &Ctes, span: Span) -> Option<Typed> {
        let (question, Selection { items, mut aggregates, order }) = match &query.branches[..] {
            [Branch::Select(select)] if is_ungrouped(select) => self.within(query, ctes, |planner, ctes| {
                planner.correlated(select, outer, ctes, span, |binder| binder.selection(select, query))
            })?,
            _ if query.takes_first => {
                return self.refuse(
                    span,
                    "LIMIT 1 goes with a plain SELECT",
                    "group or unite in a subquery that this one reads",
                );
            }
            _ => {
                let (question, items) = self.subquery(query, outer, ctes, span)?;
                (question, Selection { items, aggregates: Vec::new(), order: Vec::new() })
            }
        };
        let Ok([Typed { mut expr, ty }]) = <[_; 1]>::try_from(items) else {
            return self.refuse(
                span,
                "a subquery that is used as a value must select one column",
                "write one for each",
            );
        };
        if aggregates.is_empty() {
            let is_distinct =
                matches!(&query.branches[..], [Branch::Select(select)] if select.distinct) && !query.takes_first;
            let function = if query.takes_first {
                AggregateFunction::First { ignore_nulls: false }
            } else {
                AggregateFunction::Only
            };
            let order = if query.takes_first { order } else { Vec::new() };
            let id = self.new_column();
            let call = AggregateCall { order, distinct: is_distinct, ..AggregateCall::of(function, vec![expr]) };
            (aggregates, expr) = (vec![Summary { call, id, span }], Expr::Column(id));
        }
        let mut inputs = Vec::new();
        let (aggregates, columns) = aggregates.into_iter().map(|it| (it.call.over_inputs(&mut inputs), it.id)).unzip();
        let answer = Answer { columns, summary: Some(plan::Summary { inputs, aggregates }) };
        Some(Typed::column(self.add_mark(question, Purpose::Value(answer, expr)), ty))
    }
}

impl Binder<'_, '_> {
    fn selection(&mut self, select: &Select, query: &Query) -> Option<Selection> {
        let items = self.select_list(&select.items, Clause::Having)?;
        let order = self.order_keys(&query.order_by, &items)?;
        let aggregates = std::mem::take(&mut self.summaries.aggregates);
        Some(Selection { items: items.into_iter().map(|item| item.value).collect(), aggregates, order })
    }
}
