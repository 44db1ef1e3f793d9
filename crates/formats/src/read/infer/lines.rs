//! The layout of text lines: a few kinds of log are split into fields, and any other line is one column.

use regex::Regex;

use super::{FoundBy, Outline, Place};

/// The more telling ones come first.
const PATTERNS: [&str; 3] = [
    r#"^(?<client>\S+) \S+ (?<user>\S+) \[(?<ts>[^\]]+)\] "(?<request>(?:[^"\\]|\\.)*)" (?<status>\d+) (?<bytes>\S+)"#,
    r"^\[?(?<ts>\d{4}[-/]\d\d[-/]\d\d[T ][\d:.,]+(?:Z| ?[+-]\d\d:?\d\d)?)\]?\s+\[?(?<level>[A-Z]{4,8})\]?:?\s+(?<message>.*)",
    r"^\[?(?<ts>\d{4}[-/]\d\d[-/]\d\d[T ][\d:.,]+(?:Z| ?[+-]\d\d:?\d\d)?)\]?\s+(?<message>.*)",
];

/// The first pattern that every line matches.
pub(super) fn with_pattern(head: &str) -> Option<Outline> {
    let mut patterns = PATTERNS.iter().filter_map(|pattern| Regex::new(pattern).ok());
    let pattern = patterns.find(|pattern| head.lines().all(|line| line.trim().is_empty() || pattern.is_match(line)))?;
    let places = pattern.capture_names().flatten().map(|name| Place::new(name, FoundBy::AnyCase)).collect();
    Some(Outline { places, options: vec![("pattern", pattern.as_str().into())], ..Outline::default() })
}

pub(super) fn whole() -> Outline {
    Outline {
        places: vec![Place::new("line", FoundBy::Position)],
        options: vec![("format", "text".into())],
        delimiter: None,
        doubts: vec![
            "this is neither JSON nor a table, so each line is one value; the option `pattern` splits it".into(),
        ],
    }
}
