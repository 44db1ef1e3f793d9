//! `TUMBLE`, `HOP`, `CUMULATE` and `SESSION` in `FROM`.
//!
//! A fixed window keeps no state: it gives each row `window_start` and `window_end`, which are time columns, and
//! `GROUP BY` closes its groups by those. A session's edges are known only when it ends, so `GROUP BY` forms it.

use epzilla_expr::{Expr, Typed, build};
use epzilla_model::{DAY, Interval, Micros, Type, Value};

use super::binder::{Binder, Clause};
use super::from::own_name;
use super::query::{Bound, Ctes};
use super::relation::{Input, Node, Relation};
use super::scope::{Field, Scope};
use super::{ColumnId, Planner, all};
use crate::diagnostic::Span;
use crate::plan::HopLayout;
use crate::syntax::ast::{self, WindowShape, Windowed};
use crate::{declare, scalar};

/// The most windows of one `HOP` that a row may fall into.
pub const MAX_HOPS: Micros = 10_000;

pub struct Session {
    pub partition: Vec<Expr>,
    pub time: ColumnId,
    pub gap: Micros,
    /// No row has these before `GROUP BY`.
    pub edges: [ColumnId; 2],
    pub span: Span,
}

pub struct FixedWindow {
    pub edges: [ColumnId; 2],
    /// From its edges, those of the next window. `None` if several start together.
    pub next: Option<[Expr; 2]>,
    /// About how far that lies ahead.
    pub step: Micros,
}

impl FixedWindow {
    /// Whether rows with equal `keys` are of one window, and still have its edges.
    pub fn is_fixed_by(&self, keys: &[ColumnId], relation: &Relation) -> bool {
        let is_fixed = keys.contains(&self.edges[1]) || self.next.is_some() && keys.contains(&self.edges[0]);
        is_fixed && self.edges.iter().all(|edge| relation.columns.contains(edge))
    }
}

impl Planner<'_> {
    pub(super) fn windowed(
        &mut self,
        windowed: &Windowed,
        ctes: &Ctes,
        session: &mut Option<Session>,
    ) -> Option<Bound> {
        let span = windowed.span;
        let Bound { input, mut fields } = self.relation(&windowed.source, ctes, session)?;
        let Input::Rows(relation) = input else {
            return self.refuse(
                span,
                "a table has no time to cut into windows",
                "read a stream here, and join the table to it",
            );
        };
        for field in &mut fields {
            field.table = own_name(&windowed.source).map(|name| name.name.clone());
            self.labels[field.id] = Some((None, field.name.clone()));
        }
        let scope = Scope { fields, ..Scope::default() };
        let timing = self.timing(&relation, span, "a window")?;
        let time = self
            .checked(scope.find(None, &windowed.time))?
            .or_else(|| self.fail(scope.unknown_column(None, &windowed.time)))?;
        let time = self.time_column(timing, &time.value().expr, windowed.time.span, "a window's time")?;
        let edges = [self.new_column(), self.new_column()];
        let relation = match &windowed.shape {
            WindowShape::Session { partition_by, gap } => {
                let mut binder = Binder::new(self, &scope, ctes);
                let partition = all(partition_by.iter().map(|key| Some(binder.value(key, Clause::GroupBy)?.expr)));
                let gap = self.length(gap)?;
                *session = Some(Session { partition: partition?, time, gap, edges, span });
                relation
            }
            shape => self.fixed_window(relation, time, shape, windowed.offset.as_ref(), edges, span)?,
        };
        let mut fields = scope.fields;
        for (name, id) in ["window_start", "window_end"].into_iter().zip(edges) {
            // Over the result of another window, the new edges take the names of the old.
            fields.retain(|field| !field.name.is(name));
            fields.push(Field::new(name.into(), id, Type::Timestamp));
        }
        Some(Bound { input: Input::Rows(relation), fields })
    }

    pub(super) fn length(&mut self, length: &ast::Expr) -> Option<Micros> {
        match self.checked(declare::duration(length))? {
            0 => self.refuse(
                length.span,
                "a window cannot have a length of zero",
                "give a length such as INTERVAL '1' MINUTE",
            ),
            length => Some(length),
        }
    }

    /// As `declare::duration`, but it may be in months instead.
    pub(super) fn calendar_length(&mut self, length: &ast::Expr) -> Option<Interval> {
        let constant = scalar::constant(length).ok().and_then(|it| build::cast(it, Type::Interval, false).ok());
        match constant.as_ref().and_then(|it| it.expr.as_literal()) {
            Some(&Value::Interval(months @ Interval { months: 1..=120_000, micros: 0 })) => Some(months),
            _ => self.checked(declare::duration(length)).map(Interval::of),
        }
    }

    /// It may be negative.
    fn offset(&mut self, offset: Option<&ast::Expr>) -> Option<Micros> {
        let Some(offset) = offset else { return Some(0) };
        match self.checked(scalar::constant(offset))?.expr.as_literal() {
            Some(&Value::Interval(Interval { months: 0, micros }))
                if micros.unsigned_abs() <= declare::MAX_DURATION as u64 =>
            {
                Some(micros)
            }
            _ => self.refuse(
                offset.span,
                "an offset is a length of time without months",
                "write one such as INTERVAL '6' HOUR",
            ),
        }
    }

    /// Gives the rows the edges of their windows. The shape is not that of a session.
    pub(super) fn fixed_window(
        &mut self,
        relation: Relation,
        time: ColumnId,
        shape: &WindowShape,
        offset: Option<&ast::Expr>,
        edges: [ColumnId; 2],
        span: Span,
    ) -> Option<Relation> {
        let offset = self.offset(offset)?;
        let (slide, size) = match shape {
            WindowShape::Tumble { size, zone } => {
                return self.tumble(relation, time, size, offset, zone.as_ref(), edges);
            }
            WindowShape::Hop { zone: Some(zone), .. } => {
                let help = "its windows are aligned to the epoch, or to an offset from it; TUMBLE takes a zone";
                return self.refuse(zone.span, "HOP takes no time zone", help);
            }
            WindowShape::Hop { slide, size, .. } | WindowShape::Cumulate { step: slide, size } => {
                let (slide, size) = (self.length(slide), self.length(size));
                (slide?, size?)
            }
            WindowShape::Session { .. } => unreachable!("GROUP BY forms sessions"),
        };
        let is_cumulative = matches!(shape, WindowShape::Cumulate { .. });
        if is_cumulative && size % slide != 0 {
            return self.refuse(
                span,
                "the size of CUMULATE must be a multiple of its step",
                "the step comes first: CUMULATE(stream, ts, step, size)",
            );
        } else if slide > size {
            let message = "this HOP slides further than its windows are long, so events between them would be lost";
            return self.refuse(span, message, "the slide comes first: HOP(stream, ts, slide, size)");
        } else if size / slide > MAX_HOPS {
            let message = format!("each event would fall into {} windows, and the limit is {MAX_HOPS}", size / slide);
            return self.refuse(
                span,
                message,
                "slide further, or use a sliding window: `OVER (ORDER BY ts RANGE ... PRECEDING)`",
            );
        }
        self.count_operator(span)?;
        let layout =
            Some(HopLayout { offset: offset.rem_euclid(if is_cumulative { size } else { slide }), is_cumulative });
        let layout = layout.filter(|layout| *layout != HopLayout::default());
        let node = Node::Hop { input: Box::new(relation.node), column: time, slide, size, layout, edges };
        let next = (!is_cumulative).then(|| edges.map(|edge| Expr::Column(edge).shifted(slide)));
        let lengths = [if is_cumulative { slide } else { size }, size];
        Some(self.with_edges(Relation { node, ..relation }, time, FixedWindow { edges, next, step: slide }, lengths))
    }

    fn tumble(
        &mut self,
        relation: Relation,
        time: ColumnId,
        written: &ast::Expr,
        offset: Micros,
        zone: Option<&ast::Quoted>,
        edges: [ColumnId; 2],
    ) -> Option<Relation> {
        let size = self.calendar_length(written)?;
        let [shortest, longest] = match Micros::from(size.months) {
            0 => [self.length(written)?; 2],
            months => [28 * DAY * months, 31 * DAY * months],
        };
        let mut edge = |time, is_end| {
            let time = Typed::column(time, Type::Timestamp);
            let edge = build::window_edge(time, size, offset, zone.map(|zone| zone.text.as_str()), is_end);
            Some(self.typed(zone.map_or(written.span, |zone| zone.span), edge)?.expr)
        };
        let columns = vec![(edges[0], edge(time, false)?), (edges[1], edge(time, true)?)];
        let window = FixedWindow { edges, next: Some([Expr::Column(edges[1]), edge(edges[1], true)?]), step: shortest };
        // No zone has ever set its clocks back by more than a day.
        let lengths = if zone.is_some() { [1, longest + DAY] } else { [shortest, longest] };
        Some(self.with_edges(relation.extend(columns), time, window, lengths))
    }

    fn with_edges(
        &mut self,
        mut relation: Relation,
        time: ColumnId,
        window: FixedWindow,
        [shortest, longest]: [Micros; 2],
    ) -> Relation {
        let [start, end] = window.edges;
        if let Some(timing) = &mut relation.timing {
            timing.derive(start, time, 1 - longest, 0);
            timing.derive(end, time, 1, longest);
            timing.relate(end, start, shortest, longest);
        }
        relation.columns.extend([start, end]);
        self.windows.push(window);
        relation
    }
}
