//! Windows as Flink's earlier syntax has them: `GROUP BY k, TUMBLE(ts, size)`, with `TUMBLE_END(ts, size)` for an edge.

use epzilla_expr::{Expr, Typed};
use epzilla_model::Type;

use super::binder::{Binder, Clause};
use super::relation::Relation;
use super::windowed::Session;
use super::{ColumnId, Planner};
use crate::diagnostic::Span;
use crate::syntax::ast::{self, Call, ExprKind, WindowShape};
use crate::syntax::canonical::Canonical;

const SHAPES: [&str; 3] = ["tumble", "hop", "session"];

pub struct GroupWindow<'a> {
    call: &'a Call,
    pub edges: [ColumnId; 2],
    span: Span,
}

/// Whether it is the name, in lower case, of such a window or of one of its edges.
pub fn is_known(name: &str) -> bool {
    let (shape, edge) = name.split_once('_').unwrap_or((name, "start"));
    SHAPES.contains(&shape) && ["start", "end", "rowtime"].contains(&edge)
}

impl Planner<'_> {
    pub(super) fn group_window<'a>(&mut self, keys: &'a [ast::Expr]) -> Option<GroupWindow<'a>> {
        keys.iter().find_map(|key| match &key.kind {
            ExprKind::Call(call) if SHAPES.iter().any(|shape| call.name.name.is(shape)) => {
                Some(GroupWindow { call, edges: [self.new_column(), self.new_column()], span: key.span })
            }
            _ => None,
        })
    }

    /// Gives the rows their window's edges, or else the session that `keys` are to form.
    pub(super) fn assign(
        &mut self,
        relation: Relation,
        window: &GroupWindow,
        time: &Expr,
        keys: &[Expr],
    ) -> Option<(Relation, Option<Session>)> {
        let GroupWindow { call, edges, span } = *window;
        let timing = self.timing(&relation, span, "a window")?;
        let Some(time) = Some(time).filter(|time| matches!(time, Expr::Column(_))) else {
            return self.refuse(span, "a window's time must be a column", "compute it in a subquery or view");
        };
        let time = self.time_column(timing, time, span, "a window's time")?;
        let (shape, offset) = match (call.name.name.folded().as_str(), &call.args[1..]) {
            ("tumble", [size, offset @ ..]) if offset.len() < 2 => {
                (WindowShape::Tumble { size: size.clone(), zone: None }, offset)
            }
            ("hop", [slide, size, offset @ ..]) if offset.len() < 2 => {
                (WindowShape::Hop { slide: slide.clone(), size: size.clone(), zone: None }, offset)
            }
            ("session", [gap]) => {
                let partition = keys.iter().filter(|key| !edges.map(Expr::Column).contains(key)).cloned().collect();
                return Some((relation, Some(Session { partition, time, gap: self.length(gap)?, edges, span })));
            }
            _ => {
                return self.refuse(
                    span,
                    "this window has other arguments",
                    "write `TUMBLE(ts, size)`, `HOP(ts, slide, size)` or `SESSION(ts, gap)`",
                );
            }
        };
        Some((self.fixed_window(relation, time, &shape, offset.first(), edges, span)?, None))
    }
}

impl Binder<'_, '_> {
    /// The time that the window in `GROUP BY` cuts up.
    pub(super) fn windowed_time(&mut self, window: &GroupWindow) -> Option<Expr> {
        match window.call.args.first() {
            Some(time) => Some(self.value(time, Clause::GroupBy)?.expr),
            None => self.planner.refuse(window.span, "a window needs a time and a size", "write `TUMBLE(ts, size)`"),
        }
    }

    /// The window itself stands for its start.
    pub(super) fn window_edge(&mut self, call: &Call, span: Span) -> Option<Typed> {
        let name = call.name.name.folded();
        let (shape, edge) = name.as_str().split_once('_').unwrap_or((name.as_str(), ""));
        let lengths = |call: &Call| Vec::from_iter(call.args.iter().skip(1).map(Canonical::digest));
        let is_it = |window: &&GroupWindow| window.call.name.name.is(shape) && lengths(window.call) == lengths(call);
        let is_in_place = if edge.is_empty() {
            self.clause == Clause::GroupBy
        } else {
            !matches!(self.clause, Clause::Where | Clause::On)
        };
        let Some(&GroupWindow { edges: [start, end], .. }) = self.group_window.filter(is_it).filter(|_| is_in_place)
        else {
            let shape = shape.to_uppercase();
            let help = format!(
                "group by one `{shape}(ts, ...)`, and select `{shape}_START` or `{shape}_END` with the same arguments"
            );
            return self.planner.refuse(span, format!("`{}` does not go with this query's GROUP BY", call.name), help);
        };
        if let Some(time) = call.args.first() {
            self.value(time, Clause::Where)?;
        }
        let expr = match edge {
            "end" => Expr::Column(end),
            "rowtime" => Expr::Column(end).shifted(-1000),
            _ => Expr::Column(start),
        };
        Some(Typed { expr, ty: Type::Timestamp })
    }
}
