//! Expressions over one record of a stream or table: computed columns, and the condition of a `DELETE`.

use epzilla_expr::{Expr, Row, Typed};
use epzilla_model::codec::tagged;
use epzilla_model::{ColumnDef, Compiled, Formula, Name, Value};

use crate::diagnostic::Diagnostic;
use crate::planner::scope::choices;
use crate::scalar::Context;
use crate::syntax::ast::{self, ExprKind, Ident};

/// Gives names their meaning: each is one of `columns`.
pub struct Record<'a> {
    pub owner: &'a Name,
    pub columns: &'a [ColumnDef],
    pub diagnostics: &'a mut Vec<Diagnostic>,
}

impl Record<'_> {
    /// `None` if the mistake has been reported.
    pub fn find(&mut self, name: &Ident) -> Option<usize> {
        let found = self.columns.iter().position(|column| column.name == name.name);
        if found.is_none() {
            let names: Vec<_> = self.columns.iter().map(|column| column.name.as_str()).collect();
            let error = Diagnostic::error(name.span, format!("`{}` has no column `{name}`", self.owner));
            self.report(error.help(choices(name.name.as_str(), &names, "columns")));
        }
        found
    }
}

impl Context for Record<'_> {
    fn special(&mut self, expr: &ast::Expr) -> Option<Option<Typed>> {
        let ExprKind::Column { table, name } = &expr.kind else { return None };
        if let Some(other) = table.as_ref().filter(|table| table.name != *self.owner) {
            let message = format!("only the columns of `{}` can be read here", self.owner);
            self.report(Diagnostic::error(other.span, message).help(format!("remove `{other}.`")));
            return Some(None);
        }
        Some(self.find(name).map(|index| Typed::column(index, self.columns[index].ty.clone())))
    }

    fn report(&mut self, diagnostic: Diagnostic) {
        self.diagnostics.push(diagnostic);
    }
}

pub fn formula(expr: Expr) -> Formula {
    Formula::new(&tagged::encode(&expr), OverRow(expr))
}

struct OverRow(Expr);

impl Compiled for OverRow {
    fn evaluate(&self, row: &[Value]) -> Result<Value, String> {
        self.0.eval(Row::one(row)).map_err(|fault| fault.to_string())
    }

    fn keys(&self, columns: &[usize]) -> Option<Vec<Vec<Value>>> {
        self.0.confines(columns).filter(|_| !self.0.can_fail())
    }

    fn reads(&self, column: usize) -> bool {
        let mut reads = false;
        self.0.visit_columns(&mut |other| reads |= other == column);
        reads
    }
}
