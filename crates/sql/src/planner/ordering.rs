//! `DISTINCT` and `ORDER BY`.

use epzilla_expr::Expr;
use epzilla_model::Value;

use super::binder::{Binder, Clause, Selected};
use super::calls::{AggregateCall, Order};
use super::group::GroupBy;
use super::relation::{Relation, reads_only};
use super::scope::Field;
use super::timing::Point;
use super::{Computed, Planner, all};
use crate::diagnostic::Span;
use crate::plan::{Frame, Framed, Logic, Operator, Partitions, Port, Sliding, WindowFunction};
use crate::syntax::TOP_N;
use crate::syntax::ast::{ExprKind, OrderKey};

impl Planner<'_> {
    /// With a time column among the fields, equal rows are a group that ends. Without, the first of them passes.
    pub(super) fn distinct(&mut self, relation: Relation, fields: &[Field], span: Span) -> Option<Relation> {
        let timing = self.timing(&relation, span, "DISTINCT")?.clone();
        let keys = Vec::from_iter(fields.iter().map(|field| Expr::Column(field.id)));
        if keys.iter().any(|key| timing.orders(key)) {
            return Some(self.group(relation, GroupBy { keys, aggregates: Vec::new(), span })?.0);
        }
        let (count, number) = (AggregateCall::count_all().over_inputs(&mut Vec::new()), self.new_column());
        let functions = vec![WindowFunction::Aggregate(count, Frame::Rows { start: None, end: 0 })];
        let operator = Operator {
            frontier: timing.frontier.clone(),
            ports: vec![Port { order: None, key: fields.iter().map(|field| field.id).collect() }],
            logic: Logic::Sliding(Sliding { ties: Vec::new(), functions, is_shared: false }),
            ttl: None,
        };
        let is_first = Expr::In(Box::new(Expr::Column(number)), [Value::BigInt(1)].into());
        Some(self.appending(relation, operator, vec![number], timing, span)?.filter(is_first))
    }

    /// In a subquery an order has no effect.
    pub(super) fn sort(&mut self, relation: Relation, order: &[Order], written: &[OrderKey]) -> Option<Relation> {
        let ([first, rest @ ..], 1) = (order, self.depth) else { return Some(relation) };
        let span = written[0].expr.span;
        let timing = self.timing(&relation, span, "ORDER BY")?;
        if !order
            .iter()
            .all(|key| reads_only(&key.expr, |id| relation.columns.contains(&id) || self.marks.contains_key(&id)))
        {
            return self.refuse(
                span,
                "after DISTINCT, ORDER BY can read only what is selected",
                "add the column to the select list",
            );
        } else if first.descending || !timing.orders(&first.expr) {
            let help = format!("start it with a time column, ascending: `ORDER BY window_end, x DESC`; {TOP_N}");
            return self.refuse(span, "this ORDER BY would wait for the end of the stream", help);
        }
        let mut computed = Computed::default();
        let order = rest.iter().map(|key| key.clone().over(|expr| computed.column(self, expr))).collect();
        let relation = computed.add_to(self, relation)?;
        let (mut relation, mut time) = self.order_column(relation, &first.expr, span)?;
        // Alerts are given in the order of their own times, so rows that may have waited all wait as long.
        if let wait @ 1.. = relation.timing.as_ref()?.most(Point::RowTime, Point::Column(time)) {
            let later = Expr::Column(time).shifted(wait);
            time = self.new_column();
            relation = relation.extend(vec![(time, later)]);
        }
        let framed = Framed { order, functions: Vec::new(), partitions: Partitions::Sorted };
        self.frame_rows(relation, framed, Port { order: Some(time), key: Vec::new() }, Vec::new(), span)
    }
}

impl Binder<'_, '_> {
    /// A number or a bare name is first looked for among the `items`.
    pub(super) fn order_keys(&mut self, keys: &[OrderKey], items: &[Selected]) -> Option<Vec<Order>> {
        all(keys.iter().map(|key| {
            let item = match &key.expr.kind {
                ExprKind::Column { table: None, name } => items.iter().find(|item| item.name == name.name),
                ExprKind::Number(number) => {
                    match number.parse::<usize>().ok().and_then(|it| items.get(it.checked_sub(1)?)) {
                        None => {
                            return self.planner.refuse(
                                key.expr.span,
                                format!("the select list has no column number {number}"),
                                "name the column",
                            );
                        }
                        item => item,
                    }
                }
                _ => None,
            };
            let value = item.map_or_else(|| self.value(&key.expr, Clause::Qualify), |item| Some(item.value.clone()))?;
            Some(Order::new(value.expr, key))
        }))
    }
}
