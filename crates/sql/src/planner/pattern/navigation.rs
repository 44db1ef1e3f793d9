//! Expressions in `DEFINE` and `MEASURES`, whose columns stand for rows of a match.
//!
//! Navigation is pushed down to the columns: `PREV(10 / v)` becomes `10 / PREV(v)` where that row exists. So a term
//! cannot fail, and `AND`, `OR` and `CASE` guard as they do anywhere else.

use epzilla_expr::{Expr, Typed};
use epzilla_model::{Text, Type, Value};

use crate::diagnostic::Span;
use crate::plan::{Formula, Place, Term, Tracker, Variables};
use crate::planner::aggregates::{OF_ONE, OF_TWO};
use crate::planner::binder::{Binder, Clause};
use crate::planner::calls;
use crate::planner::scope::choices;
use crate::scalar;
use crate::syntax::ast::{self, Call, ExprKind};
use crate::syntax::recognize::Variable;

/// A thread holds this many rows for `LAST`, and a key for `PREV`.
pub const MAX_OFFSET: i64 = 10_000;
/// One bit each, where the matcher works out which a thread still needs.
pub const MAX_TRACKERS: usize = 128;

const ALL: Variables = Variables::MAX;

#[derive(Default)]
pub struct Navigation {
    /// The variables, then the subsets.
    pub names: Vec<(Text, Variables)>,
    /// The variable whose condition this is. `None` in `MEASURES`.
    pub defining: Option<Variables>,
    /// The column that orders the rows.
    pub time: Option<usize>,
    pub terms: Vec<Term>,
    pub trackers: Vec<Tracker>,
    /// Inside a navigation or an aggregate: the variables that it is about, and its row.
    pub inside: Option<(Variables, Place)>,
}

impl Navigation {
    pub fn named(&self, variable: &Variable) -> Option<Variables> {
        self.names.iter().find(|(name, _)| *name == variable.name).map(|(_, set)| *set)
    }

    fn term(&mut self, term: Term, ty: Type) -> Typed {
        Typed::column(intern(&mut self.terms, term), ty)
    }

    fn place(&mut self, of: Variables, from_start: bool, offset: u32, is_final: bool, shift: i64) -> Place {
        let is_current =
            !from_start && offset == 0 && of & self.defining.unwrap_or(ALL) == self.defining.unwrap_or(ALL);
        let tracker = if from_start { Tracker::First { of, offset } } else { Tracker::Last { of, offset } };
        Place { tracker: (!is_current).then(|| intern(&mut self.trackers, tracker)), is_final, shift }
    }
}

fn intern<T: PartialEq>(known: &mut Vec<T>, item: T) -> usize {
    known.iter().position(|other| *other == item).unwrap_or_else(|| {
        known.push(item);
        known.len() - 1
    })
}

fn is_call<'a>(expr: &'a ast::Expr, names: &[&str]) -> Option<&'a Call> {
    if let ExprKind::Call(call) = &expr.kind {
        Some(&**call).filter(|call| names.iter().any(|name| call.name.name.is(name)))
    } else {
        None
    }
}

impl Binder<'_, '_> {
    pub(super) fn navigation(&mut self) -> &mut Navigation {
        self.navigation.get_or_insert_default()
    }

    /// As `scalar::Context::special`.
    pub(in crate::planner) fn in_pattern(&mut self, expr: &ast::Expr) -> Option<Option<Typed>> {
        let span = expr.span;
        Some(match &expr.kind {
            ExprKind::Column { table, name } => self.pattern_column(table.as_deref(), name, span),
            ExprKind::Call(call) if call.name.name.is("classifier") => self.classifier(call, span),
            ExprKind::Call(call) if call.name.name.is("match_number") && call.args.is_empty() => {
                Some(self.navigation().term(Term::MatchNumber, Type::BigInt))
            }
            ExprKind::Call(call) if call.name.name.is("match_rowtime") && self.navigation().defining.is_none() => {
                let (place, time) = (self.navigation().place(ALL, false, 0, true, 0), self.navigation().time);
                // Without one, the pattern's ORDER BY is reported.
                Some(time.map_or(Typed::literal(Value::Null), |time| {
                    self.navigation().term(Term::Column(place, time), Type::Timestamp)
                }))
            }
            ExprKind::Call(call)
                if calls::is_summary(call)
                    || is_call(expr, &["prev", "next", "first", "last", "running", "final"]).is_some() =>
            {
                if self.navigation().inside.is_some() {
                    let help = "only FIRST or LAST can stand directly in PREV or NEXT";
                    return Some(self.planner.refuse(
                        span,
                        format!("`{}` cannot stand inside another navigation or aggregate", call.name),
                        help,
                    ));
                }
                self.navigate(call, None, false, span)
            }
            ExprKind::Exists(_) | ExprKind::InQuery { .. } | ExprKind::Subquery(_) => self.planner.refuse(
                span,
                "MATCH_RECOGNIZE cannot hold a subquery",
                "make it a column of the view or subquery that the pattern reads",
            ),
            _ => return None,
        })
    }

    pub(super) fn variables(&mut self, variable: &Variable) -> Option<Variables> {
        self.navigation().named(variable).or_else(|| {
            let names: Vec<_> = self.navigation().names.iter().map(|(name, _)| name.to_string()).collect();
            let help = choices(&variable.name, &names.iter().map(String::as_str).collect::<Vec<_>>(), "variables");
            self.planner.refuse(variable.span, format!("the pattern has no variable `{}`", variable.name), help)
        })
    }

    /// The variables that a column or `CLASSIFIER` speaks of. The input's own name means all of them.
    fn qualified_by(&mut self, table: Option<&ast::Ident>) -> Option<Variables> {
        let Some(table) = table else { return Some(ALL) };
        let is_input = self.navigation().named(&table.into()).is_none() && self.scope.has_table(table);
        if is_input { Some(ALL) } else { self.variables(&table.into()) }
    }

    /// The row that a mention of these variables means here.
    fn row_of(&mut self, of: Variables, span: Span) -> Option<Place> {
        match self.navigation().inside {
            None => Some(self.navigation().place(of, false, 0, false, 0)),
            Some((about, place)) if about == of => Some(place),
            Some(_) => {
                let help = "put the same variable in front of each column, or navigate to each column apart";
                self.planner.refuse(
                    span,
                    "one navigation or aggregate cannot mix the rows of different variables",
                    help,
                )
            }
        }
    }

    fn pattern_column(&mut self, table: Option<&ast::Ident>, name: &ast::Ident, span: Span) -> Option<Typed> {
        let (of, column) = (self.qualified_by(table), self.column(None, name));
        let (place, Typed { expr: Expr::Column(id), ty }) = (self.row_of(of?, span)?, column?) else { return None };
        Some(self.navigation().term(Term::Column(place, id), ty))
    }

    fn classified(&mut self, call: &Call) -> Option<Variables> {
        match &call.args[..] {
            [] => Some(ALL),
            [ast::Expr { kind: ExprKind::Column { table: None, name }, .. }] => self.variables(&name.into()),
            [first, ..] => self.planner.refuse(
                first.span,
                "CLASSIFIER takes a variable or subset, or nothing",
                "write CLASSIFIER()",
            ),
        }
    }

    fn classifier(&mut self, call: &Call, span: Span) -> Option<Typed> {
        let of = self.classified(call)?;
        let mut place = self.row_of(of, span)?;
        let navigation = self.navigation();
        match (navigation.defining, place.tracker, place.shift) {
            (None, ..) | (_, _, 0) => {}
            (_, None, 1..) => return Some(Typed { expr: Expr::literal(Value::Null), ty: Type::Varchar }),
            (_, None, shift) => place = navigation.place(ALL, false, -shift as u32, false, 0),
            _ => _ = intern(&mut navigation.trackers, Tracker::Labels),
        }
        Some(navigation.term(Term::Classifier(place), Type::Varchar))
    }

    /// `shift` is that of the `PREV` or `NEXT` around the call.
    fn navigate(&mut self, call: &Call, shift: Option<i64>, is_final: bool, span: Span) -> Option<Typed> {
        let name = call.name.name.folded();
        if calls::is_summary(call) && !matches!(name.as_str(), "first" | "last") {
            return self.pattern_aggregate(call, is_final, span);
        }
        let is_plain = !(call.star || call.distinct || call.ignore_nulls)
            && call.filter.is_none()
            && call.order_by.is_empty()
            && call.over.is_none();
        let ([value] | [value, _], true) = (&call.args[..], is_plain) else {
            return self.planner.refuse(
                span,
                format!("`{}` takes a value, and perhaps an offset", call.name),
                "write it like `PREV(price, 2)`",
            );
        };
        match name.as_str() {
            "final" if self.navigation().defining.is_some() => {
                self.planner.refuse(span, "FINAL cannot stand in DEFINE, where the match is not complete", "remove it")
            }
            "running" | "final" => match &value.kind {
                ExprKind::Call(inner)
                    if is_call(value, &["first", "last"]).is_some() || calls::is_summary(inner) && shift.is_none() =>
                {
                    self.navigate(inner, shift, name.is("final"), value.span)
                }
                _ => self.planner.refuse(
                    span,
                    format!("`{}` goes with FIRST, LAST and aggregates", call.name),
                    "remove it",
                ),
            },
            "first" | "last" => {
                let offset = self.offset(call, 0)?;
                self.at_row(value, name.is("first"), offset, is_final, shift.unwrap_or(0))
            }
            _ => {
                let shift = i64::from(self.offset(call, 1)?) * if name.is("prev") { -1 } else { 1 };
                match is_call(value, &["first", "last", "running", "final"]) {
                    Some(inner) => self.navigate(inner, Some(shift), false, value.span),
                    None => self.at_row(value, false, 0, false, shift),
                }
            }
        }
    }

    fn offset(&mut self, call: &Call, default: u32) -> Option<u32> {
        let Some(offset) = call.args.get(1) else { return Some(default) };
        match self.row_count(offset, "PREV and LAST count backwards, and NEXT and FIRST forwards")? {
            count @ ..=MAX_OFFSET => Some(count as u32),
            _ => self.planner.refuse(
                offset.span,
                format!("an offset may be at most {MAX_OFFSET}"),
                "for a row further back, use lag in a view",
            ),
        }
    }

    /// The variables of the first column or `CLASSIFIER` in the expressions. `row_of` checks that the others agree.
    fn subject<'e>(&mut self, exprs: impl IntoIterator<Item = &'e ast::Expr>) -> Option<Variables> {
        let mut first = None;
        for expr in exprs {
            expr.visit(&mut |expr| {
                first = first
                    .or((matches!(expr.kind, ExprKind::Column { .. }) || is_call(expr, &["classifier"]).is_some())
                        .then_some(expr));
                first.is_none()
            });
        }
        match first.map(|expr| &expr.kind) {
            Some(ExprKind::Column { table, .. }) => self.qualified_by(table.as_deref()),
            Some(ExprKind::Call(call)) => self.classified(call),
            _ => Some(ALL),
        }
    }

    fn at_row(
        &mut self,
        value: &ast::Expr,
        from_start: bool,
        offset: u32,
        is_final: bool,
        shift: i64,
    ) -> Option<Typed> {
        let of = self.subject([value])?;
        let place = self.navigation().place(of, from_start, offset, is_final, shift);
        self.navigation().inside = Some((of, place));
        let bound = scalar::bind(value, self);
        self.navigation().inside = None;
        let Typed { expr, ty } = bound?;
        if matches!(expr, Expr::Column(term) if self.navigation().terms[term].place().is_some()) {
            return Some(Typed { expr, ty });
        }
        let exists = self.navigation().term(Term::Exists(place), Type::Boolean).expr;
        Some(Typed { expr: Expr::Case(vec![exists, expr, Expr::literal(Value::Null)]), ty })
    }

    fn pattern_aggregate(&mut self, call: &Call, is_final: bool, span: Span) -> Option<Typed> {
        let name = call.name.name.folded();
        if call.over.is_some() || ![OF_ONE, OF_TWO].concat().contains(&name.as_str()) {
            return self.planner.refuse(
                span,
                "MATCH_RECOGNIZE cannot hold a window function",
                "use PREV, FIRST or LAST, or compute it in a view",
            );
        }
        let of = self
            .subject(call.args.iter().chain(call.filter.as_deref()).chain(call.order_by.iter().map(|key| &key.expr)))?;
        let counts_rows = name.is("count")
            && matches!(&call.args[..], [ast::Expr { kind: ExprKind::Column { name, .. }, .. }] if name.name.is("*"));
        let call = Call { args: if counts_rows { Vec::new() } else { call.args.clone() }, ..call.clone() };
        let outer_terms = std::mem::take(&mut self.navigation().terms);
        self.navigation().inside = Some((of, Place::default()));
        let bound = self.aggregate(name.as_str(), &call, Clause::InAggregate, span);
        self.navigation().inside = None;
        let terms = std::mem::replace(&mut self.navigation().terms, outer_terms);
        self.result(bound?, span, |binder, mut call| {
            let (navigation, mut exprs) = (binder.navigation(), Vec::new());
            let is_time = |term: usize| matches!(terms[term], Term::Column(_, id) if Some(id) == navigation.time);
            if call.order.iter().all(|key| !key.descending && matches!(key.expr, Expr::Column(term) if is_time(term))) {
                call.order.clear();
            }
            let aggregate = call.over_inputs(&mut exprs);
            let tracker =
                intern(&mut navigation.trackers, Tracker::Aggregate { of, aggregate, input: Formula { terms, exprs } });
            Some(intern(&mut navigation.terms, Term::Aggregate { tracker, is_final }))
        })
    }
}
