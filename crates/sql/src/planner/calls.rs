//! Finds the calls of aggregates and window functions. Each distinct call becomes a column that an operator makes.

use epzilla_expr::{Expr, Typed};
use epzilla_model::{Digest, Value};
use foldhash::{HashMap, HashSet};
use serde::Serialize;

use super::aggregates::{OF_ONE, OF_TWO};
use super::binder::{Binder, Clause};
use super::frame::{Framing, Window};
use super::ranking::WINDOW_FUNCTIONS;
use super::timing::{Point, Timing};
use super::{ColumnId, Computed, Planner, bounds};
use crate::diagnostic::Span;
use crate::plan::{Aggregate, AggregateFunction, SortKey};
use crate::syntax::ast::{self, Call, ExprKind, OrderKey};

/// Whether it is the name, in lower case, of an aggregate or a window function.
pub fn is_known(name: &str) -> bool {
    [OF_ONE, OF_TWO, WINDOW_FUNCTIONS].iter().any(|names| names.contains(&name))
}

/// Whether the call is named or written like an aggregate or a window function.
pub fn is_summary(call: &Call) -> bool {
    let is_named = || is_known(call.name.name.folded().as_str());
    call.over.is_some() || call.distinct || call.filter.is_some() || !call.order_by.is_empty() || is_named()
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

/// One key of an `ORDER BY`.
#[derive(Clone, PartialEq, Serialize)]
pub struct Order {
    pub expr: Expr,
    pub descending: bool,
    nulls_first: bool,
}

#[derive(Clone, Serialize)]
pub struct AggregateCall {
    pub function: AggregateFunction,
    pub arguments: Vec<Expr>,
    pub filter: Option<Expr>,
    pub distinct: bool,
    pub order: Vec<Order>,
}

#[derive(Clone, Serialize)]
pub enum WindowCall {
    Aggregate(AggregateCall, Framing),
    /// `lead`, or with a negative offset `lag`.
    Neighbour {
        value: Expr,
        offset: i64,
        default: Option<Expr>,
        ignore_nulls: bool,
    },
    DenseRank,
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
    /// The results that are counts.
    pub counts: HashSet<ColumnId>,
    ids: HashMap<Digest, ColumnId>,
}

impl Order {
    pub fn new(expr: Expr, key: &OrderKey) -> Self {
        Self { expr, descending: key.descending, nulls_first: key.nulls_first }
    }

    pub fn over(self, column: impl FnOnce(Expr) -> usize) -> SortKey {
        SortKey { column: column(self.expr), descending: self.descending, nulls_first: self.nulls_first }
    }
}

impl AggregateCall {
    pub fn of(function: AggregateFunction, arguments: Vec<Expr>) -> Self {
        Self { function, arguments, filter: None, distinct: false, order: Vec::new() }
    }

    pub fn count_all() -> Self {
        Self::of(AggregateFunction::Count, Vec::new())
    }

    pub fn exprs_mut(&mut self) -> impl Iterator<Item = &mut Expr> {
        self.arguments.iter_mut().chain(&mut self.filter).chain(self.order.iter_mut().map(|key| &mut key.expr))
    }

    /// Drops an `ORDER BY` that asks for the order in which the rows come anyway: that of `time`.
    pub fn assume_order(&mut self, timing: &Timing, time: Point) {
        let moves_with_time =
            |id| timing.is_sure(id) && timing.most(time, Point::Column(id)) == -timing.most(Point::Column(id), time);
        if self
            .order
            .iter()
            .all(|key| !key.descending && bounds::shifted_column(&key.expr).is_some_and(|(id, _)| moves_with_time(id)))
        {
            self.order.clear();
        }
    }

    /// The aggregate over columns. `guard` is a condition without which no row counts, and so none may fail.
    pub(super) fn over_columns(
        self,
        guard: Option<&Expr>,
        computed: &mut Computed,
        planner: &mut Planner,
    ) -> Aggregate {
        self.over(guard, |expr| computed.column(planner, expr))
    }

    /// The same, over expressions that it adds to `inputs`.
    pub fn over_inputs(self, inputs: &mut Vec<Expr>) -> Aggregate {
        self.over(None, |expr| {
            inputs.push(expr);
            inputs.len() - 1
        })
    }

    fn over(self, guard: Option<&Expr>, mut column: impl FnMut(Expr) -> usize) -> Aggregate {
        let Self { function, arguments, filter, distinct, order } = self;
        let filter = filter.map(|filter| guarded(filter, guard));
        let both = Expr::and(guard.into_iter().chain(&filter).cloned().collect());
        let guard = Some(&both).filter(|both| !both.conjuncts().is_empty());
        let arguments = arguments.into_iter().map(|argument| column(guarded(argument, guard))).collect();
        let filter = filter.map(&mut column);
        let order = order.into_iter().map(|key| key.over(|expr| column(guarded(expr, guard)))).collect();
        Aggregate { function, arguments, filter, distinct, order }
    }
}

impl WindowCall {
    pub fn exprs_mut(&mut self) -> Vec<&mut Expr> {
        match self {
            Self::Aggregate(aggregate, _) => aggregate.exprs_mut().collect(),
            Self::Neighbour { value, default, .. } => [value].into_iter().chain(default).collect(),
            Self::DenseRank => Vec::new(),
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
        self.planner.is_v1 |= call.is_v1;
        if !is_known(name) {
            let (kind, known) = match call.over {
                Some(_) => ("window function", [WINDOW_FUNCTIONS, OF_ONE, OF_TWO].concat()),
                None => ("aggregate", [OF_ONE, OF_TWO].concat()),
            };
            let help = super::scope::choices(name, &known, &format!("{kind}s"));
            return self.planner.refuse(call.name.span, format!("there is no {kind} `{name}`"), help);
        }
        let (message, help) = match (&call.over, self.clause) {
            (Some(spec), Clause::Select | Clause::Qualify) => return self.window_call(name, call, spec, span),
            (Some(_), Clause::InAggregate | Clause::InWindow) => (
                "a window function cannot stand inside an aggregate or another window".into(),
                "compute it in a subquery or view first",
            ),
            (Some(_), _) => {
                ("a window function cannot stand in this clause".into(), "filter on its result with QUALIFY")
            }
            (None, _) if WINDOW_FUNCTIONS.contains(&name) => {
                (format!("`{name}` needs a window"), "add `OVER (PARTITION BY k ORDER BY ts)`")
            }
            (None, Clause::Select | Clause::Having | Clause::Qualify | Clause::InWindow) => {
                let chosen = self.aggregate(name, call, Clause::InAggregate, span)?;
                return self.result(chosen, span, |binder, call| Some(binder.grouped_column(call, span)));
            }
            (None, Clause::InAggregate) => {
                ("aggregates cannot be nested".into(), "compute the inner one in a subquery or view first")
            }
            (None, _) => ("an aggregate cannot stand in this clause".into(), "filter on its result with HAVING"),
        };
        self.planner.refuse(span, message, help)
    }

    pub(super) fn grouped_column(&mut self, call: AggregateCall, span: Span) -> ColumnId {
        let (id, is_new) = self.column_for(&call, Some(&call));
        self.summaries.aggregates.extend(is_new.then_some(Summary { call, id, span }));
        id
    }

    pub(super) fn window_column(&mut self, window: &Window, call: WindowCall, span: Span) -> ColumnId {
        let aggregate = if let WindowCall::Aggregate(aggregate, _) = &call { Some(aggregate) } else { None };
        let (id, is_new) = self.column_for(&(&window.partition, &window.order, &call), aggregate);
        self.summaries.windows.extend(is_new.then(|| Summary { call: (window.clone(), call), id, span }));
        id
    }

    fn column_for(&mut self, call: &impl Serialize, aggregate: Option<&AggregateCall>) -> (ColumnId, bool) {
        let known = self.summaries.ids.len();
        let id = *self.summaries.ids.entry(Digest::of(call)).or_insert_with(|| self.planner.new_column());
        self.summaries.counts.extend(aggregate.filter(|it| it.function == AggregateFunction::Count).map(|_| id));
        (id, self.summaries.ids.len() > known)
    }
}
