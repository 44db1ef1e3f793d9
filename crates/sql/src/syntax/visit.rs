//! Walks the parts of an expression.

use super::ast::{Call, Expr, ExprKind};

impl Expr {
    /// Shows `visitor` this expression and, wherever it answers `true`, the parts of what it was shown.
    ///
    /// Enters neither subqueries nor the bounds of a frame, which are constants.
    pub fn visit<'a>(&'a self, visitor: &mut impl FnMut(&'a Expr) -> bool) {
        if visitor(self) {
            self.for_each_part(&mut |part| part.visit(visitor));
        }
    }

    /// The direct parts, from left to right.
    pub fn for_each_part<'a>(&'a self, mut each: &mut dyn FnMut(&'a Expr)) {
        match &self.kind {
            ExprKind::Null
            | ExprKind::Boolean(_)
            | ExprKind::Number(_)
            | ExprKind::String(_)
            | ExprKind::Interval(_)
            | ExprKind::Column { .. }
            | ExprKind::Exists(_)
            | ExprKind::Subquery(_) => {}
            ExprKind::Not(expr)
            | ExprKind::Negate(expr)
            | ExprKind::Is { expr, .. }
            | ExprKind::InQuery { expr, .. }
            | ExprKind::Cast { expr, .. } => each(expr),
            ExprKind::And(terms) | ExprKind::Or(terms) => terms.iter().for_each(each),
            ExprKind::Binary { left, right, .. } => [&**left, right].into_iter().for_each(each),
            ExprKind::Between { expr, low, high } => [&**expr, low, high].into_iter().for_each(each),
            ExprKind::Like { expr, pattern, escape, .. } => {
                [&**expr, pattern].into_iter().chain(escape.as_deref()).for_each(each);
            }
            ExprKind::InList { expr, list } => [&**expr].into_iter().chain(list).for_each(each),
            ExprKind::Case { operand, arms, otherwise } => {
                let arms = arms.iter().flat_map(|(when, then)| [when, then]);
                operand.as_deref().into_iter().chain(arms).chain(otherwise.as_deref()).for_each(each);
            }
            ExprKind::Call(call) => {
                let Call { args, order_by, filter, over, .. } = &**call;
                args.iter().chain(order_by.iter().map(|key| &key.expr)).chain(filter.as_deref()).for_each(&mut each);
                if let Some(over) = over {
                    over.partition_by.iter().chain(over.order_by.iter().map(|key| &key.expr)).for_each(each);
                }
            }
        }
    }
}
