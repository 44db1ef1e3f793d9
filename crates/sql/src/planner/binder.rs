//! Gives the expressions of one `SELECT` their meaning: columns, subqueries, and the calls that summarise rows.

use epzilla_expr::{Expr, Typed, build};
use epzilla_model::{Name, Type};

use super::Planner;
use super::calls::{self, Summaries};
use super::group_window::GroupWindow;
use super::pattern::Navigation;
use super::query::Ctes;
use super::scope::Scope;
use crate::diagnostic::{Diagnostic, Span};
use crate::scalar;
use crate::syntax::ast::{self, ExprKind, Ident, NamedWindow, SelectItem};

/// Where an expression stands, which decides what it may hold.
#[derive(Clone, Copy, PartialEq)]
pub enum Clause {
    On,
    Where,
    GroupBy,
    InAggregate,
    InWindow,
    Having,
    Qualify,
    Select,
}

/// One column of a select list.
#[derive(Clone)]
pub struct Selected {
    pub name: Name,
    pub value: Typed,
    pub span: Span,
}

pub struct Binder<'a, 'p> {
    pub(super) planner: &'a mut Planner<'p>,
    pub scope: &'a Scope<'a>,
    ctes: &'a Ctes<'a>,
    pub clause: Clause,
    pub windows: &'a [NamedWindow],
    /// The select list's aliases count where no column has the name. An item can use those before it.
    pub aliases: &'a [SelectItem],
    pub summaries: Summaries,
    /// The one in `GROUP BY`.
    pub group_window: Option<&'a GroupWindow<'a>>,
    pub has_unnested: bool,
    /// In `DEFINE` and `MEASURES`.
    pub navigation: Option<Box<Navigation>>,
}

impl<'a, 'p> Binder<'a, 'p> {
    pub(super) fn new(planner: &'a mut Planner<'p>, scope: &'a Scope<'a>, ctes: &'a Ctes<'a>) -> Self {
        Self {
            planner,
            scope,
            ctes,
            clause: Clause::Where,
            windows: &[],
            aliases: &[],
            summaries: Summaries::default(),
            group_window: None,
            has_unnested: false,
            navigation: None,
        }
    }

    fn in_clause<T>(&mut self, clause: Clause, bind: impl FnOnce(&mut Self) -> T) -> T {
        let outer = std::mem::replace(&mut self.clause, clause);
        let result = bind(self);
        self.clause = outer;
        result
    }

    pub fn value(&mut self, expr: &ast::Expr, clause: Clause) -> Option<Typed> {
        self.in_clause(clause, |binder| scalar::bind(expr, binder))
    }

    pub fn condition(&mut self, expr: &ast::Expr, clause: Clause) -> Option<Expr> {
        let condition = self.in_clause(clause, |binder| scalar::bind_condition(expr, binder))?.expr;
        self.planner.diagnostics.extend(super::lint::check_condition(&condition, &self.summaries, expr.span));
        Some(condition)
    }

    pub fn conjuncts(&mut self, condition: Option<&ast::Expr>, clause: Clause) -> Option<Vec<Expr>> {
        condition.map_or(Some(Vec::new()), |condition| Some(self.condition(condition, clause)?.into_conjuncts()))
    }

    pub fn select_list(&mut self, items: &[SelectItem], clause: Clause) -> Option<Vec<Selected>> {
        let (mut list, mut is_whole) = (Vec::with_capacity(items.len()), true);
        let aliases = self.aliases;
        for (at, item) in items.iter().enumerate() {
            self.aliases = &aliases[..at.min(aliases.len())];
            is_whole &= self.select_item(item, at + 1, clause, &mut list).is_some();
        }
        self.aliases = aliases;
        is_whole.then_some(list)
    }

    fn select_item(
        &mut self,
        item: &SelectItem,
        number: usize,
        clause: Clause,
        list: &mut Vec<Selected>,
    ) -> Option<()> {
        match item {
            SelectItem::Expr { expr, alias } => {
                let name = alias
                    .as_ref()
                    .or_else(|| own_name(expr))
                    .map_or_else(|| Name::new(&format!("column{number}")), |name| name.name.clone());
                list.push(Selected { name, value: self.value(expr, clause)?, span: expr.span });
            }
            SelectItem::Wildcard { .. } if self.scope.is_partial => return None,
            SelectItem::Wildcard { table: Some(table), .. } if !self.scope.has_table(table) => {
                return self.planner.fail(self.scope.unknown_table(table));
            }
            SelectItem::Wildcard { table, span } => {
                list.extend(self.scope.visible(table.as_ref()).map(|field| Selected {
                    name: field.name.clone(),
                    value: field.value(),
                    span: *span,
                }))
            }
        }
        Some(())
    }

    pub(super) fn column(&mut self, table: Option<&Ident>, name: &Ident) -> Option<Typed> {
        if let Some(field) = self.planner.checked(self.scope.find(table, name))? {
            return Some(field.value());
        }
        if self.scope.may_be_incomplete() {
            return None;
        }
        let aliased = self.aliases.iter().enumerate().find_map(|(at, item)| match item {
            SelectItem::Expr { expr, alias: Some(alias) } if table.is_none() && alias.name == name.name => {
                Some((at, expr))
            }
            _ => None,
        });
        match aliased {
            Some((_, expr)) if self.clause == Clause::Where && calls::summarises(expr) => self.planner.refuse(
                name.span,
                format!("WHERE comes before the aggregates and windows, so it cannot use the alias `{name}`"),
                "filter an aggregate with HAVING, and a window's result with QUALIFY",
            ),
            Some((at, expr)) => {
                self.planner.begin_expansion(name.span)?;
                let aliases = self.aliases;
                self.aliases = &aliases[..at];
                let value = scalar::bind(expr, self);
                self.aliases = aliases;
                self.planner.end_expansion(value, name.span)
            }
            None => self.window_time(table, name).or_else(|| self.planner.fail(self.scope.unknown_column(table, name))),
        }
    }

    /// Flink's name for a window's last millisecond.
    fn window_time(&self, table: Option<&Ident>, name: &Ident) -> Option<Typed> {
        let end = Ident { name: "window_end".into(), span: name.span };
        let end = self
            .scope
            .find(table, &end)
            .ok()?
            .filter(|end| name.name.is("window_time") && end.ty == Type::Timestamp)?;
        Some(Typed { expr: Expr::Column(end.id).shifted(-1000), ty: Type::Timestamp })
    }
}

impl scalar::Context for Binder<'_, '_> {
    fn special(&mut self, expr: &ast::Expr) -> Option<Option<Typed>> {
        self.planner.diagnostics.extend(crate::lint::check_node(expr));
        if let ExprKind::Call(call) = &expr.kind
            && !calls::is_summary(call)
            && self.planner.is_own_function(call)
        {
            let arguments = super::all(call.args.iter().map(|argument| scalar::bind(argument, self)));
            return Some(self.planner.call_function(call, arguments, expr.span));
        } else if let ExprKind::Is { expr: operand, test: ast::Test::Null } = &expr.kind {
            let operand = scalar::bind(operand, self);
            self.planner
                .diagnostics
                .extend(operand.as_ref().and_then(|it| crate::lint::check_null_test(&it.expr, expr.span)));
            return Some(operand.and_then(|operand| self.planner.typed(expr.span, build::is_null(operand))));
        } else if self.navigation.is_some() {
            return self.in_pattern(expr);
        }
        Some(match &expr.kind {
            ExprKind::Column { table, name } => self.column(table.as_deref(), name),
            ExprKind::Call(call) if calls::is_summary(call) => self.summary(call, expr.span),
            ExprKind::Call(call) if call.name.name.is("unnest") => self.unnest_in_list(call, expr.span),
            ExprKind::Call(call) if super::group_window::is_known(call.name.name.folded().as_str()) => {
                self.window_edge(call, expr.span)
            }
            ExprKind::Exists(_) | ExprKind::InQuery { .. } | ExprKind::Subquery(_) if self.clause == Clause::On => {
                self.planner.refuse(
                    expr.span,
                    "ON cannot hold a subquery",
                    "move it to WHERE, or into a WITH query that the join reads",
                )
            }
            ExprKind::Exists(query) => self.planner.exists(query, self.scope, self.ctes, expr.span),
            ExprKind::InQuery { expr: value, query } => {
                let values = super::all(scalar::fields(value).iter().map(|field| scalar::bind(field, self)));
                values.and_then(|values| self.planner.in_query(&values, query, self.scope, self.ctes, expr.span))
            }
            ExprKind::Subquery(query) => self.planner.value_of(query, self.scope, self.ctes, expr.span),
            _ => return None,
        })
    }

    fn report(&mut self, diagnostic: Diagnostic) {
        self.planner.diagnostics.push(diagnostic);
    }
}

/// As in PostgreSQL, a column without an alias is named after its column or function.
pub fn own_name(expr: &ast::Expr) -> Option<&Ident> {
    match &expr.kind {
        ExprKind::Column { name, .. } => Some(name),
        ExprKind::Call(call) if call.name.name.is("subscript") => own_name(call.args.first()?),
        ExprKind::Call(call) => Some(&call.name).filter(|_| !call.is_operator()),
        ExprKind::Cast { expr, .. } => own_name(expr),
        _ => None,
    }
}
