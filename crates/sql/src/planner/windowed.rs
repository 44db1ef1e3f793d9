//! `TUMBLE`, `HOP` and `SESSION` in `FROM`.
//!
//! A fixed window keeps no state: it gives each row `window_start` and `window_end`, which are time columns, and
//! `GROUP BY` closes its groups by those. A session's edges are known only when it ends, so `GROUP BY` forms it.

use epzilla_expr::{Expr, Typed, build};
use epzilla_model::{DAY, Micros, Type};

use super::binder::{Binder, Clause};
use super::from::own_name;
use super::query::{Bound, Ctes};
use super::relation::{Input, Node, Relation};
use super::scope::{Field, Scope};
use super::{ColumnId, Planner, all};
use crate::declare;
use crate::diagnostic::Span;
use crate::syntax::ast::{self, WindowShape, Windowed};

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
            WindowShape::Tumble { size, zone } => self.tumble(relation, time, size, zone.as_ref(), edges, span)?,
            WindowShape::Hop { zone: Some(zone), .. } => {
                return self.refuse(
                    zone.span,
                    "HOP takes no time zone",
                    "its windows are aligned to the epoch; TUMBLE takes a zone",
                );
            }
            WindowShape::Hop { slide, size, .. } => self.hop(relation, time, slide, size, edges, span)?,
            WindowShape::Session { partition_by, gap } => {
                let mut binder = Binder::new(self, &scope, ctes);
                let partition = all(partition_by.iter().map(|key| Some(binder.value(key, Clause::GroupBy)?.expr)));
                let gap = self.length(gap)?;
                *session = Some(Session { partition: partition?, time, gap, edges, span });
                relation
            }
        };
        let mut fields = scope.fields;
        for (name, id) in ["window_start", "window_end"].into_iter().zip(edges) {
            // Over the result of another window, the new edges take the names of the old.
            fields.retain(|field| !field.name.is(name));
            fields.push(Field::new(name.into(), id, Type::Timestamp));
        }
        Some(Bound { input: Input::Rows(relation), fields })
    }

    fn length(&mut self, length: &ast::Expr) -> Option<Micros> {
        match self.checked(declare::duration(length))? {
            0 => self.refuse(
                length.span,
                "a window cannot have a length of zero",
                "give a length such as INTERVAL '1' MINUTE",
            ),
            length => Some(length),
        }
    }

    fn tumble(
        &mut self,
        relation: Relation,
        time: ColumnId,
        size: &ast::Expr,
        zone: Option<&ast::Quoted>,
        edges: [ColumnId; 2],
        span: Span,
    ) -> Option<Relation> {
        let size = self.length(size)?;
        let edge = |is_end| {
            build::window_edge(
                Typed::column(time, Type::Timestamp),
                epzilla_model::Interval::of(size),
                0,
                zone.map(|zone| zone.text.as_str()),
                is_end,
            )
        };
        let (start, end) =
            self.typed(zone.map_or(span, |zone| zone.span), edge(false).and_then(|start| Ok((start, edge(true)?))))?;
        let relation = relation.extend(vec![(edges[0], start.expr), (edges[1], end.expr)]);
        // No zone has ever set its clocks back by more than a day.
        let (shortest, longest) = if zone.is_some() { (1, size + DAY) } else { (size, size) };
        Some(self.with_edges(relation, time, edges, shortest, longest))
    }

    fn hop(
        &mut self,
        relation: Relation,
        time: ColumnId,
        slide: &ast::Expr,
        size: &ast::Expr,
        edges: [ColumnId; 2],
        span: Span,
    ) -> Option<Relation> {
        let (slide, size) = (self.length(slide), self.length(size));
        let (slide, size) = (slide?, size?);
        if slide > size {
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
        let node = Node::Hop { input: Box::new(relation.node), column: time, slide, size, edges };
        Some(self.with_edges(Relation { node, ..relation }, time, edges, size, size))
    }

    fn with_edges(
        &mut self,
        mut relation: Relation,
        time: ColumnId,
        [start, end]: [ColumnId; 2],
        shortest: Micros,
        longest: Micros,
    ) -> Relation {
        if let Some(timing) = &mut relation.timing {
            timing.derive(start, time, 1 - longest, 0);
            timing.derive(end, time, 1, longest);
            timing.relate(end, start, shortest, longest);
        }
        relation.columns.extend([start, end]);
        self.windows.push([start, end]);
        relation
    }
}
