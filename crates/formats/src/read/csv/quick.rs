//! Finds the values of rows that have exactly the header's cells, none of them unusual.

use std::ops::Range;

use epzilla_model::read::Quoting;
use fearless_simd::prelude::*;
use fearless_simd::{Level, dispatch, u8x32};

use super::Table;
use crate::read::cells::{Cell, Finder, Form, Grid, MOST_LINES};

pub(super) struct Splitter<'a> {
    table: &'a Table,
    /// For each cell its place in the grid.
    columns: Vec<usize>,
}

impl<'a> Splitter<'a> {
    /// `None` if a cell serves several columns, or quotes are not doubled.
    pub fn new(table: &'a Table) -> Option<Self> {
        let none = table.positions.len();
        let mut columns = vec![none; table.named];
        for (column, position) in table.positions.iter().enumerate().filter_map(|(column, it)| Some((column, (*it)?))) {
            (std::mem::replace(columns.get_mut(position)?, column) == none).then_some(())?;
        }
        let is_usual = matches!(table.delimiter, b',' | b';' | b'\t' | b'|') && table.quotings[0] == Quoting::Doubled;
        is_usual.then_some(Self { table, columns })
    }
}

impl Finder for Splitter<'_> {
    const UNESCAPE: fn(&str, &mut String) = |content, text| text.extend(content.split_inclusive('"').step_by(2));

    fn find(&mut self, text: &str, records: &[Range<u32>], grid: &mut Grid) -> usize {
        let (delimiter, header) = (self.table.delimiter, self.table.header.as_deref().map(str::as_bytes));
        let is_plain = |record: &&Range<u32>| {
            let line = &text.as_bytes()[record.start as usize..record.end as usize];
            // That leaves out blank rows, and those with a byte-order mark.
            !matches!(line, [] | [..=b' ' | 0x7f.., ..] | [b'"', b'"', ..])
                && line[0] != delimiter
                && Some(line) != header
        };
        let (mut count, mut places) = (records.iter().take_while(is_plain).count(), [0; MOST_LINES]);
        places.iter_mut().zip(records).for_each(|(place, record)| *place = record.start);
        // One cell of every record at a time, so that none waits for the one before it.
        for &column in &self.columns {
            count = dispatch!(Level::new(), simd => {
                next_cells(simd, text, delimiter, &records[..count], &mut places, &mut grid[column])
            });
        }
        places[..count].iter().zip(records).take_while(|(place, record)| **place == record.end + 1).count()
    }
}

/// Moves records on by a cell, and gives the number that have one.
#[inline(always)]
fn next_cells<S: Simd>(
    simd: S,
    text: &str,
    delimiter: u8,
    records: &[Range<u32>],
    places: &mut [u32],
    cells: &mut [Cell],
) -> usize {
    for (count, ((record, place), cell)) in records.iter().zip(places).zip(cells).enumerate() {
        let Some((found, after)) = cell_at(simd, text, *place as usize, record.end as usize, delimiter) else {
            return count;
        };
        (*cell, *place) = (if found.len() == 0 { Cell::ABSENT } else { found }, after as u32 + 1);
    }
    records.len()
}

/// With its end, unless it has to be trimmed.
#[inline(always)]
fn cell_at<S: Simd>(simd: S, text: &str, at: usize, end: usize, delimiter: u8) -> Option<(Cell, usize)> {
    let bytes = text.as_bytes();
    let first = *bytes.get(at).filter(|_| at <= end)?;
    if first == b'"' {
        let (mut form, mut close) = (Form::Plain, find(simd, bytes, at + 1, end, b'"')?);
        while close + 1 < end && bytes[close + 1] == b'"' {
            (form, close) = (Form::Escaped, find(simd, bytes, close + 2, end, b'"')?);
        }
        let is_closed = close + 1 == end || close < end && bytes[close + 1] == delimiter;
        return is_closed.then(|| (Cell::new(form, at + 1..close), close + 1));
    }
    let stop = find(simd, bytes, at, end, delimiter)?;
    let is_plain = at == stop || first.is_ascii_graphic() && bytes[stop - 1].is_ascii_graphic();
    (is_plain || is_trimmed(&text[at..stop])).then(|| (Cell::new(Form::Plain, at..stop), stop))
}

#[inline(never)]
fn is_trimmed(cell: &str) -> bool {
    cell.trim().len() == cell.len()
}

/// The position of the next such byte, or else `end`. `None` near the end of the text.
#[inline(always)]
fn find<S: Simd>(simd: S, bytes: &[u8], mut at: usize, end: usize, wanted: u8) -> Option<usize> {
    loop {
        let found =
            u8x32::load_array_ref(simd, bytes.get(at..at + 32)?.first_chunk()?).simd_eq(wanted).to_bitmask() as u32;
        at += found.trailing_zeros() as usize;
        if found != 0 || at >= end {
            return Some(at.min(end));
        }
    }
}
