//! Converts a value to another type.

use epzilla_model::{Type, Value, read};
use rust_decimal::{Decimal, RoundingStrategy};

use super::arithmetic::{integer, unsigned_zero};
use super::array;
use crate::Fault;
use crate::fault::Try;

pub(crate) fn exists(from: &Type, to: &Type) -> bool {
    use Type::{BigInt, Boolean, Date, Null, Timestamp, Varchar};
    from == to
        || from.element().zip(to.element()).is_some_and(|(from, to)| exists(from, to))
        || from.is_numeric() && to.is_numeric()
        || matches!((from, to), (Null | Varchar, _) | (_, Varchar))
        || matches!((from, to), (Boolean, BigInt) | (BigInt, Boolean) | (Date, Timestamp) | (Timestamp, Date))
}

pub(super) fn can_fail(from: &Type, to: &Type) -> bool {
    match (from, to) {
        (Type::Array(from), Type::Array(to)) => can_fail(from, to),
        (Type::Varchar, _) | (Type::Double, Type::BigInt | Type::Decimal(_)) => true,
        (Type::Decimal(digits), Type::BigInt) => {
            digits.is_none_or(|(precision, scale)| precision.saturating_sub(scale) > 18)
        }
        (_, Type::Decimal(digits)) => digits.is_some(),
        _ => false,
    }
}

/// The casts that operators add by themselves take no call.
#[inline(always)]
pub(crate) fn cast(value: &Value, to: &Type) -> Try<Value> {
    match (value, to) {
        (&Value::BigInt(number), Type::Double) => Ok(Value::Double(number as f64)),
        (&Value::BigInt(number), Type::Decimal(None)) => Ok(Value::Decimal(number.into())),
        _ => cast_any(value, to),
    }
}

fn cast_any(value: &Value, to: &Type) -> Try<Value> {
    if let (Value::Array(elements), Type::Array(to)) = (value, to) {
        return array::collect(elements.iter().map(|element| cast(element, to)).collect::<Try<Vec<_>>>()?);
    }
    convert(value, to).ok_or_else(|| match value.as_str() {
        Some(text) => Fault::new(format!("cannot cast {} to {to}", read::quote(text))),
        None => Fault::new(format!("cannot cast {value} to {to}: it is out of range")),
    })
}

fn convert(value: &Value, to: &Type) -> Option<Value> {
    Some(match (value, to) {
        (Value::Null, _) => Value::Null,
        (Value::Inet(inet), Type::Varchar) => Value::text(&format!("{}/{}", inet.address(), inet.prefix())),
        (_, Type::Varchar) => Value::text(&value.to_string()),
        (Value::Varchar(text), _) => read::parse(to, text).ok()?,
        (Value::Boolean(truth), Type::BigInt) => Value::BigInt((*truth).into()),
        (Value::BigInt(number), Type::Boolean) => Value::Boolean(*number != 0),
        (Value::Double(number), Type::BigInt) => Value::BigInt(double_to_integer(*number)?),
        (Value::Decimal(number), Type::BigInt) => Value::BigInt(decimal_to_integer(*number).ok()?),
        (_, Type::Double) => Value::Double(to_double(value)?),
        (_, Type::Decimal(None)) => Value::Decimal(to_decimal(value)?),
        (_, Type::Decimal(Some((precision, scale)))) => {
            Value::Decimal(unsigned_zero(read::fit_decimal(to_decimal(value)?, *precision, *scale).ok()?))
        }
        (Value::Timestamp(time), Type::Date) => Value::Date(time.date()),
        (Value::Date(date), Type::Timestamp) => Value::Timestamp(date.start()),
        _ => value.clone(),
    })
}

/// Rounds a half to the even neighbour, as PostgreSQL does for doubles.
pub(super) fn double_to_integer(number: f64) -> Option<i64> {
    let rounded = number.round_ties_even();
    (i64::MIN as f64..i64::MAX as f64).contains(&rounded).then_some(rounded as i64)
}

pub(super) fn decimal_to_integer(number: Decimal) -> Try<i64> {
    integer(number.round_dp_with_strategy(0, RoundingStrategy::MidpointAwayFromZero).try_into().ok())
}

/// The nearest double, so that `0.1` in a rule equals `0.1` in a file.
pub(crate) fn to_double(value: &Value) -> Option<f64> {
    match value {
        Value::BigInt(number) => Some(*number as f64),
        Value::Double(number) => Some(*number),
        // Both operands are exact, so the quotient is rounded only once.
        Value::Decimal(number) if number.mantissa().unsigned_abs() < 1 << 53 && number.scale() <= 18 => {
            Some(number.mantissa() as i64 as f64 / 10_i64.pow(number.scale()) as f64)
        }
        Value::Decimal(number) => number.to_string().parse().ok(),
        _ => None,
    }
}

/// As in PostgreSQL, a double gives its first 15 digits, which are free of binary noise.
pub(crate) fn to_decimal(value: &Value) -> Option<Decimal> {
    match value {
        Value::BigInt(number) => Some((*number).into()),
        Value::Decimal(number) => Some(*number),
        Value::Double(number) if number.abs() < 1e-13 => {
            Some(format!("{number:.28}").parse::<Decimal>().ok()?.normalize())
        }
        Value::Double(number) => Some(Decimal::from_scientific(&format!("{number:.14e}")).ok()?.normalize()),
        _ => None,
    }
}
