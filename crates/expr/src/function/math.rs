//! Functions of numbers. `libm` computes the inexact ones, so that every host gets the same bits.

use rust_decimal::Decimal;
use rust_decimal::RoundingStrategy::{self, MidpointAwayFromZero, ToZero};

use super::arithmetic::{decimal, divisor, double, integer, unsigned_zero};
use super::builtin::constant_at;
use super::cast::decimal_to_integer;
use crate::fault::Try;
use crate::{Expr, Fault};

table! {
    "abs"(x: i64) -> Try<i64> = integer(x.checked_abs());
    "abs"(x: Decimal) -> Decimal = x.abs();
    "abs"(x: f64) -> f64 = x.abs();
    "sign"(x: i64) -> i64 = x.signum();
    "sign"(x: Decimal) -> Decimal = x.mantissa().signum().into();
    "sign"(x: f64) -> f64 = if x == 0.0 { 0.0 } else { x.signum() };

    // An integer is rounded as a decimal: exactly, and so that `floor(n) / 2` keeps its fraction as in PostgreSQL.
    "floor"(x: Decimal) -> Decimal = unsigned_zero(x.floor());
    "floor"(x: f64) -> f64 = x.floor();
    "ceil"(x: Decimal) -> Decimal = unsigned_zero(x.ceil());
    "ceil"(x: f64) -> f64 = x.ceil();
    "round"(x: Decimal) -> Decimal = unsigned_zero(x.round_dp_with_strategy(0, MidpointAwayFromZero));
    "round"(x: f64) -> f64 = x.round_ties_even();
    "round"(x: Decimal, places: i64) -> Try<Decimal> = round_decimal(x, places, MidpointAwayFromZero),
        safe if keeps_whole_part;
    "round"(x: f64, places: i64) -> f64 = round_double(x, places, f64::round);
    "trunc"(x: Decimal) -> Decimal = unsigned_zero(x.trunc());
    "trunc"(x: f64) -> f64 = x.trunc();
    "trunc"(x: Decimal, places: i64) -> Try<Decimal> = round_decimal(x, places, ToZero), safe if keeps_whole_part;
    "trunc"(x: f64, places: i64) -> f64 = round_double(x, places, f64::trunc);
    "div"(a: i64, b: i64) -> Try<i64> = integer(a.checked_div(divisor(b)?));
    "div"(a: Decimal, b: Decimal) -> Try<i64> = decimal_to_integer(decimal(a.checked_div(divisor(b)?))?.trunc());

    "sqrt"(x: f64) -> Try<f64> = square_root(x);
    "cbrt"(x: f64) -> f64 = libm::cbrt(x);
    "power"(base: f64, exponent: f64) -> Try<f64> = power(base, exponent);
    "exp"(x: f64) -> Try<f64> = double(libm::exp(x), [x]);
    "ln"(x: f64) -> Try<f64> = positive(x).map(libm::log);
    "log"(x: f64) -> Try<f64> = positive(x).map(libm::log10);
    "log"(base: f64, x: f64) -> Try<f64> = logarithm(positive(base)?, positive(x)?);
    "log2"(x: f64) -> Try<f64> = positive(x).map(libm::log2);
    "pi"() -> f64 = std::f64::consts::PI;
    "isnan"(x: f64) -> bool = x.is_nan();
    "isinf"(x: f64) -> bool = x.is_infinite();
    "isfinite"(x: f64) -> bool = x.is_finite();
}

fn keeps_whole_part(arguments: &[Expr]) -> bool {
    constant_at(arguments, 1, |places| places >= 0.0)
}

fn round_decimal(number: Decimal, places: i64, strategy: RoundingStrategy) -> Try<Decimal> {
    let digits = places.unsigned_abs().min(Decimal::MAX_SCALE.into()) as u32;
    if places >= 0 {
        let mut rounded = number.round_dp_with_strategy(digits, strategy);
        rounded.rescale(digits);
        return Ok(unsigned_zero(rounded));
    }
    if places < -i64::from(digits) {
        return Ok(Decimal::ZERO);
    }
    let step = Decimal::from(10_i128.pow(digits));
    let steps = number.trunc().checked_div(step).map(|steps| steps.round_dp_with_strategy(0, strategy));
    decimal(steps.and_then(|steps| steps.checked_mul(step)))
}

/// As in DuckDB, since PostgreSQL has no such function.
fn round_double(number: f64, places: i64, round: fn(f64) -> f64) -> f64 {
    let scale = libm::pow(10.0, places.unsigned_abs() as f64);
    let rounded = if places < 0 { round(number / scale) * scale } else { round(number * scale) / scale };
    match rounded.is_finite() {
        true => rounded,
        false if places < 0 && number.is_finite() && scale.is_infinite() => 0.0,
        false => number,
    }
}

fn square_root(number: f64) -> Try<f64> {
    if number < 0.0 { Err(Fault::new("cannot take the square root of a negative number")) } else { Ok(number.sqrt()) }
}

fn power(base: f64, exponent: f64) -> Try<f64> {
    if base == 0.0 && exponent < 0.0 {
        return Err(Fault::new("zero has no negative power"));
    }
    if base < 0.0 && exponent.is_finite() && exponent.fract() != 0.0 {
        return Err(Fault::new("a negative number has no fractional power"));
    }
    double(libm::pow(base, exponent), [base, exponent])
}

fn positive(number: f64) -> Try<f64> {
    if number <= 0.0 { Err(Fault::new("cannot take the logarithm of zero or a negative number")) } else { Ok(number) }
}

/// Exact where the result is whole, which a quotient of logarithms alone is not: `log(5, 125)`.
fn logarithm(base: f64, number: f64) -> Try<f64> {
    let quotient = libm::log(number) / divisor(libm::log(base))?;
    Ok(if libm::pow(base, quotient.round()) == number { quotient.round() } else { quotient })
}
