//! Builds expressions with their types: checks operands, inserts casts and folds constants.
//!
//! As in PostgreSQL, a text constant takes the type that its place needs. A constant that fails is left in the tree to
//! fail at run time, since a guard may keep it from running.

mod array;
mod call;
mod coerce;
mod compare;
mod dialects;
mod json;
mod literal;
mod logic;
mod matching;
mod network;
mod operator;
mod overload;
mod quantified;
mod regex;
mod time;
mod time_format;

use std::fmt;

use epzilla_model::{Type, Value};

pub use self::array::array_of;
pub use self::call::{call, function_names, is_function};
pub use self::coerce::{cast, condition, expect, unify};
pub use self::compare::{between, in_list, is_null, same};
pub use self::literal::number;
pub use self::logic::{and, case, is_truth, not, or};
pub use self::matching::{check_backslashes, like, regex_match};
pub use self::operator::{BinaryOp, binary, negate};
pub use self::time::{at_time_zone, from_time_zone, window_edge};
use crate::function::Kind;
use crate::{Expr, Fault, Function, MAX_NODES, Row};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Typed {
    pub expr: Expr,
    pub ty: Type,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct TypeError {
    pub message: String,
    pub help: Option<String>,
}

type Built = Result<Typed, TypeError>;

impl Typed {
    pub fn literal(value: Value) -> Self {
        let ty = match &value {
            Value::Array(elements) => {
                let types = elements.iter().map(|element| Self::literal(element.clone()).ty);
                types.max_by_key(|ty| (ty.depth(), !is_unknown(ty))).unwrap_or(Type::Null).array()
            }
            _ => value.ty(),
        };
        Self { expr: Expr::literal(value), ty }
    }

    pub fn column(index: usize, ty: Type) -> Self {
        Self { expr: Expr::Column(index), ty }
    }

    /// A new node, or its value if its children are constants. A wall clock's reading stays, to show its origin.
    fn folded(expr: Expr, ty: Type) -> Self {
        let is_constant = !matches!(expr, Expr::Column(_)) && expr.children().iter().all(|c| c.as_literal().is_some());
        let is_reading = || time::wall_clock_zone(&expr).is_some() || time::is_read_without_zone(&expr);
        let value = if is_constant && !is_reading() { expr.eval(Row::one(&[])).ok() } else { None };
        Self { expr: value.map_or(expr, Expr::literal), ty }
    }

    fn boolean(expr: Expr) -> Self {
        Self::folded(expr, Type::Boolean)
    }

    fn applied(kind: Kind, arguments: impl IntoIterator<Item = Self>, ty: Type) -> Self {
        let arguments = arguments.into_iter().map(|argument| argument.expr).collect();
        Self::folded(Expr::Call(Function(Box::new(kind)), arguments), ty)
    }

    fn as_text(&self) -> Option<&str> {
        self.expr.as_literal()?.as_str()
    }

    /// Refuses to use this operand so often that nested forms would grow without bound.
    fn check_repeats(&self, times: usize) -> Result<(), TypeError> {
        if self.expr.size().saturating_mul(times) > MAX_NODES {
            return Err(TypeError::new(format!("this expression grows to more than {MAX_NODES} parts")).help(
                "BETWEEN, IN and `CASE x WHEN` repeat their operand: compute it in a view, and use that column",
            ));
        }
        Ok(())
    }
}

/// Whether it is the type of a bare `NULL`, or of arrays that hold nothing else.
fn is_unknown(ty: &Type) -> bool {
    ty.element().map_or(*ty == Type::Null, is_unknown)
}

impl TypeError {
    fn new(message: impl Into<String>) -> Self {
        Self { message: message.into(), help: None }
    }

    fn help(self, help: impl Into<String>) -> Self {
        Self { help: Some(help.into()), ..self }
    }
}

impl From<Fault> for TypeError {
    fn from(fault: Fault) -> Self {
        Self::new(fault.to_string())
    }
}

impl fmt::Display for TypeError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.message)
    }
}

impl std::error::Error for TypeError {}
