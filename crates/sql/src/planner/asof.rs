//! Plans `ASOF JOIN`: each left row meets the latest right row of its key that is not after it.

use epzilla_expr::Expr;

use super::join::bounds_between;
use super::relation::{Input, Relation, reads_only};
use super::timing::Point;
use super::{Computed, Planner};
use crate::diagnostic::Span;
use crate::plan::{AsOf, Logic, Operator, Port};

impl Planner<'_> {
    pub(super) fn as_of(
        &mut self,
        left: Input,
        right: Input,
        keeps_unmatched: bool,
        mut conditions: Vec<Expr>,
        span: Span,
    ) -> Option<Relation> {
        let (Input::Rows(left), Input::Rows(right)) = (left, right) else {
            return self.refuse(
                span,
                "ASOF joins two streams",
                "a plain JOIN already reads a table as it stands when the event arrives",
            );
        };
        let (before, right_timing) =
            (self.timing(&left, span, "ASOF JOIN")?.clone(), self.timing(&right, span, "ASOF JOIN")?.clone());
        let bounds = |condition: &Expr| bounds_between(&before, &right_timing, std::slice::from_ref(condition));
        let found: Vec<_> = conditions.extract_if(.., |condition| !bounds(condition).0.is_empty()).collect();
        let bound = match &found[..] {
            [only] if bounds(only).1.is_empty() => Some(bounds(only).0[0]),
            _ => None,
        };
        let Some(bound) = bound.filter(|bound| before.is_sure(bound.base) && right_timing.is_sure(bound.column)) else {
            let (a, b) = (
                self.time_label(&before).unwrap_or("a.ts".into()),
                self.time_label(&right_timing).unwrap_or("b.ts".into()),
            );
            let help =
                format!("add `{a} >= {b}`; for the next event instead of the latest, use a join with time bounds");
            return self.refuse(span, "ASOF JOIN needs exactly one condition that looks back in time", help);
        };
        // The right row must not be after this time.
        let (mut left_columns, mut right_columns) = (Computed::default(), Computed::default());
        let time = left_columns.column(self, Expr::Column(bound.base).shifted(bound.offset));
        let mut ports = [time, bound.column].map(|order| Port { order: Some(order), key: Vec::new() });
        self.take_keys(&mut conditions, [&left, &right], &mut ports, [&mut left_columns, &mut right_columns]);
        let own =
            conditions.extract_if(.., |condition| reads_only(condition, |id| right.columns.contains(&id))).collect();
        let (left, right) =
            (left_columns.add_to(self, left)?, right_columns.add_to(self, right.filter(Expr::and(own)))?);
        if let Some(mixed) = conditions.iter().find(|condition| !reads_only(condition, |id| left.columns.contains(&id)))
        {
            if mixed.can_fail() {
                let help =
                    "for an equality, compute each side as a column of a view or subquery; test anything else in WHERE";
                return self.refuse(
                    span,
                    "ASOF JOIN cannot match rows by a value that could fail, as arithmetic can",
                    help,
                );
            }
            let help = "test the latest row in WHERE, after the join";
            return self.refuse(
                span,
                "ASOF JOIN keeps only each key's latest row, so it compares the two sides only by equalities",
                help,
            );
        }
        let mut timing = left.timing?;
        let frontier = timing.frontier_of(time).with(&right_timing.frontier_of(bound.column));
        timing.frontier = frontier.later_by(timing.most(Point::Column(time), Point::RowTime));
        // A match has the later of the two times, and the right row's may lie after its time column.
        let after = right_timing.most(Point::RowTime, Point::Column(bound.column));
        let mut latest = timing.clone();
        latest.delay_to(&[(Point::Column(time), after)]);
        let logic = Logic::AsOf(AsOf {
            keeps_unmatched,
            is_strict: bound.is_strict,
            condition: Expr::and(conditions),
            right_width: 0,
        });
        let node = self.stateful(
            vec![left.node, right.node],
            Operator { frontier, ports: ports.into(), logic, ttl: None },
            Vec::new(),
            span,
        )?;
        Some(Relation {
            node,
            columns: left.columns.iter().chain(right.columns.iter()).collect(),
            timing: Some(timing.or_padded(&latest)),
        })
    }
}
