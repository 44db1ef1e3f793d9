//! Finds the ends of text records that have several lines, such as a message with its stack trace.
//!
//! A record runs until the next line that starts one. So it is not whole before that line has come, or the input has
//! ended.

use std::io;

use epzilla_model::Schema;
use epzilla_model::read::Multiline;
use regex::Regex;

use super::block::{Block, Kind};
use super::encoding::as_text;
use super::window::{Line, Window};

pub(super) struct Cutter {
    /// What a record's first line matches. Without it, that line is not indented.
    start: Option<Regex>,
}

impl Cutter {
    /// `None` if each line is a record.
    pub fn of(schema: &Schema) -> Option<Self> {
        Some(match schema.read.multiline()? {
            Multiline::Implied => Self { start: schema.read.pattern() },
            Multiline::Starting(start) => Self { start: Some(start) },
        })
    }

    /// Adds a record to the block, or gives `false` at the end of the input.
    pub fn cut(&self, window: &mut Window, block: &mut Block) -> io::Result<bool> {
        let Line::Until(first) = window.line(0)? else { return block.cut_lines(window) };
        // Blank lines belong to a record only if more of it follows.
        let (mut len, mut at) = (first, first);
        while !window.bytes()[..first].trim_ascii().is_empty()
            && let Line::Until(end) = window.line(at)?
        {
            let line = as_text(&window.bytes()[at..end]);
            if !line.trim().is_empty() {
                if self.starts_record(&line) {
                    break;
                }
                len = end;
            }
            at = end;
        }
        block.take(window, len, window.line_number(), Kind::Record);
        Ok(true)
    }

    /// A first line in colour does not match the pattern, and must be rejected instead of vanishing in another record.
    fn starts_record(&self, line: &str) -> bool {
        if line.contains('\x1b') {
            return self.starts_record(&without_colours(line));
        }
        let line = line.trim_start_matches('\u{feff}').trim_end_matches(['\r', '\n']);
        match &self.start {
            Some(start) => {
                start.is_match(line) || line.ends_with(char::is_whitespace) && start.is_match(line.trim_end())
            }
            None => !line.starts_with(char::is_whitespace),
        }
    }
}

/// Drops sequences such as `ESC[32m`.
fn without_colours(line: &str) -> String {
    let mut parts = line.split('\x1b');
    let first = parts.next().unwrap_or_default();
    parts.fold(first.into(), |text, part| text + part.split_once('m').map_or(part, |(_, rest)| rest))
}
