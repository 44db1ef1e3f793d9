//! Rules text to a syntax tree: a lexer and a recursive-descent parser.
//!
//! A mistake costs only its own statement, so one pass finds them in all. A tree is never deeper than `MAX_DEPTH`,
//! so whatever walks it may recurse.

mod array;
pub mod ast;
mod call;
pub mod canonical;
pub mod change;
mod distinct_on;
mod expr;
mod fixed_window;
mod from;
mod function;
mod lexer;
mod literal;
mod parser;
mod query;
pub mod recognize;
mod statement;
#[cfg(test)]
mod tests;
mod visit;
mod window;

use crate::diagnostic::Diagnostic;
use parser::Parser;
pub use query::TOP_N;
pub use statement::LoneQuery;

/// How deep a statement's expressions may nest, also through subqueries. A parenthesis, a call or a link in a chain of
/// operators counts once. Chains of `AND`, `OR` and `UNION ALL`, and lists, are flat: they may have any length.
pub const MAX_DEPTH: usize = 200;
/// How deeply queries may nest, also through `WITH`.
pub const MAX_QUERY_DEPTH: usize = 50;
/// In one `FROM`.
pub const MAX_JOINS: usize = 100;
/// The size of the largest source.
pub const MAX_SOURCE_BYTES: usize = 1 << 30;

/// The statements of the source at index `file`, read as they are asked for. A definition with a mistake after its name becomes
/// `Statement::Broken`.
pub fn parse<'a>(
    file: usize,
    text: &'a str,
    diagnostics: &'a mut Vec<Diagnostic>,
) -> impl Iterator<Item = ast::Statement> + 'a {
    let mut parser = Parser::new(file, text, diagnostics);
    std::iter::from_fn(move || parser.next_statement(false))
}

/// The last statement of a text that release 0.1.0 stored. A few expressions had another meaning then, and keep it.
pub fn parse_v1(text: &str, diagnostics: &mut Vec<Diagnostic>) -> Option<ast::Statement> {
    let mut parser = Parser::new(0, text, diagnostics);
    parser.is_v1 = true;
    std::iter::from_fn(|| parser.next_statement(false)).last()
}

/// A text that is one expression.
pub fn parse_expr(text: &str) -> Option<ast::Expr> {
    Parser::new(0, text, &mut Vec::new()).expr().ok()
}

/// As `parse`, but the source may end with a query that stands alone.
pub fn parse_ad_hoc(
    file: usize,
    text: &str,
    diagnostics: &mut Vec<Diagnostic>,
) -> (Vec<ast::Statement>, Option<LoneQuery>) {
    let mut parser = Parser::new(file, text, diagnostics);
    let statements = std::iter::from_fn(|| parser.next_statement(true)).collect();
    let known = parser.diagnostics.len();
    let query = if parser.token.kind == lexer::TokenKind::End { None } else { parser.lone_query().ok() };
    (statements, query.filter(|_| diagnostics.len() == known))
}

/// Whether a stream or column can have this name, and be used by it, without quotes.
pub fn is_plain_name(name: &str) -> bool {
    let query = format!("SELECT {name}, {name} FROM {name} WHERE {name} > 0");
    let is_word = name.chars().all(|c| c.is_alphanumeric() || c == '_');
    is_word && parse_ad_hoc(0, &query, &mut Vec::new()).1.is_some()
}

pub fn parse_all(text: &str, diagnostics: &mut Vec<Diagnostic>) -> Vec<ast::Statement> {
    parse(0, text, diagnostics).collect()
}
