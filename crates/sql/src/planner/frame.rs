//! Checks what follows `OVER`: named windows, the partition, the order and the frame.

use epzilla_expr::Expr;
use epzilla_model::Value;

use super::all;
use super::binder::{Binder, Clause};
use super::scope::choices;
use crate::diagnostic::Span;
use crate::plan::Frame;
use crate::syntax::ast::{self, Exclude, FrameBound, FrameUnits, OrderKey, WindowSpec};
use crate::{declare, scalar};

/// Calls over equal windows share one operator, whatever their frames.
#[derive(Clone)]
pub struct Window {
    pub partition: Vec<Expr>,
    pub time: Expr,
    /// Further keys of `ORDER BY`, each with whether it descends and whether NULLs come first.
    pub ties: Vec<(Expr, bool, bool)>,
    pub time_span: Span,
}

impl PartialEq for Window {
    fn eq(&self, other: &Self) -> bool {
        (&self.partition, &self.time, &self.ties) == (&other.partition, &other.time, &other.ties)
    }
}

/// A window's clauses, with those of the windows that it refines.
struct Clauses<'a> {
    partition: &'a [ast::Expr],
    order: &'a [OrderKey],
    frame: Option<&'a ast::Frame>,
}

impl<'a> Binder<'a, '_> {
    pub(super) fn window(&mut self, spec: &WindowSpec) -> Option<(Window, Frame)> {
        let Clauses { partition, order, frame } = self.clauses(spec)?;
        let partition = all(partition.iter().map(|key| Some(self.value(key, Clause::InWindow)?.expr)));
        let keys = all(order
            .iter()
            .map(|key| Some((self.value(&key.expr, Clause::InWindow)?.expr, key.descending, key.nulls_first))));
        let whole = Frame::Range { start: None, end: 0, without_current: false };
        let frame = frame.map_or(Some(whole), |frame| self.frame(frame, order.len() > 1));
        let Some(first) = order.first() else {
            let help = "add `ORDER BY ts`, with the time column, so that each row sees those up to itself";
            return self.planner.refuse(spec.span, "a window without ORDER BY holds rows that have not come yet", help);
        };
        if first.descending {
            let help = "remove DESC; for the latest value use last_value or lag";
            return self.planner.refuse(
                first.expr.span,
                "a window in descending order starts at rows that have not come yet",
                help,
            );
        }
        let mut ties = keys?;
        Some((Window { partition: partition?, time: ties.remove(0).0, ties, time_span: first.expr.span }, frame?))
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

    fn frame(&mut self, frame: &ast::Frame, has_ties: bool) -> Option<Frame> {
        let (span, is_rows) = (frame.span, frame.units == FrameUnits::Rows);
        if frame.units == FrameUnits::Groups {
            return self.planner.refuse(
                span,
                "a frame is counted in ROWS or in a RANGE of time, not in GROUPS",
                "use one of those",
            );
        }
        let mut distance = |bound: &FrameBound| match bound {
            FrameBound::UnboundedPreceding => Some(None),
            FrameBound::CurrentRow => Some(Some(0)),
            FrameBound::Preceding(count) if is_rows => {
                Some(Some(self.row_count(count, "for a length of time, use a RANGE frame")? as i64))
            }
            FrameBound::Preceding(length) => self.planner.checked(declare::duration(length)).map(Some),
            FrameBound::Following(_) | FrameBound::UnboundedFollowing => self.planner.refuse(
                span,
                "a frame cannot look ahead",
                "end it at CURRENT ROW; to wait for later events use EXISTS or a join",
            ),
        };
        let (start, end) = (distance(&frame.start)?, distance(&frame.end)?);
        let Some(end) = end.filter(|&end| start.is_none_or(|start| start >= end)) else {
            return self.planner.refuse(
                span,
                "this frame ends before it starts",
                "the bound that is further back comes first",
            );
        };
        if has_ties && !is_rows && (start.is_some() || end > 0 || frame.exclude != Exclude::NoOthers) {
            return self.planner.refuse(
                span,
                "this RANGE frame needs ORDER BY to name only the time column",
                "remove the other keys, or count in ROWS",
            );
        }
        let rows = |end: i64| Frame::Rows { start: start.map(|start| start as u64), end: end as u64 };
        Some(match (is_rows, frame.exclude) {
            (true, Exclude::NoOthers) => rows(end),
            (true, Exclude::CurrentRow) => rows(end.max(1)),
            (false, Exclude::Group) => Frame::Range { start, end: end.max(1), without_current: false },
            (false, Exclude::NoOthers | Exclude::CurrentRow) => {
                Frame::Range { start, end, without_current: end == 0 && frame.exclude == Exclude::CurrentRow }
            }
            _ => {
                return self.planner.refuse(
                    span,
                    "this frame cannot exclude ties or groups",
                    "use EXCLUDE CURRENT ROW, or EXCLUDE GROUP in a RANGE frame",
                );
            }
        })
    }

    pub(super) fn row_count(&mut self, count: &ast::Expr, help: &str) -> Option<u64> {
        match self.planner.checked(scalar::constant(count))?.expr.as_literal() {
            Some(&Value::BigInt(rows @ 0..)) => Some(rows as u64),
            _ => self.planner.refuse(count.span, "a number of rows must be a whole number, and not negative", help),
        }
    }
}
