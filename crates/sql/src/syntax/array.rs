//! Arrays, subscripts, `ANY` and `ALL`. They become calls, or `IN` where a subquery follows.

use super::ast::{Expr, ExprKind};
use super::call::plain_call;
use super::parser::{Parsed, Parser};
use super::query::Use;

impl Parser<'_> {
    /// `ARRAY[a, b]`, or `[a, b]`.
    pub fn array(&mut self) -> Parsed<ExprKind> {
        let span = self.token.span;
        self.eat("ARRAY");
        self.expect("[")?;
        let elements = if self.at("]") { Vec::new() } else { self.list(Self::expr)? };
        self.expect("]")?;
        Ok(plain_call("array", span, elements))
    }

    pub fn subscript(&mut self, array: Expr) -> Parsed<ExprKind> {
        let span = self.advance().span;
        let position = self.expr()?;
        self.expect("]")?;
        Ok(plain_call("subscript", span, vec![array, position]))
    }

    pub fn at_any_or_all(&self) -> bool {
        self.token.is_any(&["ANY", "SOME", "ALL"]) && self.peek().is("(")
    }

    /// What follows `left operator`. If the caller will negate the result, the quantifier is turned round:
    /// `x NOT LIKE ALL (a)` is `NOT (x LIKE ANY (a))`.
    pub fn any_or_all(&mut self, operator: &str, left: Expr, negated: bool) -> Parsed<ExprKind> {
        let word = self.advance();
        let all = word.is("ALL") != negated;
        let operator = match operator {
            "==" => "=",
            "!=" => "<>",
            other => other.trim_start_matches('!'),
        };
        if !self.at_query() {
            let name = format!("{} {}", operator.to_lowercase(), if all { "all" } else { "any" });
            let arguments = vec![left, self.parenthesised(Self::expr)?];
            return Ok(self.dated_call(&name, word.span, arguments));
        } else if !matches!((operator, all), ("=", false) | ("<>", true)) {
            let help = "use IN or NOT IN, or move the comparison into `[NOT] EXISTS (SELECT ... WHERE ...)`";
            return self.refuse(word.span, "only `= ANY` and `<> ALL` take a subquery", help);
        }
        let start = left.span;
        let kind = ExprKind::InQuery { expr: Box::new(left), query: self.subquery_as(Use::Items)? };
        self.sink(1)?;
        Ok(if all { ExprKind::Not(Box::new(Expr { kind, span: self.since(start) })) } else { kind })
    }
}
