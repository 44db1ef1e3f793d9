//! Checks a `FROM` clause: its inputs, their names, and the conditions of its joins.

use std::ops::Range;

use epzilla_expr::{BinaryOp, Comparison, Expr, build};
use epzilla_model::{Name, Type};

use super::binder::{Binder, Clause};
use super::query::{Bound, Ctes};
use super::relation::Input;
use super::scope::{Field, Scope};
use super::timing::Point;
use super::unnest::Elements;
use super::windowed::Session;
use super::{ColumnId, Planner, all};
use crate::diagnostic::Span;
use crate::syntax::ast::{self, Ident, JoinConstraint, JoinKind, Select, TableRef};

/// An input, and how it is joined to those before it. The first is `Inner`, without conditions.
pub struct Item {
    pub source: Source,
    pub kind: JoinKind,
    pub conditions: Vec<Expr>,
    /// The columns of a `FULL JOIN`'s `USING`, which come from either side.
    pub merged: Vec<(ColumnId, Expr)>,
    pub span: Span,
}

#[expect(clippy::large_enum_variant, reason = "there are few, and nearly all are inputs")]
pub enum Source {
    Input(Input),
    Elements(Elements),
}

impl Item {
    pub fn first(input: Input, span: Span) -> Self {
        Self { source: Source::Input(input), kind: JoinKind::Inner, conditions: Vec::new(), merged: Vec::new(), span }
    }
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
        let mut items = vec![first.map(|input| Item::first(input, select.from.span))];
        if let Some(time) = &select.from.as_of {
            items.push(self.refuse(
                time.span,
                "FOR SYSTEM_TIME goes with the right side of a join",
                "put the stream whose rows ask first",
            ));
        }
        let mut after_comma = None;
        for join in &select.joins {
            let first_new = scope.fields.len();
            let source = match &join.table.relation {
                ast::Relation::Unnest { .. } => self.elements(&join.table, ctes, scope).map(Source::Elements),
                _ => self.table(&join.table, ctes, scope, &mut session).map(Source::Input),
            };
            let mut merged = Vec::new();
            let conditions = match &join.constraint {
                JoinConstraint::None => Some(Vec::new()),
                JoinConstraint::Comma => {
                    after_comma = Some(first_new);
                    Some(Vec::new())
                }
                _ if matches!(join.kind, JoinKind::Right | JoinKind::Full) && after_comma.is_some() => self.refuse(
                    join.span,
                    "RIGHT JOIN and FULL JOIN cannot follow a comma",
                    "write CROSS JOIN for the comma",
                ),
                JoinConstraint::On(condition) => {
                    Binder::new(self, scope, ctes).condition(condition, Clause::On).map(Expr::into_conjuncts)
                }
                JoinConstraint::Using(names) => all(names.iter().enumerate().map(|(at, name)| {
                    self.using(name, at, join, scope, after_comma.unwrap_or(0)..first_new, &mut merged)
                })),
            };
            let item = source.zip(conditions).map(|(source, conditions)| Item {
                source,
                kind: join.kind,
                conditions,
                merged,
                span: join.span,
            });
            items.push(match &join.table.as_of {
                Some(time) => item.and_then(|item| self.as_it_was(item, time, scope, ctes)),
                None => item,
            });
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
        let (input, fields) = self.relation(&table.relation, ctes, session).map(|it| (it.input, it.fields)).unzip();
        self.bring_into(scope, table, fields).and(input)
    }

    /// `fields` are `None` if the input has a mistake.
    pub(super) fn bring_into(&mut self, scope: &mut Scope, table: &TableRef, fields: Option<Vec<Field>>) -> Option<()> {
        let name = table.alias.as_ref().or_else(|| own_name(&table.relation));
        let fields = fields.and_then(|mut fields| {
            self.rename(&mut fields, &table.columns)?;
            match name.filter(|name| scope.has_table(name)) {
                Some(name) => self.refuse(
                    name.span,
                    format!("FROM has two inputs called `{name}`"),
                    format!("give each an alias: `{name} a JOIN {name} b`"),
                ),
                None => Some(fields),
            }
        });
        scope.is_partial |= fields.is_none();
        let name: Option<&Name> = name.map(|name| &name.name);
        for field in fields? {
            self.labels[field.id] = Some((name.cloned(), field.name.clone()));
            scope.fields.push(Field { table: name.cloned(), ..field });
        }
        Some(())
    }

    /// `FOR SYSTEM_TIME AS OF`. A table is read as it stands anyway, and a stream is asked for its latest row.
    fn as_it_was(&mut self, mut item: Item, written: &ast::Expr, scope: &Scope, ctes: &Ctes) -> Option<Item> {
        let time = Binder::new(self, scope, ctes).value(written, Clause::On)?;
        let time = self.typed(written.span, build::expect(time, Type::Timestamp, "the time after AS OF"))?;
        let Source::Input(Input::Rows(rows)) = &item.source else { return Some(item) };
        let timing = self.timing(rows, item.span, "FOR SYSTEM_TIME")?;
        let own = timing.columns().filter(|&id| timing.is_sure(id) && scope.fields.iter().any(|field| field.id == id));
        let own = own.min_by_key(|&id| timing.most(Point::RowTime, Point::Column(id)).abs());
        let own = own.or_else(|| self.refuse(item.span, "these rows have no time column", super::LOST_TIMES))?;
        item.conditions.push(Expr::Compare(Comparison::GreaterOrEqual, Box::new([time.expr, Expr::Column(own)])));
        item.kind = match item.kind {
            JoinKind::Inner | JoinKind::AsOf => JoinKind::AsOf,
            JoinKind::Left | JoinKind::AsOfLeft => JoinKind::AsOfLeft,
            JoinKind::Right | JoinKind::Full => {
                return self.refuse(
                    item.span,
                    "FOR SYSTEM_TIME goes with JOIN and LEFT JOIN",
                    "put the stream whose rows ask first",
                );
            }
        };
        Some(item)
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
            ast::Relation::Unnest { array, .. } => self.refuse(
                array.span,
                "UNNEST follows the stream whose arrays it reads",
                "write `FROM s CROSS JOIN UNNEST(s.tags) AS u(tag)`; to test for an element, `'x' = ANY (tags)`",
            ),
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
        merged: &mut Vec<(ColumnId, Expr)>,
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
        if join.kind == JoinKind::Full {
            let either = self.typed(
                name.span,
                build::call("coalesce", vec![scope.fields[left].value(), scope.fields[right].value()]),
            )?;
            let field = Field::new(scope.fields[left].name.clone(), self.new_column(), either.ty);
            merged.push((field.id, either.expr));
            let own = std::mem::replace(&mut scope.fields[left], field);
            scope.fields.push(Field { is_merged: true, ..own });
        }
        scope.fields[(before.start + at).min(left)..=left].rotate_right(1);
        Some(self.typed(name.span, equal)?.expr)
    }
}

/// What an input without an alias is called.
pub fn own_name(relation: &ast::Relation) -> Option<&Ident> {
    match relation {
        ast::Relation::Named(name) => Some(name),
        ast::Relation::Query(_) | ast::Relation::Recognize(_) | ast::Relation::Unnest { .. } => None,
        ast::Relation::Windowed(windowed) => own_name(&windowed.source),
    }
}
