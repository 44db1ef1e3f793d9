//! Plans `GROUP BY`. A group must end, so one of its keys is a time column or the groups are sessions.

use epzilla_expr::Expr;
use epzilla_model::Value;

use super::calls::{AggregateCall, Summary, guarded};
use super::columns::Columns;
use super::relation::{Relation, reads_only};
use super::timing::{Point, Timing};
use super::windowed::Session;
use super::{ColumnId, Computed, Planner, bounds};
use crate::diagnostic::Span;
use crate::plan::{Aggregate, AggregateFunction, Closing, Grouping, Logic, Operator, Port};

pub struct GroupBy {
    pub keys: Vec<Expr>,
    pub aggregates: Vec<Summary<AggregateCall>>,
    pub span: Span,
}

/// What expressions after `GROUP BY` can read of the rows before it.
pub struct Grouped {
    keys: Vec<(Expr, ColumnId)>,
    /// The columns that grouping has taken away.
    gone: Columns,
    /// What `FILL` needs to know: the port's key, the other keys, and the aggregates with their columns.
    pub key: Vec<ColumnId>,
    pub groups: Vec<ColumnId>,
    /// Whether a part of the port's key is computed from a time.
    pub is_key_timed: bool,
    pub results: Vec<(ColumnId, AggregateFunction)>,
}

impl Grouped {
    /// Makes the expression read the group's keys.
    pub(super) fn rewrite(&self, expr: &mut Expr, span: Span, planner: &mut Planner) -> Option<()> {
        if let Some((_, id)) = self.keys.iter().find(|(key, _)| key == expr) {
            *expr = Expr::Column(*id);
        } else if let Expr::Column(id) = *expr
            && self.gone.contains(&id)
        {
            let name = planner.labels[id].as_ref().map_or("this column".into(), |(_, name)| format!("`{name}`"));
            return planner.refuse(
                span,
                format!("{name} has many values in a group"),
                "add it to GROUP BY, or put it in an aggregate such as max()",
            );
        }
        expr.children_mut().iter_mut().try_for_each(|child| self.rewrite(child, span, planner))
    }
}

/// A `GROUP BY` whose aggregates read columns.
struct Prepared {
    keys: Vec<(Expr, ColumnId)>,
    aggregates: Vec<Aggregate>,
    results: Vec<ColumnId>,
    span: Span,
}

impl Planner<'_> {
    /// Computes the keys and the aggregates' arguments. Where `guard` does not hold, only those of `partition` can
    /// fail.
    fn prepare(
        &mut self,
        relation: Relation,
        by: GroupBy,
        guard: Option<&Expr>,
        partition: &[Expr],
    ) -> Option<(Relation, Prepared)> {
        let mut computed = Computed::default();
        let mut column =
            |key: &Expr| computed.column(self, guarded(key.clone(), guard.filter(|_| !partition.contains(key))));
        let keys = by.keys.iter().map(|key| (key.clone(), column(key))).collect();
        let over_columns =
            |summary: Summary<AggregateCall>| (summary.call.over_columns(guard, &mut computed, self), summary.id);
        let (aggregates, results) = by.aggregates.into_iter().map(over_columns).unzip();
        Some((computed.add_to(self, relation)?, Prepared { keys, aggregates, results, span: by.span }))
    }

    pub(super) fn group(&mut self, relation: Relation, mut by: GroupBy) -> Option<(Relation, Grouped)> {
        let named = Vec::from_iter(
            by.keys.iter().filter_map(|key| bounds::shifted_column(key).filter(|it| it.1 == 0)).map(|it| it.0),
        );
        for window in self.windows.iter().filter(|window| window.is_fixed_by(&named, &relation)) {
            by.keys.extend(window.edges.map(Expr::Column));
        }
        if let Some(timing) = &relation.timing {
            by.aggregates.iter_mut().for_each(|summary| summary.call.assume_order(timing, Point::RowTime));
        }
        let (mut relation, mut prepared) = self.prepare(relation, by, None, &[])?;
        let timing = self.timing(&relation, prepared.span, "GROUP BY")?;
        let keys = Vec::from_iter(prepared.keys.iter().map(|(_, id)| *id));
        if !keys.iter().any(|&id| timing.is_sure(id)) && keys.iter().any(|&id| timing.period(id).is_some()) {
            let end;
            (relation, end) = self.closing_column(relation, &keys, prepared.span)?;
            prepared.keys.push((Expr::Column(end), end));
        }
        let timing = relation.timing.as_ref()?;
        let ids: Columns = prepared.keys.iter().map(|(_, id)| *id).collect();
        let (mut groups, key): (Vec<_>, Vec<_>) = ids.iter().partition(|&id| timing.is_sure(id));
        groups.sort_by_key(|&id| timing.most(Point::RowTime, Point::Column(id)));
        let Some(&first) = groups.first() else {
            let help = match timing.frontier.is_unbounded() {
                true => super::PATTERN_TIMES,
                false if prepared.keys.iter().any(|(key, _)| key.as_period().is_some()) => {
                    "that period is not of a time column. Use the stream's own time, and `date_trunc('day', ts)` rather \
                    than a DATE to group twice. After a deadline from a column, add a constant bound beside it. For a \
                    FULL JOIN, write UNION ALL of a LEFT JOIN and a NOT EXISTS, each with its own time"
                }
                false => {
                    "for a result each hour, add `date_trunc('hour', ts)` to GROUP BY, or read `FROM TUMBLE(...)`; \
                    for the result so far at each event, write `sum(x) OVER (PARTITION BY k ORDER BY ts)`"
                }
            };
            return self.refuse(
                prepared.span,
                "no key of GROUP BY is a time column, so nothing says when a group is complete",
                help,
            );
        };
        let mut wait = timing.most(Point::RowTime, Point::Column(first));
        // Where a key fixes the rows' own time, as window_start does for a window's results, the group keeps that time.
        if wait > 0 && wait == -timing.most(Point::Column(first), Point::RowTime) {
            groups.insert(0, self.new_column());
            relation = relation.extend(vec![(groups[0], Expr::Column(first).shifted(wait))]);
            wait = 0;
        }
        let kept = groups.iter().chain(&key).map(|&id| (id, id));
        let mut timing = relation.timing.as_ref()?.project(Point::Column(groups[0]), kept);
        timing.is_untimed_match = false;
        self.grouping(relation, prepared, Port { order: None, key }, groups, Closing::At { wait }, timing)
    }

    /// `conditions` are those of `WHERE`. They choose the rows that count, and do not shorten a session.
    pub(super) fn group_sessions(
        &mut self,
        relation: Relation,
        session: Session,
        mut conditions: Vec<Expr>,
        mut by: GroupBy,
    ) -> Option<(Relation, Grouped)> {
        let Session { partition, time, gap, edges, span } = session;
        let is_edge = |key: &Expr| matches!(key, Expr::Column(id) if edges.contains(id));
        if by.keys.extract_if(.., |key| is_edge(key)).count() == 0 || !partition.iter().all(|key| by.keys.contains(key))
        {
            let help = "write `GROUP BY window_start, window_end`, followed by every key of PARTITION BY";
            return self.refuse(by.span, "GROUP BY must keep sessions apart", help);
        }
        let avoids_edges = |expr: &Expr| reads_only(expr, |id| !edges.contains(&id));
        let on_edges = conditions.extract_if(.., |condition| reads_only(condition, |id| edges.contains(&id))).collect();
        let timing = relation.timing.as_ref()?;
        by.aggregates.iter_mut().for_each(|summary| summary.call.assume_order(timing, Point::Column(time)));
        let arguments = by.aggregates.iter_mut().flat_map(|summary| summary.call.exprs_mut().map(|expr| &*expr));
        if !conditions.iter().chain(&by.keys).chain(arguments).all(avoids_edges) {
            let help = "use them outside the aggregates, in the select list or HAVING";
            return self.refuse(
                span,
                "a session's window_start and window_end are not known while its rows are aggregated",
                help,
            );
        }
        let mut computed = Computed::default();
        let counts = Expr::Case(vec![Expr::and(conditions.clone()), Expr::TRUE, Expr::literal(Value::Boolean(false))]);
        let filter = (!conditions.is_empty()).then(|| computed.column(self, counts));
        let relation = computed.add_to(self, relation)?;
        let (relation, mut prepared) = self.prepare(relation, by, filter.map(Expr::Column).as_ref(), &partition)?;
        prepared.results.splice(0..0, edges);
        let ids = |in_partition| -> Columns {
            prepared.keys.iter().filter(|(key, _)| partition.contains(key) == in_partition).map(|(_, id)| *id).collect()
        };
        let (port, groups) = (Port { order: Some(time), key: ids(true).iter().collect() }, ids(false).iter().collect());
        let timing = Timing::new(relation.timing.as_ref()?.frontier_of(time), edges[1]);
        let (relation, grouped) =
            self.grouping(relation, prepared, port, groups, Closing::Session { gap, filter }, timing)?;
        Some((relation.filter(Expr::and(on_edges)), grouped))
    }

    pub(super) fn refuse_ungrouped<T>(&mut self, session: &Session) -> Option<T> {
        self.refuse(
            session.span,
            "SESSION needs GROUP BY",
            "add `GROUP BY window_start, window_end`, followed by the keys of PARTITION BY",
        )
    }

    /// `timing` is that of the results.
    fn grouping(
        &mut self,
        relation: Relation,
        prepared: Prepared,
        port: Port,
        groups: Vec<ColumnId>,
        closing: Closing,
        timing: Timing,
    ) -> Option<(Relation, Grouped)> {
        let Prepared { keys, aggregates, results, span } = prepared;
        let before = relation.timing?;
        let frontier = port.order.map_or_else(|| before.frontier.clone(), |time| before.frontier_of(time));
        let columns: Columns = port.key.iter().chain(&groups).chain(&results).copied().collect();
        let is_timed = |expr| !reads_only(expr, |id| before.known().all(|time| time != id));
        let grouped = Grouped {
            is_key_timed: keys.iter().any(|(expr, id)| port.key.contains(id) && is_timed(expr)),
            keys,
            gone: relation.columns.iter().filter(|id| !columns.contains(id)).collect(),
            key: port.key.clone(),
            groups: groups.clone(),
            results: results.iter().rev().zip(aggregates.iter().rev()).map(|(id, it)| (*id, it.function)).collect(),
        };
        let operator = Operator {
            frontier,
            ports: vec![port],
            logic: Logic::Grouping(Grouping { closing, groups, aggregates }),
            ttl: None,
        };
        let node = self.stateful(vec![relation.node], operator, results, span)?;
        Some((Relation { node, columns, timing: Some(timing) }, grouped))
    }
}
