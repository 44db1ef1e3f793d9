//! CSV and its relatives: rows to events.

mod cells;
mod cut;
mod header;
mod quick;

use std::ops::Range;

pub(super) use cells::{Ending, split, texts};
pub(super) use cut::Cutter;
pub(super) use header::HeaderSearch;

use super::block::{Decode, Rows};
use super::field::Field;
use cells::Cell;

/// How the rows of one file are laid out.
#[derive(Clone)]
pub(super) struct Table {
    delimiter: u8,
    /// The cell of each column, if it has one.
    positions: Vec<Option<usize>>,
    /// A row has at least this many cells.
    named: usize,
    /// Any cells past this many are empty.
    width: usize,
    /// The header's text, by which a repetition of it is known.
    header: Option<String>,
}

impl Table {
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
    layout: Option<Vec<Option<usize>>>,
}

impl<'a> Decoder<'a> {
    pub fn new(table: &'a Table, fields: &'a [Field]) -> Self {
        Self { table, fields, cells: Vec::new(), layout: quick::layout(table) }
    }
}

impl Decode for Decoder<'_> {
    fn familiar_lines(&mut self, rows: &mut Rows, lines: Range<usize>) -> usize {
        self.layout
            .as_ref()
            .map_or(lines.start, |layout| quick::read_lines(self.table, layout, self.fields, rows, &lines))
    }

    #[inline]
    fn record(&mut self, rows: &mut Rows, span: Range<usize>) {
        let Self { table, fields, cells, .. } = self;
        let record = &rows.text[span.clone()];
        let record = record.strip_prefix('\u{feff}').unwrap_or(record);
        let ending = cells::split(record.as_bytes(), table.delimiter, false, cells);
        let is_blank = ending == Ending::Complete && cells.iter().all(|cell| cell.text(record).is_empty());
        if is_blank || table.header.as_deref() == Some(record) {
            return;
        }
        let outcome = match ending {
            Ending::Complete if table.fits(record, cells) => {
                let mut columns = fields.iter().zip(&table.positions).zip(&mut rows.batch.columns);
                columns.try_for_each(|((field, &position), column)| {
                    let cell = position.map(|position| cells[position].text(record)).unwrap_or_default();
                    field.push_cell(column, &cell, rows.separators)
                })
            }
            _ if is_comment(record) || record == "\x1a" => return,
            Ending::Complete => Err(ragged(cells.len(), table)),
            Ending::InsideQuotes => {
                Err("a quote opens a cell and does not close it; add the closing quote, or remove this one".into())
            }
            Ending::StrayQuote => Err(
                "text follows the closing quote of a cell; quote the whole cell, and write a quote inside it as \"\""
                    .into(),
            ),
        };
        rows.finish(span, outcome);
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
