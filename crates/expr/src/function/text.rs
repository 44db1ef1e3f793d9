//! Functions of text. Positions and lengths count characters, from 1.

use epzilla_model::Text;

use super::builtin::constant_at;
use crate::fault::Try;
use crate::{Expr, Fault, MAX_TEXT_BYTES};

table! {
    "||"(a: &str, b: &str) -> Try<Text> = join(&[a, b], ""), safe if |_| true;
    "length"(text: &str) -> i64 = length(text);
    "octet_length"(text: &str) -> i64 = text.len() as i64;
    "lower"(text: &str) -> Text = lower(text);
    "upper"(text: &str) -> Text = text.chars().map(upper_char).collect();
    "search_term"(text: &str) -> Text = search_term(text);
    "reverse"(text: &str) -> Text = text.chars().rev().collect();
    "ascii"(text: &str) -> i64 = text.chars().next().map_or(0, |first| u32::from(first).into());
    "chr"(code: i64) -> Try<Text> = character(code);

    "trim"(text: &str) -> Text = text.trim_matches(' ').into();
    "trim"(text: &str, chars: &str) -> Text = text.trim_matches(|c| chars.contains(c)).into();
    "ltrim"(text: &str) -> Text = text.trim_start_matches(' ').into();
    "ltrim"(text: &str, chars: &str) -> Text = text.trim_start_matches(|c| chars.contains(c)).into();
    "rtrim"(text: &str) -> Text = text.trim_end_matches(' ').into();
    "rtrim"(text: &str, chars: &str) -> Text = text.trim_end_matches(|c| chars.contains(c)).into();

    "substring"(text: &str, start: i64) -> Text = split(text, start.saturating_sub(1)).1.into();
    "substring"(text: &str, start: i64, count: i64) -> Try<Text> = substring(text, start, count),
        safe if |arguments| constant_at(arguments, 2, |count| count >= 0.0);
    "left"(text: &str, count: i64) -> Text = split(text, if count < 0 { length(text) + count } else { count }).0.into();
    "right"(text: &str, count: i64) -> Text =
        split(text, if count < 0 { count.saturating_neg() } else { length(text) - count }).1.into();
    "split_part"(text: &str, separator: &str, field: i64) -> Try<Text> = split_part(text, separator, field),
        safe if |arguments| constant_at(arguments, 2, |field| field != 0.0);
    "split_index"(text: &str, separator: &str, index: i64) -> Option<Text> =
        part(text, separator, usize::try_from(index).ok()?).filter(|_| !separator.is_empty()).map(Text::new);
    "initcap"(text: &str) -> Text = initcap(text);
    "translate"(text: &str, from: &str, to: &str) -> Text = translate(text, from, to);
    "strpos"(text: &str, part: &str) -> i64 = text.find(part).map_or(0, |at| length(&text[..at]) + 1);

    "replace"(text: &str, from: &str, to: &str) -> Try<Text> = replace(text, from, to), safe if never_grows;
    "repeat"(text: &str, count: i64) -> Try<Text> = repeat(text, count);
    "lpad"(text: &str, width: i64) -> Try<Text> = pad(text, width, " ", true), safe if is_narrow;
    "lpad"(text: &str, width: i64, fill: &str) -> Try<Text> = pad(text, width, fill, true), safe if is_narrow;
    "rpad"(text: &str, width: i64) -> Try<Text> = pad(text, width, " ", false), safe if is_narrow;
    "rpad"(text: &str, width: i64, fill: &str) -> Try<Text> = pad(text, width, fill, false), safe if is_narrow;
}

fn length(text: &str) -> i64 {
    text.chars().count() as i64
}

/// Character for character, as in PostgreSQL, so that the length stays and context does not matter.
pub(crate) fn lower(text: &str) -> Text {
    if has_only_ascii_letters(text) {
        return Text::ascii_lowercase_of(text);
    }
    let mut lowered = String::with_capacity(text.len());
    text.chars().for_each(|c| lowered.push(if c.is_ascii() { c.to_ascii_lowercase() } else { lower_char(c) }));
    lowered.into()
}

/// In UTF-8, each character from U+00C0 on starts with at least this byte. No capital is between that and ASCII.
pub(crate) const FIRST_OF_OTHER_LETTERS: u8 = 0xc3;

/// A quick test that holds for most texts.
#[inline]
pub(crate) fn has_only_ascii_letters(text: &str) -> bool {
    text.bytes().fold(0, u8::max) < FIRST_OF_OTHER_LETTERS
}

pub(crate) fn lower_char(c: char) -> char {
    c.to_lowercase().next().unwrap_or(c)
}

pub(crate) fn upper_char(c: char) -> char {
    let mut upper = c.to_uppercase();
    if upper.len() == 1 { upper.next().unwrap_or(c) } else { c }
}

/// What Sigma's rules test, in one step.
fn search_term(text: &str) -> Text {
    const MARK: &str = "¦";
    if text.is_ascii() {
        let mut term = String::with_capacity(text.len() + 2 * MARK.len());
        [MARK, text, MARK].into_iter().for_each(|part| term.push_str(part));
        term.make_ascii_lowercase();
        term.into()
    } else {
        lower(&[MARK, &text.replace(MARK, "\u{fffd}"), MARK].concat())
    }
}

fn initcap(text: &str) -> Text {
    let before = [' '].into_iter().chain(text.chars());
    lower(text)
        .chars()
        .zip(before)
        .map(|(c, before)| if before.is_alphanumeric() { c } else { upper_char(c) })
        .collect()
}

fn translate(text: &str, from: &str, to: &str) -> Text {
    let mut changes = std::collections::BTreeMap::new();
    for (from, to) in from.chars().zip(to.chars().map(Some).chain(std::iter::repeat(None))) {
        changes.entry(from).or_insert(to);
    }
    text.chars().filter_map(|c| changes.get(&c).copied().unwrap_or(Some(c))).collect()
}

fn character(code: i64) -> Try<Text> {
    let found = u32::try_from(code).ok().and_then(char::from_u32);
    found.map(|c| Text::from_iter([c])).ok_or_else(|| Fault::new(format!("no character has the code {code}")))
}

/// Splits after `count` characters, or at the nearer end.
fn split(text: &str, count: i64) -> (&str, &str) {
    let at = text.char_indices().nth(clamped(count)).map_or(text.len(), |(at, _)| at);
    text.split_at(at)
}

fn clamped(count: i64) -> usize {
    usize::try_from(count.max(0)).unwrap_or(usize::MAX)
}

fn substring(text: &str, start: i64, count: i64) -> Try<Text> {
    if count < 0 {
        return Err(Fault::new("the length of a substring cannot be negative"));
    }
    let skipped = start.saturating_sub(1);
    Ok(split(split(text, skipped).1, count + skipped.min(0)).0.into())
}

fn split_part(text: &str, separator: &str, field: i64) -> Try<Text> {
    let index = match field {
        0 => return Err(Fault::new("split_part counts fields from 1, or from -1 at the end")),
        1 | -1 if separator.is_empty() => return Ok(text.into()),
        _ if separator.is_empty() => None,
        1.. => Some(field - 1),
        _ => Some(text.split(separator).count() as i64 + field),
    };
    Ok(index.and_then(|index| part(text, separator, usize::try_from(index).ok()?)).unwrap_or_default().into())
}

/// Counted from 0. A search for a text takes long to set up, and one for a byte does not.
fn part<'a>(text: &'a str, separator: &str, index: usize) -> Option<&'a str> {
    let &[byte] = separator.as_bytes() else { return text.split(separator).nth(index) };
    let mut ends = memchr::memchr_iter(byte, text.as_bytes());
    let start = if index == 0 { 0 } else { ends.nth(index - 1)? + 1 };
    Some(&text[start..ends.next().unwrap_or(text.len())])
}

/// Refuses text before it is built.
pub(super) fn check_size(bytes: usize) -> Try<()> {
    if bytes > MAX_TEXT_BYTES {
        return Err(Fault::new(format!("this text would be longer than the limit of {} MiB", MAX_TEXT_BYTES >> 20)));
    }
    Ok(())
}

pub(super) fn join(parts: &[&str], separator: &str) -> Try<Text> {
    check_size(parts.iter().fold(0, |bytes, part| bytes.saturating_add(part.len() + separator.len())))?;
    Ok(parts.join(separator).into())
}

fn replace(text: &str, from: &str, to: &str) -> Try<Text> {
    if from.is_empty() || !text.contains(from) {
        return Ok(text.into());
    }
    if to.len() > from.len() {
        check_size(text.matches(from).count().saturating_mul(to.len() - from.len()).saturating_add(text.len()))?;
    }
    Ok(text.replace(from, to).into())
}

fn never_grows(arguments: &[Expr]) -> bool {
    let bytes = |index: usize| Some(arguments.get(index)?.as_literal()?.as_str()?.len());
    bytes(2).is_some_and(|to| to <= bytes(1).unwrap_or(1))
}

fn repeat(text: &str, count: i64) -> Try<Text> {
    check_size(text.len().saturating_mul(clamped(count)))?;
    Ok(text.repeat(clamped(count)).into())
}

fn pad(text: &str, width: i64, fill: &str, in_front: bool) -> Try<Text> {
    check_size(clamped(width))?;
    let kept = split(text, width).0;
    let padding: String = fill.chars().cycle().take(clamped(width.saturating_sub(length(kept)))).collect();
    join(&if in_front { [&padding, kept] } else { [kept, &padding] }, "")
}

fn is_narrow(arguments: &[Expr]) -> bool {
    constant_at(arguments, 1, |width| width * 4.0 <= MAX_TEXT_BYTES as f64)
}
