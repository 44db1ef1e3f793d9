//! The operators that are written with a symbol.

use epzilla_model::{Micros, Type, Value};

use super::coerce::cast;
use super::compare::compare;
use super::overload::{apply, choose, resolve};
use super::{Built, Typed, array};
use crate::Comparison;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum BinaryOp {
    Add,
    Subtract,
    Multiply,
    Divide,
    Remainder,
    Power,
    Concat,
    Compare(Comparison),
}

pub fn negate(operand: Typed) -> Built {
    resolve("-", vec![operand])
}

pub fn binary(operator: BinaryOp, left: Typed, right: Typed) -> Built {
    match operator {
        BinaryOp::Add => sum("+", left, right),
        BinaryOp::Subtract => sum("-", left, right),
        BinaryOp::Multiply => resolve("*", vec![left, right]),
        BinaryOp::Divide => resolve("/", vec![left, right]),
        BinaryOp::Remainder => resolve("%", vec![left, right]),
        BinaryOp::Power => resolve("power", vec![left, right]),
        BinaryOp::Concat if array::is_array(&left) || array::is_array(&right) => array::concat(left, right),
        BinaryOp::Concat => resolve("||", vec![cast(left, Type::Varchar, false)?, cast(right, Type::Varchar, false)?]),
        BinaryOp::Compare(comparison) => compare(comparison, left, right),
    }
}

/// A time and a constant length become a `Shift`, which the planner can reason about.
fn sum(symbol: &str, left: Typed, right: Typed) -> Built {
    let (builtin, mut operands) = choose(symbol, vec![left, right])?;
    let offset = operands.iter().enumerate().find_map(|(side, operand)| {
        let length = fixed_length(operand)?;
        Some((side, if symbol == "-" { length.checked_neg()? } else { length }))
    });
    Ok(match offset {
        Some((side, offset)) if builtin.result == Type::Timestamp => {
            Typed::folded(operands.swap_remove(1 - side).expr.shifted(offset), Type::Timestamp)
        }
        _ => apply(builtin, operands),
    })
}

fn fixed_length(operand: &Typed) -> Option<Micros> {
    if let Value::Interval(length) = operand.expr.as_literal()? { length.fixed() } else { None }
}
