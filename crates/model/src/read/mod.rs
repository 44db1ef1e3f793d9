//! How text becomes values, and what a definition may say about reading its input.
//!
//! An error here is a sentence for the user that quotes the offending text. The caller adds the place.

mod array;
mod document;
mod duration;
pub mod json;
mod number;
mod options;
mod path;
mod spelling;
mod timestamp;
mod year;

pub use document::{NotText, document, has_nul_at_start};
pub use number::fit_decimal;
pub use options::{Format, Multiline, Quoting, ReadOptions, SYSLOG_FIELDS, schema_problems};
pub use path::{FieldPath, Step};
pub use spelling::zone_abbreviations;
pub use timestamp::{TimeFormat, TimeReader, zone};
pub use year::{Calendar, Dated, FirstYear, Yearless};

use crate::{Time, Type, Value};

/// Reads a literal, or the operand of a cast. A time that names no zone is in UTC.
pub fn parse(ty: &Type, text: &str) -> Result<Value, String> {
    Ok(match parse_with(ty, text, &TimeReader::default())? {
        Value::Timestamp(time) if rounds_up(text) => Value::Timestamp(time.plus(1).min(Time::LATEST)),
        value => value,
    })
}

/// Whether the seconds have more than six places, and lie nearer to the next microsecond. A half goes to the even one.
fn rounds_up(time: &str) -> bool {
    let Some((_, fraction)) = time.split_once(':').and_then(|(_, rest)| rest.split_once(['.', ','])) else {
        return false;
    };
    let digits = &fraction[..fraction.bytes().take_while(u8::is_ascii_digit).count()];
    let Some((kept, rest)) = digits.split_at_checked(6) else { return false };
    let rest = rest.trim_end_matches('0');
    rest > "5" || rest == "5" && kept.ends_with(['1', '3', '5', '7', '9'])
}

/// As [`parse`], with a column's own way of reading times.
pub fn parse_with(ty: &Type, text: &str, times: &TimeReader) -> Result<Value, String> {
    let trimmed = text.trim();
    match ty {
        Type::Null => Ok(Value::Null),
        Type::Varchar => Ok(Value::text(text)),
        Type::Boolean => boolean(trimmed).map(Value::Boolean),
        Type::BigInt => number::integer(trimmed).map(Value::BigInt),
        Type::Double => number::double(trimmed).map(Value::Double),
        Type::Decimal(None) => number::decimal(trimmed).map(Value::Decimal),
        Type::Decimal(Some((precision, scale))) => {
            fit_decimal(number::decimal(trimmed)?, *precision, *scale).map(Value::Decimal)
        }
        Type::Timestamp => times.time(trimmed).map(Value::Timestamp),
        Type::Date => times.date(trimmed).map(Value::Date),
        Type::Interval => duration::parse(trimmed).map(Value::Interval),
        Type::Inet => trimmed.parse().map(Value::Inet),
        Type::Array(element) => array::parse(element, trimmed, times).map(Value::Array),
    }
}

/// Text as a message shows it: in quotes, cut short, and with control characters escaped.
pub fn quote(text: &str) -> String {
    const SHOWN_CHARS: usize = 60;
    let mut chars = text.chars();
    let mut shown = String::from("'");
    for c in chars.by_ref().take(SHOWN_CHARS) {
        if c.is_control() { shown.extend(c.escape_default()) } else { shown.push(c) }
    }
    shown + if chars.next().is_some() { "...'" } else { "'" }
}

fn boolean(text: &str) -> Result<bool, String> {
    let among = |words: [&str; 6]| words.iter().any(|word| text.eq_ignore_ascii_case(word));
    if among(["true", "t", "yes", "y", "on", "1"]) {
        Ok(true)
    } else if among(["false", "f", "no", "n", "off", "0"]) {
        Ok(false)
    } else {
        Err(format!("{} is not a BOOLEAN; write true or false", quote(text)))
    }
}
