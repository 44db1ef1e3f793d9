//! Row values, as in `(a, b) IN ((1, 2), (3, 4))`. They are compared field by field.

use epzilla_expr::{Typed, build};

use super::{Built, Context, binary, bind, reported};
use crate::diagnostic::Diagnostic;
use crate::syntax::ast::{BinaryOp, Expr, ExprKind};

fn as_row(expr: &Expr) -> Option<&[Expr]> {
    if let ExprKind::Call(call) = &expr.kind { Some(&call.args[..]).filter(|_| call.name.name.is("row")) } else { None }
}

/// Those of a row value, or else the expression alone.
pub fn fields(expr: &Expr) -> &[Expr] {
    as_row(expr).unwrap_or(std::slice::from_ref(expr))
}

/// Both have the same number of fields.
pub fn are_equal(left: &[Typed], right: Vec<Typed>) -> Built {
    let equal = |(left, right): (&Typed, Typed)| binary(BinaryOp::Equal, left.clone(), right);
    build::and(left.iter().zip(right).map(equal).collect::<Result<_, _>>()?)
}

/// As `Context::special`, for a comparison of row values.
pub(super) fn comparison(expr: &Expr, context: &mut dyn Context) -> Option<Option<Typed>> {
    let (left, others, is_negated) = match &expr.kind {
        ExprKind::InList { expr, list } => (as_row(expr)?, &list[..], false),
        ExprKind::Binary { op: op @ (BinaryOp::Equal | BinaryOp::NotEqual), left, right } => {
            (as_row(left)?, std::slice::from_ref(&**right), *op == BinaryOp::NotEqual)
        }
        _ => return None,
    };
    let found =
        is_among(left, others, context).map(|found| if is_negated { found.and_then(build::not) } else { found });
    Some(found.and_then(|found| reported(found, expr.span, context)))
}

fn is_among(row: &[Expr], others: &[Expr], context: &mut dyn Context) -> Option<Built> {
    let left: Vec<_> = row.iter().map(|field| bind(field, context)).collect::<Option<_>>()?;
    let mut tests = Vec::new();
    for other in others {
        let size: usize = left.iter().map(|field| field.expr.size()).sum();
        let mistake = if fields(other).len() != row.len() {
            Some((format!("this must be a row of {} values", row.len()), "write them in parentheses: `(1, 2)`"))
        } else {
            (size * others.len() > epzilla_expr::MAX_NODES)
                .then(|| ("this list is too long".into(), "keep it in a table"))
        };
        if let Some((message, help)) = mistake {
            context.report(Diagnostic::error(other.span, message).help(help));
            return None;
        }
        tests.push(are_equal(&left, fields(other).iter().map(|field| bind(field, context)).collect::<Option<_>>()?));
    }
    Some(tests.into_iter().collect::<Result<_, _>>().and_then(build::or))
}
