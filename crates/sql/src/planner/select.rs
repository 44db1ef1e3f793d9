//! One `SELECT`, in SQL's order: `FROM`, `WHERE`, `GROUP BY`, `HAVING`, windows, `QUALIFY`, the select list,
//! `DISTINCT`, `ORDER BY`.

use epzilla_expr::Expr;

use super::binder::{Binder, Clause, Selected};
use super::calls::{Order, Summaries, summarises};
use super::columns::Columns;
use super::from::From;
use super::group::{GroupBy, Grouped};
use super::query::{Bound, Ctes};
use super::relation::{Facts, Input, Relation, is_constant, reads_only};
use super::scope::{Field, Scope};
use super::{Computed, Planner, all};
use crate::diagnostic::Span;
use crate::syntax::ast::{self, ExprKind, OrderKey, Select, SelectItem};

/// What follows `WHERE`, checked.
struct Clauses {
    keys: Vec<Expr>,
    /// Of a window in `GROUP BY`.
    windowed_time: Option<Expr>,
    having: Vec<Expr>,
    qualify: Vec<Expr>,
    items: Vec<Selected>,
    order: Vec<Order>,
    summaries: Summaries,
}

impl Planner<'_> {
    pub(super) fn select(&mut self, select: &Select, order_by: &[OrderKey], ctes: &Ctes) -> Option<Bound> {
        let mut scope = Scope::default();
        let from = self.from(select, ctes, &mut scope);
        let group_window = self.group_window(&select.group_by);
        let mut binder = Binder::new(self, &scope, ctes);
        (binder.windows, binder.aliases, binder.group_window) = (&select.windows, &select.items, group_window.as_ref());
        let conditions = binder.conjuncts(select.filter.as_ref(), Clause::Where);
        let clauses = clauses(binder, select, order_by);
        let (From { items, mut session }, mut conditions) = (from?, conditions?);
        let input =
            self.join_all(items, if session.is_some() { Vec::new() } else { std::mem::take(&mut conditions) })?;
        let mut clauses = clauses?;
        let is_grouped =
            !clauses.keys.is_empty() || select.having.is_some() || !clauses.summaries.aggregates.is_empty();
        let mut relation = match input {
            Input::Rows(relation) => relation,
            Input::Facts(_) if is_grouped || select.distinct || !clauses.summaries.windows.is_empty() => {
                let help = "a table can change at any time: read it in a subquery of a stream, as in `(SELECT max(x) FROM t WHERE ...)`";
                return self.refuse(select.span, "a query on a table alone cannot aggregate", help);
            }
            Input::Facts(facts) => return self.select_facts(facts, clauses),
        };
        if let (Some(window), Some(time)) = (&group_window, &clauses.windowed_time) {
            if let Some(session) = session {
                let help = "group the sessions in a subquery, and cut its window_end into windows";
                return self.refuse(session.span, "SESSION does not go with another window in GROUP BY", help);
            }
            (relation, session) = self.assign(relation, window, time, &clauses.keys)?;
        }
        if is_grouped {
            let aggregates = std::mem::take(&mut clauses.summaries.aggregates);
            let span = select.group_by.iter().map(|key| key.span).reduce(Span::to);
            let span = span.or(aggregates.first().map(|summary| summary.span)).unwrap_or(select.span);
            let by = GroupBy { keys: std::mem::take(&mut clauses.keys), aggregates, span };
            let grouped;
            (relation, grouped) = match session {
                Some(session) => self.group_sessions(relation, session, conditions, by)?,
                None => self.group(relation, by)?,
            };
            self.regroup(&mut clauses, &grouped, select)?;
            if let Some(length) = &select.fill {
                relation = self.fill(relation, &grouped, length)?;
            }
        } else if let Some(session) = session {
            return self.refuse_ungrouped(&session);
        }
        let relation = self.filter_rows(relation, clauses.having)?;
        let relation = self.over(relation, clauses.summaries.windows)?;
        let relation = self.filter_rows(relation, clauses.qualify)?;

        let (mut computed, mut fields) = (Computed::default(), Vec::with_capacity(clauses.items.len()));
        for Selected { name, value, .. } in clauses.items {
            let same = Vec::from_iter(clauses.order.iter_mut().filter(|key| key.expr == value.expr));
            let id = computed.column(self, value.expr);
            same.into_iter().for_each(|key| key.expr = Expr::Column(id));
            fields.push(Field::new(name, id, value.ty));
        }
        let mut relation = computed.add_to(self, relation)?;
        if select.distinct {
            relation = self.distinct(relation, &fields, select.span)?;
        }
        Some(Bound { input: Input::Rows(self.sort(relation, &clauses.order, order_by)?), fields })
    }

    /// Makes everything after `GROUP BY` read the groups.
    fn regroup(&mut self, clauses: &mut Clauses, grouped: &Grouped, select: &Select) -> Option<()> {
        let span_of = |clause: &Option<Box<ast::Expr>>| clause.as_ref().map_or(select.span, |clause| clause.span);
        let mut exprs: Vec<(&mut Expr, Span)> =
            clauses.items.iter_mut().map(|item| (&mut item.value.expr, item.span)).collect();
        exprs.extend(clauses.having.iter_mut().map(|condition| (condition, span_of(&select.having))));
        exprs.extend(clauses.qualify.iter_mut().map(|condition| (condition, span_of(&select.qualify))));
        exprs.extend(clauses.order.iter_mut().map(|key| (&mut key.expr, select.span)));
        for summary in &mut clauses.summaries.windows {
            let (window, call) = &mut summary.call;
            let keys = window.partition.iter_mut().chain(window.order.iter_mut().map(|key| &mut key.expr));
            exprs.extend(call.exprs_mut().into_iter().chain(keys).map(|expr| (expr, summary.span)));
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

fn clauses(mut binder: Binder, select: &Select, order_by: &[OrderKey]) -> Option<Clauses> {
    let items = binder.select_list(&select.items, Clause::Select);
    let mut keys = all(select.group_by.iter().map(|key| match &key.kind {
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
    if let (true, Some(keys), Some(items)) = (select.groups_by_all, &mut keys, &items) {
        let Summaries { aggregates, windows, .. } = &binder.summaries;
        let results: Columns = aggregates.iter().map(|it| it.id).chain(windows.iter().map(|it| it.id)).collect();
        let is_key = |expr: &&Expr| reads_only(expr, |id| !results.contains(&id)) && !is_constant(expr);
        keys.extend(items.iter().map(|item| &item.value.expr).filter(is_key).cloned());
    }
    let windowed_time = binder.group_window.map_or(Some(None), |window| binder.windowed_time(window).map(Some));
    let having = binder.conjuncts(select.having.as_deref(), Clause::Having);
    let qualify = binder.conjuncts(select.qualify.as_deref(), Clause::Qualify);
    let order = binder.order_keys(order_by, items.as_ref()?);
    Some(Clauses {
        keys: keys?,
        windowed_time: windowed_time?,
        having: having?,
        qualify: qualify?,
        items: items?,
        order: order?,
        summaries: binder.summaries,
    })
}
