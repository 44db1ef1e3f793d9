//! The `FROM` clause: tables and joins.

use super::MAX_JOINS;
use super::ast::{Expr, Join, JoinConstraint, JoinKind, Relation, TableRef};
use super::parser::{Parsed, Parser};
use crate::diagnostic::Span;

/// In PostgreSQL's `FROM` they need no `UNNEST`.
const ELEMENTS_OF_JSON: [&str; 4] =
    ["json_array_elements", "jsonb_array_elements", "json_array_elements_text", "jsonb_array_elements_text"];

impl Parser<'_> {
    pub fn tables(&mut self) -> Parsed<(TableRef, Vec<Join>)> {
        let grouped = self.at("(") && !self.at_query();
        let (first, mut joins) = if grouped {
            self.nested(1, |parser| parser.parenthesised(Self::tables))?
        } else {
            (self.table()?, Vec::new())
        };
        while self.join(&mut joins)? {}
        joins.shrink_to_fit();
        Ok((first, joins))
    }

    /// Adds the next join, if there is one.
    fn join(&mut self, joins: &mut Vec<Join>) -> Parsed<bool> {
        let start = self.token.span;
        let comma = self.eat(",");
        let cross = comma || self.eat_all(&["CROSS", "JOIN"]);
        let Some(kind) = (if cross { Some(JoinKind::Inner) } else { self.join_kind()? }) else { return Ok(false) };
        let table = self.table()?;
        let span = self.since(start);
        let constraint = if joins.len() == MAX_JOINS {
            return self.refuse(span, format!("FROM may have at most {MAX_JOINS} joins"), "move some into a view");
        } else if comma {
            JoinConstraint::Comma
        } else if cross {
            JoinConstraint::None
        } else if self.eat("ON") {
            JoinConstraint::On(self.expr()?)
        } else if self.eat("USING") {
            JoinConstraint::Using(self.parenthesised(|parser| parser.list(Self::column_name))?)
        } else {
            return self.expected("`ON` and the join's condition");
        };
        joins.push(Join { kind, table, constraint, span });
        Ok(true)
    }

    fn join_kind(&mut self) -> Parsed<Option<JoinKind>> {
        if self.at("NATURAL") {
            let message = "`NATURAL JOIN` would change its meaning whenever a stream gains a column";
            return self.refuse(self.token.span, message, "name the columns with `JOIN ... USING (k)` or `ON`");
        }
        if self.eat("ASOF") {
            return match self.join_kind_without_asof()? {
                Some(JoinKind::Inner) => Ok(Some(JoinKind::AsOf)),
                Some(JoinKind::Left) => Ok(Some(JoinKind::AsOfLeft)),
                _ => self.refuse(
                    self.previous.span,
                    "ASOF goes with JOIN and LEFT JOIN",
                    "put the stream whose rows ask on the left",
                ),
            };
        }
        self.join_kind_without_asof()
    }

    fn join_kind_without_asof(&mut self) -> Parsed<Option<JoinKind>> {
        let kind = self.eat_one_of(&[("LEFT", JoinKind::Left), ("RIGHT", JoinKind::Right), ("FULL", JoinKind::Full)]);
        if kind.is_some() {
            self.eat("OUTER");
        } else if !self.eat("INNER") && !self.at("JOIN") {
            return Ok(None);
        }
        if self.at("ASOF") {
            return self.expected_with("`JOIN`", "ASOF comes first: write `ASOF JOIN` or `ASOF LEFT JOIN`");
        }
        self.expect("JOIN")?;
        Ok(kind.or(Some(JoinKind::Inner)))
    }

    fn table(&mut self) -> Parsed<TableRef> {
        let start = self.token.span;
        if self.at_all(&["LATERAL", "("]) {
            let help = "for one value of other rows, put a subquery in the select list; for the rows, write a JOIN";
            return self.refuse(start, "`LATERAL` goes only with `UNNEST`", help);
        }
        let relation = if self.eat_all(&["LATERAL", "UNNEST"]) || self.peek().is("(") && self.eat("UNNEST") {
            let array = self.parenthesised(Self::boxed_expr)?;
            Relation::Unnest { array, with_ordinality: self.eat_all(&["WITH", "ORDINALITY"]) }
        } else if self.ahead().nth(usize::from(self.at("LATERAL"))).is_some_and(|it| it.is_any(&ELEMENTS_OF_JSON)) {
            self.eat("LATERAL");
            Relation::Unnest { array: self.boxed_expr()?, with_ordinality: self.eat_all(&["WITH", "ORDINALITY"]) }
        } else if self.at_all(&["(", "VALUES"]) {
            return self.refuse(
                start,
                "`VALUES` cannot stand in FROM",
                "put the rows in a table, with CREATE TABLE and INSERT",
            );
        } else if self.eat_all(&["TABLE", "("]) {
            let windowed = self.windowed()?;
            self.expect(")")?;
            windowed
        } else if self.at_name() && self.peek().is("(") {
            self.windowed()?
        } else {
            self.source()?
        };
        let table = self.aliased(relation, start)?;
        if !self.eat("MATCH_RECOGNIZE") {
            return Ok(table);
        }
        let relation = self.nested(2, |parser| parser.recognize(table))?;
        self.aliased(relation, start)
    }

    fn aliased(&mut self, relation: Relation, start: Span) -> Parsed<TableRef> {
        let as_of = self.as_of()?;
        let alias = self.alias()?;
        let columns = if alias.is_some() { self.column_names()? } else { Vec::new() };
        let as_of = if as_of.is_some() { as_of } else { self.as_of()? };
        Ok(TableRef { relation, as_of, alias, columns, span: self.since(start) })
    }

    fn as_of(&mut self) -> Parsed<Option<Box<Expr>>> {
        self.eat_all(&["FOR", "SYSTEM_TIME", "AS", "OF"]).then(|| self.boxed_expr()).transpose()
    }

    pub fn source(&mut self) -> Parsed<Relation> {
        if self.at("(") {
            self.subquery().map(Relation::Query)
        } else {
            self.name("the name of a stream, a view or a table").map(Relation::Named)
        }
    }
}
