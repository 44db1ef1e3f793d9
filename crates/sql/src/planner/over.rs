//! Plans the window functions of a `SELECT`: one operator for each distinct partition and order.

use super::calls::{Summary, WindowCall};
use super::frame::Window;
use super::relation::Relation;
use super::timing::Point;
use super::{Computed, Planner};
use crate::plan::{Frame, Logic, Operator, Port, Sliding, SortKey, WindowFunction};

impl Planner<'_> {
    pub(super) fn over(
        &mut self,
        mut relation: Relation,
        mut calls: Vec<Summary<(Window, WindowCall)>>,
    ) -> Option<Relation> {
        while let Some(first) = calls.first() {
            let (window, span) = (first.call.0.clone(), first.span);
            // state_ttl must not cut short a frame that time bounds, so those get an operator of their own.
            let (has_ttl, is_first_timed) = (self.state_ttl.is_some(), is_timed(&first.call.1));
            let belongs = |(other, call): &(Window, WindowCall)| {
                *other == window && (!has_ttl || is_timed(call) == is_first_timed)
            };
            let mut computed = Computed::default();
            let key = window.partition.iter().map(|key| computed.column(self, key.clone())).collect();
            let sort_key = |(key, descending, nulls_first)| SortKey {
                column: computed.column(self, key),
                descending,
                nulls_first,
            };
            let ties = window.ties.iter().cloned().map(sort_key).collect();
            let function = |summary: Summary<(Window, WindowCall)>| {
                (self.window_function(summary.call.1, &mut computed), summary.id)
            };
            let (functions, results): (_, Vec<_>) =
                calls.extract_if(.., |summary| belongs(&summary.call)).map(function).unzip();
            relation = computed.add_to(self, relation)?;

            let mut timing = self.timing(&relation, span, "a window function")?.clone();
            let time =
                self.time_column(&timing, &window.time, window.time_span, "the first key of a window's ORDER BY")?;
            let frontier = timing.frontier_of(time);
            // A row leaves once the watermark has passed its order column, however long before that its own time is.
            timing.frontier = frontier.later_by(timing.most(Point::Column(time), Point::RowTime));
            let logic = Logic::Sliding(Sliding { ties, functions });
            let operator = Operator { frontier, ports: vec![Port { order: Some(time), key }], logic, ttl: None };
            relation.columns.extend(results.iter().copied());
            relation = Relation {
                node: self.stateful(vec![relation.node], operator, results, span)?,
                columns: relation.columns,
                timing: Some(timing),
            };
        }
        Some(relation)
    }

    fn window_function(&mut self, call: WindowCall, computed: &mut Computed) -> WindowFunction {
        match call {
            WindowCall::Aggregate(aggregate, frame) => {
                WindowFunction::Aggregate(aggregate.over_columns(None, computed, self), frame)
            }
            WindowCall::Lag { value, offset, default, ignore_nulls } => {
                let (column, default) =
                    (computed.column(self, value), default.map(|default| computed.column(self, default)));
                WindowFunction::Lag { column, offset, default, ignore_nulls }
            }
        }
    }
}

fn is_timed(call: &WindowCall) -> bool {
    matches!(call, WindowCall::Aggregate(_, Frame::Range { start: Some(_), .. }))
}
