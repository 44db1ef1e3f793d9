//! Calls. The functions to which SQL gives a syntax of their own become plain calls, as they do in PostgreSQL.

use super::ast::{Call, Expr, ExprKind, Ident};
use super::expr::Precedence;
use super::lexer::TokenKind;
use super::parser::{Parsed, Parser};
use crate::diagnostic::Span;

impl Call {
    pub(super) fn new(name: Ident, args: Vec<Expr>) -> Box<Self> {
        let (star, distinct, ignore_nulls) = (false, false, false);
        Box::new(Self {
            name,
            args,
            star,
            distinct,
            ignore_nulls,
            order_by: Vec::new(),
            filter: None,
            over: None,
            is_v1: false,
        })
    }

    /// Whether it was written as an operator, such as `<<=` or `= ANY`.
    pub fn is_operator(&self) -> bool {
        !self.name.name.as_str().chars().all(|c| c.is_alphanumeric() || c == '_')
    }
}

pub fn plain_call(name: &str, span: Span, args: Vec<Expr>) -> ExprKind {
    ExprKind::Call(Call::new(Ident { name: name.into(), span }, args))
}

impl Parser<'_> {
    /// All that follows a function's name.
    pub fn call(&mut self, name: Ident) -> Parsed<ExprKind> {
        let special: fn(&mut Self, &Ident) -> Parsed<ExprKind> = match name.name.folded().as_str() {
            "cast" | "try_cast" => Self::cast,
            "extract" => Self::extract,
            "position" => Self::position,
            "substring" => Self::substring,
            "trim" => Self::trim,
            "timestampadd" | "timestampdiff" => Self::extract,
            "floor" | "ceil" | "ceiling" => Self::rounding,
            "json_value" => Self::json_value,
            "make_interval" => Self::make_interval,
            "json_object" => Self::json_object,
            _ => return self.ordinary_call(name).map(ExprKind::Call),
        };
        self.parenthesised(|parser| special(parser, &name))
    }

    /// A call that meant something else in release 0.1.0.
    pub fn dated_call(&self, name: &str, span: Span, args: Vec<Expr>) -> ExprKind {
        ExprKind::Call(Box::new(Call { is_v1: self.is_v1, ..*Call::new(Ident { name: name.into(), span }, args) }))
    }

    fn ordinary_call(&mut self, name: Ident) -> Parsed<Box<Call>> {
        let mut call = Call::new(name, Vec::new());
        call.is_v1 = self.is_v1;
        self.expect("(")?;
        call.star = self.eat("*");
        if !call.star && !self.at(")") {
            call.distinct = self.eat_one_of(&[("DISTINCT", true), ("ALL", false)]).unwrap_or(false);
            call.args = self.list(Self::expr)?;
            call.ignore_nulls = self.ignores_nulls();
            call.order_by = self.order_by()?;
            call.ignore_nulls |= self.ignores_nulls();
        }
        if !self.eat(")") {
            return self.expected("`,` or `)`");
        }
        call.ignore_nulls |= self.ignores_nulls();
        if call.order_by.is_empty() && self.eat_all(&["WITHIN", "GROUP"]) {
            call.order_by = self.parenthesised(Self::order_by)?;
        }
        if self.eat_all(&["FILTER", "("]) {
            self.eat("WHERE");
            call.filter = Some(self.boxed_expr()?);
            self.expect(")")?;
        }
        call.over = self.after("OVER", Self::window_spec)?;
        Ok(call)
    }

    fn ignores_nulls(&mut self) -> bool {
        !self.eat_all(&["RESPECT", "NULLS"]) && self.eat_all(&["IGNORE", "NULLS"])
    }

    fn cast(&mut self, name: &Ident) -> Parsed<ExprKind> {
        let expr = self.expr()?;
        self.expect("AS")?;
        self.cast_to(expr, name.name.is("try_cast"))
    }

    /// `extract(hour FROM ts)` is `extract('hour', ts)`. `timestampdiff(hour, a, b)` gets its unit in the same way.
    fn extract(&mut self, name: &Ident) -> Parsed<ExprKind> {
        let field = self.field()?;
        if !self.eat(",") {
            self.expect("FROM")?;
        }
        let args = [vec![field], self.list(Self::expr)?].concat();
        Ok(plain_call(name.name.folded().as_str(), name.span, args))
    }

    fn field(&mut self) -> Parsed<Expr> {
        if !matches!(self.token.kind, TokenKind::Word | TokenKind::String) {
            return self.expected("a field such as `hour`");
        }
        let field = self.quoted();
        Ok(Expr { kind: ExprKind::String(field.text.to_lowercase().into()), span: field.span })
    }

    /// Of a number, or as in Flink `floor(ts TO hour)`.
    fn rounding(&mut self, name: &Ident) -> Parsed<ExprKind> {
        let mut args = self.list(Self::expr)?;
        let Some(unit) = self.after("TO", Self::field)? else {
            return Ok(ExprKind::Call(Call::new(name.clone(), args)));
        };
        args.insert(0, unit);
        Ok(plain_call(if name.name.is("floor") { "floor to" } else { "ceil to" }, name.span, args))
    }

    /// `RETURNING type` is a `TRY_CAST`. With `ON EMPTY` or `ON ERROR`, the call gets three more arguments: a constant of that
    /// type, and the values for the two cases.
    fn json_value(&mut self, name: &Ident) -> Parsed<ExprKind> {
        let mut args = self.list(Self::expr)?;
        let span = self.since(name.span);
        let null = || Expr { kind: ExprKind::Null, span };
        let returning = self.after("RETURNING", |parser| parser.cast_to(null(), true))?;
        let returned = |kind| match returning.clone() {
            Some(ExprKind::Cast { ty, lenient, length, .. }) => {
                ExprKind::Cast { expr: Box::new(Expr { kind, span }), ty, lenient, length }
            }
            _ => kind,
        };
        let behaviours = self.json_behaviours()?;
        if behaviours.iter().all(Option::is_none) || args.len() != 2 {
            return Ok(returned(ExprKind::Call(Call::new(name.clone(), args))));
        }
        args.push(Expr { kind: returned(ExprKind::String(Default::default())), span });
        args.extend(behaviours.map(|value| value.unwrap_or_else(null)));
        Ok(returned(plain_call("json_value on", name.span, args)))
    }

    /// The values `ON EMPTY` and `ON ERROR`. That of `ERROR` is a call that fails.
    fn json_behaviours(&mut self) -> Parsed<[Option<Expr>; 2]> {
        const FAILURES: [&str; 2] =
            ["the path of `json_value` finds nothing", "`json_value` finds no single value of its type"];
        let mut values = [None, None];
        while self.token.is_any(&["NULL", "DEFAULT", "ERROR"]) {
            let span = self.token.span;
            let value = if self.eat("ERROR") {
                None
            } else {
                self.eat("DEFAULT");
                Some(self.expr()?)
            };
            self.expect("ON")?;
            let Some(case) = self.eat_one_of(&[("EMPTY", 0), ("ERROR", 1)]) else {
                return self.expected("`EMPTY` or `ERROR`");
            };
            let message = Expr { kind: ExprKind::String(FAILURES[case].into()), span };
            let value = value.unwrap_or_else(|| Expr { kind: plain_call("!fail", span, vec![message]), span });
            if values[case].replace(value).is_some() {
                return self.refuse(self.since(span), "this case has a value already", "remove one of the two");
            }
        }
        Ok(values)
    }

    /// Arguments by position, and then by name as in `mins => 5`. The call gets all seven, with 0 for the others.
    fn make_interval(&mut self, name: &Ident) -> Parsed<ExprKind> {
        const PARTS: [&str; 7] = ["years", "months", "weeks", "days", "hours", "mins", "secs"];
        let help = "it takes years, months, weeks, days, hours, mins and secs, in this order or as in `mins => 5`";
        let (mut args, mut count, mut has_names) = ([const { None }; PARTS.len()], 0, false);
        while !self.at(")") && (count == 0 || self.eat(",")) {
            let (span, mut place) = (self.token.span, Some(count).filter(|_| !has_names));
            if self.peek().is("=>") {
                place = PARTS.iter().position(|part| self.token.content().eq_ignore_ascii_case(part));
                has_names = true;
                _ = (self.advance(), self.advance());
            }
            match place.and_then(|place| args.get_mut(place)) {
                Some(arg @ None) => *arg = Some(self.expr()?),
                Some(_) => return self.refuse(span, "this argument is given twice", help),
                None => return self.refuse(span, "`make_interval` has no such argument", help),
            }
            count += 1;
        }
        let zero = || Expr { kind: ExprKind::Number("0".into()), span: name.span };
        Ok(plain_call("make_interval", name.span, args.into_iter().map(|arg| arg.unwrap_or_else(zero)).collect()))
    }

    /// A key stands before `VALUE`, or before a comma.
    fn json_object(&mut self, name: &Ident) -> Parsed<ExprKind> {
        let mut args = Vec::new();
        while !self.at(")") && (args.is_empty() || self.eat(",") || args.len() % 2 == 1 && self.eat("VALUE")) {
            _ = args.len() % 2 == 0 && self.peek().kind == TokenKind::String && self.eat("KEY");
            args.push(self.expr()?);
        }
        Ok(ExprKind::Call(Call::new(name.clone(), args)))
    }

    /// `position(part IN text)` is `strpos(text, part)`.
    fn position(&mut self, name: &Ident) -> Parsed<ExprKind> {
        let part = self.expr_above(Precedence::Predicate)?;
        if !self.eat("IN") {
            return self.expected_with("`IN`", "write `position(part IN text)` or `strpos(text, part)`");
        }
        Ok(plain_call("strpos", name.span, vec![self.expr()?, part]))
    }

    /// `substring(text FROM start FOR count)` is `substring(text, start, count)`.
    fn substring(&mut self, name: &Ident) -> Parsed<ExprKind> {
        let mut args = self.list(Self::expr)?;
        if args.len() == 1 {
            let (start, count) = (self.after("FROM", Self::expr)?, self.after("FOR", Self::expr)?);
            let first = || count.as_ref().map(|count| Expr { kind: ExprKind::Number("1".into()), span: count.span });
            args.extend(start.or_else(first));
            args.extend(count);
        }
        Ok(self.dated_call("substring", name.span, args))
    }

    /// `trim(LEADING characters FROM text)` is `ltrim(text, characters)`.
    fn trim(&mut self, name: &Ident) -> Parsed<ExprKind> {
        let sides = [("BOTH", "trim"), ("LEADING", "ltrim"), ("TRAILING", "rtrim")];
        let function = if self.peek().is_any(&[")", ","]) { None } else { self.eat_one_of(&sides) };
        let mut args = if self.at("FROM") { Vec::new() } else { self.list(Self::expr)? };
        if let Some(text) = self.after("FROM", Self::expr)? {
            args.insert(0, text);
        }
        Ok(plain_call(function.unwrap_or("trim"), name.span, args))
    }
}
