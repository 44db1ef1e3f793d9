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
const MOST_CACHED_BYTES: usize = 32 << 20;

#[derive(Default)]
struct Cache {
    /// By whether they ignore case, then by source.
    patterns: [HashMap<String, RegexPattern>; 2],
    bytes: usize,
}

thread_local! {
    static COMPILED: RefCell<Cache> = RefCell::default();
}

/// About an eighth of what compiling takes, since a cost must not depend on whether the cache has the pattern. Most of
/// that goes into large classes of characters, once for each time that they are repeated.
fn compiling_cost(source: &str) -> usize {
    let classes = source.split('\\').skip(1).filter(|rest| rest.starts_with(['w', 'W', 'p', 'P'])).count();
    let bound = |rest: &str| rest.split_once('}')?.0.trim_end_matches(',').rsplit(',').next()?.parse::<u16>().ok();
    let repeats = source.split('{').skip(1).filter_map(bound).max().unwrap_or(1);
    (40_000 * classes + 20 * source.len()) * usize::from(repeats)
}

pub(super) fn with_regex<T>(source: &str, ignore_case: bool, run: impl FnOnce(&Regex) -> T) -> Try<T> {
    let (cost, case) = (compiling_cost(source), usize::from(ignore_case));
    crate::cost::spend(cost);
    COMPILED.with_borrow_mut(|cache| {
        if let Some(pattern) = cache.patterns[case].get(source) {
            return Ok(run(pattern.regex()));
        }
        let pattern = RegexPattern::new(source, ignore_case)?;
        // What is slow to compile is large too.
        let bytes = (16 << 10) + 3 * cost;
        if cache.bytes + bytes > MOST_CACHED_BYTES {
            *cache = Cache::default();
        }
        cache.bytes += bytes;
        Ok(run(cache.patterns[case].entry(source.into()).or_insert(pattern).regex()))
    })
}
