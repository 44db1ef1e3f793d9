//! Scalar expressions, with SQL's three truth values.

use epzilla_model::{Micros, Value};

use super::window::aggregate;
use super::{Row, Stop};
use crate::model::{Comparison, Expr, Op};

pub(super) struct Scope<'a> {
    pub row: &'a Row,
    /// The row's group, or all rows that a window function can see.
    pub others: &'a [Row],
    pub state_ttl: Option<Micros>,
}

impl<'a> Scope<'a> {
    pub fn of(row: &'a Row) -> Self {
        Self { row, others: &[], state_ttl: None }
    }

    /// An absent condition holds.
    pub fn holds(&self, condition: Option<&Expr>) -> Result<bool, Stop> {
        condition.map_or(Ok(true), |condition| Ok(self.value(condition)?.is_true()))
    }

    pub fn value(&self, expr: &Expr) -> Result<Value, Stop> {
        match expr {
            Expr::Column(table, column) => Ok(self.row.cell(*table, *column).clone()),
            Expr::Literal(value) => Ok(value.clone()),
            Expr::Probe(link, _) => Ok(self.row.answers[*link].clone()),
            Expr::Aggregate(function) => aggregate(function, self.others.iter()),
            Expr::Over(over) => self.over(over),
            Expr::Call(op, arguments) => self.call(*op, arguments),
        }
    }

    fn call(&self, op: Op, arguments: &[Expr]) -> Result<Value, Stop> {
        let first = self.value(&arguments[0])?;
        match (op, &first) {
            (Op::And, Value::Boolean(false)) | (Op::Or, Value::Boolean(true)) => Ok(first),
            (Op::Case, _) => self.value(&arguments[if first.is_true() { 1 } else { 2 }]),
            (Op::Coalesce, Value::Null) => self.value(&arguments[1]),
            (Op::Coalesce, _) => Ok(first),
            _ => {
                let rest: Result<Vec<_>, _> = arguments[1..].iter().map(|argument| self.value(argument)).collect();
                apply(op, &first, &rest?).ok_or(Stop::Failed)
            }
        }
    }
}

/// `None` if the operation fails.
pub fn apply(op: Op, first: &Value, rest: &[Value]) -> Option<Value> {
    use Value::{BigInt, Boolean, Null};
    Some(match (op, first, rest) {
        (Op::And, _, [second]) => and(first, second),
        (Op::Or, _, [second]) => not(&and(&not(first), &not(second))),
        (Op::Not, ..) => not(first),
        (Op::IsNull, ..) => Boolean(first.is_null()),
        (Op::IsDistinct, Null, [other]) | (Op::IsDistinct, other, [Null]) => Boolean(!other.is_null()),
        (Op::IsDistinct, _, [second]) => compare(Comparison::Unequal, first, second),
        (Op::Compare(comparison), _, [second]) => compare(comparison, first, second),
        (Op::In, ..) => is_among(first, rest.iter()),
        (Op::Between, _, [low, high]) => {
            and(&compare(Comparison::AtLeast, first, low), &compare(Comparison::AtMost, first, high))
        }
        (Op::Greatest, ..) => rest.iter().chain([first]).filter(|x| !x.is_null()).max().cloned().unwrap_or(Null),
        (_, Null, _) | (_, _, [Null]) => Null,
        (Op::Text(test), Value::Varchar(text), _) => Boolean(test.1(text)),
        (Op::CastToBigInt, Value::Varchar(text), _) => BigInt(text.parse().ok()?),
        (Op::Shift(offset), Value::Timestamp(time), _) => Value::Timestamp(time.plus(offset)),
        (Op::Add, BigInt(a), [BigInt(b)]) => BigInt(a.checked_add(*b)?),
        (Op::Subtract, BigInt(a), [BigInt(b)]) => BigInt(a.checked_sub(*b)?),
        (Op::Multiply, BigInt(a), [BigInt(b)]) => BigInt(a.checked_mul(*b)?),
        (Op::Divide, BigInt(a), [BigInt(b)]) => BigInt(a.checked_div(*b)?),
        _ => unreachable!("the generator drew an expression of the wrong type"),
    })
}

fn and(a: &Value, b: &Value) -> Value {
    match (a, b) {
        (Value::Boolean(false), _) | (_, Value::Boolean(false)) => Value::Boolean(false),
        (Value::Null, _) | (_, Value::Null) => Value::Null,
        _ => Value::Boolean(true),
    }
}

pub(super) fn not(truth: &Value) -> Value {
    if truth.is_null() { Value::Null } else { Value::Boolean(!truth.is_true()) }
}

pub(super) fn is_among<'a>(value: &Value, members: impl Iterator<Item = &'a Value>) -> Value {
    not(&members.fold(Value::Boolean(true), |none, member| and(&none, &compare(Comparison::Unequal, value, member))))
}

fn compare(comparison: Comparison, a: &Value, b: &Value) -> Value {
    if a.is_null() || b.is_null() {
        return Value::Null;
    }
    let order = as_f64(a).zip(as_f64(b)).and_then(|(a, b)| a.partial_cmp(&b)).unwrap_or_else(|| a.cmp(b));
    Value::Boolean(match comparison {
        Comparison::Equal => order.is_eq(),
        Comparison::Unequal => order.is_ne(),
        Comparison::Less => order.is_lt(),
        Comparison::AtMost => order.is_le(),
        Comparison::Greater => order.is_gt(),
        Comparison::AtLeast => order.is_ge(),
    })
}

/// Exact, since the generator's numbers are small.
pub(super) fn as_f64(value: &Value) -> Option<f64> {
    match value {
        Value::BigInt(number) => Some(*number as f64),
        Value::Double(number) => Some(*number),
        _ => None,
    }
}
