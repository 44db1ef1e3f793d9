//! Casts, both written and implied. Only `BIGINT` to `DECIMAL` to `DOUBLE`, and `DATE` to `TIMESTAMP`, are implied.

use epzilla_model::{Type, Value};

use super::literal::parse;
use super::{Built, TypeError, Typed};
use crate::function::{Kind, cast as casts};

pub fn cast(operand: Typed, to: Type, try_cast: bool) -> Built {
    let from = operand.ty.clone();
    if from == Type::Null || widening(&from, &to) == Some(0) {
        return Ok(Typed { ty: to, ..operand });
    }
    if !casts::exists(&from, &to) {
        let help = match (&from, &to) {
            (Type::Timestamp | Type::Date | Type::Interval, _) if to.is_numeric() => "`epoch(x)` gives its seconds",
            (_, Type::Timestamp | Type::Date) if from.is_numeric() => {
                "use `to_timestamp(seconds)` or `epoch_ms(millis)`"
            }
            (_, Type::Interval) if from.is_numeric() => "multiply instead: `x * INTERVAL '1' SECOND`",
            _ => "use CASE to say what each value becomes",
        };
        return Err(TypeError::new(format!("cannot cast {from} to {to}")).help(help));
    }
    match operand.as_text() {
        Some(text) if !try_cast => parse(text, &to),
        _ => Ok(Typed::applied(Kind::Cast { from, to: to.clone(), or_null: try_cast }, [operand], to)),
    }
}

/// The operand of `WHERE`, `AND`, `WHEN` and the like.
pub fn condition(operand: Typed) -> Built {
    expect(operand, Type::Boolean, "a condition")
        .map_err(|error| error.help("compare it with something, or test it with IS NOT NULL"))
}

/// An operand as the type that its `role` needs, if no cast need be written for that.
pub fn expect(operand: Typed, ty: Type, role: &str) -> Built {
    if operand.as_text().is_none() && widening(&operand.ty, &ty).is_none() {
        return Err(TypeError::new(format!("{role} must be {ty}, and this is {}", operand.ty)));
    }
    cast(operand, ty, false)
}

/// Casts all operands to the type that they have in common.
pub fn unify(operands: &mut [Typed]) -> Result<Type, TypeError> {
    let ty = common_type(operands)?;
    for operand in operands.iter_mut().filter(|operand| operand.ty != ty) {
        *operand = cast(std::mem::replace(operand, Typed::literal(Value::Null)), ty.clone(), false)?;
    }
    Ok(ty)
}

fn common_type(operands: &[Typed]) -> Result<Type, TypeError> {
    let mut common = Type::Null;
    for Typed { ty, .. } in operands.iter().filter(|operand| operand.as_text().is_none()) {
        if common == Type::Null {
            common = ty.clone();
        } else if *ty != common && *ty != Type::Null {
            let mut candidates = [without_digits(&common), without_digits(ty)].into_iter();
            let wider = candidates.find(|to| widening(&common, to).and(widening(ty, to)).is_some());
            common = wider.ok_or_else(|| mismatch(&common, ty))?;
        }
    }
    let has_text = operands.iter().any(|operand| operand.as_text().is_some());
    Ok(match common {
        Type::Null if has_text => Type::Varchar,
        _ if has_text => without_digits(&common),
        _ => common,
    })
}

fn mismatch(a: &Type, b: &Type) -> TypeError {
    let error = TypeError::new(format!("{a} and {b} have no common type"));
    match (a, b) {
        (Type::Interval, other) | (other, Type::Interval) if other.is_numeric() => {
            error.help("write a length as `INTERVAL '5' MINUTE`, or take an interval's seconds with `epoch(x)`")
        }
        (Type::Timestamp, other) | (other, Type::Timestamp) if other.is_numeric() => {
            error.help("write a time in quotes, or take a timestamp's seconds with `epoch(x)`")
        }
        (Type::Array(_), other) | (other, Type::Array(_)) if other.element().is_none() => {
            error.help("look for an element with `x = ANY (array)`, or take one with `array[1]`")
        }
        (Type::Varchar, other) | (other, Type::Varchar) => {
            error.help(format!("put a text constant in single quotes, or convert the text: `CAST(x AS {other})`"))
        }
        _ => error.help("convert one of them with CAST"),
    }
}

/// The type of any value of the same kind, whatever its precision.
pub(super) fn without_digits(ty: &Type) -> Type {
    match ty {
        Type::Decimal(_) => Type::Decimal(None),
        Type::Array(element) => without_digits(element).array(),
        _ => ty.clone(),
    }
}

/// How many steps an implied cast takes, if there is one.
pub(super) fn widening(from: &Type, to: &Type) -> Option<u32> {
    match (from, to) {
        (Type::Null, _) | (Type::Decimal(_), Type::Decimal(None)) => Some(0),
        (Type::BigInt, Type::Decimal(None)) | (Type::Decimal(_), Type::Double) | (Type::Date, Type::Timestamp) => {
            Some(1)
        }
        (Type::BigInt, Type::Double) => Some(2),
        (Type::Array(from), Type::Array(to)) => widening(from, to),
        _ => (from == to).then_some(0),
    }
}
