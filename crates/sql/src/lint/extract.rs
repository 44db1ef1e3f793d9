//! Finds a test for NULL on `regexp_extract`, which other systems answer with NULL where nothing matches.

use epzilla_expr::Expr;

use crate::diagnostic::{Diagnostic, Span};

/// For the operand of `IS [NOT] NULL`.
pub fn check_null_test(operand: &Expr, span: Span) -> Option<Diagnostic> {
    operand.is_regexp_extract().then(|| {
        Diagnostic::warning(span, "`regexp_extract` gives '' where nothing matches, and NULL only for a NULL")
            .help("test for a match with `text ~ 'pattern'`, or write `nullif(regexp_extract(...), '')`")
    })
}
