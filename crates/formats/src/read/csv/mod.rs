//! CSV and its relatives: rows to events.
//!
//! Writers disagree on quotes. Unless the option `quoting` settles it, each record is split in the first way that gives
//! it the header's cells: with `""` for a quote, with `\"`, and between tabs also with quotes as plain characters.

mod cells;
mod cut;
mod header;
mod quick;

use std::ops::Range;

use epzilla_model::read::Quoting;

use cells::Cell;
pub(super) use cells::{Ending, split, texts};
pub(super) use cut::Cutter;
pub(super) use header::{HeaderSearch, NAMES_SHOWN};
use quick::Splitter;

use super::block::Decode;
use super::cells::Cells;
use super::field::Field;
use super::rows::Rows;

/// How the rows of one file are laid out.
#[derive(Clone)]
pub(super) struct Table {
    delimiter: u8,
    /// In the order in which they are tried.
    quotings: &'static [Quoting],
    /// The cell of each column, if it has one.
    positions: Vec<Option<usize>>,
    /// A row has at least this many cells.
    named: usize,
    /// Any cells past this many are empty.
    width: usize,
    /// The header's text, by which a repetition of it is known.
    header: Option<String>,
}

/// The ways of quoting that are tried, in their order.
pub(super) fn quotings(declared: Option<Quoting>, delimiter: u8) -> &'static [Quoting] {
    match declared {
        Some(Quoting::Doubled) => &[Quoting::Doubled],
        Some(Quoting::Backslash) => &[Quoting::Backslash],
        Some(Quoting::Off) => &[Quoting::Off],
        None if delimiter == b'\t' => &[Quoting::Doubled, Quoting::Backslash, Quoting::Off],
        None => &[Quoting::Doubled, Quoting::Backslash],
    }
}

impl Table {
    /// Splits the record in the first way that makes it a row. The error is how the first of all ways has ended.
    #[inline]
    fn split_row(&self, record: &str, cells: &mut Vec<Cell>) -> Result<(), Ending> {
        if self.quotings.iter().any(|&quoting| self.is_row(record, quoting, cells)) {
            return Ok(());
        }
        Err(split(record.as_bytes(), self.delimiter, self.quotings[0], false, cells))
    }

    #[inline]
    fn is_row(&self, record: &str, quoting: Quoting, cells: &mut Vec<Cell>) -> bool {
        split(record.as_bytes(), self.delimiter, quoting, false, cells) == Ending::Complete && self.fits(record, cells)
    }

    #[inline]
    fn fits(&self, record: &str, cells: &[Cell]) -> bool {
        cells.len() >= self.named
            && cells.get(self.width..).is_none_or(|extra| extra.iter().all(|cell| cell.text(record).is_empty()))
    }
}

pub(super) struct Decoder<'a> {
    table: &'a Table,
    fields: &'a [Field],
    cells: Vec<Cell>,
    quick: Option<Cells<'a, Splitter<'a>>>,
}

impl<'a> Decoder<'a> {
    pub fn new(table: &'a Table, fields: &'a [Field]) -> Self {
        Self {
            table,
            fields,
            cells: Vec::new(),
            quick: Splitter::new(table).map(|splitter| Cells::new(splitter, fields)),
        }
    }
}

impl Decode for Decoder<'_> {
    fn familiar_lines(&mut self, rows: &mut Rows, lines: Range<usize>) -> usize {
        self.quick.as_mut().map_or(lines.start, |quick| quick.read_lines(rows, &lines))
    }

    #[inline]
    fn record(&mut self, rows: &mut Rows, span: Range<usize>) {
        let Self { table, fields, cells, .. } = self;
        let record = &rows.text[span.clone()];
        let record = record.strip_prefix('\u{feff}').unwrap_or(record);
        let outcome = table.split_row(record, cells);
        let is_blank =
            matches!(outcome, Ok(()) | Err(Ending::Complete)) && cells.iter().all(|cell| cell.text(record).is_empty());
        if is_blank || table.header.as_deref() == Some(record) {
            return;
        }
        let message = match outcome {
            Ok(()) => {
                rows.read_fields(span, fields, |index, field, column, separators| {
                    let cell = table.positions[index].map(|position| cells[position].text(record));
                    field.push_cell(column, &cell.unwrap_or_default(), separators)
                });
                return;
            }
            _ if is_comment(record) || record == "\x1a" => return,
            Err(Ending::Complete) => ragged(cells.len(), table),
            Err(Ending::InsideQuotes) => {
                "a quote opens a cell and does not close it; add the closing quote, or remove this one".into()
            }
            Err(Ending::StrayQuote) => {
                "text follows the closing quote of a cell; quote the whole cell, and write a quote inside it as \"\""
                    .into()
            }
        };
        rows.reject(span, message);
    }
}

/// What a line such as `sep=;` says.
pub(super) fn announced_delimiter(line: &str) -> Option<u8> {
    match *line.trim_matches(['"', '\r', '\n']).as_bytes() {
        [b's' | b'S', b'e' | b'E', b'p' | b'P', b'=', delimiter] => Some(delimiter),
        _ => None,
    }
}

/// A value such as `#1042` is none.
pub(super) fn is_comment(line: &str) -> bool {
    line == "#" || line.starts_with("# ") || line.starts_with("##") || line.starts_with("```")
}

fn ragged(cells: usize, table: &Table) -> String {
    let fix = if cells < table.named {
        "it may be cut short; write an empty cell for each value that is missing".into()
    } else {
        format!("put quotes around a value that contains {:?}", char::from(table.delimiter))
    };
    format!("the row has {cells} cell{} where {} are expected; {fix}", if cells == 1 { "" } else { "s" }, table.named)
}
