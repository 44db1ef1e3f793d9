//! Plans the window functions of a `SELECT`: one operator for each distinct partition and order.
//!
//! A row's results can be final in three ways. If the window is ordered by time and the function only looks back, they
//! are known when the row's turn comes. If the partition has a time column, such as `window_end`, it is complete when the
//! watermark passes that, and any order and function will do. Otherwise a function that looks ahead in time makes the
//! row wait for the rows that it needs.

use epzilla_model::Micros;

use super::calls::{Order, Summary, WindowCall};
use super::frame::{Framing, Window};
use super::relation::Relation;
use super::timing::{Point, Timing};
use super::{ColumnId, Computed, Planner, all};
use crate::diagnostic::Span;
use crate::plan::{
    Extent, Frame, Framed, FramedFunction, Frontier, Logic, Operator, Partitions, Port, Sliding, WindowFunction,
};
use crate::syntax::TOP_N;

type Calls = Vec<Summary<(Window, WindowCall)>>;

/// In the order in which they are planned, since rows that have waited may have no time column left.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Way {
    Sliding,
    Closed,
    Endless,
    Waiting,
}

impl Planner<'_> {
    pub(super) fn over(&mut self, mut relation: Relation, calls: Calls) -> Option<Relation> {
        let Some(first) = calls.first() else { return Some(relation) };
        let timing = self.timing(&relation, first.span, "a window function")?;
        let mut calls = all(calls.into_iter().map(|call| Some((self.way(timing, &call.call)?, call))))?;
        calls.sort_by_key(|(way, _)| *way);
        while let Some((way, first)) = calls.first() {
            let (way, window, span) = (*way, first.call.0.clone(), first.span);
            // state_ttl must not cut short a frame that time bounds, so those get an operator of their own.
            let (is_parted, is_first_timed) = (self.state_ttl.is_some() && way != Way::Closed, is_timed(&first.call.1));
            let belongs = |(other, summary): &mut (Way, Summary<(Window, WindowCall)>)| {
                *other == way && summary.call.0 == window && (!is_parted || is_timed(&summary.call.1) == is_first_timed)
            };
            let own = calls.extract_if(.., belongs).map(|(_, summary)| summary).collect();
            relation = match way {
                Way::Sliding => self.sliding(relation, &window, own, span)?,
                _ => self.framed(relation, &window, own, way == Way::Closed, span)?,
            };
        }
        Some(relation)
    }

    fn way(&mut self, timing: &Timing, (window, call): &(Window, WindowCall)) -> Option<Way> {
        let follows_time = window.order.first().is_some_and(|key| !key.descending && timing.orders(&key.expr));
        let is_closed = window.partition.iter().any(|key| timing.orders(key));
        let (is_plain, extent) = match call {
            WindowCall::Aggregate(_, framing) => (matches!(framing, Framing::Behind(_)), framing.extent()),
            WindowCall::Neighbour { offset, .. } => (*offset < 0, Some(Extent::Rows([Some(*offset); 2]))),
            WindowCall::DenseRank => (false, Some(Extent::Groups([None, Some(0)]))),
        };
        let (message, help) = match extent {
            Some(Extent::Time(ends)) if follows_time && !timing.measures(&window.order[0].expr, ends) => {
                match is_closed {
                    true => return Some(Way::Closed),
                    false => (
                        "this frame's length is no fixed number of the periods that order it",
                        "count periods with `GROUPS 6 PRECEDING`, after `GROUP BY ... FILL FOR` if some can be empty; \
                     or order by the time itself"
                            .into(),
                    ),
                }
            }
            _ if follows_time && is_plain => return Some(Way::Sliding),
            Some(Extent::Time(_)) | None if is_closed && !follows_time => {
                ("this frame needs ORDER BY to start with a time column", "order by time, or count in ROWS".into())
            }
            _ if is_closed => return Some(Way::Closed),
            Some(Extent::Rows([_, Some(end)]) | Extent::Groups([_, Some(end)])) if follows_time => {
                return Some(if end > 0 { Way::Waiting } else { Way::Endless });
            }
            Some(Extent::Time([_, Some(end)])) if follows_time => {
                return Some(if end.nominal() > 0 { Way::Waiting } else { Way::Endless });
            }
            _ if timing.frontier.is_unbounded() => {
                ("the first key of a window's ORDER BY must be a time column", super::PATTERN_TIMES.into())
            }
            _ if follows_time || window.order.is_empty() => (
                "this window holds rows that have not come yet, and it has no end",
                "add `window_end` or `date_trunc('hour', ts)` to PARTITION BY; \
                 for the rows so far, write `ORDER BY ts` with a frame that ends"
                    .into(),
            ),
            _ if window.order[0].descending && timing.orders(&window.order[0].expr) => (
                "a window in descending order starts at rows that have not come yet",
                "for a key's latest row in each window, add `window_end` to PARTITION BY; \
                 for its latest value so far, write `last_value(x) OVER (PARTITION BY k ORDER BY ts)`"
                    .into(),
            ),
            _ => (
                "the first key of a window's ORDER BY must be a time column, unless PARTITION BY has one",
                match self.time_label(timing) {
                    Some(label) => format!(
                        "order by `{label}` for the rows so far, or add it to PARTITION BY to rank the rows of one time; {TOP_N}"
                    ),
                    None => super::LOST_TIMES.into(),
                },
            ),
        };
        self.refuse(window.span, message, help)
    }

    fn sliding(&mut self, relation: Relation, window: &Window, calls: Calls, span: Span) -> Option<Relation> {
        let (mut relation, time) = self.order_column(relation, &window.order[0].expr, window.span)?;
        let (mut timing, mut computed) = (relation.timing.clone()?, Computed::default());
        let key = Vec::from_iter(window.partition.iter().map(|key| computed.column(self, key.clone())));
        let ties = window.order[1..].iter().map(|key| key.clone().over(|expr| computed.column(self, expr))).collect();
        let mut function = |call| match call {
            WindowCall::Aggregate(mut aggregate, Framing::Behind(frame)) => {
                aggregate.assume_order(&timing, Point::Column(time));
                WindowFunction::Aggregate(aggregate.over_columns(None, &mut computed, self), frame)
            }
            WindowCall::Neighbour { value, offset, default, ignore_nulls } => {
                let (column, default) = (computed.column(self, value), default.map(|it| computed.column(self, it)));
                WindowFunction::Lag { column, offset: offset.unsigned_abs(), default, ignore_nulls }
            }
            _ => unreachable!("`way` has sent the others elsewhere"),
        };
        let (functions, results): (_, Vec<_>) = calls.into_iter().map(|it| (function(it.call.1), it.id)).unzip();
        relation = computed.add_to(self, relation)?;
        timing = relation.timing.take()?;
        let frontier = timing.frontier_of(time);
        // A row leaves once the watermark has passed its order column, however long before that its own time is.
        timing.frontier = frontier.later_by(timing.most(Point::Column(time), Point::RowTime));
        let mut sliding = Sliding { ties, functions, is_shared: false };
        sliding.is_shared = !self.is_v1 && sliding.falls_short_of_its_class();
        // No row can follow in a partition that has been quiet for as long as its window lasts.
        let ttl = timing.spread(time, &key).filter(|_| sliding.reach().is_none() && !self.is_v1).map(|it| it + 1);
        let operator =
            Operator { frontier, ports: vec![Port { order: Some(time), key }], logic: Logic::Sliding(sliding), ttl };
        self.appending(relation, operator, results, timing, span)
    }

    fn framed(
        &mut self,
        relation: Relation,
        window: &Window,
        calls: Calls,
        is_closed: bool,
        span: Span,
    ) -> Option<Relation> {
        let mut computed = Computed::default();
        let mut key: Vec<_> = window.partition.iter().map(|key| computed.column(self, key.clone())).collect();
        let keys = window.order[usize::from(!is_closed)..].iter();
        let order = keys.map(|key: &Order| key.clone().over(|expr| computed.column(self, expr))).collect();
        let mut function = |call| {
            Some(match call {
                WindowCall::Aggregate(aggregate, framing) => {
                    FramedFunction::Aggregate(aggregate.over_columns(None, &mut computed, self), framing.extent()?)
                }
                WindowCall::Neighbour { value, offset, default, ignore_nulls } => {
                    let (column, default) = (computed.column(self, value), default.map(|it| computed.column(self, it)));
                    FramedFunction::Neighbour { column, offset, default, ignore_nulls }
                }
                WindowCall::DenseRank => FramedFunction::DenseRank,
            })
        };
        let results = calls.iter().map(|summary| summary.id).collect();
        let functions = all(calls.into_iter().map(|summary| function(summary.call.1)))?;
        let relation = computed.add_to(self, relation)?;
        let (relation, time) = match is_closed {
            true => self.closing_column(relation, &key, window.span)?,
            false => self.order_column(relation, &window.order[0].expr, window.span)?,
        };
        key.retain(|id| !is_closed || *id != time);
        let partitions = if is_closed { Partitions::Closed } else { Partitions::Endless };
        self.frame_rows(
            relation,
            Framed { order, functions, partitions },
            Port { order: Some(time), key },
            results,
            span,
        )
    }

    pub(super) fn frame_rows(
        &mut self,
        relation: Relation,
        framed: Framed,
        port: Port,
        results: Vec<ColumnId>,
        span: Span,
    ) -> Option<Relation> {
        let (before, time) = (relation.timing.as_ref()?, port.order?);
        let [_, wait] = framed.reach(self.state_ttl);
        let timing = after_waiting(before, time, wait, framed.partitions != Partitions::Endless || wait != Some(0));
        let operator =
            Operator { frontier: before.frontier_of(time), ports: vec![port], logic: Logic::Framed(framed), ttl: None };
        self.appending(relation, operator, results, timing, span)
    }

    /// An operator that gives its rows these further columns.
    pub(super) fn appending(
        &mut self,
        Relation { node, mut columns, .. }: Relation,
        operator: Operator,
        results: Vec<ColumnId>,
        timing: Timing,
        span: Span,
    ) -> Option<Relation> {
        columns.extend(results.iter().copied());
        Some(Relation { node: self.stateful(vec![node], operator, results, span)?, columns, timing: Some(timing) })
    }
}

/// Rows leave up to `wait` after their `time`. One that `is_delayed` has the time at which it leaves, if that is later.
fn after_waiting(before: &Timing, time: ColumnId, wait: Option<Micros>, is_delayed: bool) -> Timing {
    let Some(wait) = wait else {
        let mut timing = before.keep([]);
        timing.frontier.lag = Frontier::UNBOUNDED;
        return timing;
    };
    let delayed = |by| {
        let mut timing = before.clone();
        timing.delay_to(&[(Point::Column(time), super::timing::clamp(by))]);
        timing
    };
    let mut timing = if is_delayed { delayed(0).or_padded(&delayed(wait)) } else { before.clone() };
    let most = timing.most(Point::Column(time), Point::RowTime);
    timing.frontier = before.frontier_of(time).later_by(if wait > 0 { 0 } else { most });
    timing
}

fn is_timed(call: &WindowCall) -> bool {
    use Framing::{Any, Behind};
    matches!(
        call,
        WindowCall::Aggregate(_, Behind(Frame::Range { start: Some(_), .. }) | Any(Extent::Time([Some(_), Some(_)])))
    )
}
