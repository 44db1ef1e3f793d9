//! Spells an expression as SQL, for people.

use epzilla_model::{Interval, Value};

use crate::function::Notation;
use crate::like::escape;
use crate::{Comparison, Expr, TextPattern};

/// How tightly a form holds its operands, from loose to tight.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
enum Binding {
    Or,
    And,
    Not,
    Predicate,
    Operator,
    Atom,
}

impl Comparison {
    pub fn symbol(self) -> &'static str {
        match self {
            Self::Equal => "=",
            Self::NotEqual => "<>",
            Self::Less => "<",
            Self::LessOrEqual => "<=",
            Self::Greater => ">",
            Self::GreaterOrEqual => ">=",
        }
    }
}

impl Expr {
    pub fn show(&self, column: &dyn Fn(usize) -> String) -> String {
        let inner = |child: &Self| {
            let text = child.show(column);
            if child.binding() > self.binding() { text } else { format!("({text})") }
        };
        let joined =
            |terms: &[Self], word: &str| terms.iter().map(inner).collect::<Vec<_>>().join(&format!(" {word} "));
        let bracketed = |arguments: &[Self], open: &str, close: &str| {
            let [outside, inside] = arguments else { return String::new() };
            let outside = if outside.binding() == Binding::Atom { outside.show(column) } else { inner(outside) };
            format!("{outside}{open}{}{close}", inside.show(column))
        };
        match self {
            Self::Column(index) => column(*index),
            Self::Literal(literal) => constant(&literal.0),
            Self::And(terms) => joined(terms, "AND"),
            Self::Or(terms) => joined(terms, "OR"),
            Self::Not(operand) => format!("NOT {}", inner(operand)),
            Self::IsNull(operand) => format!("{} IS NULL", inner(operand)),
            Self::Compare(comparison, sides) => joined(&sides[..], comparison.symbol()),
            Self::Same(sides) => joined(&sides[..], "IS NOT DISTINCT FROM"),
            Self::In(operand, list) => {
                format!("{} IN ({})", inner(operand), constants(list))
            }
            Self::Matches(operand, pattern) => format!("{} {}", inner(operand), predicate(pattern)),
            Self::Shift(time, offset) => {
                let sign = if *offset < 0 { '-' } else { '+' };
                format!("{} {sign} INTERVAL '{}'", inner(time), Interval::in_words(offset.saturating_abs()))
            }
            Self::Case(parts) => {
                let (branches, otherwise) = parts.as_chunks();
                let branches = branches
                    .iter()
                    .map(|[when, then]| format!("WHEN {} THEN {} ", when.show(column), then.show(column)));
                let otherwise = otherwise.iter().map(|result| format!("ELSE {} ", result.show(column)));
                format!("CASE {}END", branches.chain(otherwise).collect::<String>())
            }
            Self::Possible(condition) => format!("possibly({})", condition.show(column)),
            Self::Call(function, arguments) => match function.notation() {
                Notation::Prefix(symbol) => format!("{symbol}{}", joined(arguments, "")),
                Notation::Infix(symbol) => joined(arguments, symbol),
                Notation::Subscript => bracketed(arguments, "[", "]"),
                Notation::Quantified(operator) => bracketed(arguments, &format!(" {operator} ("), ")"),
                Notation::Around(open, close) => {
                    let arguments: Vec<String> = arguments.iter().map(|argument| argument.show(column)).collect();
                    format!("{open}{}{close}", arguments.join(", "))
                }
            },
        }
    }

    fn binding(&self) -> Binding {
        match self {
            Self::Or(_) => Binding::Or,
            Self::And(_) => Binding::And,
            Self::Not(_) => Binding::Not,
            Self::IsNull(_) | Self::Compare(..) | Self::Same(_) | Self::In(..) | Self::Matches(..) => {
                Binding::Predicate
            }
            Self::Shift(..) => Binding::Operator,
            Self::Call(function, _) if matches!(function.notation(), Notation::Subscript) => Binding::Atom,
            Self::Call(function, _) if !matches!(function.notation(), Notation::Around(..)) => Binding::Operator,
            Self::Column(_) | Self::Literal(_) | Self::Case(_) | Self::Possible(_) | Self::Call(..) => Binding::Atom,
        }
    }
}

fn predicate(pattern: &TextPattern) -> String {
    let like =
        |before: &str, text: &str, after: &str| format!("LIKE {}", quote(&[before, &escape(text), after].concat()));
    match pattern {
        TextPattern::Contains(text) => like("%", text, "%"),
        TextPattern::Prefix(text) => like("", text, "%"),
        TextPattern::Suffix(text) => like("%", text, ""),
        TextPattern::Like(pattern) => format!("LIKE {}", quote(&pattern.source())),
        TextPattern::Regex(pattern) => format!("~ {}", quote(pattern.source())),
    }
}

fn constants(values: &[Value]) -> String {
    values.iter().map(constant).collect::<Vec<_>>().join(", ")
}

fn constant(value: &Value) -> String {
    match value {
        Value::Varchar(text) => quote(text),
        Value::Boolean(truth) => truth.to_string().to_uppercase(),
        Value::Timestamp(time) => format!("TIMESTAMP '{time}'"),
        Value::Date(date) => format!("DATE '{date}'"),
        Value::Interval(Interval { months: 0, micros }) => format!("INTERVAL '{}'", Interval::in_words(*micros)),
        Value::Interval(interval) => format!("INTERVAL '{interval}'"),
        Value::Inet(inet) => format!("INET '{inet}'"),
        Value::Array(elements) => format!("ARRAY[{}]", constants(elements)),
        _ => value.to_string(),
    }
}

pub(crate) fn quote(text: &str) -> String {
    format!("'{}'", text.replace('\'', "''"))
}
