//! Checks a `FROM` clause: its inputs, their names, and the conditions of its joins.

use std::ops::Range;

use epzilla_expr::{BinaryOp, Comparison, Expr, build};
use epzilla_model::Name;

use super::binder::{Binder, Clause};
use super::query::{Bound, Ctes};
use super::relation::Input;
use super::scope::Scope;
use super::windowed::Session;
use super::{Planner, all};
use crate::diagnostic::Span;
use crate::syntax::ast::{self, Ident, JoinConstraint, JoinKind, Select, TableRef};

/// An input, and how it is joined to those before it. The first is `Inner`, without conditions.
pub struct Item {
    pub input: Input,
    pub kind: JoinKind,
    pub conditions: Vec<Expr>,
    pub span: Span,
}

pub struct From {
    pub items: Vec<Item>,
    /// If the only item is a `SESSION`.
    pub session: Option<Session>,
}

impl Planner<'_> {
    /// Fills `scope` with the inputs' columns, as far as they are known.
    pub(super) fn from(&mut self, select: &Select, ctes: &Ctes, scope: &mut Scope) -> Option<From> {
        let mut session = None;
        let first = self.table(&select.from, ctes, scope, &mut session);
        let mut items = vec![first.map(|input| Item {
            input,
            kind: JoinKind::Inner,
            conditions: Vec::new(),
            span: select.from.span,
        })];
        let mut after_comma = None;
        for join in &select.joins {
            let first_new = scope.fields.len();
            let input = self.table(&join.table, ctes, scope, &mut session);
            let conditions = match &join.constraint {
                JoinConstraint::None => Some(Vec::new()),
                JoinConstraint::Comma => {
                    after_comma = Some(first_new);
                    Some(Vec::new())
                }
                _ if join.kind == JoinKind::Right && after_comma.is_some() => {
                    self.refuse(join.span, "RIGHT JOIN cannot follow a comma", "swap its sides and write LEFT JOIN")
                }
                JoinConstraint::On(condition) => {
                    Binder::new(self, scope, ctes).condition(condition, Clause::On).map(Expr::into_conjuncts)
                }
                JoinConstraint::Using(names) => all(names
                    .iter()
                    .enumerate()
                    .map(|(at, name)| self.using(name, at, join, scope, after_comma.unwrap_or(0)..first_new))),
            };
            items.push(input.zip(conditions).map(|(input, conditions)| Item {
                input,
                kind: join.kind,
                conditions,
                span: join.span,
            }));
        }
        if let (Some(_), Some(join)) = (&session, select.joins.first()) {
            let help = "join first, in a view or WITH query that SESSION reads, or join to the sessions' result";
            return self.refuse(join.span, "SESSION must be alone in FROM", help);
        }
        Some(From { items: all(items)?, session })
    }

    pub(super) fn table(
        &mut self,
        table: &TableRef,
        ctes: &Ctes,
        scope: &mut Scope,
        session: &mut Option<Session>,
    ) -> Option<Input> {
        let name = table.alias.as_ref().or_else(|| own_name(&table.relation));
        let bound = self.relation(&table.relation, ctes, session).and_then(|mut bound| {
            self.rename(&mut bound.fields, &table.columns)?;
            match name.filter(|name| scope.has_table(name)) {
                Some(name) => self.refuse(
                    name.span,
                    format!("FROM has two inputs called `{name}`"),
                    format!("give each an alias: `{name} a JOIN {name} b`"),
                ),
                None => Some(bound),
            }
        });
        scope.is_partial |= bound.is_none();
        let Bound { input, mut fields } = bound?;
        let name: Option<&Name> = name.map(|name| &name.name);
        for field in &mut fields {
            field.table = name.cloned();
            self.labels[field.id] = Some((field.table.clone(), field.name.clone()));
        }
        scope.fields.append(&mut fields);
        Some(input)
    }

    pub(super) fn relation(
        &mut self,
        relation: &ast::Relation,
        ctes: &Ctes,
        session: &mut Option<Session>,
    ) -> Option<Bound> {
        match relation {
            ast::Relation::Named(name) => self.named(name, ctes),
            ast::Relation::Query(query) => self.query(query, ctes),
            ast::Relation::Recognize(clause) => self.recognize(clause, ctes),
            ast::Relation::Windowed(windowed) => self.windowed(windowed, ctes, session),
        }
    }

    /// The equality for one column of `USING`. As in SQL, the column then stands once, at place `at` of `*`.
    fn using(
        &mut self,
        name: &Ident,
        at: usize,
        join: &ast::Join,
        scope: &mut Scope,
        before: Range<usize>,
    ) -> Option<Expr> {
        let find = |places: Range<usize>| {
            let mut found =
                places.filter(|&place| scope.fields[place].name == name.name && !scope.fields[place].is_merged);
            found.next().filter(|_| found.next().is_none())
        };
        let (Some(left), Some(right)) = (find(before.clone()), find(before.end..scope.fields.len())) else {
            let message = format!("USING needs exactly one column `{name}` on each side");
            return if scope.is_partial {
                None
            } else {
                self.refuse(name.span, message, "write the condition with ON")
            };
        };
        // In an ASOF join, the last column is the one that looks back.
        let is_last = matches!(&join.constraint, JoinConstraint::Using(names) if at + 1 == names.len());
        let looks_back = is_last && matches!(join.kind, JoinKind::AsOf | JoinKind::AsOfLeft);
        let comparison = if looks_back { Comparison::GreaterOrEqual } else { Comparison::Equal };
        let equal =
            build::binary(BinaryOp::Compare(comparison), scope.fields[left].value(), scope.fields[right].value());
        if join.kind == JoinKind::Right {
            scope.fields.swap(left, right);
        }
        scope.fields[right].is_merged = true;
        scope.fields[(before.start + at).min(left)..=left].rotate_right(1);
        Some(self.typed(name.span, equal)?.expr)
    }
}

/// What an input without an alias is called.
pub fn own_name(relation: &ast::Relation) -> Option<&Ident> {
    match relation {
        ast::Relation::Named(name) => Some(name),
        ast::Relation::Query(_) | ast::Relation::Recognize(_) => None,
        ast::Relation::Windowed(windowed) => own_name(&windowed.source),
    }
}
