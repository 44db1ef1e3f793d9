//! The `FROM` clause: tables, joins and fixed windows.

use super::ast::{Expr, Ident, Join, JoinConstraint, JoinKind, Quoted, Relation, TableRef, WindowShape, Windowed};
use super::parser::{Parsed, Parser};
use crate::diagnostic::Span;

/// The levels of `MAX_DEPTH` that a join takes.
const JOIN_LEVELS: usize = 2;

impl Parser<'_> {
    pub fn tables(&mut self) -> Parsed<(TableRef, Vec<Join>)> {
        self.nested(1, |parser| {
            let grouped = parser.at("(") && !parser.at_query();
            let (first, mut joins) =
                if grouped { parser.parenthesised(Self::tables)? } else { (parser.table()?, Vec::new()) };
            while parser.join(&mut joins)? {
                parser.sink(JOIN_LEVELS)?;
            }
            joins.shrink_to_fit();
            Ok((first, joins))
        })
    }

    /// Adds the next join, if there is one.
    fn join(&mut self, joins: &mut Vec<Join>) -> Parsed<bool> {
        let start = self.token.span;
        let comma = self.eat(",");
        let cross = comma || self.eat_all(&["CROSS", "JOIN"]);
        let Some(kind) = (if cross { Some(JoinKind::Inner) } else { self.join_kind()? }) else { return Ok(false) };
        let table = self.table()?;
        let span = self.since(start);
        let constraint = if comma {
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
        if self.at("FULL") {
            let help = "write a `LEFT JOIN`, then `UNION ALL` and the other side's rows `WHERE NOT EXISTS` a partner";
            return self.refuse(self.token.span, "`FULL JOIN` is not supported", help);
        }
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
        let kind = self.eat_one_of(&[("LEFT", JoinKind::Left), ("RIGHT", JoinKind::Right)]);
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
        let relation = if self.eat_all(&["TABLE", "("]) {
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
        let relation = self.nested(JOIN_LEVELS, |parser| parser.recognize(table))?;
        self.aliased(relation, start)
    }

    fn aliased(&mut self, relation: Relation, start: Span) -> Parsed<TableRef> {
        let alias = self.alias()?;
        let columns = if alias.is_some() { self.column_names()? } else { Vec::new() };
        Ok(TableRef { relation, alias, columns, span: self.since(start) })
    }

    fn source(&mut self) -> Parsed<Relation> {
        if self.at("(") {
            self.subquery().map(Relation::Query)
        } else {
            self.name("the name of a stream, a view or a table").map(Relation::Named)
        }
    }

    fn windowed(&mut self) -> Parsed<Relation> {
        let function = self.token;
        let usage = if self.eat("TUMBLE") {
            "write `TUMBLE(stream, ts, size)`, with a zone such as 'Europe/Berlin' after the size if needed"
        } else if self.eat("HOP") {
            "write `HOP(stream, ts, slide, size)`"
        } else if self.eat("SESSION") {
            "write `SESSION(stream PARTITION BY key, ts, gap)`"
        } else {
            return self.expected("`TUMBLE`, `HOP` or `SESSION`");
        };
        self.expect("(")?;
        if !self.peek().is(",") {
            self.eat("TABLE");
        }
        let source = self.source()?;
        let partitioned = function.is("SESSION") && self.eat_all(&["PARTITION", "BY"]);
        if !partitioned {
            self.comma(usage)?;
        }
        let partition_by = if partitioned { self.session_keys()? } else { Vec::new() };
        let time = self.time_column()?;
        let length = self.length(usage)?;
        let shape = if function.is("TUMBLE") {
            WindowShape::Tumble { size: length, zone: self.zone()? }
        } else if function.is("HOP") {
            WindowShape::Hop { slide: length, size: self.length(usage)?, zone: self.zone()? }
        } else {
            WindowShape::Session { partition_by, gap: length }
        };
        if !self.eat(")") {
            return self.expected_with("`)`", usage);
        }
        Ok(Relation::Windowed(Box::new(Windowed { source, time, shape, span: self.since(function.span) })))
    }

    fn comma(&mut self, usage: &str) -> Parsed<()> {
        if self.eat(",") { Ok(()) } else { self.expected_with("`,`", usage) }
    }

    fn length(&mut self, usage: &str) -> Parsed<Expr> {
        self.comma(usage)?;
        self.expr()
    }

    fn zone(&mut self) -> Parsed<Option<Quoted>> {
        self.after(",", |parser| parser.string("a time zone"))
    }

    /// The keys and the comma after them. Commas also part the arguments: the last but one is the time column.
    fn session_keys(&mut self) -> Parsed<Vec<Expr>> {
        let mut keys = Vec::new();
        loop {
            if self.at_key_list() {
                keys.extend(self.parenthesised(|parser| parser.list(Self::expr))?);
            } else {
                keys.push(self.expr()?);
            }
            self.expect(",")?;
            if self.commas_ahead().nth(1).is_none() {
                return Ok(keys);
            }
        }
    }

    fn at_key_list(&self) -> bool {
        self.at("(") && self.ahead().nth(2).is_some_and(|token| token.is(","))
    }

    /// The commas that are left inside the current parentheses, and outside any further ones.
    fn commas_ahead(&self) -> impl Iterator<Item = ()> {
        let tokens = self.ahead().take_while(|token| !token.text.is_empty() && !token.is(";"));
        let levels = tokens.scan(0_usize, |open, token| {
            *open = (*open + usize::from(token.is("("))).checked_sub(usize::from(token.is(")")))?;
            Some((*open == 0 && token.is(",")).then_some(()))
        });
        levels.flatten()
    }

    fn time_column(&mut self) -> Parsed<Ident> {
        let described = self.eat_all(&["DESCRIPTOR", "("]);
        let mut column = self.name("the time column")?;
        if self.eat(".") {
            column = self.column_name()?;
        }
        if described {
            self.expect(")")?;
        }
        Ok(column)
    }
}
