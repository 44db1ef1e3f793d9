//! Expressions, by precedence climbing with PostgreSQL's precedences.

use super::ast::{BinaryOp, Expr, ExprKind, Test};
use super::call::plain_call;
use super::parser::{Parsed, Parser};
use super::query::Use;
use crate::diagnostic::Span;

/// From the loosest to the tightest.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Precedence {
    Lowest,
    Or,
    And,
    Not,
    Is,
    Comparison,
    /// `BETWEEN`, `IN` and `LIKE`.
    Predicate,
    Other,
    Sum,
    Product,
    Power,
    Zone,
    Sign,
    Cast,
}

#[derive(Clone, Copy)]
enum Operator {
    Or,
    And,
    Is,
    Predicate,
    Binary(BinaryOp),
    /// One that becomes a call of this name.
    Named(&'static str),
    Zone,
    Cast,
    Subscript,
}

const NAMED_OPERATORS: [&str; 13] = ["<<=", "<<", ">>=", "&&", "&", "|", "->", "->>", "#>", "#>>", "@>", "<@", "?"];
const PREDICATES: &[&str] = &["BETWEEN", "IN", "LIKE", "ILIKE"];

impl Parser<'_> {
    pub fn expr(&mut self) -> Parsed<Expr> {
        self.expr_above(Precedence::Lowest)
    }

    pub fn boxed_expr(&mut self) -> Parsed<Box<Expr>> {
        self.expr().map(Box::new)
    }

    /// An expression whose operators all bind more tightly than `floor`.
    pub fn expr_above(&mut self, floor: Precedence) -> Parsed<Expr> {
        self.nested(1, |parser| {
            let start = parser.token.span;
            let mut left = parser.operand()?;
            while let Some((precedence, operator)) = parser.operator().filter(|(precedence, _)| *precedence > floor) {
                parser.sink(1)?;
                left = parser.operation(start, left, precedence, operator)?;
            }
            Ok(left)
        })
    }

    fn operator(&self) -> Option<(Precedence, Operator)> {
        if let Some(symbol) = self.named_operator() {
            return Some((Precedence::Other, Operator::Named(symbol)));
        }
        let (precedence, op) = match self.token.text {
            "=" | "==" => (Precedence::Comparison, BinaryOp::Equal),
            "<>" | "!=" => (Precedence::Comparison, BinaryOp::NotEqual),
            "<" => (Precedence::Comparison, BinaryOp::Less),
            "<=" => (Precedence::Comparison, BinaryOp::LessOrEqual),
            ">" => (Precedence::Comparison, BinaryOp::Greater),
            ">=" => (Precedence::Comparison, BinaryOp::GreaterOrEqual),
            "||" => (Precedence::Other, BinaryOp::Concat),
            "~" | "!~" => (Precedence::Other, BinaryOp::Matches),
            "~*" | "!~*" => (Precedence::Other, BinaryOp::MatchesIgnoringCase),
            "+" => (Precedence::Sum, BinaryOp::Add),
            "-" => (Precedence::Sum, BinaryOp::Subtract),
            "*" => (Precedence::Product, BinaryOp::Multiply),
            "/" => (Precedence::Product, BinaryOp::Divide),
            "%" => (Precedence::Product, BinaryOp::Remainder),
            "^" => (Precedence::Power, BinaryOp::Power),
            "::" => return Some((Precedence::Cast, Operator::Cast)),
            "[" => return Some((Precedence::Cast, Operator::Subscript)),
            _ if self.at("OR") => return Some((Precedence::Or, Operator::Or)),
            _ if self.at("AND") => return Some((Precedence::And, Operator::And)),
            _ if self.at("IS") => return Some((Precedence::Is, Operator::Is)),
            _ if self.at_all(&["AT", "TIME", "ZONE"]) => return Some((Precedence::Zone, Operator::Zone)),
            _ => {
                let word = if self.at("NOT") { self.peek() } else { self.token };
                let is_similar = word.is("SIMILAR") && self.ahead().skip(1).take(2).any(|token| token.is("TO"));
                return (word.is_any(PREDICATES) || is_similar).then_some((Precedence::Predicate, Operator::Predicate));
            }
        };
        Some((precedence, Operator::Binary(op)))
    }

    /// `>>` is two tokens, because it also closes `ARRAY<ARRAY<T>>`.
    fn named_operator(&self) -> Option<&'static str> {
        let is_doubled = self.at_all(&[">", ">"]) && self.peek().span.start == self.token.span.end;
        if is_doubled { Some(">>") } else { NAMED_OPERATORS.into_iter().find(|symbol| self.at(symbol)) }
    }

    /// Reads an operator and what follows it. `start` is where `left` began, before any parenthesis.
    fn operation(&mut self, start: Span, left: Expr, precedence: Precedence, operator: Operator) -> Parsed<Expr> {
        let negated = self.eat("NOT") || self.token.text.starts_with("!~") || self.at_all(&["IS", "NOT"]);
        let kind = match operator {
            Operator::Or | Operator::And => self.chain(left, precedence),
            Operator::Is => self.test(left),
            Operator::Predicate => self.predicate(Box::new(left), negated),
            Operator::Binary(op) => {
                let symbol = self.advance();
                match self.at_any_or_all() {
                    true => self.any_or_all(symbol.text, left, negated),
                    false => self.binary(op, left, precedence),
                }
            }
            Operator::Named(symbol) => self.named(symbol, left),
            Operator::Subscript => self.subscript(left),
            Operator::Zone => self.in_zone(left),
            Operator::Cast => {
                self.advance();
                self.cast_to(left, false)
            }
        }?;
        let span = self.since(start);
        if !negated {
            return Ok(Expr { kind, span });
        }
        self.sink(1)?;
        Ok(Expr { kind: ExprKind::Not(Box::new(Expr { kind, span })), span })
    }

    fn binary(&mut self, op: BinaryOp, left: Expr, precedence: Precedence) -> Parsed<ExprKind> {
        Ok(ExprKind::Binary { op, left: Box::new(left), right: Box::new(self.expr_above(precedence)?) })
    }

    fn named(&mut self, symbol: &str, left: Expr) -> Parsed<ExprKind> {
        let span = self.advance().span;
        if symbol == ">>" {
            self.advance();
        }
        if self.at_any_or_all() {
            return self.any_or_all(symbol, left, false);
        }
        Ok(plain_call(symbol, span, vec![left, self.expr_above(Precedence::Other)?]))
    }

    /// All the terms of an `AND` or an `OR`, with those of any in parentheses.
    fn chain(&mut self, first: Expr, precedence: Precedence) -> Parsed<ExprKind> {
        let is_and = precedence == Precedence::And;
        let mut terms = Vec::new();
        let mut add = |term: Expr| match (term.kind, is_and) {
            (ExprKind::And(inner), true) | (ExprKind::Or(inner), false) => terms.extend(inner),
            (kind, _) => terms.push(Expr { kind, span: term.span }),
        };
        add(first);
        while self.eat(if is_and { "AND" } else { "OR" }) {
            add(self.expr_above(precedence)?);
        }
        terms.shrink_to_fit();
        Ok(if is_and { ExprKind::And(terms) } else { ExprKind::Or(terms) })
    }

    fn test(&mut self, left: Expr) -> Parsed<ExprKind> {
        self.expect("IS")?;
        self.eat("NOT");
        if self.eat_all(&["DISTINCT", "FROM"]) {
            return self.binary(BinaryOp::IsDistinctFrom, left, Precedence::Is);
        } else if self.eat("JSON") {
            return Ok(plain_call("json_valid", self.previous.span, vec![left]));
        }
        let tests = [("NULL", Test::Null), ("TRUE", Test::True), ("FALSE", Test::False), ("UNKNOWN", Test::Unknown)];
        match self.eat_one_of(&tests) {
            Some(test) => Ok(ExprKind::Is { expr: Box::new(left), test }),
            None => self.expected_with("`NULL`, `TRUE`, `FALSE` or `DISTINCT FROM`", "values are compared with `=`"),
        }
    }

    fn predicate(&mut self, expr: Box<Expr>, negated: bool) -> Parsed<ExprKind> {
        let word = self.advance();
        let operand = |parser: &mut Self| parser.expr_above(Precedence::Predicate).map(Box::new);
        if word.is("BETWEEN") {
            let low = operand(self)?;
            self.expect("AND")?;
            Ok(ExprKind::Between { expr, low, high: operand(self)? })
        } else if word.is("SIMILAR") {
            self.expect("TO")?;
            let (pattern, escape) = (operand(self)?, self.after("ESCAPE", operand)?);
            let escape = escape.map_or(Expr { kind: ExprKind::String("\\".into()), span: word.span }, |it| *it);
            Ok(plain_call("similar to", word.span, vec![*expr, *pattern, escape]))
        } else if !word.is("IN") && self.at_any_or_all() {
            self.any_or_all(word.text, *expr, negated)
        } else if !word.is("IN") {
            let (pattern, escape) = (operand(self)?, self.after("ESCAPE", operand)?);
            Ok(ExprKind::Like { expr, pattern, escape, ignore_case: word.is("ILIKE"), is_v1: self.is_v1 })
        } else if self.at_query() {
            Ok(ExprKind::InQuery { expr, query: self.subquery_as(Use::Items)? })
        } else {
            Ok(ExprKind::InList { expr, list: self.parenthesised(|parser| parser.list(Self::expr))? })
        }
    }

    fn in_zone(&mut self, time: Expr) -> Parsed<ExprKind> {
        let start = self.token.span;
        self.eat_all(&["AT", "TIME", "ZONE"]);
        Ok(plain_call("timezone", self.since(start), vec![self.expr_above(Precedence::Zone)?, time]))
    }

    fn operand(&mut self) -> Parsed<Expr> {
        let start = self.token.span;
        let kind = if self.at("(") && !self.peek().is_any(&["SELECT", "WITH"]) {
            return self.group();
        } else if self.eat("+") {
            return self.expr_above(Precedence::Sign);
        } else if self.at("(") {
            self.subquery_as(Use::Value).map(ExprKind::Subquery)
        } else if self.eat("-") {
            self.expr_above(Precedence::Sign).map(negate)
        } else if self.eat("~") {
            self.expr_above(Precedence::Other).map(|operand| plain_call("bitwise_not", start, vec![operand]))
        } else if self.eat("NOT") {
            self.expr_above(Precedence::Not).map(|operand| ExprKind::Not(Box::new(operand)))
        } else if self.eat("CASE") {
            self.case()
        } else if self.at_all(&["EXISTS", "("]) {
            self.advance();
            self.subquery_as(Use::Presence).map(ExprKind::Exists)
        } else if self.at("[") || self.at_all(&["ARRAY", "["]) {
            self.array()
        } else if let Some(literal) = self.literal().transpose() {
            literal
        } else {
            self.column_or_call()
        }?;
        Ok(Expr { kind, span: self.since(start) })
    }

    /// An expression in parentheses, or a row value.
    fn group(&mut self) -> Parsed<Expr> {
        let start = self.token.span;
        let mut parts = self.parenthesised(|parser| parser.list(Self::expr))?;
        Ok(if parts.len() == 1 {
            parts.remove(0)
        } else {
            Expr { kind: plain_call("row", start, parts), span: self.since(start) }
        })
    }

    fn case(&mut self) -> Parsed<ExprKind> {
        let operand = if self.at("WHEN") { None } else { Some(self.boxed_expr()?) };
        let mut arms = Vec::new();
        while arms.is_empty() || self.at("WHEN") {
            self.expect("WHEN")?;
            let when = self.expr()?;
            self.expect("THEN")?;
            arms.push((when, self.expr()?));
        }
        let otherwise = self.after("ELSE", Self::boxed_expr)?;
        self.expect("END")?;
        Ok(ExprKind::Case { operand, arms, otherwise })
    }

    fn column_or_call(&mut self) -> Parsed<ExprKind> {
        if !self.at_name() {
            return self.expected_name("an expression");
        }
        let name = self.column_name()?;
        if self.at("(") {
            return self.call(name);
        }
        if self.follows_semantics() {
            let call = self.expr_above(Precedence::Sign)?;
            return Ok(plain_call(name.name.as_str(), name.span, vec![call]));
        }
        let column = match self.after(".", Self::column_or_star)? {
            Some(column) => ExprKind::Column { table: Some(Box::new(name)), name: column },
            None => ExprKind::Column { table: None, name },
        };
        if self.at(".") {
            let help = "declare a nested field as a column of the stream: `zone VARCHAR FROM 'reader.zone'`";
            return self.refuse(self.token.span, "a column has no fields", help);
        }
        Ok(column)
    }
}

/// The sign becomes part of a number, or the least `BIGINT` could not be written.
fn negate(operand: Expr) -> ExprKind {
    match &operand.kind {
        ExprKind::Number(digits) if !digits.starts_with('-') => ExprKind::Number(format!("-{digits}").into()),
        _ => ExprKind::Negate(Box::new(operand)),
    }
}
