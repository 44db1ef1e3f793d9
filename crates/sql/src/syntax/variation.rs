//! Triggers that repeat an earlier one word for word, but for their name and their `WHERE`.
//!
//! Large sets of rules are mostly written by programs, and look like that. Only what differs is parsed.

use super::ast::{Expr, Ident, Statement};
use super::parser::Parser;
use super::query::QUERY_LEVELS;
use crate::diagnostic::Span;

/// Takes a source's statements.
pub trait Listener {
    fn statement(&mut self, statement: Statement);

    /// The text of a trigger from its name up to its `WHERE`, both excluded, if it would take a variation of it.
    fn stem(&self) -> Option<Span> {
        None
    }

    /// If it declines, the trigger comes again as a statement.
    fn variation(&mut self, _name: Ident, _condition: Expr) -> bool {
        false
    }
}

impl<F: FnMut(Statement)> Listener for F {
    fn statement(&mut self, statement: Statement) {
        self(statement);
    }
}

impl Parser<'_> {
    /// Passes the next statement if the listener takes it as a variation.
    pub fn offer_variation(&mut self, listener: &mut dyn Listener) -> bool {
        let Some(stem) = listener.stem() else { return false };
        self.attempt(|parser| {
            parser
                .variation(stem)
                .is_some_and(|(name, condition)| parser.at(";") && listener.variation(name, condition))
        })
    }

    fn variation(&mut self, stem: Span) -> Option<(Ident, Expr)> {
        let known = self.diagnostics.len();
        self.eat("CREATE").then(|| self.eat_all(&["OR", "REPLACE"]))?;
        let name = (self.eat("TRIGGER") && self.at_name()).then(|| self.name("a name"))?.ok()?;
        (self.skip_repetition(stem) && self.eat("WHERE")).then_some(())?;
        let condition = self.nested(QUERY_LEVELS, Self::expr).ok()?;
        (self.diagnostics.len() == known).then_some((name, condition))
    }
}
