//! The layout of a table whose columns are not known: its delimiter, and its header if it has one.

use std::borrow::Cow;
use std::collections::BTreeMap;

use epzilla_model::read::{FieldPath, Quoting, quote};

use super::logs::is_level;
use super::readings::is_value;
use super::{FoundBy, MAX_COLUMNS, Outline, Place};
use crate::read::MAX_TITLE_LINES;
use crate::read::csv::{self, Ending};
use crate::read::field::is_like_null;
use crate::read::names::{Names, essence};
use crate::write::printable;

/// Of two that split the rows equally well, the later is less likely to be part of the values.
const DELIMITERS: &[u8] = b" ,;|\t";
/// How many records are looked at, and how many lines one of them may have.
const RECORDS: usize = 1000;
const RECORD_LINES: usize = 100;
/// How many rows show what a column holds.
const ROWS_COMPARED: usize = 20;

pub(super) struct Table {
    /// Where the header or first row is, counted from 0.
    pub line: usize,
    pub has_header: bool,
    delimiter: u8,
    quoting: Quoting,
    cells: Vec<String>,
    /// How many records from there on fit.
    rows: usize,
}

struct Record<'a> {
    line: usize,
    cells: Vec<Cow<'a, str>>,
    is_comment: bool,
    text: &'a str,
}

pub(super) fn find(head: &str) -> Option<Table> {
    let announced = head.lines().next().and_then(csv::announced_delimiter);
    let delimiters = announced.as_ref().map_or(DELIMITERS, std::slice::from_ref);
    let tables = delimiters.iter().flat_map(|&delimiter| {
        let quotings = csv::quotings(None, delimiter).iter().take(if head.contains('"') { usize::MAX } else { 1 });
        quotings.filter_map(move |&quoting| {
            Some(Table { quoting, ..Table::of(&records(head, delimiter, quoting), delimiter)? })
        })
    });
    let best = tables
        .max_by_key(|table| (table.delimiter != b' ', table.rows, table.has_header, table.quoting == Quoting::Doubled));
    match best {
        Some(table) if table.has_header => Some(table),
        // With decimal commas, one column of numbers looks like two without a header.
        _ => single_column(head, b',').or_else(|| single_column(head, b';')).or(best),
    }
}

/// A word above nothing but numbers or times.
fn single_column(head: &str, delimiter: u8) -> Option<Table> {
    let records = records(head, delimiter, Quoting::Doubled);
    let (first, rows) = records.split_first()?;
    let is_table = records.iter().all(|record| record.cells.len() == 1) && first.names_values_of(rows);
    is_table.then(|| Table::at(first, true, delimiter, records.len()))
}

/// Those that are not blank.
fn records(head: &str, delimiter: u8, quoting: Quoting) -> Vec<Record<'_>> {
    let (mut records, mut cells, mut end) = (Vec::new(), Vec::new(), 0);
    let mut lines = head.split_inclusive('\n').enumerate();
    while records.len() < RECORDS
        && let Some((line, text)) = lines.next()
    {
        let start = end;
        end += text.len();
        let mut ending = csv::split(text.as_bytes(), delimiter, quoting, false, &mut cells);
        let (mut further, mut far_end) = (lines.clone(), end);
        for (_, text) in further.by_ref().take(if ending == Ending::InsideQuotes { RECORD_LINES } else { 0 }) {
            far_end += text.len();
            ending = csv::split(text.as_bytes(), delimiter, quoting, true, &mut cells);
            if ending != Ending::InsideQuotes {
                break;
            }
        }
        if ending == Ending::Complete {
            (lines, end) = (further, far_end);
        }
        let text = head[start..end].trim_end_matches(['\r', '\n']);
        let cells = csv::texts(text, delimiter, quoting).unwrap_or_else(|| vec![text.into()]);
        if cells.iter().any(|cell| !cell.is_empty()) && csv::announced_delimiter(text).is_none() {
            records.push(Record { line, cells, is_comment: csv::is_comment(text), text });
        }
    }
    records
}

/// The record near the start that names the values below it.
///
/// It need not be the first: lines of the form `key,value`, or titles that span several columns, may stand above it.
fn header(records: &[Record], is_full: impl Fn(&Record) -> bool) -> Option<usize> {
    let mut near = 0..records.len().min(ROWS_COMPARED);
    let at = near.find(|&at| is_full(&records[at]) && records[at].names_values_of(&records[at + 1..]))?;
    let (first, found) = (&records[0], &records[at]);
    let is_set_apart = || found.line > records[at - 1].line + 1;
    (at == 0 || is_set_apart() || (found.is_wordy() && (!first.is_wordy() || first.filled() < found.filled())))
        .then_some(at)
}

impl Record<'_> {
    fn is_wordy(&self) -> bool {
        !self.cells.iter().any(|cell| is_value(cell))
    }

    /// Whether a line of words is one of the lines below it in kind, and so no header.
    fn is_like(&self, rows: &[Record], delimiter: u8) -> bool {
        let shares_cell = |row: &Record| {
            row.cells != self.cells
                && self.cells.iter().zip(&row.cells).any(|(own, other)| !own.is_empty() && own == other)
        };
        let first_word = self.text.split([' ', '\t', char::from(delimiter)]).next().unwrap_or_default();
        let level = first_word.trim_matches(['[', ']']);
        let starts_with_level = level.len() > 3 && is_level(level) && !level.contains(char::is_lowercase);
        // As in `web | starting up`.
        let ends_in_prose = self.text.contains(&format!(" {} ", char::from(delimiter)))
            && self.cells.last().is_some_and(|last| last.starts_with(char::is_lowercase) && last.contains(' '));
        starts_with_level || ends_in_prose || rows.iter().any(shares_cell)
    }

    /// Without the empty cells at the end.
    fn named(&self) -> usize {
        self.cells.iter().rposition(|cell| !cell.is_empty()).map_or(0, |last| last + 1)
    }

    fn filled(&self) -> usize {
        self.cells.iter().filter(|cell| !cell.is_empty()).count()
    }

    /// Whether it has a word where the rows below have only values.
    fn names_values_of(&self, rows: &[Record]) -> bool {
        let is_there = |cell: &&Cow<str>| !cell.is_empty() && !is_like_null(cell);
        self.cells.iter().enumerate().filter(|(_, cell)| is_there(cell) && !is_value(cell)).any(|(column, _)| {
            let rows = rows.iter().filter(|row| !row.is_comment && row.cells != self.cells).take(ROWS_COMPARED);
            let mut below = rows.filter_map(|row| row.cells.get(column)).filter(is_there).peekable();
            below.peek().is_some() && below.all(|cell| is_value(cell))
        })
    }
}

impl Table {
    fn of(records: &[Record], delimiter: u8) -> Option<Self> {
        let mut widths = BTreeMap::<usize, usize>::new();
        let rows = || records.iter().filter(|record| !record.is_comment);
        rows().filter(|row| row.cells.len() > 1).for_each(|row| *widths.entry(row.cells.len()).or_default() += 1);
        let (width, _) = widths.into_iter().max_by_key(|&(width, count)| (count, width))?;
        let fits = |record: &Record| record.cells.len() == width && !record.is_comment;
        let fullest = rows().filter(|row| fits(row)).map(Record::filled).max()?;
        // A spreadsheet pads a title with empty cells, and some programs end only the rows with a delimiter.
        let is_full = |record: &Record| {
            2 * record.filled() > fullest
                && record.cells.len().abs_diff(width) <= 1
                && (fullest..=width).contains(&record.named())
        };
        let mut starts = (0..records.len()).take_while(|&at| records[at].line < MAX_TITLE_LINES);
        let first = starts.find(|&at| is_full(&records[at]) && records.get(at + 1).map_or(at == 0, fits))?;
        let header = header(&records[first..], is_full).map(|at| first + at);
        let start = header.unwrap_or(first);
        let fitting = records[start..].iter().filter(|record| fits(record)).count();
        let is_regular = match delimiter {
            b' ' => header == Some(0) && fitting == rows().count(),
            _ => 3 * fitting >= 2 * records[start + 1..].iter().filter(|record| !record.is_comment).count(),
        };
        let has_header =
            header.is_some() || records[first].is_wordy() && !records[first].is_like(&records[first + 1..], delimiter);
        is_regular.then(|| Self::at(&records[start], has_header, delimiter, fitting))
    }

    fn at(record: &Record, has_header: bool, delimiter: u8, rows: usize) -> Self {
        let width = if has_header { record.named() } else { record.cells.len() };
        let cells = record.cells[..width].iter().map(|cell| cell.to_string()).collect();
        Self { line: record.line, has_header, delimiter, quoting: Quoting::Doubled, cells, rows }
    }

    /// Whether its header or first row has it.
    pub fn has_cell(&self, text: &str) -> bool {
        self.cells.iter().any(|cell| cell == text)
    }

    pub fn outline(self) -> Outline {
        let mut outline = Outline { delimiter: Some(self.delimiter), ..Outline::default() };
        let is_evident = self.delimiter == b',' || (self.cells.len() > 1 && self.delimiter != b' ');
        if !(self.has_header && is_evident) {
            let delimiter = if self.delimiter == b'\t' { "\\t".into() } else { char::from(self.delimiter).into() };
            outline.options.push(("delimiter", delimiter));
        }
        match self.quoting {
            Quoting::Doubled => {}
            Quoting::Backslash => outline.options.push(("quoting", "backslash".into())),
            Quoting::Off => outline.options.push(("quoting", "none".into())),
        }
        if self.has_header {
            name_columns(&self.cells, &mut outline);
            return if outline.places.is_empty() { Self { has_header: false, ..self }.outline() } else { outline };
        }
        outline.options.push(("header", "false".into()));
        let numbers = 1..=declared(&self.cells, &mut outline).len();
        outline.doubts.push("the first row does not look like a header, so the columns are numbered".into());
        outline.places.extend(numbers.map(|nth| Place::new(&format!("column_{nth}"), FoundBy::Position)));
        outline
    }
}

fn declared<'a>(cells: &'a [String], outline: &mut Outline) -> &'a [String] {
    if cells.len() > MAX_COLUMNS {
        outline.doubts.push(format!("only the first {MAX_COLUMNS} columns are declared"));
    }
    &cells[..cells.len().min(MAX_COLUMNS)]
}

/// Adds a place for each of a header's names that a declaration can tell from the others.
pub(super) fn name_columns(header: &[String], outline: &mut Outline) {
    let names = Names::new(header);
    for (index, cell) in declared(header, outline).iter().enumerate() {
        let is_distinct = names.alike(cell).len() == 1;
        if names.find(cell).len() == 1 && printable(cell) == *cell && FieldPath::parse(cell).is_ok() {
            outline.places.push(Place::new(cell, if is_distinct { FoundBy::Essence } else { FoundBy::Spelling }));
        } else if is_distinct {
            outline.places.push(Place { path: essence(cell), ..Place::new(cell, FoundBy::Essence) });
        } else {
            let (nth, header) = (index + 1, quote(cell));
            outline.doubts.push(format!("column {nth} is left out: give it a header of its own in place of {header}"));
        }
    }
}
