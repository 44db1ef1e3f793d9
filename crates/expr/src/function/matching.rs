//! Matches text against a pattern that differs from row to row. A constant pattern is an `Expr::Matches` instead.

use std::cell::RefCell;
use std::collections::HashMap;

use regex::Regex;

use super::text::lower;
use crate::fault::Try;
use crate::{LikePattern, RegexPattern};

table! {
    "contains"(text: &str, part: &str) -> bool = text.contains(part);
    "starts_with"(text: &str, part: &str) -> bool = text.starts_with(part);
    "ends_with"(text: &str, part: &str) -> bool = text.ends_with(part);
    "like_escape"(text: &str, pattern: &str, escape: &str) -> Try<bool> =
        Ok(LikePattern::new(pattern, escape, false)?.matches(text));
    "ilike_escape"(text: &str, pattern: &str, escape: &str) -> Try<bool> =
        Ok(LikePattern::new(pattern, escape, true)?.matches(&lower(text)));
    "~"(text: &str, pattern: &str) -> Try<bool> = with_regex(pattern, false, |regex| regex.is_match(text));
    "~*"(text: &str, pattern: &str) -> Try<bool> = with_regex(pattern, true, |regex| regex.is_match(text));
}

/// Such patterns mostly come from a small table, and compiling one costs as much as thousands of matches.
const MOST_CACHED: usize = 256;

thread_local! {
    /// By whether they ignore case, then by source.
    static COMPILED: RefCell<[HashMap<String, RegexPattern>; 2]> = RefCell::default();
}

pub(super) fn with_regex<T>(source: &str, ignore_case: bool, run: impl FnOnce(&Regex) -> T) -> Try<T> {
    COMPILED.with_borrow_mut(|caches| {
        let cache = &mut caches[usize::from(ignore_case)];
        if let Some(pattern) = cache.get(source) {
            return Ok(run(pattern.regex()));
        }
        let pattern = RegexPattern::new(source, ignore_case)?;
        if cache.len() == MOST_CACHED {
            cache.clear();
        }
        Ok(run(cache.entry(source.into()).or_insert(pattern).regex()))
    })
}
