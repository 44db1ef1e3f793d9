//! Warnings of rules that are valid, but cannot mean what their author wants. Each speaks only when it is sure.

mod extract;
mod json;
mod never;
mod options;
mod year;
mod zero;

pub use extract::check_null_test;
pub use never::{Never, never_holds};
pub use options::check_options;
pub use year::check_year;

use crate::diagnostic::Diagnostic;
use crate::syntax::ast::Expr;

/// Of this node alone.
pub fn check_node(expr: &Expr) -> Option<Diagnostic> {
    zero::check_divisor(expr).or_else(|| check_year(expr)).or_else(|| json::check_json_comparison(expr))
}

#[cfg(test)]
mod tests;
