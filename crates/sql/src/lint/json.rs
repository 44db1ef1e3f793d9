//! Finds a part of JSON that is compared as if it were a plain value.

use crate::diagnostic::Diagnostic;
use crate::syntax::ast::{BinaryOp, Expr, ExprKind};

/// Of this node alone.
pub fn check_json_comparison(expr: &Expr) -> Option<Diagnostic> {
    let ExprKind::Binary { op, left, right } = &expr.kind else { return None };
    let (ExprKind::Call(call), ExprKind::String(text)) = (&left.kind, &right.kind) else { return None };
    let is_mistaken = match op {
        BinaryOp::Equal | BinaryOp::NotEqual => {
            text.starts_with(char::is_alphabetic) && !["true", "false", "null"].contains(&text.as_str())
        }
        BinaryOp::Less | BinaryOp::LessOrEqual | BinaryOp::Greater | BinaryOp::GreaterOrEqual => true,
        _ => false,
    };
    (is_mistaken && ["->", "#>"].contains(&call.name.name.as_str())).then(|| {
        Diagnostic::warning(expr.span, "this compares the text of JSON, in which a string has its quotes")
            .help("write `j ->> 'key'` for a text, and `(j ->> 'key')::DOUBLE` for a number")
    })
}
