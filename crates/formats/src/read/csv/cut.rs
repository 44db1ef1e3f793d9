//! Finds the ends of CSV records. Only a line with a quote needs a closer look.
//!
//! The decimal mark is settled here too, because that has to happen in the order of the rows: the first number that
//! shows it decides for its own row and all later ones.

use std::io;

use epzilla_model::Type;
use epzilla_model::read::{Quoting, quote};
use memchr::{memchr, memrchr};

use super::Table;
use super::cells::{self, Cell};
use crate::read::block::{Block, Kind, whole_lines};
use crate::read::encoding::as_text;
use crate::read::field::Field;
use crate::read::number::{self, Mark, Separators};
use crate::read::window::{Line, Window};

/// In how many rows a number that shows the decimal mark is looked for.
const ROWS_TO_PROBE: usize = 1000;

pub(in crate::read) struct Cutter {
    table: Table,
    cells: Vec<Cell>,
    separators: Separators,
    rows_to_probe: usize,
    /// The first number whose mark was taken for decimal without proof: the mark, and where it stood.
    assumed: Option<(char, String)>,
}

impl Cutter {
    pub(super) fn new(table: Table, decimal_separator: Option<char>) -> Self {
        let separators = Separators::initial(decimal_separator, Some(table.delimiter));
        let rows_to_probe = if decimal_separator.is_some() { 0 } else { ROWS_TO_PROBE };
        Self { table, cells: Vec::new(), separators, rows_to_probe, assumed: None }
    }

    /// Adds at least one record to the block, or gives `false` at the end of the input.
    pub fn cut(&mut self, window: &mut Window, block: &mut Block, fields: &[Field]) -> io::Result<bool> {
        let Line::Until(first) = window.line(0)? else { return block.cut_lines(window) };
        let simple = if self.rows_to_probe == 0 { self.one_line_records(window.bytes()) } else { 0 };
        let long = if simple == 0 { self.long_record(window, first)? } else { None };
        let (len, kind) = long.map_or((simple.max(first), Kind::Lines), |end| (end, Kind::Record));
        let number = window.line_number();
        if self.rows_to_probe > 0 {
            self.rows_to_probe -= 1;
            if let Some(note) = self.probe(&as_text(&window.bytes()[..len]), number, fields) {
                window.note(note);
            }
        }
        block.read_numbers_with(self.separators);
        block.take(window, len, number, kind);
        Ok(true)
    }

    /// The length of the lines at the start of `bytes` whose quotes are in order.
    fn one_line_records(&mut self, bytes: &[u8]) -> usize {
        let lines = whole_lines(bytes);
        let mut at = 0;
        while let Some(mark) = memchr(b'"', &lines[at..]).map(|len| at + len) {
            let start = memrchr(b'\n', &lines[..mark]).map_or(0, |end| end + 1);
            at = memchr(b'\n', &lines[mark..]).map_or(lines.len(), |len| mark + len + 1);
            if cells::split(&lines[start..at], self.table.delimiter, self.table.quotings[0], false, &mut self.cells)
                != cells::Ending::Complete
            {
                return start;
            }
        }
        lines.len()
    }

    /// The end of a record of several lines. If they make no proper row, the quote is stray and costs only its line.
    fn long_record(&mut self, window: &mut Window, first: usize) -> io::Result<Option<usize>> {
        let (table, line) = (&self.table, as_text(&window.bytes()[..first]).into_owned());
        let with_quotes = || table.quotings.iter().copied().filter(|&quoting| quoting != Quoting::Off);
        if with_quotes().any(|quoting| table.is_row(&line, quoting, &mut self.cells)) {
            return Ok(None);
        }
        // Where quotes may be plain characters, two lines that each have all their cells are two rows.
        let is_bare_row = |line: &str| table.is_row(line, Quoting::Off, &mut Vec::new());
        let may_be_bare = table.quotings.contains(&Quoting::Off) && is_bare_row(&line);
        for quoting in with_quotes() {
            let is_row = |line: &[u8]| may_be_bare && is_bare_row(&as_text(line));
            if let Some(end) =
                cells::end_of_long_record(window, 0..first, table.delimiter, quoting, table.width, is_row)?
                && table.is_row(&as_text(&window.bytes()[..end]), quoting, &mut self.cells)
            {
                return Ok(Some(end));
            }
        }
        Ok(None)
    }

    /// Gives a warning if the row shows that an earlier number may have been misread.
    fn probe(&mut self, record: &str, line: u64, fields: &[Field]) -> Option<String> {
        self.table.split_row(record, &mut self.cells).ok()?;
        let cells: Vec<_> = self.cells.iter().map(|cell| cell.text(record)).collect();
        let numeric = fields.iter().zip(&self.table.positions).filter(|(field, _)| field.def.ty.is_numeric());
        for cell in numeric.filter_map(|(_, &position)| cells.get(position?)) {
            match Mark::of(cell) {
                Mark::Is(mark) if number::parse(&Type::Double, cell, self.separators).is_ok() => {
                    (self.separators, self.rows_to_probe) = (self.separators.after_seeing(mark), 0);
                    let (_, earlier) = self.assumed.take().filter(|(assumed, _)| *assumed != mark)?;
                    return Some(format!(
                        "{earlier} was read as a decimal fraction, but line {line} has {}; set the option decimal_separator to '.' or ','",
                        quote(cell)
                    ));
                }
                Mark::Doubtful(mark) if self.separators.is_decimal(mark) => {
                    self.assumed.get_or_insert_with(|| (mark, format!("{} on line {line}", quote(cell))));
                }
                _ => {}
            }
        }
        None
    }
}
