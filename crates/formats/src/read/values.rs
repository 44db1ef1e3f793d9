//! Converts one column's cells of a group of records. Usual values are gathered, and enter the column together.

use epzilla_model::read::TimeReader;
use epzilla_model::{Column, Time, Value};
use fearless_simd::prelude::*;
use fearless_simd::{Level, dispatch};

use super::cells::{Cell, Form, MOST_LINES};
use super::digits::Numbers;
use super::field::{Field, Quick};
use super::hours::Hour;
use super::json;
use super::number::Separators;

/// The text that is gathered at once. A longer value is pushed alone.
const TEXT_BYTES: usize = 4_096;
/// A copy of a fixed size is one instruction, where any other is a call.
const COPIED: usize = 32;

pub(super) struct Scratch {
    numbers: Numbers,
    times: [Time; MOST_LINES],
    ends: [usize; MOST_LINES],
    text: [u8; TEXT_BYTES],
    unescaped: String,
}

impl Default for Scratch {
    fn default() -> Self {
        let unescaped = String::new();
        Self { numbers: Numbers::default(), times: [Time(0); _], ends: [0; _], text: [0; _], unescaped }
    }
}

pub(super) struct Values<'a> {
    pub text: &'a str,
    pub field: &'a Field,
    pub separators: Separators,
    pub column: &'a mut Column,
    pub scratch: &'a mut Scratch,
    pub unescape: fn(&str, &mut String),
}

/// How many cells have been gathered, and one bit for each of those that is NULL.
type Gathered = (usize, u128);

impl Values<'_> {
    /// Gives how many it has pushed before one that does not fit.
    pub fn push_all(mut self, cells: &[Cell], hour: &mut Hour) -> usize {
        // Cells are parsed before they are judged. So after an unusual one it tries only a few, or it would take quadratic time.
        let (mut done, mut reach) = (0, cells.len());
        while done < cells.len() {
            let tried = &cells[done..cells.len().min(done + reach)];
            let (count, mut nulls) = self.push_usual(tried, hour);
            while nulls != 0 {
                self.column.mark_null(self.column.len() - count + nulls.trailing_zeros() as usize);
                nulls &= nulls - 1;
            }
            (done, reach) = (done + count, 2 * count + 1);
            match tried.get(count) {
                Some(cell) if self.push_any(*cell) => done += 1,
                Some(_) => break,
                None => {}
            }
        }
        done
    }

    /// Pushes the first cells, as far as they are usual.
    fn push_usual(&mut self, cells: &[Cell], hour: &mut Hour) -> Gathered {
        let Self { text, field, separators, .. } = *self;
        let (column, scratch) = (&mut *self.column, &mut *self.scratch);
        let numbers = &mut scratch.numbers;
        let cells = Usual { cells, text, may_be_null: field.may_be_null(), has_point: separators.has_decimal_point() };
        match field.quick {
            Quick::Integer => dispatch!(Level::new(), simd => {
                let (count, nulls) = cells.numbers::<_, false>(simd, numbers);
                column.extend_integers(numbers.integers(simd, count));
                (count, nulls)
            }),
            Quick::Double => dispatch!(Level::new(), simd => {
                let (count, nulls) = cells.numbers::<_, true>(simd, numbers);
                column.extend_doubles(numbers.doubles(simd, count));
                (count, nulls)
            }),
            Quick::Decimal(declared) => dispatch!(Level::new(), simd => {
                let (count, nulls) = cells.numbers::<_, true>(simd, numbers);
                let value = |(at, number): (usize, Option<_>)| {
                    if nulls != 0 && nulls >> at & 1 == 1 { Some(Value::Null) } else { number.map(Value::Decimal) }
                };
                (column.extend_others(numbers.decimals(simd, count, declared).enumerate().map_while(value)), 0)
            }),
            Quick::Time => {
                let count = match dispatch!(Level::new(), simd => {
                    let (count, _) = Usual { may_be_null: false, ..cells }.numbers::<_, false>(simd, numbers);
                    field.times.epochs(numbers.integers(simd, count), &mut scratch.times)
                }) {
                    0 => cells.written_times(&field.times, hour, &mut scratch.times),
                    count => count,
                };
                column.extend_times(&scratch.times[..count]);
                (count, 0)
            }
            Quick::Text => {
                let (gathered, end) = cells.gather_texts(scratch);
                let text =
                    simdutf8::basic::from_utf8(&scratch.text[..end]).expect("each lies between ASCII characters");
                column.extend_texts(text, &scratch.ends[..gathered.0]);
                gathered
            }
            Quick::Unwanted => {
                let is_usual = |cell: &&Cell| {
                    cell.is(Form::Plain) | cell.is(Form::Escaped) | cell.is(Form::Absent) & cells.may_be_null
                };
                let count = cells.cells.iter().take_while(is_usual).count();
                column.extend_texts("", &[0; MOST_LINES][..count]);
                (count, 0)
            }
            Quick::Nothing => (0, 0),
        }
    }

    /// Returns whether the value fits.
    fn push_any(&mut self, cell: Cell) -> bool {
        let (field, column, written) = (self.field, &mut *self.column, &self.text[cell.start()..][..cell.len()]);
        let pushed = match cell.form() {
            Form::Absent => field.push_null(column, "is missing"),
            Form::Plain => field.push_text(column, written, self.separators),
            Form::Escaped => {
                self.scratch.unescaped.clear();
                (self.unescape)(written, &mut self.scratch.unescaped);
                field.push_text(column, &self.scratch.unescaped, self.separators)
            }
            Form::Json => json::push_token(field, column, written, self.separators),
        };
        pushed.is_ok()
    }
}

#[derive(Clone, Copy)]
struct Usual<'a> {
    cells: &'a [Cell],
    text: &'a str,
    may_be_null: bool,
    /// Whether a point in a number that is written as text marks its decimals.
    has_point: bool,
}

impl Usual<'_> {
    #[inline(always)]
    fn numbers<S: Simd, const FRACTIONS: bool>(self, simd: S, numbers: &mut Numbers) -> Gathered {
        let (bytes, plain, mut nulls) =
            (self.text.as_bytes(), if self.has_point { Form::Plain } else { Form::Json }, 0);
        for (line, cell) in self.cells.iter().enumerate() {
            let window = bytes.get(cell.start()..cell.start() + 32).and_then(<[u8]>::first_chunk);
            if let Some(window) = window.filter(|_| cell.is(Form::Json) | cell.is(plain))
                && numbers.read::<S, FRACTIONS>(simd, line, window, cell.len()).is_some()
            {
                continue;
            } else if !(cell.is(Form::Absent) && self.may_be_null) {
                return (line, nulls);
            }
            numbers.set_zero(line);
            nulls |= 1 << line;
        }
        (self.cells.len(), nulls)
    }

    #[inline(never)]
    fn written_times(self, reader: &TimeReader, hour: &mut Hour, times: &mut [Time]) -> usize {
        for (count, (cell, time)) in self.cells.iter().zip(times).enumerate() {
            let read = if cell.is(Form::Plain) { hour.read(reader, self.text, cell.start(), cell.len()) } else { None };
            let Some(read) = read else { return count };
            *time = read;
        }
        self.cells.len()
    }

    /// Also gives the length of all.
    #[inline(never)]
    fn gather_texts(self, Scratch { text, ends, .. }: &mut Scratch) -> (Gathered, usize) {
        let (bytes, mut end, mut count, mut forms) = (self.text.as_bytes(), 0, 0, 0);
        // An absent cell is an empty text, so that a field which is often missing costs no branch.
        let least = if self.may_be_null { Form::Absent } else { Form::Plain };
        for (cell, next) in self.cells.iter().zip(ends) {
            let (start, len) = (cell.start(), cell.len());
            if !(least as u8..=Form::Plain as u8).contains(&(cell.form() as u8)) || end + len > TEXT_BYTES - COPIED {
                break;
            }
            match bytes.get(start..start + COPIED) {
                Some(padded) if len <= COPIED => text[end..end + COPIED].copy_from_slice(padded),
                _ => text[end..][..len].copy_from_slice(&bytes[start..][..len]),
            }
            (end, count, forms) = (end + len, count + 1, forms + cell.form() as usize);
            *next = end;
        }
        let absent = if forms == count { &[] } else { &self.cells[..count] };
        let nulls = absent.iter().rev().fold(0, |nulls, cell| nulls << 1 | u128::from(cell.is(Form::Absent)));
        ((count, nulls), end)
    }
}
