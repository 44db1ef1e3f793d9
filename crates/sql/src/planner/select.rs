//! One `SELECT`, in SQL's order: `FROM`, `WHERE`, `GROUP BY`, `HAVING`, windows, `QUALIFY`, the select list.

use epzilla_expr::Expr;

use super::binder::{Binder, Clause, Selected};
use super::calls::{Summaries, WindowCall, summarises};
use super::from::From;
use super::group::{GroupBy, Grouped};
use super::query::{Bound, Ctes};
use super::relation::{Facts, Input, Relation};
use super::scope::{Field, Scope};
use super::{Computed, Planner, all};
use crate::diagnostic::Span;
use crate::syntax::ast::{self, ExprKind, Select, SelectItem};

/// What follows `WHERE`, checked.
struct Clauses {
    keys: Vec<Expr>,
    having: Vec<Expr>,
    qualify: Vec<Expr>,
    items: Vec<Selected>,
    summaries: Summaries,
}

impl Planner<'_> {
    pub(super) fn select(&mut self, select: &Select, ctes: &Ctes) -> Option<Bound> {
        let mut scope = Scope::default();
        let from = self.from(select, ctes, &mut scope);
        let mut binder = Binder::new(self, &scope, ctes);
        (binder.windows, binder.aliases) = (&select.windows, &select.items);
        let conditions = binder.conjuncts(select.filter.as_ref(), Clause::Where);
        let clauses = clauses(binder, select);
        let (From { items, session }, mut conditions) = (from?, conditions?);
        let input =
            self.join_all(items, if session.is_some() { Vec::new() } else { std::mem::take(&mut conditions) })?;
        let mut clauses = clauses?;
        let is_grouped =
            !select.group_by.is_empty() || select.having.is_some() || !clauses.summaries.aggregates.is_empty();
        let mut relation = match input {
            Input::Rows(relation) => relation,
            Input::Facts(_) if is_grouped || !clauses.summaries.windows.is_empty() => {
                let help = "a table can change at any time: join it to a stream, and aggregate that in a window";
                return self.refuse(select.span, "a query on a table alone cannot aggregate", help);
            }
            Input::Facts(facts) => return self.select_facts(facts, clauses),
        };
        if let Some(timing) = &relation.timing {
            all(clauses
                .summaries
                .orders
                .iter()
                .map(|(order, span)| self.time_column(timing, order, *span, "ORDER BY in an aggregate")))?;
        }
        if is_grouped {
            let aggregates = std::mem::take(&mut clauses.summaries.aggregates);
            let span = select
                .group_by
                .iter()
                .map(|key| key.span)
                .reduce(Span::to)
                .or(aggregates.first().map(|summary| summary.span));
            let by = GroupBy { keys: std::mem::take(&mut clauses.keys), aggregates, span: span.unwrap_or(select.span) };
            let grouped;
            (relation, grouped) = match session {
                Some(session) => self.group_sessions(relation, session, conditions, by)?,
                None => self.group(relation, by)?,
            };
            self.regroup(&mut clauses, &grouped, select)?;
        } else if let Some(session) = session {
            return self.refuse_ungrouped(&session);
        }
        let relation = self.filter_rows(relation, clauses.having)?;
        let relation = self.over(relation, clauses.summaries.windows)?;
        let relation = self.filter_rows(relation, clauses.qualify)?;
        let mut computed = Computed::default();
        let fields = clauses
            .items
            .into_iter()
            .map(|item| Field::new(item.name, computed.column(self, item.value.expr), item.value.ty))
            .collect();
        Some(Bound { input: Input::Rows(computed.add_to(self, relation)?), fields })
    }

    /// Makes everything after `GROUP BY` read the groups.
    fn regroup(&mut self, clauses: &mut Clauses, grouped: &Grouped, select: &Select) -> Option<()> {
        let span_of = |clause: &Option<Box<ast::Expr>>| clause.as_ref().map_or(select.span, |clause| clause.span);
        let mut exprs: Vec<(&mut Expr, Span)> =
            clauses.items.iter_mut().map(|item| (&mut item.value.expr, item.span)).collect();
        exprs.extend(clauses.having.iter_mut().map(|condition| (condition, span_of(&select.having))));
        exprs.extend(clauses.qualify.iter_mut().map(|condition| (condition, span_of(&select.qualify))));
        for summary in &mut clauses.summaries.windows {
            let (window, call) = &mut summary.call;
            let mut own: Vec<_> = match call {
                WindowCall::Aggregate(aggregate, _) => {
                    aggregate.arguments.iter_mut().chain(&mut aggregate.filter).collect()
                }
                WindowCall::Lag { value, default, .. } => [value].into_iter().chain(default).collect(),
            };
            own.extend(
                window
                    .partition
                    .iter_mut()
                    .chain([&mut window.time])
                    .chain(window.ties.iter_mut().map(|key| &mut key.0)),
            );
            exprs.extend(own.into_iter().map(|expr| (expr, summary.span)));
        }
        all(exprs.into_iter().map(|(expr, span)| grouped.rewrite(expr, span, self))).map(drop)
    }

    fn filter_rows(&mut self, relation: Relation, conditions: Vec<Expr>) -> Option<Relation> {
        if let Input::Rows(relation) = self.filter(Input::Rows(relation), conditions)? { Some(relation) } else { None }
    }

    /// A table's columns are computed when a lookup meets the row.
    fn select_facts(&mut self, mut facts: Facts, clauses: Clauses) -> Option<Bound> {
        clauses
            .qualify
            .iter()
            .chain(clauses.items.iter().map(|item| &item.value.expr))
            .try_for_each(|expr| self.refuse_marks(expr))?;
        facts.filter.extend(clauses.qualify);
        let mut fields = Vec::new();
        for Selected { name, value, span } in clauses.items {
            let (id, expr) = (self.new_column(), facts.over_table(&value.expr));
            if expr.size() > epzilla_expr::MAX_NODES / 100 {
                return self.refuse(span, "this expression over a table is too large", "compute it after the join");
            }
            facts.columns.push((id, expr));
            fields.push(Field::new(name, id, value.ty));
        }
        Some(Bound { input: Input::Facts(facts), fields })
    }
}

fn clauses(mut binder: Binder, select: &Select) -> Option<Clauses> {
    let items = binder.select_list(&select.items, Clause::Select);
    let keys = all(select.group_by.iter().map(|key| match &key.kind {
        ExprKind::Number(number) => {
            let item = number.parse::<usize>().ok().and_then(|number| select.items.get(number.checked_sub(1)?));
            match item {
                Some(SelectItem::Expr { expr, .. }) if !summarises(expr) => {
                    Some(binder.value(expr, Clause::GroupBy)?.expr)
                }
                _ => binder.planner.refuse(
                    key.span,
                    format!("the select list has no plain column number {number}"),
                    "name the column",
                ),
            }
        }
        _ => Some(binder.value(key, Clause::GroupBy)?.expr),
    }));
    let having = binder.conjuncts(select.having.as_deref(), Clause::Having);
    let qualify = binder.conjuncts(select.qualify.as_deref(), Clause::Qualify);
    Some(Clauses { keys: keys?, having: having?, qualify: qualify?, items: items?, summaries: binder.summaries })
}
