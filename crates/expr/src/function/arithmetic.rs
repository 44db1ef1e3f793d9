//! The operators on numbers. Overflow and division by zero fail for every type, as in PostgreSQL.

use epzilla_model::Type;
use rust_decimal::Decimal;

use super::builtin::constant_at;
use crate::fault::Try;
use crate::{Expr, Fault};

table! {
    "+"(a: i64, b: i64) -> Try<i64> = integer(a.checked_add(b));
    "-"(a: i64, b: i64) -> Try<i64> = integer(a.checked_sub(b));
    "*"(a: i64, b: i64) -> Try<i64> = integer(a.checked_mul(b));
    "/"(a: i64, b: i64) -> Try<i64> = integer(a.checked_div(divisor(b)?)),
        safe if |arguments| constant_at(arguments, 1, |b| b != 0.0 && b != -1.0);
    "%"(a: i64, b: i64) -> Try<i64> = Ok(a.wrapping_rem(divisor(b)?)), safe if divides_by_nonzero;
    "-"(a: i64) -> Try<i64> = integer(a.checked_neg());

    "+"(a: Decimal, b: Decimal) -> Try<Decimal> = decimal(epzilla_model::decimal::add(&a, &b));
    "-"(a: Decimal, b: Decimal) -> Try<Decimal> = decimal(a.checked_sub(b));
    "*"(a: Decimal, b: Decimal) -> Try<Decimal> = decimal(a.checked_mul(b)), safe if multiplies_down;
    "/"(a: Decimal, b: Decimal) -> Try<Decimal> = decimal(a.checked_div(divisor(b)?).map(|q| q.normalize())),
        safe if divides_down;
    "%"(a: Decimal, b: Decimal) -> Try<Decimal> = decimal(a.checked_rem(divisor(b)?)), safe if divides_by_nonzero;
    "-"(a: Decimal) -> Decimal = unsigned_zero(-a);

    "+"(a: f64, b: f64) -> Try<f64> = double(a + b, [a, b]), safe if adds_little;
    "-"(a: f64, b: f64) -> Try<f64> = double(a - b, [a, b]), safe if adds_little;
    "*"(a: f64, b: f64) -> Try<f64> = double(a * b, [a, b]), safe if multiplies_down;
    "/"(a: f64, b: f64) -> Try<f64> = double(a / divisor(b)?, [a, b]), safe if divides_down;
    "%"(a: f64, b: f64) -> Try<f64> = Ok(libm::fmod(a, divisor(b)?)), safe if divides_by_nonzero;
    "-"(a: f64) -> f64 = -a;
}

pub(super) fn integer(result: Option<i64>) -> Try<i64> {
    result.ok_or_else(|| Fault::out_of_range(Type::BigInt))
}

pub(super) fn decimal(result: Option<Decimal>) -> Try<Decimal> {
    result.map(unsigned_zero).ok_or_else(|| Fault::out_of_range(Type::Decimal(None)))
}

/// SQL's decimals have no `-0`.
pub(super) fn unsigned_zero(number: Decimal) -> Decimal {
    if number.is_zero() { number.abs() } else { number }
}

/// An infinite result is an overflow unless an operand was infinite.
pub(super) fn double<const N: usize>(result: f64, operands: [f64; N]) -> Try<f64> {
    if result.is_infinite() && operands.iter().all(|operand| operand.is_finite()) {
        return Err(Fault::out_of_range(Type::Double));
    }
    Ok(result)
}

pub(super) fn divisor<T: Default + PartialEq>(number: T) -> Try<T> {
    if number == T::default() { Err(Fault::division_by_zero()) } else { Ok(number) }
}

fn divides_by_nonzero(arguments: &[Expr]) -> bool {
    constant_at(arguments, 1, |b| b != 0.0)
}

// These two are strict, since a decimal just beside 1 reads as the double 1.
fn divides_down(arguments: &[Expr]) -> bool {
    constant_at(arguments, 1, |b| b.abs() > 1.0)
}

fn multiplies_down(arguments: &[Expr]) -> bool {
    (0..2).any(|side| constant_at(arguments, side, |factor| factor.abs() < 1.0))
}

/// The largest doubles are 2e292 apart, so a much smaller term is rounded away before it can overflow.
fn adds_little(arguments: &[Expr]) -> bool {
    (0..2).any(|side| constant_at(arguments, side, |term| term.abs() < 1e290))
}
