//! Literals and the names of types.

use epzilla_model::{Array, Interval, Type, Value, read};

use super::ast::{BinaryOp, Expr, ExprKind};
use super::lexer::{Outlines, Token, TokenKind};
use super::parser::{Parsed, Parser};
use crate::diagnostic::{Span, did_you_mean};

const MAX_PRECISION: u8 = 38;

const TYPES: &[(&[&str], Type)] = &[
    (&["VARCHAR", "TEXT", "STRING", "CHAR", "CHARACTER", "NVARCHAR", "JSON", "JSONB", "BYTEA"], Type::Varchar),
    (&["BIGINT", "INT", "INTEGER", "SMALLINT", "TINYINT", "INT2", "INT4", "INT8", "INT64", "LONG"], Type::BigInt),
    (&["DOUBLE", "FLOAT", "REAL", "FLOAT4", "FLOAT8", "FLOAT64"], Type::Double),
    (&["TIMESTAMP", "TIMESTAMPTZ", "TIMESTAMP_LTZ", "DATETIME"], Type::Timestamp),
    (&["BOOLEAN", "BOOL"], Type::Boolean),
    (&["DECIMAL", "NUMERIC"], Type::Decimal(None)),
    (&["DATE"], Type::Date),
    (&["INTERVAL"], Type::Interval),
    (&["INET", "CIDR", "IPADDRESS"], Type::Inet),
];

const TYPE_NAMES: Outlines = {
    let (mut outlines, mut types) = (Outlines::NONE, TYPES);
    while let [(names, _), rest @ ..] = types {
        (outlines, types) = (outlines.with(names), rest);
    }
    outlines
};

/// The words that may follow a type's name and change nothing.
const TYPE_ENDINGS: &[&[&str]] =
    &[&["WITH", "TIME", "ZONE"], &["WITHOUT", "TIME", "ZONE"], &["WITH", "LOCAL", "TIME", "ZONE"]];

const UNITS: &[&str] =
    &["MICROSECOND", "MILLISECOND", "SECOND", "MINUTE", "HOUR", "DAY", "WEEK", "MONTH", "QUARTER", "YEAR"];

const INTERVAL_HELP: &str = "write one such as INTERVAL '5' MINUTE or INTERVAL '1 hour 30 minutes'";

fn type_named(token: Token) -> Option<Type> {
    TYPES.iter().find(|(names, _)| token.is_any(names)).map(|(_, ty)| ty.clone())
}

fn is_unit(token: Token) -> bool {
    let singular = token.text.strip_suffix(['s', 'S']).unwrap_or(token.text);
    UNITS.iter().any(|unit| unit.eq_ignore_ascii_case(singular))
}

impl Parser<'_> {
    /// The literal that comes next, if one does. The name of a type opens one only before a text.
    pub fn literal(&mut self) -> Parsed<Option<ExprKind>> {
        let kind = match self.token.kind {
            TokenKind::String => ExprKind::String(self.token.content()),
            TokenKind::Number if self.token.text.contains(['x', 'X']) => {
                let bits = u64::from_str_radix(&self.token.text[2..], 16).unwrap_or_default();
                ExprKind::Number((bits as i64).to_string().into())
            }
            TokenKind::Number if self.token.text.contains('_') => {
                ExprKind::Number(self.token.text.replace('_', "").into())
            }
            TokenKind::Number => ExprKind::Number(self.token.text.into()),
            _ if self.at("NULL") => ExprKind::Null,
            _ if self.token.is_any(&["TRUE", "FALSE"]) => ExprKind::Boolean(self.at("TRUE")),
            _ if self.at_interval() => return self.interval().map(Some),
            _ if self.at("INTERVAL") && self.ahead().nth(1).is_some_and(|next| next.is("(")) => {
                return self.computed_interval().map(Some);
            }
            _ if self.at_typed_literal() => {
                let (ty, text) = (self.data_type()?, self.string("a value")?);
                let expr = Box::new(Expr { kind: ExprKind::String(text.text), span: text.span });
                return Ok(Some(ExprKind::Cast { expr, ty, lenient: false, length: None }));
            }
            _ => return Ok(None),
        };
        self.advance();
        Ok(Some(kind))
    }

    fn at_typed_literal(&self) -> bool {
        self.token.may_be_in(&TYPE_NAMES) && type_named(self.token).is_some() && {
            let next = self.peek();
            next.kind == TokenKind::String || next.is_any(&["WITH", "WITHOUT", "PRECISION"])
        }
    }

    fn at_interval(&self) -> bool {
        self.at("INTERVAL") && matches!(self.peek().kind, TokenKind::String | TokenKind::Number)
    }

    /// Every spelling of one length gives the same node.
    fn interval(&mut self) -> Parsed<ExprKind> {
        let start = self.advance().span;
        let mut text = self.quoted().text.to_string();
        if is_unit(self.token) && !text.contains(char::is_alphabetic) {
            text = format!("{text} {}", self.advance().text.to_lowercase());
            self.type_arguments()?;
            if self.at("TO") {
                return self.refuse(self.token.span, "an interval takes a single unit after its text", INTERVAL_HELP);
            }
        } else if text.trim().parse::<f64>().is_ok_and(|count| count != 0.0) {
            let unit = did_you_mean(self.token.text, UNITS).map(|unit| format!("did you mean `{unit}`?"));
            return self.expected_with("the interval's unit", unit.as_deref().unwrap_or(INTERVAL_HELP));
        }
        Ok(ExprKind::Interval(self.interval_value(&text, self.since(start))))
    }

    /// `INTERVAL (n) SECOND`
    fn computed_interval(&mut self) -> Parsed<ExprKind> {
        self.advance();
        let left = self.parenthesised(Self::boxed_expr)?;
        if !is_unit(self.token) {
            return self.expected_with("the interval's unit", "write `INTERVAL (n) SECOND`");
        }
        let unit = self.advance();
        let kind = ExprKind::Interval(self.interval_value(&format!("1 {}", unit.text.to_lowercase()), unit.span));
        Ok(ExprKind::Binary { op: BinaryOp::Multiply, left, right: Box::new(Expr { kind, span: unit.span }) })
    }

    fn interval_value(&mut self, text: &str, span: Span) -> Interval {
        match read::parse(&Type::Interval, text) {
            Ok(Value::Interval(interval)) => return interval,
            Ok(_) => self.report(span, "this interval is empty", INTERVAL_HELP),
            Err(message) => self.report(span, message, INTERVAL_HELP),
        }
        Interval::of(0)
    }

    /// The cast of `expr` to the type that comes next.
    pub fn cast_to(&mut self, expr: Expr, lenient: bool) -> Parsed<ExprKind> {
        let argument = self.ahead().take(4).skip_while(|token| token.kind == TokenKind::Word).nth(1);
        let ty = self.data_type()?;
        let has_length = ty == Type::Varchar && self.previous.is(")") && !self.is_v1;
        let length = argument.filter(|_| has_length).and_then(|token| token.text.parse().ok());
        Ok(ExprKind::Cast { expr: Box::new(expr), ty, lenient, length })
    }

    /// An array is `ARRAY<T>`, `ARRAY(T)`, `T[]` or `T ARRAY`.
    pub fn data_type(&mut self) -> Parsed<Type> {
        let start = self.token.span;
        let mut ty = if self.eat("ARRAY") { self.nested(1, Self::element_type)?.array() } else { self.plain_type()? };
        while ty.depth() <= Array::MAX_DEPTH {
            if !self.eat_all(&["[", "]"]) && !self.eat("ARRAY") {
                return Ok(ty);
            }
            ty = ty.array();
        }
        self.refuse(self.since(start), format!("arrays may nest {} deep", Array::MAX_DEPTH), "use a flatter array")
    }

    fn element_type(&mut self) -> Parsed<Type> {
        let Some(close) = self.eat_one_of(&[("<", ">"), ("(", ")")]) else {
            return self.expected_with("`<`", "name the type of the elements: ARRAY<VARCHAR>");
        };
        let ty = self.data_type()?;
        self.expect(close)?;
        Ok(ty)
    }

    /// A type that is not known is reported, and the statement is read on.
    fn plain_type(&mut self) -> Parsed<Type> {
        if self.token.kind != TokenKind::Word || self.at_statement() {
            return self.expected("a type such as `VARCHAR`");
        }
        let name = self.advance();
        self.eat(if name.is("DOUBLE") { "PRECISION" } else { "VARYING" });
        let arguments = self.type_arguments()?;
        TYPE_ENDINGS.iter().any(|words| self.eat_all(words));
        Ok(match (type_named(name), &arguments[..]) {
            (None, _) => self.unknown_type(name),
            (Some(Type::Decimal(_)), &[precision]) => self.decimal(precision, 0, self.since(name.span)),
            (Some(Type::Decimal(_)), &[precision, scale]) => self.decimal(precision, scale, self.since(name.span)),
            (Some(ty), [] | [_]) => ty,
            (Some(ty), _) => {
                let help = "only DECIMAL takes a precision and a scale, such as DECIMAL(12,2)";
                self.report(self.since(name.span), format!("too many numbers follow `{}`", name.text), help);
                ty
            }
        })
    }

    fn type_arguments(&mut self) -> Parsed<Vec<u64>> {
        let number = |parser: &mut Self| match parser.token.text.parse() {
            Ok(number) => {
                parser.advance();
                Ok(number)
            }
            Err(_) => parser.expected("a whole number"),
        };
        if self.at("(") { self.parenthesised(|parser| parser.list(number)) } else { Ok(Vec::new()) }
    }

    fn decimal(&mut self, precision: u64, scale: u64, span: Span) -> Type {
        if (1..=MAX_PRECISION.into()).contains(&precision) && scale <= precision {
            return Type::Decimal(Some((precision as u8, scale as u8)));
        }
        let help = format!("the precision is 1 to {MAX_PRECISION} digits, and the scale at most the precision");
        self.report(span, format!("there is no DECIMAL({precision},{scale})"), help);
        Type::Decimal(None)
    }

    fn unknown_type(&mut self, name: Token) -> Type {
        let help = match did_you_mean(name.text, TYPES.iter().flat_map(|(names, _)| *names)) {
            Some(near) => format!("did you mean `{near}`?"),
            None => {
                let names: Vec<_> = TYPES.iter().map(|(names, _)| names[0]).collect();
                format!("the types are {} and ARRAY<type>", names.join(", "))
            }
        };
        self.report(name.span, format!("there is no type `{}`", name.text), help);
        Type::Null
    }
}
