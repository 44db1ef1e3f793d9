//! Checks what follows `OVER`: named windows, the partition, the order and the frame.

use epzilla_expr::Expr;
use epzilla_model::{Interval, Micros, Value};
use serde::Serialize;

use super::all;
use super::binder::{Binder, Clause};
use super::calls::Order;
use super::scope::choices;
use crate::diagnostic::Span;
use crate::plan::{Extent, Frame};
use crate::syntax::ast::{self, Exclude, FrameBound, FrameUnits, OrderKey, WindowSpec};
use crate::{declare, scalar};

/// Calls over equal windows share one operator, whatever their frames.
#[derive(Clone)]
pub struct Window {
    pub partition: Vec<Expr>,
    pub order: Vec<Order>,
    /// Of the first key of `ORDER BY`, or else of all.
    pub span: Span,
}

impl PartialEq for Window {
    fn eq(&self, other: &Self) -> bool {
        (&self.partition, &self.order) == (&other.partition, &other.order)
    }
}

#[derive(Clone, Copy, Serialize)]
pub enum Framing {
    /// It ends at the current row or before, at a fixed distance.
    Behind(Frame),
    Any(Extent),
}

impl Framing {
    /// `None` if it leaves out the current row but not its peers.
    pub fn extent(self) -> Option<Extent> {
        Some(match self {
            Self::Any(extent) => extent,
            Self::Behind(Frame::Range { without_current: true, .. }) => return None,
            Self::Behind(Frame::Rows { start, end }) => Extent::Rows([start, Some(end)].map(|it| Some(-(it? as i64)))),
            Self::Behind(Frame::Range { start: start @ (None | Some(0)), end: 0, .. }) => {
                Extent::Groups([start, Some(0)])
            }
            Self::Behind(Frame::Range { start, end, .. }) => {
                Extent::Time([start, Some(end)].map(|it| Some(Interval::of(-it?))))
            }
        })
    }
}

/// A window's clauses, with those of the windows that it refines.
struct Clauses<'a> {
    partition: &'a [ast::Expr],
    order: &'a [OrderKey],
    frame: Option<&'a ast::Frame>,
}

impl<'a> Binder<'a, '_> {
    pub(super) fn window(&mut self, spec: &WindowSpec) -> Option<(Window, Framing)> {
        let Clauses { partition, order, frame } = self.clauses(spec)?;
        let partition = all(partition.iter().map(|key| Some(self.value(key, Clause::InWindow)?.expr)));
        let keys = all(order.iter().map(|key| Some(Order::new(self.value(&key.expr, Clause::InWindow)?.expr, key))));
        let so_far = Framing::Behind(Frame::Range { start: None, end: 0, without_current: false });
        let frame = frame.map_or(Some(so_far), |frame| self.frame(frame, order.len() > 1));
        let span = order.first().map_or(spec.span, |first| first.expr.span);
        Some((Window { partition: partition?, order: keys?, span }, frame?))
    }

    fn clauses<'s>(&mut self, mut spec: &'s WindowSpec) -> Option<Clauses<'s>>
    where
        'a: 's,
    {
        let mut clauses = Clauses { partition: &spec.partition_by, order: &spec.order_by, frame: spec.frame.as_ref() };
        // A window can refine only those before it, so the chain ends.
        let mut known = self.windows;
        while let Some(base) = &spec.base {
            let Some(at) = known.iter().position(|window| window.name.name == base.name) else {
                let names: Vec<_> = known.iter().map(|window| window.name.name.as_str()).collect();
                return self.planner.refuse(
                    base.span,
                    format!("there is no window `{base}`"),
                    choices(base.name.as_str(), &names, "windows that WINDOW defines"),
                );
            };
            (spec, known) = (&known[at].spec, &known[..at]);
            let repeats_partition = !clauses.partition.is_empty() && !spec.partition_by.is_empty();
            if repeats_partition || !clauses.order.is_empty() && !spec.order_by.is_empty() {
                return self.planner.refuse(
                    base.span,
                    format!("this window repeats a clause that `{base}` has"),
                    "write the whole window here, without the name",
                );
            }
            clauses.partition = if clauses.partition.is_empty() { &spec.partition_by } else { clauses.partition };
            clauses.order = if clauses.order.is_empty() { &spec.order_by } else { clauses.order };
            clauses.frame = clauses.frame.or(spec.frame.as_ref());
        }
        Some(clauses)
    }

    fn frame(&mut self, frame: &ast::Frame, has_ties: bool) -> Option<Framing> {
        let (span, is_range) = (frame.span, frame.units == FrameUnits::Range);
        let ends = [self.distance(&frame.start, is_range)?, self.distance(&frame.end, is_range)?];
        let is_open_wrongly = matches!(frame.start, FrameBound::UnboundedFollowing)
            || matches!(frame.end, FrameBound::UnboundedPreceding);
        if is_open_wrongly || matches!(ends, [Some(start), Some(end)] if start.nominal() > end.nominal()) {
            return self.planner.refuse(
                span,
                "this frame ends before it starts",
                "the bound that is further back comes first",
            );
        }
        let has_distance = ends.iter().flatten().any(|end| *end != Interval::of(0));
        if has_ties && is_range && (has_distance || frame.exclude != Exclude::NoOthers) {
            let message = "this RANGE frame needs ORDER BY to name only the time column";
            return self.planner.refuse(span, message, "remove the other keys, or count in ROWS");
        }
        let places = ends.map(|end| end.map(|end| end.micros));
        let is_fixed = ends.iter().flatten().all(|end| end.months == 0);
        let has_only_peers = has_ties && is_range && places[0].is_some();
        let behind =
            places[1].filter(|end| *end <= 0 && is_fixed && frame.units != FrameUnits::Groups && !has_only_peers);
        let framing = match (behind, frame.units) {
            (Some(end), _) => behind_current(places[0].map(|start| -start), -end, frame).map(Framing::Behind),
            _ if frame.exclude != Exclude::NoOthers => None,
            (None, FrameUnits::Rows) => Some(Framing::Any(Extent::Rows(places))),
            _ if is_range && has_distance => Some(Framing::Any(Extent::Time(ends))),
            _ => Some(Framing::Any(Extent::Groups(places))),
        };
        framing.or_else(|| {
            let help =
                "EXCLUDE CURRENT ROW, and in a RANGE frame EXCLUDE GROUP, go with a frame that does not look ahead";
            self.planner.refuse(span, "this frame cannot exclude those rows", help)
        })
    }

    /// From the current row, and negative before it. A number of rows or groups stands in `micros`.
    fn distance(&mut self, bound: &FrameBound, is_range: bool) -> Option<Option<Interval>> {
        let (length, sign) = match bound {
            FrameBound::UnboundedPreceding | FrameBound::UnboundedFollowing => return Some(None),
            FrameBound::CurrentRow => return Some(Some(Interval::of(0))),
            FrameBound::Preceding(length) => (length, -1),
            FrameBound::Following(length) => (length, 1),
        };
        let Interval { months, micros } = match is_range {
            true if sign < 0 => self.planner.calendar_length(length)?,
            true => Interval::of(self.planner.checked(declare::duration(length))?),
            false => Interval::of(self.row_count(length, "for a length of time, use a RANGE frame")?),
        };
        Some(Some(Interval { months: -months, micros: sign * micros }))
    }

    pub(super) fn row_count(&mut self, count: &ast::Expr, help: &str) -> Option<i64> {
        match self.planner.checked(scalar::constant(count))?.expr.as_literal() {
            Some(&Value::BigInt(rows @ 0..)) => Some(rows),
            _ => self.planner.refuse(count.span, "a number of rows must be a whole number, and not negative", help),
        }
    }
}

/// The distances count backwards.
fn behind_current(start: Option<Micros>, end: Micros, frame: &ast::Frame) -> Option<Frame> {
    let rows = |end: i64| Frame::Rows { start: start.map(|start| start as u64), end: end as u64 };
    Some(match (frame.units == FrameUnits::Rows, frame.exclude) {
        (true, Exclude::NoOthers) => rows(end),
        (true, Exclude::CurrentRow) => rows(end.max(1)),
        (false, Exclude::Group) => Frame::Range { start, end: end.max(1), without_current: false },
        (false, Exclude::NoOthers | Exclude::CurrentRow) => {
            Frame::Range { start, end, without_current: end == 0 && frame.exclude == Exclude::CurrentRow }
        }
        _ => return None,
    })
}
