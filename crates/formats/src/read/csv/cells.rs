//! Splits a record into cells.
//!
//! The csv crates are not used here because they never refuse anything: a stray quote would silently swallow rows.

use std::borrow::Cow;
use std::io;
use std::ops::Range;

use epzilla_model::read::Quoting;
use memchr::{memchr, memchr2};

use crate::read::MAX_QUOTED_LINES;
use crate::read::window::{Line, Window};

#[derive(Clone)]
pub(in crate::read) struct Cell {
    /// Without the quotes.
    span: Range<usize>,
    form: Form,
}

#[derive(Clone, Copy)]
enum Form {
    Bare,
    Quoted,
    WithDoubledQuotes,
    WithBackslashes,
}

#[derive(Clone, Copy, PartialEq)]
pub(in crate::read) enum Ending {
    Complete,
    InsideQuotes,
    /// Text follows a closing quote.
    StrayQuote,
}

impl Cell {
    #[inline(always)]
    pub fn text<'a>(&self, record: &'a str) -> Cow<'a, str> {
        let text = &record[self.span.clone()];
        let is_trimmed = |byte: Option<&u8>| byte.is_some_and(u8::is_ascii_graphic);
        match self.form {
            Form::Bare if !(is_trimmed(text.as_bytes().first()) && is_trimmed(text.as_bytes().last())) => {
                text.trim().into()
            }
            Form::Bare | Form::Quoted => text.into(),
            Form::WithDoubledQuotes => text.replace("\"\"", "\"").into(),
            Form::WithBackslashes => without_backslashes(text).into(),
        }
    }
}

/// Only `\"` and `\\` are escapes.
fn without_backslashes(text: &str) -> String {
    text.split(r"\\").map(|part| part.replace(r#"\""#, "\"")).collect::<Vec<_>>().join(r"\")
}

/// The position after the quote that closes a cell whose content starts at `at`.
#[inline(always)]
fn close(record: &[u8], mut at: usize, quoting: Quoting) -> Option<(usize, Form)> {
    let mut form = Form::Quoted;
    if quoting == Quoting::Backslash {
        loop {
            at += memchr2(b'"', b'\\', record.get(at..)?)? + 1;
            if record[at - 1] == b'"' {
                return Some((at, form));
            }
            (at, form) = (at + 1, Form::WithBackslashes);
        }
    }
    loop {
        at += memchr(b'"', &record[at..])? + 1;
        if record.get(at) != Some(&b'"') {
            return Some((at, form));
        }
        (at, form) = (at + 1, Form::WithDoubledQuotes);
    }
}

/// Replaces `cells` by the complete ones of `record`. With `inside_quotes` it goes on from an earlier line.
#[inline]
pub(in crate::read) fn split(
    record: &[u8],
    delimiter: u8,
    quoting: Quoting,
    mut inside_quotes: bool,
    cells: &mut Vec<Cell>,
) -> Ending {
    let past_blanks = |at: usize, delimiter: u8| {
        at + record[at..].iter().take_while(|&&byte| byte.is_ascii_whitespace() && byte != delimiter).count()
    };
    // Between columns that are lined up with spaces, a run of them is one delimiter.
    let leading = if delimiter == b' ' { b'"' } else { delimiter };
    cells.clear();
    let mut at = 0;
    loop {
        // Blanks and the quote sort before nearly all else, so one test spares most cells the rest.
        if !inside_quotes && record.get(at).is_some_and(|&byte| byte <= b'"') {
            at = past_blanks(at, leading);
            inside_quotes = record.get(at) == Some(&b'"') && quoting != Quoting::Off;
            at += usize::from(inside_quotes);
        }
        let start = at;
        if inside_quotes {
            let Some((end, form)) = close(record, at, quoting) else { return Ending::InsideQuotes };
            cells.push(Cell { span: start..end - 1, form });
            (at, inside_quotes) = (past_blanks(end, delimiter), false);
        } else {
            at += record[at..].iter().position(|&byte| byte == delimiter).unwrap_or(record.len() - at);
            cells.push(Cell { span: start..at, form: Form::Bare });
        }
        match record.get(at) {
            None => return Ending::Complete,
            Some(&byte) if byte == delimiter => at += 1,
            Some(_) => return Ending::StrayQuote,
        }
    }
}

/// The texts of a record's cells, if its quotes are in order.
pub(in crate::read) fn texts(record: &str, delimiter: u8, quoting: Quoting) -> Option<Vec<Cow<'_, str>>> {
    let mut cells = Vec::new();
    let ending = split(record.as_bytes(), delimiter, quoting, false, &mut cells);
    (ending == Ending::Complete).then(|| cells.iter().map(|cell| cell.text(record)).collect())
}

/// The end of the record that starts with `line`, if it has more lines and its quotes close properly. None of the
/// further lines may be a row of its own, and no cell after the first `width` may span lines.
pub(super) fn end_of_long_record(
    window: &mut Window,
    line: Range<usize>,
    delimiter: u8,
    quoting: Quoting,
    width: usize,
    is_row: impl Fn(&[u8]) -> bool,
) -> io::Result<Option<usize>> {
    let cells = &mut Vec::new();
    if split(&window.bytes()[line.clone()], delimiter, quoting, false, cells) != Ending::InsideQuotes {
        return Ok(None);
    }
    let (mut at, mut closed) = (line.end, 0);
    for _ in 1..MAX_QUOTED_LINES {
        // Without this, lines that each close a cell and open another would each be followed to the limit.
        closed += cells.len();
        if closed >= width {
            break;
        }
        let Line::Until(end) = window.line(at)? else { break };
        if is_row(&window.bytes()[at..end]) {
            break;
        }
        match split(&window.bytes()[at..end], delimiter, quoting, true, cells) {
            Ending::Complete => return Ok(Some(end)),
            Ending::InsideQuotes => at = end,
            Ending::StrayQuote => break,
        }
    }
    Ok(None)
}
