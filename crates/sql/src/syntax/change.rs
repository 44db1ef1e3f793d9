//! `INSERT` and `DELETE`.

use super::ast::{Expr, Ident};
use super::parser::{Parsed, Parser};
use crate::diagnostic::Span;

#[derive(Clone, Debug)]
pub struct Change {
    pub table: Ident,
    pub action: Action,
    /// The whole statement, without its semicolon.
    pub span: Span,
}

#[derive(Clone, Debug)]
pub enum Action {
    /// Without `columns`, the values are for all that are not computed.
    Insert {
        columns: Vec<Ident>,
        rows: Vec<Values>,
    },
    Delete {
        condition: Option<Expr>,
    },
}

/// One row of `VALUES`.
#[derive(Clone, Debug)]
pub struct Values {
    pub values: Vec<Expr>,
    pub span: Span,
}

impl Parser<'_> {
    /// What follows `INSERT`.
    pub fn insert(&mut self) -> Parsed<Change> {
        let start = self.previous.span;
        self.expect("INTO")?;
        let (table, columns) = (self.name("a table's name")?, self.column_names()?);
        if self.at_query() {
            let help = "list the rows after `VALUES`, or name the query with `CREATE VIEW`";
            return self.refuse(self.token.span, "`INSERT` takes only `VALUES`", help);
        }
        self.expect("VALUES")?;
        let rows = self.list(|parser| {
            let start = parser.token.span;
            let values = parser.parenthesised(|parser| parser.list(Self::expr))?;
            Ok(Values { values, span: parser.since(start) })
        })?;
        if self.at_all(&["ON", "CONFLICT"]) {
            let help = "remove it: a row always replaces the one with its key";
            return self.refuse(self.token.span, "`INSERT` has no `ON CONFLICT`", help);
        }
        Ok(Change { table, action: Action::Insert { columns, rows }, span: self.since(start) })
    }

    /// What follows `DELETE`.
    pub fn delete(&mut self) -> Parsed<Change> {
        let start = self.previous.span;
        self.expect("FROM")?;
        let table = self.name("a table's name")?;
        let condition = self.after("WHERE", Self::expr)?;
        Ok(Change { table, action: Action::Delete { condition }, span: self.since(start) })
    }
}
