//! Constants that are spelled as text.

use epzilla_model::{Type, Value, read};
use rust_decimal::Decimal;

use super::{Built, TypeError, Typed};
use crate::Expr;

/// The first of `BIGINT`, `DECIMAL` and `DOUBLE` that holds the number. An exponent asks for a `DOUBLE`.
pub fn number(text: &str) -> Built {
    let exact = || text.parse().map(Value::BigInt).or_else(|_| Decimal::from_str_exact(text).map(Value::Decimal)).ok();
    if !text.contains(['e', 'E'])
        && let Some(value) = exact()
    {
        return Ok(Typed::literal(value));
    }
    match text.parse::<f64>() {
        Ok(number) if number.is_finite() => Ok(Typed::literal(Value::Double(number))),
        Ok(_) => Err(TypeError::new("this number is too large").help("a DOUBLE reaches 1.79e308")),
        Err(_) => Err(TypeError::new(format!("{} is not a number", read::quote(text)))),
    }
}

pub(super) fn parse(text: &str, ty: &Type) -> Built {
    let value = read::parse(ty, text).map_err(TypeError::new).map_err(|error| match ty {
        Type::Inet => error.help("write an address or a network: '10.0.0.1', '10.0.0.0/8' or '2001:db8::1'"),
        _ => error,
    })?;
    Ok(Typed { expr: Expr::literal(value), ty: ty.clone() })
}
