//! The quick way from records to rows, which JSON and CSV share. It has two passes over a group of records.
//!
//! First the format's [`Finder`] notes where each column's value stands in each record. Then the values are converted
//! one column at a time, so that each loop deals with one kind of value. The group ends at the first record about which
//! either pass has a doubt, and that record gets the general way.

use std::ops::Range;

use fearless_simd::prelude::*;
use fearless_simd::{Level, dispatch, u8x64};

use super::field::Field;
use super::hours::Hour;
use super::rows::Rows;
use super::values::{Scratch, Values};

pub(super) const MOST_LINES: usize = 128;
/// How many bytes are searched for line ends at once.
const STRIDE: usize = 64;

/// Where a value stands in the block's text.
#[derive(Clone, Copy)]
pub(super) struct Cell {
    start: u32,
    /// The length, above two bits for the form.
    rest: u32,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Form {
    Absent,
    /// Text that stands for itself.
    Plain,
    /// What stands between the quotes of a text that has escapes.
    Escaped,
    /// Any JSON value that has been scanned.
    Json,
}

impl Cell {
    pub const ABSENT: Self = Self { start: 0, rest: 0 };

    #[inline(always)]
    pub fn new(form: Form, span: Range<usize>) -> Self {
        Self { start: span.start as u32, rest: ((span.end - span.start) as u32) << 2 | form as u32 }
    }

    #[inline(always)]
    pub fn form(self) -> Form {
        match self.rest & 3 {
            0 => Form::Absent,
            1 => Form::Plain,
            2 => Form::Escaped,
            _ => Form::Json,
        }
    }

    #[inline(always)]
    pub fn is(self, form: Form) -> bool {
        self.rest & 3 == form as u32
    }

    #[inline(always)]
    pub fn start(self) -> usize {
        self.start as usize
    }

    #[inline(always)]
    pub fn len(self) -> usize {
        self.rest as usize >> 2
    }
}

/// The cells of a group of records, by column and record. After the last column comes one for values that none takes.
pub(super) type Grid = [[Cell; MOST_LINES]];

pub(super) trait Finder {
    /// Appends what an `Escaped` cell stands for.
    const UNESCAPE: fn(&str, &mut String);

    /// Fills in the cells of the fields that the records have. Gives the number of those before the first in which the
    /// general way might find something else.
    fn find(&mut self, text: &str, records: &[Range<u32>], grid: &mut Grid) -> usize;
}

pub(super) struct Cells<'a, F> {
    finder: F,
    fields: &'a [Field],
    grid: Vec<[Cell; MOST_LINES]>,
    /// By column.
    hours: Vec<Hour>,
    scratch: Scratch,
}

impl<'a, F: Finder> Cells<'a, F> {
    pub fn new(finder: F, fields: &'a [Field]) -> Self {
        let hours = vec![Hour::default(); fields.len()];
        Self { finder, fields, grid: vec![[Cell::ABSENT; _]; fields.len() + 1], hours, scratch: Scratch::default() }
    }

    /// Returns whether it has accepted the record.
    pub fn read_record(&mut self, rows: &mut Rows, record: &Range<usize>) -> bool {
        let is_read = self.read_group(rows, std::slice::from_ref(&(record.start as u32..record.end as u32))) == 1;
        rows.accept_if(is_read, record)
    }

    /// Accepts lines until it has a doubt about one. Gives the start of the rest.
    ///
    /// Groups grow from a single line, so that little is read in vain where doubts are common.
    pub fn read_lines(&mut self, rows: &mut Rows, span: &Range<usize>) -> usize {
        let bytes = &rows.text.as_bytes()[..span.end];
        let (mut starts, mut lines, mut wanted) = ([0; 1 + MOST_LINES + STRIDE], [const { 0..0 }; MOST_LINES], 1);
        starts[0] = span.start as u32;
        loop {
            let found = dispatch!(Level::new(), simd => find_starts(simd, bytes, wanted, &mut starts));
            for (line, pair) in lines[..found].iter_mut().zip(starts.windows(2)) {
                *line = pair[0]..pair[1] - 1 - u32::from(pair[1] - pair[0] > 1 && bytes[pair[1] as usize - 2] == b'\r');
            }
            let count = self.read_group(rows, &lines[..found]);
            rows.accept_lines(lines[..count].iter().cloned());
            if count < wanted {
                rows.batch.abandon_row();
                return starts[count] as usize;
            }
            (starts[0], wanted) = (starts[found], MOST_LINES.min(2 * wanted));
        }
    }

    /// Pushes the values of the first records, and gives their number. It may push some values of further ones.
    fn read_group(&mut self, rows: &mut Rows, records: &[Range<u32>]) -> usize {
        let (text, finder, grid, scratch) = (rows.text, &mut self.finder, &mut self.grid, &mut self.scratch);
        grid.iter_mut().for_each(|cells| cells[..records.len()].fill(Cell::ABSENT));
        let mut count = finder.find(text, records, grid);
        for (index, (field, column)) in self.fields.iter().zip(&mut rows.batch.columns).enumerate() {
            let values = Values { text, field, separators: rows.separators, column, scratch, unescape: F::UNESCAPE };
            count = values.push_all(&grid[index][..count], &mut self.hours[index]);
        }
        count
    }
}

/// Given the first of the `starts`, adds the position after each LF. Gives the number of whole lines, up to `wanted`.
#[inline(always)]
fn find_starts<S: Simd>(simd: S, bytes: &[u8], wanted: usize, starts: &mut [u32; 1 + MOST_LINES + STRIDE]) -> usize {
    let (mut at, mut found) = (starts[0] as usize, 0);
    while found < wanted.min(MOST_LINES) && at < bytes.len() {
        let mut ends = match bytes[at..].first_chunk() {
            Some(chunk) => u8x64::load_array_ref(simd, chunk).simd_eq(b'\n').to_bitmask(),
            None => bytes[at..].iter().rev().fold(0, |ends, &byte| ends << 1 | u64::from(byte == b'\n')),
        };
        let (count, mut next) = (ends.count_ones() as usize, found + 1);
        // Writing two, whether or not they are there, spares a branch that lines of differing lengths would mispredict.
        loop {
            for start in &mut starts[next..next + 2] {
                *start = at as u32 + ends.trailing_zeros() + 1;
                ends &= ends.wrapping_sub(1);
            }
            next += 2;
            if ends == 0 {
                break;
            }
        }
        (at, found) = (at + STRIDE, found + count);
    }
    found.min(wanted)
}
