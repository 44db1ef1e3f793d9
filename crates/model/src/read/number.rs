//! Numbers in their plain SQL spellings.

use std::num::IntErrorKind;

use rust_decimal::{Decimal, RoundingStrategy};

use super::quote;

const DECIMAL_DIGITS: u32 = 28;

pub(super) fn integer(text: &str) -> Result<i64, String> {
    text.parse().map_err(|error: std::num::ParseIntError| match error.kind() {
        IntErrorKind::PosOverflow | IntErrorKind::NegOverflow => format!("{} is out of range for BIGINT", quote(text)),
        _ => format!("{} is not a whole number (BIGINT)", quote(text)),
    })
}

pub(super) fn double(text: &str) -> Result<f64, String> {
    match text.parse::<f64>() {
        Ok(value) if value.is_infinite() && has_digit(text) => {
            Err(format!("{} is out of range for DOUBLE", quote(text)))
        }
        Ok(value) => Ok(value),
        Err(_) => Err(format!("{} is not a number (DOUBLE)", quote(text))),
    }
}

pub(super) fn decimal(text: &str) -> Result<Decimal, String> {
    if !has_digit(text) || text.parse::<f64>().is_err() {
        return Err(format!("{} is not a number (DECIMAL)", quote(text)));
    }
    let value = if text.contains(['e', 'E']) { Decimal::from_scientific(text) } else { text.parse() };
    value.map_err(|_| {
        format!("{} has more than the {DECIMAL_DIGITS} digits that a DECIMAL holds; use DOUBLE", quote(text))
    })
}

/// Rounds to `scale` digits, halves away from zero, and refuses what then has more than `precision` digits.
pub fn fit_decimal(value: Decimal, precision: u8, scale: u8) -> Result<Decimal, String> {
    let kept = u32::from(scale).min(DECIMAL_DIGITS);
    let mut fitted = value.round_dp_with_strategy(kept, RoundingStrategy::MidpointAwayFromZero);
    let whole_digits = u32::from(precision.saturating_sub(scale));
    let limit = 10_u128.checked_pow(whole_digits + fitted.scale());
    if limit.is_some_and(|limit| fitted.mantissa().unsigned_abs() >= limit) {
        return Err(format!(
            "{value} does not fit DECIMAL({precision},{scale}), which has {whole_digits} digits before the point"
        ));
    }
    // This pads with as many zeros as there is room for, so the value stays exact.
    fitted.rescale(kept);
    fitted.set_sign_negative(fitted.is_sign_negative() && !fitted.is_zero());
    Ok(fitted)
}

fn has_digit(text: &str) -> bool {
    text.bytes().any(|byte| byte.is_ascii_digit())
}

#[cfg(test)]
mod tests {
    use crate::Type;
    use crate::read::parse;

    #[test]
    fn decimals_round_to_their_scale_and_refuse_overflow() {
        let read = |text: &str| parse(&Type::Decimal(Some((4, 2))), text).map(|value| value.to_string());
        for (text, expected) in
            [("1.005", "1.01"), ("-1.005", "-1.01"), ("7", "7.00"), ("-0.001", "0.00"), ("1e1", "10.00")]
        {
            assert_eq!(read(text).unwrap(), expected);
        }
        assert!(read("99.995").unwrap_err().contains("does not fit DECIMAL(4,2)"));
        assert!(read(&"9".repeat(30)).unwrap_err().contains("28 digits"));
        assert!(read("1e-9223372036854775808").is_err());
        assert!(read("NaN").is_err());
    }

    #[test]
    fn overflow_is_not_infinity() {
        assert!(parse(&Type::Double, "1e999").unwrap_err().contains("out of range"));
        assert_eq!(parse(&Type::Double, " -infinity ").unwrap().to_string(), "-Infinity");
        assert!(parse(&Type::BigInt, "9223372036854775808").unwrap_err().contains("out of range"));
    }
}
