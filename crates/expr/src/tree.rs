//! The expression tree. It is typed and resolved: operands have been cast, and columns are indexes.

use std::hash::{Hash, Hasher};

use epzilla_model::{Micros, Value};
use serde::{Deserialize, Serialize};

use crate::{Function, TextPattern};

/// Equal expressions give identical results. They are part of stored plans: the `plan` module of `epzilla-sql` says how
/// they may change.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Expr {
    Column(usize),
    Literal(Literal),
    /// Flat, and evaluated from left to right until one is false.
    And(Vec<Expr>),
    /// Flat, and evaluated from left to right until one is true.
    Or(Vec<Expr>),
    Not(Box<Expr>),
    IsNull(Box<Expr>),
    /// Both sides have one type. `BETWEEN` is two of these.
    Compare(Comparison, Box<[Expr; 2]>),
    /// `IS NOT DISTINCT FROM`.
    Same(Box<[Expr; 2]>),
    /// `IN` with a list of constants, sorted and without repeats. Any other list is an `Or`.
    In(Box<Expr>, Box<[Value]>),
    /// `LIKE`, `~`, `contains`, `starts_with` and `ends_with` with a constant pattern.
    Matches(Box<Expr>, Box<TextPattern>),
    /// A `TIMESTAMP` plus a constant without months. Never fails.
    Shift(Box<Expr>, Micros),
    /// Conditions and their results in turn, then the `ELSE`.
    Case(Vec<Expr>),
    /// Whether a condition is true or fails: a filter that cannot fail, and drops only what the condition would drop.
    Possible(Box<Expr>),
    /// Every other operator, cast and function.
    Call(Function, Vec<Expr>),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Comparison {
    Equal,
    NotEqual,
    Less,
    LessOrEqual,
    Greater,
    GreaterOrEqual,
}

/// A constant that equals only an identical one.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Literal(pub Value);

impl PartialEq for Literal {
    fn eq(&self, other: &Self) -> bool {
        self.0.is_identical(&other.0)
    }
}

impl Eq for Literal {}

impl Hash for Literal {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.0.hash(state);
    }
}
