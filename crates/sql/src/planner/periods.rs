//! Lets the hour or day of a time do what a time column does.
//!
//! `date_trunc('hour', ts)` and `ts::date` name periods. Where a query has no time column to close a group, order a
//! window or bound a join, the period's end is computed and serves as one. Elsewhere they are ordinary values.

use epzilla_expr::{Comparison, Expr};
use epzilla_model::{Interval, Micros};

use super::relation::{Relation, reads_only};
use super::timing::{self, Point, Timing};
use super::{ColumnId, Computed, Planner, bounds};
use crate::diagnostic::Span;
use crate::plan::Frontier;

impl Timing {
    /// Whether it is a time column or a period, or would be one once it is computed.
    pub fn orders(&self, expr: &Expr) -> bool {
        self.is_time(expr) || self.names_period(expr) || expr.as_period().is_some_and(|it| self.is_time(it.time))
    }

    /// Whether it is a time column that is never NULL, perhaps plus a constant.
    fn is_time(&self, expr: &Expr) -> bool {
        bounds::shifted_column(expr).is_some_and(|(id, _)| self.is_sure(id))
    }

    /// Whether a frame with these ends holds the same rows by the column that `order_column` gives as by `expr` itself.
    pub fn measures(&self, expr: &Expr, ends: [Option<Interval>; 2]) -> bool {
        let step = match expr {
            _ if self.is_time(expr) => return true,
            Expr::Column(id) => self.period(*id).and_then(|period| period.end.as_window_step()),
            _ => expr.as_period().and_then(|period| period.end.as_window_step()),
        };
        ends.into_iter().flatten().all(|end| match step {
            Some(Interval { months: 0, .. }) => end.months == 0,
            Some(_) => end.micros == 0,
            None => end.nominal() == 0,
        })
    }

    /// How far apart in `time` two rows with equal `keys` can be, if that is bounded.
    pub fn spread(&self, time: ColumnId, keys: &[ColumnId]) -> Option<Micros> {
        let point = |&id: &ColumnId| {
            if self.is_sure(id) { Some(Point::Column(id)) } else { self.period(id).map(|_| Point::EndOf(id)) }
        };
        let spread = |key| timing::sum(self.most(Point::Column(time), key), self.most(key, Point::Column(time)));
        keys.iter().filter_map(point).map(spread).min().filter(|spread| *spread < Frontier::UNBOUNDED)
    }

    fn names_period(&self, expr: &Expr) -> bool {
        matches!(expr, Expr::Column(id) if self.period(*id).is_some())
    }
}

impl Planner<'_> {
    /// The column names a period.
    fn end_of_period(&mut self, relation: Relation, column: ColumnId) -> Option<(Relation, ColumnId)> {
        let formula = relation.timing.as_ref()?.period(column)?.end.substitute(&|_| Expr::Column(column));
        let end = self.new_column();
        let mut relation = relation.extend(vec![(end, formula)]);
        relation.timing.as_mut()?.end_period(column, end);
        Some((relation, end))
    }

    /// The time column that puts rows in the order of `expr`.
    pub(super) fn order_column(&mut self, relation: Relation, expr: &Expr, span: Span) -> Option<(Relation, ColumnId)> {
        let timing = relation.timing.as_ref()?;
        if timing.is_time(expr) || !timing.orders(expr) {
            let time = self.time_column(timing, expr, span, "the first key of a window's ORDER BY")?;
            return Some((relation, time));
        }
        let mut computed = Computed::default();
        let column = computed.column(self, expr.clone());
        let relation = computed.add_to(self, relation)?;
        self.end_of_period(relation, column)
    }

    /// The time column by which rows with equal `keys` are complete first. One of the keys `orders` them.
    pub(super) fn closing_column(
        &mut self,
        relation: Relation,
        keys: &[ColumnId],
        span: Span,
    ) -> Option<(Relation, ColumnId)> {
        let timing = relation.timing.as_ref()?;
        let fixed =
            self.windows.iter().filter(|window| window.is_fixed_by(keys, &relation)).map(|window| window.edges[1]);
        let times = keys.iter().copied().chain(fixed).filter(|&id| timing.is_sure(id));
        if let Some(time) = times.min_by_key(|&id| timing.most(Point::RowTime, Point::Column(id))) {
            return Some((relation, time));
        }
        let periods = keys.iter().copied().filter(|&id| timing.period(id).is_some());
        match periods.min_by_key(|&id| timing.most(Point::EndOf(id), Point::RowTime)) {
            Some(shortest) => self.end_of_period(relation, shortest),
            None => self.refuse(span, "no key here is a time column", super::LOST_TIMES),
        }
    }

    /// Adds a time bound for an equality between periods of one kind, if there is one.
    pub(super) fn bound_by_periods(
        &mut self,
        sides: [Relation; 2],
        conditions: &mut Vec<Expr>,
    ) -> Option<[Relation; 2]> {
        let end_of = |side: &Relation, expr: &Expr| {
            let timing = side
                .timing
                .as_ref()
                .filter(|it| it.orders(expr) && reads_only(expr, |id| side.columns.contains(&id)))?;
            if let Expr::Column(id) = expr {
                Some(timing.period(*id)?.end.clone())
            } else {
                Some(expr.as_period()?.end)
            }
        };
        let equated = conditions.iter().find_map(|condition| {
            let Expr::Compare(Comparison::Equal, pair) = condition else { return None };
            let are_alike =
                |[a, b]: &[&Expr; 2]| end_of(&sides[0], a).is_some_and(|end| Some(end) == end_of(&sides[1], b));
            [[&pair[0], &pair[1]], [&pair[1], &pair[0]]].into_iter().find(are_alike).map(|pair| pair.map(Expr::clone))
        });
        let Some([a, b]) = equated else { return Some(sides) };
        let mut ended = |side, name| {
            let mut computed = Computed::default();
            let column = computed.column(self, name);
            let side = computed.add_to(self, side)?;
            self.end_of_period(side, column)
        };
        let [left, right] = sides;
        let ((left, left_end), (right, right_end)) = (ended(left, a)?, ended(right, b)?);
        conditions.push(Expr::Compare(Comparison::Equal, Box::new([left_end, right_end].map(Expr::Column))));
        Some([left, right])
    }
}
