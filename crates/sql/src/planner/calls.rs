//! Checks calls of aggregates and window functions. Each distinct call becomes a column that an operator makes.

use epzilla_expr::{Expr, Typed, build};
use epzilla_model::{Type, Value};

use super::binder::{Binder, Clause};
use super::frame::Window;
use super::{ColumnId, Computed, Planner, all};
use crate::diagnostic::Span;
use crate::plan::{Aggregate, AggregateFunction, Frame};
use crate::syntax::ast::{self, Call, ExprKind};

const AGGREGATES: &[&str] = &[
    "count",
    "sum",
    "avg",
    "min",
    "max",
    "stddev",
    "stddev_samp",
    "stddev_pop",
    "variance",
    "var_samp",
    "var_pop",
    "bool_and",
    "bool_or",
    "every",
    "count_if",
    "array_agg",
    "arg_min",
    "arg_max",
    "min_by",
    "max_by",
    "median",
    "quantile_cont",
];
const WINDOW_FUNCTIONS: &[&str] = &["lag", "first_value", "last_value", "row_number"];
const LOOKING_AHEAD: &[&str] = &["lead", "ntile", "percent_rank", "cume_dist"];

/// Whether the call is named or written like an aggregate or a window function.
pub fn is_aggregate(name: &str) -> bool {
    AGGREGATES.contains(&name)
}

pub fn is_summary(call: &Call) -> bool {
    call.over.is_some()
        || call.distinct
        || call.filter.is_some()
        || !call.order_by.is_empty()
        || [AGGREGATES, WINDOW_FUNCTIONS, LOOKING_AHEAD].iter().copied().flatten().any(|name| call.name.name.is(name))
}

/// Whether the expression holds an aggregate or a window function.
pub fn summarises(expr: &ast::Expr) -> bool {
    let mut found = false;
    expr.visit(&mut |expr| {
        found |= matches!(&expr.kind, ExprKind::Call(call) if is_summary(call));
        !found
    });
    found
}

#[derive(Clone, PartialEq)]
pub struct AggregateCall {
    pub function: AggregateFunction,
    pub arguments: Vec<Expr>,
    pub filter: Option<Expr>,
    pub distinct: bool,
}

#[derive(Clone, PartialEq)]
pub enum WindowCall {
    Aggregate(AggregateCall, Frame),
    Lag { value: Expr, offset: u64, default: Option<Expr>, ignore_nulls: bool },
}

/// A call, the column of its result, and where it first stands.
pub struct Summary<T> {
    pub call: T,
    pub id: ColumnId,
    pub span: Span,
}

#[derive(Default)]
pub struct Summaries {
    pub aggregates: Vec<Summary<AggregateCall>>,
    pub windows: Vec<Summary<(Window, WindowCall)>>,
    /// What `ORDER BY` inside an aggregate names, each of which must be a time column.
    pub orders: Vec<(Expr, Span)>,
}

fn intern<T: PartialEq>(known: &mut Vec<Summary<T>>, call: T, span: Span, planner: &mut Planner) -> ColumnId {
    known.iter().find(|summary| summary.call == call).map(|summary| summary.id).unwrap_or_else(|| {
        let id = planner.new_column();
        known.push(Summary { call, id, span });
        id
    })
}

impl AggregateCall {
    fn count_all() -> Self {
        Self { function: AggregateFunction::Count, arguments: Vec::new(), filter: None, distinct: false }
    }

    /// The aggregate over columns. `guard` is a condition without which no row counts, and so none may fail.
    pub(super) fn over_columns(
        self,
        guard: Option<&Expr>,
        computed: &mut Computed,
        planner: &mut Planner,
    ) -> Aggregate {
        let filter = self.filter.map(|filter| guarded(filter, guard));
        let both = Expr::and(guard.into_iter().chain(&filter).cloned().collect());
        let guard = Some(&both).filter(|both| !both.conjuncts().is_empty());
        let arguments =
            self.arguments.into_iter().map(|argument| computed.column(planner, guarded(argument, guard))).collect();
        Aggregate {
            function: self.function,
            arguments,
            filter: filter.map(|filter| computed.column(planner, filter)),
            distinct: self.distinct,
        }
    }
}

/// The expression, made NULL where the guard does not hold if it could fail there.
pub fn guarded(expr: Expr, guard: Option<&Expr>) -> Expr {
    match guard {
        Some(guard) if expr.can_fail() => Expr::Case(vec![guard.clone(), expr, Expr::literal(Value::Null)]),
        _ => expr,
    }
}

impl Binder<'_, '_> {
    pub(super) fn summary(&mut self, call: &Call, span: Span) -> Option<Typed> {
        let name = call.name.name.folded();
        let name = name.as_str();
        if LOOKING_AHEAD.contains(&name) {
            return self.planner.refuse(
                span,
                format!("`{name}` depends on rows that have not come yet"),
                "look back from the later row, with lag",
            );
        } else if !AGGREGATES.contains(&name) && !WINDOW_FUNCTIONS.contains(&name) {
            let (kind, known) = match call.over {
                Some(_) => ("window function", [WINDOW_FUNCTIONS, AGGREGATES].concat()),
                None => ("aggregate", AGGREGATES.to_vec()),
            };
            let help = super::scope::choices(name, &known, &format!("{kind}s"));
            return self.planner.refuse(call.name.span, format!("there is no {kind} `{name}`"), help);
        }
        match (&call.over, self.clause) {
            (Some(spec), Clause::Select | Clause::Qualify) => self.window_call(name, call, spec, span),
            (Some(_), Clause::InAggregate | Clause::InWindow) => self.planner.refuse(
                span,
                "a window function cannot stand inside an aggregate or another window",
                "compute it in a subquery or view first",
            ),
            (Some(_), _) => self.planner.refuse(
                span,
                "a window function cannot stand in this clause",
                "filter on its result with QUALIFY",
            ),
            (None, _) if WINDOW_FUNCTIONS.contains(&name) => {
                self.planner.refuse(span, format!("`{name}` needs a window"), "add `OVER (PARTITION BY k ORDER BY ts)`")
            }
            (None, Clause::Select | Clause::Having | Clause::Qualify | Clause::InWindow) => {
                let (aggregate, ty) = self.aggregate(name, call, Clause::InAggregate, span)?;
                Some(Typed::column(intern(&mut self.summaries.aggregates, aggregate, span, self.planner), ty))
            }
            (None, Clause::InAggregate) => self.planner.refuse(
                span,
                "aggregates cannot be nested",
                "compute the inner one in a subquery or view first",
            ),
            (None, _) => self.planner.refuse(
                span,
                "an aggregate cannot stand in this clause",
                "filter on its result with HAVING",
            ),
        }
    }

    fn arguments(
        &mut self,
        call: &Call,
        counts: std::ops::RangeInclusive<usize>,
        clause: Clause,
        span: Span,
    ) -> Option<Vec<Typed>> {
        let arguments = all(call.args.iter().map(|argument| self.value(argument, clause)))?;
        if counts.contains(&arguments.len()) && !call.star {
            return Some(arguments);
        }
        let takes = match (*counts.start(), *counts.end()) {
            (0, 0) => "no arguments".into(),
            (1, 1) => "one argument".into(),
            (least, most) if least == most => format!("{least} arguments"),
            (least, most) => format!("{least} to {most} arguments"),
        };
        self.planner.refuse(
            span,
            format!("`{}` takes {takes}", call.name),
            "name the column that it should read; only count takes `*`",
        )
    }

    pub(super) fn aggregate(
        &mut self,
        name: &str,
        call: &Call,
        clause: Clause,
        span: Span,
    ) -> Option<(AggregateCall, Type)> {
        let filter = call.filter.as_ref().map_or(Some(None), |filter| self.condition(filter, clause).map(Some));
        for key in &call.order_by {
            let order = self.value(&key.expr, clause)?;
            if key.descending {
                return self.planner.refuse(key.expr.span, "an aggregate takes its rows in event order", "remove DESC");
            }
            self.summaries.orders.push((order.expr, key.expr.span));
        }
        if name == "count" && call.args.is_empty() {
            return Some((AggregateCall { filter: filter?, ..AggregateCall::count_all() }, Type::BigInt));
        }
        let count = if matches!(name, "arg_min" | "arg_max" | "min_by" | "max_by" | "quantile_cont") { 2 } else { 1 };
        let arguments = self.arguments(call, count..=count, clause, span)?;
        let (function, arguments, ty) = self.choose_aggregate(name, arguments, call.ignore_nulls, span)?;
        let distinct = call.distinct && function.counts_repeats();
        Some((AggregateCall { function, arguments, filter: filter?, distinct }, ty))
    }

    fn window_call(&mut self, name: &str, call: &Call, spec: &ast::WindowSpec, span: Span) -> Option<Typed> {
        let window = self.window(spec);
        if WINDOW_FUNCTIONS.contains(&name) && (call.distinct || call.filter.is_some()) {
            return self.planner.refuse(
                span,
                format!("`{name}` takes neither DISTINCT nor FILTER"),
                "use CASE in its argument, with IGNORE NULLS",
            );
        }
        let (function, ty) = match name {
            "lag" => self.lag(call, span)?,
            "row_number" => {
                self.arguments(call, 0..=0, Clause::InWindow, span)?;
                (WindowCall::Aggregate(AggregateCall::count_all(), Frame::Rows { start: None, end: 0 }), Type::BigInt)
            }
            _ => {
                let (aggregate, ty) = self.aggregate(name, call, Clause::InWindow, span)?;
                (WindowCall::Aggregate(aggregate, window.as_ref()?.1), ty)
            }
        };
        match function {
            WindowCall::Lag { value, offset: 0, .. } => Some(Typed { expr: value, ty }),
            function => {
                Some(Typed::column(intern(&mut self.summaries.windows, (window?.0, function), span, self.planner), ty))
            }
        }
    }

    fn lag(&mut self, call: &Call, span: Span) -> Option<(WindowCall, Type)> {
        let mut arguments = self.arguments(call, 1..=3, Clause::InWindow, span)?;
        let offset = match call.args.get(1) {
            Some(offset) => {
                arguments.remove(1);
                self.row_count(offset, "write how many rows back: `lag(price, 2)`")?
            }
            None => 1,
        };
        let ty = self.planner.typed(span, build::unify(&mut arguments))?;
        let mut arguments = arguments.into_iter().map(|argument| argument.expr);
        Some((
            WindowCall::Lag {
                value: arguments.next()?,
                offset,
                default: arguments.next(),
                ignore_nulls: call.ignore_nulls,
            },
            ty,
        ))
    }
}
