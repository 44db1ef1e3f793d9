//! Splits a record into cells.
//!
//! The csv crates are not used here because they never refuse anything: a stray quote would silently swallow rows.

use std::borrow::Cow;
use std::io;
use std::ops::Range;

use memchr::memchr;

use crate::read::MAX_QUOTED_LINES;
use crate::read::window::{Line, Window};

#[derive(Clone)]
pub(in crate::read) struct Cell {
    /// Without the quotes.
    span: Range<usize>,
    quoting: Quoting,
}

#[derive(Clone, Copy)]
enum Quoting {
    Bare,
    Quoted,
    WithDoubledQuotes,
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
        match self.quoting {
            Quoting::Bare if !(is_trimmed(text.as_bytes().first()) && is_trimmed(text.as_bytes().last())) => {
                text.trim().into()
            }
            Quoting::Bare | Quoting::Quoted => text.into(),
            Quoting::WithDoubledQuotes => text.replace("\"\"", "\"").into(),
        }
    }
}

/// Replaces `cells` by the complete ones of `record`. With `inside_quotes` it goes on from an earlier line.
#[inline]
pub(in crate::read) fn split(record: &[u8], delimiter: u8, mut inside_quotes: bool, cells: &mut Vec<Cell>) -> Ending {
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
            inside_quotes = record.get(at) == Some(&b'"');
            at += usize::from(inside_quotes);
        }
        let start = at;
        if inside_quotes {
            let mut quoting = Quoting::Quoted;
            loop {
                let Some(len) = memchr(b'"', &record[at..]) else { return Ending::InsideQuotes };
                at += len + 1;
                if record.get(at) != Some(&b'"') {
                    break;
                }
                (at, quoting) = (at + 1, Quoting::WithDoubledQuotes);
            }
            cells.push(Cell { span: start..at - 1, quoting });
            (at, inside_quotes) = (past_blanks(at, delimiter), false);
        } else {
            at += record[at..].iter().position(|&byte| byte == delimiter).unwrap_or(record.len() - at);
            cells.push(Cell { span: start..at, quoting: Quoting::Bare });
        }
        match record.get(at) {
            None => return Ending::Complete,
            Some(&byte) if byte == delimiter => at += 1,
            Some(_) => return Ending::StrayQuote,
        }
    }
}

/// The texts of a record's cells, if its quotes are in order.
pub(in crate::read) fn texts(record: &str, delimiter: u8) -> Option<Vec<Cow<'_, str>>> {
    let mut cells = Vec::new();
    let ending = split(record.as_bytes(), delimiter, false, &mut cells);
    (ending == Ending::Complete).then(|| cells.iter().map(|cell| cell.text(record)).collect())
}

/// The end of the record that starts with `line`, if it has more lines and its quotes close properly.
pub(super) fn end_of_long_record(
    window: &mut Window,
    line: Range<usize>,
    delimiter: u8,
    cells: &mut Vec<Cell>,
) -> io::Result<Option<usize>> {
    if split(&window.bytes()[line.clone()], delimiter, false, cells) != Ending::InsideQuotes {
        return Ok(None);
    }
    let mut at = line.end;
    for _ in 1..MAX_QUOTED_LINES {
        let Line::Until(end) = window.line(at)? else { break };
        match split(&window.bytes()[at..end], delimiter, true, cells) {
            Ending::Complete => return Ok(Some(end)),
            Ending::InsideQuotes => at = end,
            Ending::StrayQuote => break,
        }
    }
    Ok(None)
}
