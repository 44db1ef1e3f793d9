//! A notation for expressions in tests: `(+ 1 (abs -2))`.
//!
//! `'text'` is always a constant. Numbers and `"text"` are data, which is either a constant or a column.
//! `i`, `x`, `n`, `s`, `t` and `d` are columns of `BIGINT`, `DOUBLE`, `DECIMAL`, `VARCHAR`, `TIMESTAMP` and `DATE`.

use epzilla_expr::build::{self, BinaryOp, TypeError, Typed};
use epzilla_expr::{Comparison, Expr, Row};
use epzilla_model::{Type, Value};

const COLUMNS: [(&str, Type); 6] = [
    ("i", Type::BigInt),
    ("x", Type::Double),
    ("n", Type::Decimal(Some((10, 2)))),
    ("s", Type::Varchar),
    ("t", Type::Timestamp),
    ("d", Type::Date),
];

struct Reader<'a> {
    rest: &'a str,
    /// Where data goes, if it is to be in columns.
    row: Option<Vec<Value>>,
}

pub fn typed(source: &str) -> Result<Typed, TypeError> {
    Reader { rest: source, row: None }.expression()
}

pub fn expr(source: &str) -> Expr {
    typed(source).unwrap().expr
}

pub fn show(expr: &Expr) -> String {
    expr.show(&|column| COLUMNS[column].0.into())
}

/// The value or the fault, which must not depend on whether constants were folded.
pub fn run(source: &str) -> String {
    let [folded, computed] = [None, Some(Vec::new())].map(|row| {
        let mut reader = Reader { rest: source, row };
        let typed = reader.expression().unwrap_or_else(|error| panic!("{source}: {error}"));
        match typed.expr.eval(Row::one(&reader.row.unwrap_or_default())) {
            Ok(value) => value.to_string(),
            Err(fault) if typed.expr.can_fail() => format!("fails: {fault}"),
            Err(fault) => panic!("{source} claims that it cannot fail: {fault}"),
        }
    });
    assert_eq!(folded, computed, "{source}");
    folded
}

/// Checks lines of `source => expected`, and reports all that differ.
pub fn check(cases: &str, outcome: impl Fn(&str) -> String) {
    let cases = cases.lines().filter_map(|line| line.split_once(" =>"));
    let results = cases.map(|(source, expected)| (source.trim(), expected.trim(), outcome(source.trim())));
    let wrong: Vec<_> = results.filter(|(_, expected, found)| expected != found).collect();
    assert!(wrong.is_empty(), "source, expected and found: {wrong:#?}");
}

impl<'a> Reader<'a> {
    fn token(&mut self) -> &'a str {
        let rest = self.rest.trim_start();
        let end = match rest.chars().next().unwrap() {
            '(' | ')' => 1,
            quote @ ('\'' | '"') => rest[1..].find(quote).unwrap() + 2,
            _ => rest.find([' ', ')']).unwrap_or(rest.len()),
        };
        self.rest = &rest[end..];
        &rest[..end]
    }

    fn expression(&mut self) -> Result<Typed, TypeError> {
        let token = self.token();
        if let Some(column) = COLUMNS.iter().position(|(name, _)| *name == token) {
            return Ok(Typed::column(column, COLUMNS[column].1.clone()));
        }
        let quoted = || Typed::literal(Value::text(&token[1..token.len() - 1]));
        let data = match token {
            "(" => return self.application(),
            _ if token.starts_with('\'') => return Ok(quoted()),
            _ if token.starts_with('"') => quoted(),
            "null" => Typed::literal(Value::Null),
            "true" | "false" => Typed::literal(Value::Boolean(token == "true")),
            _ => build::number(token)?,
        };
        let Some(row) = &mut self.row else { return Ok(data) };
        row.extend(data.expr.as_literal().cloned());
        Ok(Typed::column(row.len() - 1, data.ty))
    }

    fn application(&mut self) -> Result<Typed, TypeError> {
        let name = self.token();
        let mut operands = Vec::new();
        while !self.rest.starts_with(')') {
            operands.push(self.expression()?);
        }
        self.token();
        apply(name, operands)
    }
}

fn apply(name: &str, mut all: Vec<Typed>) -> Result<Typed, TypeError> {
    if let (Some(operator), 2) = (operator(name), all.len()) {
        return build::binary(operator, all.remove(0), all.remove(0));
    }
    if let Some(ty) = cast_target(name.trim_start_matches("try_")) {
        return build::cast(all.remove(0), ty, name.starts_with("try_"));
    }
    match name {
        "-" => build::negate(all.remove(0)),
        "and" => build::and(all),
        "or" => build::or(all),
        "not" => build::not(all.remove(0)),
        "is_null" => build::is_null(all.remove(0)),
        "is_false" => build::is_truth(all.remove(0), Some(false)),
        "same" => build::same(all.remove(0), all.remove(0)),
        "in" => build::in_list(all.remove(0), all),
        "between" => build::between(all.remove(0), all.remove(0), all.remove(0)),
        "like" | "ilike" => build::like(all.remove(0), all.remove(0), all.pop(), name == "ilike"),
        "~" | "~*" => build::regex_match(all.remove(0), all.remove(0), name == "~*"),
        "at" => build::at_time_zone(all.remove(0), all.remove(0)),
        "case" => {
            let operand = all.remove(0);
            let (branches, otherwise) = all.as_chunks();
            build::case(Some(operand), branches.iter().cloned().map(Into::into).collect(), otherwise.first().cloned())
        }
        _ => build::call(name, all),
    }
}

fn operator(name: &str) -> Option<BinaryOp> {
    use Comparison::*;
    Some(match name {
        "+" => BinaryOp::Add,
        "-" => BinaryOp::Subtract,
        "*" => BinaryOp::Multiply,
        "/" => BinaryOp::Divide,
        "%" => BinaryOp::Remainder,
        "^" => BinaryOp::Power,
        "||" => BinaryOp::Concat,
        _ => {
            let mut all = [Equal, NotEqual, Less, LessOrEqual, Greater, GreaterOrEqual].into_iter();
            BinaryOp::Compare(all.find(|comparison| comparison.symbol() == name)?)
        }
    })
}

fn cast_target(name: &str) -> Option<Type> {
    use Type::*;
    let types = [Boolean, BigInt, Double, Decimal(None), Decimal(Some((4, 2))), Varchar, Timestamp, Date, Interval];
    types.into_iter().find(|ty| ty.to_string().replace(['(', ')'], "_").trim_end_matches('_') == name)
}
