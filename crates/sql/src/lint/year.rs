//! Finds a `strptime` that reads a month and no year.

use crate::diagnostic::Diagnostic;
use crate::syntax::ast::{Expr, ExprKind};

/// Of this node alone.
pub fn check_year(expr: &Expr) -> Option<Diagnostic> {
    let ExprKind::Call(call) = &expr.kind else { return None };
    let format = call.args.get(1).filter(|_| call.name.name.is("strptime") || call.name.name.is("try_strptime"))?;
    let ExprKind::String(text) = &format.kind else { return None };
    epzilla_expr::lacks_year(text).then(|| {
        Diagnostic::warning(format.span, "this format has no year, so each time is in 1900")
            .help("declare the field as a TIMESTAMP column with this FORMAT, which finds the year")
    })
}
