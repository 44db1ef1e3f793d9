//! A table for people to read, aligned by display width and safe on a terminal.
//!
//! Rows are held back a page at a time to measure them. Columns only ever widen, and then the header is repeated.

use std::iter;
use std::sync::Arc;

use epzilla_model::{Alert, Name, Signature, Value};
use unicode_width::UnicodeWidthStr;

use super::{AlertWriter, printable};

const PAGE_ROWS: usize = 1000;
const PAGE_BYTES: usize = 1 << 20;
/// A wider cell is shown whole, but pushes aside the rest of its own row instead of widening all others.
const WIDEST_COLUMN: usize = 80;
/// Without a page to measure, widths are rounded up to a multiple of this, so that they seldom change.
const LIVE_WIDTH_STEP: usize = 8;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Pace {
    /// Rows may wait for their page to fill.
    Paged,
    /// Each row is shown at once.
    Live,
}

pub struct Table {
    pace: Pace,
    /// Whether all triggers have the same columns. If not, one column holds `name=value` pairs.
    uniform: bool,
    header: Vec<Cell>,
    /// Empty until the header has been shown.
    widths: Vec<usize>,
    page: Vec<Vec<Cell>>,
    page_bytes: usize,
}

struct Cell {
    text: String,
    width: usize,
    is_number: bool,
}

impl Cell {
    fn text(text: &str) -> Self {
        let text = printable(text).into_owned();
        Self { width: text.width(), text, is_number: false }
    }

    fn of(value: &Value) -> Self {
        let is_number = matches!(value, Value::BigInt(_) | Value::Double(_) | Value::Decimal(_));
        Self { is_number, ..Self::text(&value.to_string()) }
    }
}

impl Table {
    /// Every alert must come from one of `triggers`.
    pub fn new(triggers: &[Arc<Signature>], pace: Pace) -> Self {
        let columns = triggers.first().map_or(&[][..], |first| &first.columns);
        let uniform = triggers.iter().all(|trigger| *trigger.columns == *columns);
        let rest = if uniform { columns.iter().map(Name::as_str).collect() } else { vec!["row"] };
        let header = ["trigger", "time"].into_iter().chain(rest).map(Cell::text).collect();
        Self { pace, uniform, header, widths: Vec::new(), page: Vec::new(), page_bytes: 0 }
    }

    fn show_page(&mut self, out: &mut Vec<u8>) {
        let step = if self.pace == Pace::Live { LIVE_WIDTH_STEP } else { 1 };
        let width = |column: usize| {
            let widest = self.page.iter().map(|row| row[column].width.min(WIDEST_COLUMN)).max().unwrap_or(0);
            let needed = widest.max(self.header[column].width).next_multiple_of(step);
            self.widths.get(column).map_or(needed, |&width| width.max(needed))
        };
        let widths: Vec<_> = (0..self.header.len()).map(width).collect();
        if widths != self.widths {
            out.extend((!self.widths.is_empty()).then_some(b'\n'));
            let rule: Vec<_> = widths.iter().map(|&width| Cell::text(&"-".repeat(width))).collect();
            show_row(&self.header, &widths, out);
            show_row(&rule, &widths, out);
            self.widths = widths;
        }
        self.page.drain(..).for_each(|row| show_row(&row, &self.widths, out));
        self.page_bytes = 0;
    }
}

impl AlertWriter for Table {
    fn write(&mut self, alert: &Alert, out: &mut Vec<u8>) {
        let time = alert.time.map_or(Value::Null, Value::Timestamp);
        let mut row = vec![Cell::text(alert.trigger.name.as_str()), Cell::of(&time)];
        if self.uniform {
            row.extend(alert.row.iter().map(Cell::of));
        } else {
            let pairs =
                iter::zip(&*alert.trigger.columns, alert.row.iter()).map(|(name, value)| format!("{name}={value}"));
            row.push(Cell::text(&pairs.collect::<Vec<_>>().join("  ")));
        }
        self.page_bytes += row.iter().map(|cell| size_of::<Cell>() + cell.text.len()).sum::<usize>();
        self.page.push(row);
        if self.pace == Pace::Live || self.page.len() >= PAGE_ROWS || self.page_bytes >= PAGE_BYTES {
            self.show_page(out);
        }
    }

    fn finish(&mut self, out: &mut Vec<u8>) {
        self.show_page(out);
    }
}

fn show_row(row: &[Cell], widths: &[usize], out: &mut Vec<u8>) {
    const GAP: usize = 2;
    let mut spaces = 0;
    for (cell, width) in iter::zip(row, widths) {
        let padding = width.saturating_sub(cell.width);
        let (before, after) = if cell.is_number { (padding, 0) } else { (0, padding) };
        out.extend(iter::repeat_n(b' ', spaces + before));
        out.extend_from_slice(cell.text.as_bytes());
        spaces = after + GAP;
    }
    out.push(b'\n');
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::write::samples::{alert, trigger, written};

    #[test]
    fn cells_align_by_display_width_and_carry_no_escape() {
        let triggers = [trigger("t", &["city", "n"], &[])];
        let alerts = [("東京", 5), ("\x1b[m", 120)];
        let alerts = alerts.map(|(city, n)| alert(&triggers[0], [Value::text(city), Value::BigInt(n)]));
        let expected = [
            "trigger  time                  city      n",
            "-------  --------------------  --------  ---",
            "t        1970-01-01T00:00:00Z  東京        5",
            "t        1970-01-01T00:00:00Z  \\u{1b}[m  120",
        ];
        assert_eq!(written(Table::new(&triggers, Pace::Paged), &alerts), expected.join("\n") + "\n");
    }

    #[test]
    fn a_page_is_bounded_and_a_live_row_never_waits() {
        let triggers = [trigger("a", &["x"], &[]), trigger("b", &["y"], &[])];
        for (pace, rows) in [(Pace::Live, 1), (Pace::Paged, PAGE_ROWS)] {
            let (mut table, mut out) = (Table::new(&triggers, pace), Vec::new());
            (0..rows).for_each(|_| table.write(&alert(&triggers[1], [Value::Null]), &mut out));
            assert_eq!(String::from_utf8(out).unwrap().matches("y=NULL\n").count(), rows);
        }
    }
}
