//! Small things that people read or type, wherever they are.

use crate::{Micros, Time, Type, Value, read};

pub const ID_DIGITS: usize = 32;

/// `1 alert`, `12,000 alerts`.
pub fn counted(count: u64, noun: &str) -> String {
    let digits = count.to_string();
    let groups = Vec::from_iter(digits.as_bytes().rchunks(3).rev().map(String::from_utf8_lossy));
    format!("{} {noun}{}", groups.join(","), if count == 1 { "" } else { "s" })
}

/// The first digits of an alert's id, in lower case.
pub fn id_prefix(text: &str) -> Result<String, String> {
    let is_valid = (1..=ID_DIGITS).contains(&text.len()) && text.bytes().all(|digit| digit.is_ascii_hexdigit());
    is_valid.then(|| text.to_ascii_lowercase()).ok_or(format!("an id has up to {ID_DIGITS} hexadecimal digits"))
}

/// Such as `90s` or `2 hours`.
pub fn span(text: &str) -> Result<Micros, String> {
    let length =
        if let Value::Interval(interval) = read::parse(&Type::Interval, text)? { interval.fixed() } else { None };
    length.filter(|length| *length >= 0).ok_or("give a length that is not negative, in units up to days".into())
}

/// A time, which is in UTC unless it names a zone, or else a span before `now`.
pub fn moment(text: &str, now: Time) -> Result<Time, String> {
    let time = read::TimeReader::default().time(text.trim());
    time.or_else(|why| span(text.trim().trim_end_matches("ago")).map(|span| now.plus(-span)).map_err(|_| why))
}

/// `NAME=VALUE`.
pub fn label(text: &str) -> Result<(String, String), String> {
    text.split_once('=').map(|(name, value)| (name.trim().into(), value.into())).ok_or("give NAME=VALUE".into())
}

/// The items of a list with commas between.
pub fn list(text: &str) -> impl Iterator<Item = &str> {
    text.split(',').map(str::trim).filter(|item| !item.is_empty())
}

/// The text, or as much as fits and three dots. Stored rejects are cut so, which is why the dots must not change.
pub fn clip(text: &str, most_bytes: usize) -> String {
    if text.len() <= most_bytes { text.into() } else { format!("{}...", &text[..text.floor_char_boundary(most_bytes)]) }
}
