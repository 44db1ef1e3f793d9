//! How each kind of value is read from TOML and written back. An error is a sentence to which the caller adds the
//! place.

use std::ops::RangeInclusive;
use std::time::Duration;

use epzilla_model::read::{self, quote};
use epzilla_model::{Interval, Type};
use toml_edit::Value;

/// Of a system, a member or a cluster.
pub const MAX_NAME_BYTES: usize = 64;

const SIZE_UNITS: [(&str, u64); 9] = [
    ("TiB", 1 << 40),
    ("GiB", 1 << 30),
    ("MiB", 1 << 20),
    ("KiB", 1 << 10),
    ("TB", 1_000_000_000_000),
    ("GB", 1_000_000_000),
    ("MB", 1_000_000),
    ("kB", 1_000),
    ("B", 1),
];

pub type Result<T> = std::result::Result<T, String>;

/// Accepts the names of systems, members and clusters: those that are safe as a folder's name and in a terminal.
pub fn check_name(text: &str) -> Result<String> {
    let is_plain = text.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c));
    if is_plain && text.starts_with(|c: char| c.is_ascii_alphanumeric()) && text.len() <= MAX_NAME_BYTES {
        return Ok(text.into());
    }
    Err(format!(
        "{} is not a name; use up to {MAX_NAME_BYTES} ASCII letters, digits, `-`, `_` and `.`, and start with a letter \
         or a digit",
        quote(text)
    ))
}

pub fn text<'a>(value: &'a Value, example: &str) -> Result<&'a str> {
    value.as_str().ok_or_else(|| format!("expected text in quotes, such as \"{example}\""))
}

pub fn list(value: &Value, example: &str, check: fn(&str) -> Result<String>) -> Result<Vec<String>> {
    let items = value.as_array().ok_or_else(|| format!("expected a list, such as [\"{example}\"]"))?;
    items.iter().map(|item| check(text(item, example)?)).collect()
}

pub fn number(value: &Value, range: RangeInclusive<u32>) -> Result<u32> {
    let number = value.as_integer().and_then(|number| number.try_into().ok()).filter(|number| range.contains(number));
    number.ok_or_else(|| format!("expected a whole number from {} to {}", range.start(), range.end()))
}

pub fn duration(value: &Value, range: RangeInclusive<Duration>) -> Result<Duration> {
    let text = text(value, "30s")?;
    let Ok(epzilla_model::Value::Interval(interval)) = read::parse(&Type::Interval, text) else {
        return Err(format!(
            "{} is not a duration; write a number and a unit, such as \"30s\" or \"1 day\"",
            quote(text)
        ));
    };
    let length = interval.nominal().try_into().ok().map(Duration::from_micros).filter(|length| range.contains(length));
    length.ok_or_else(|| format!("it must be from {} to {}", in_words(*range.start()), in_words(*range.end())))
}

pub fn in_words(duration: Duration) -> String {
    Interval::in_words(duration.as_micros().try_into().unwrap_or(i64::MAX))
}

pub fn size(value: &Value, least: u64) -> Result<u64> {
    let text = text(value, "10 GiB")?.trim();
    let (amount, unit) = text.split_at(text.find(|c: char| !c.is_ascii_digit() && c != '.').unwrap_or(text.len()));
    let unit = SIZE_UNITS.iter().find(|(name, _)| name.eq_ignore_ascii_case(unit.trim_start()));
    let Some((amount, (_, unit))) = amount.parse::<f64>().ok().zip(unit) else {
        return Err(format!(
            "{} is not a size; write a number and a unit, such as \"64 MiB\" or \"10 GB\"",
            quote(text)
        ));
    };
    // Sums of a few sizes must not overflow.
    let most = 1 << 60;
    let bytes = Some((amount * *unit as f64) as u64).filter(|bytes| (least..=most).contains(bytes));
    bytes.ok_or_else(|| format!("it must be from {} to {}", in_units(least), in_units(most)))
}

pub fn in_units(bytes: u64) -> String {
    let (name, unit) = SIZE_UNITS.into_iter().find(|(_, unit)| bytes.is_multiple_of(*unit)).unwrap_or(("B", 1));
    format!("{} {name}", bytes / unit)
}
