//! Finds a division by a zero that is written out.

use crate::diagnostic::Diagnostic;
use crate::syntax::ast::{BinaryOp, Expr, ExprKind};

/// Of this node alone.
pub fn check_divisor(expr: &Expr) -> Option<Diagnostic> {
    let ExprKind::Binary { op: BinaryOp::Divide | BinaryOp::Remainder, right, .. } = &expr.kind else { return None };
    is_zero(right).then(|| {
        Diagnostic::warning(right.span, "this divides by zero, so each row that comes here with a value is a reject")
            .help("correct the divisor")
    })
}

fn is_zero(expr: &Expr) -> bool {
    match &expr.kind {
        ExprKind::Number(digits) => {
            digits.chars().take_while(|it| !matches!(it, 'e' | 'E')).all(|it| matches!(it, '-' | '0' | '.' | '_'))
        }
        ExprKind::Negate(inner) => is_zero(inner),
        _ => false,
    }
}
