//! The quick way through rows that have exactly the header's cells, none of them unusual.

use std::ops::Range;

use epzilla_model::Column;
use epzilla_model::read::Quoting;
use fearless_simd::prelude::*;
use fearless_simd::{mask8x16, u8x16};

use super::Table;
use crate::read::field::{Field, Quick};
use crate::read::gather::{Dialect, Gatherer, Lead};
use crate::read::lines::{Lines, for_kind};
use crate::read::number::Separators;
use crate::read::rows::Rows;

/// Cells without quotes, between this delimiter.
#[derive(Clone, Copy)]
struct Bare(u8);

impl Dialect for Bare {
    const QUOTE: Option<u8> = None;

    #[inline(always)]
    fn ends_number(self, next: u8) -> bool {
        (next == self.0) | (next == b'\n') | (next == b'\r')
    }

    #[inline(always)]
    fn ends_text<S: Simd>(self, bytes: u8x16<S>) -> mask8x16<S> {
        bytes.simd_eq(self.0) | bytes.simd_eq(b'\n') | bytes.simd_eq(b'\r')
    }

    #[inline(always)]
    fn is_plain(self, text: &[u8]) -> bool {
        text.first().is_some_and(|&first| first.is_ascii_graphic() && first != b'"')
            && text.last().is_some_and(u8::is_ascii_graphic)
    }
}

/// For each cell its column. `None` if a cell serves several, a column has none, the delimiter could be part of a
/// number, or quotes are not doubled.
pub(super) fn layout(table: &Table) -> Option<Vec<Option<usize>>> {
    let mut cells = vec![None; table.named];
    for (column, &position) in table.positions.iter().enumerate() {
        cells.get_mut(position?)?.replace(column).is_none().then_some(())?;
    }
    (matches!(table.delimiter, b',' | b';' | b'\t' | b'|') && table.quotings[0] == Quoting::Doubled).then_some(cells)
}

/// Accepts lines for as long as they are plain. Gives the start of the rest.
#[inline(never)]
pub(super) fn read_lines(
    table: &Table,
    layout: &[Option<usize>],
    fields: &[Field],
    rows: &mut Rows,
    span: &Range<usize>,
) -> usize {
    let (text, separators, delimiter) = (rows.text, rows.separators, table.delimiter);
    let (bytes, header) = (text.as_bytes(), table.header.as_deref().map(str::as_bytes));
    Lines::read_all(rows, span, 1, |lines, rows| {
        // That leaves out blank rows, and those with a byte-order mark.
        let starts_plainly =
            |line: &[u8]| !matches!(line, [] | [..=b' ' | 0x7f.., ..] | [b'"', b'"', ..]) && line[0] != delimiter;
        lines.each(|at, end| {
            Some(&bytes[at..end]).filter(|&line| starts_plainly(line) && Some(line) != header).map(|_| at)
        });
        for (cell, column) in layout.iter().enumerate() {
            let before = &[delimiter][..usize::from(cell > 0)];
            let open =
                |at: usize, end: usize| (cell == 0 || at < end && bytes[at] == delimiter).then_some(at + before.len());
            let gatherer = Lead::new(before).map(|lead| Gatherer { bytes, lead, dialect: Bare(delimiter) });
            match column.map(|column| (column, &fields[column])) {
                None => lines.read_field(
                    &mut (),
                    |lines, first, ()| gatherer.map_or(0, |it| it.skip(lines, first, false)),
                    |lines, rest, ()| {
                        lines.each_of(rest, |at, end| Some(cell_at(bytes, open(at, end)?, end, delimiter)?.1))
                    },
                ),
                Some((column, field)) => {
                    let gatherer = gatherer.filter(|_| field.quick == Quick::Text || separators.has_decimal_point());
                    lines.read_field(
                        &mut rows.batch.columns[column],
                        |lines, first, column| gatherer.map_or(0, |it| it.read(lines, first, field, column)),
                        |lines, rest, column| {
                            for_kind!(field, QUICK => lines.each_of(rest, |at, end| {
                                push(field, QUICK, column, text, open(at, end)?..end, delimiter, separators)
                            }))
                        },
                    )
                }
            }
        }
    })
}

#[inline(always)]
fn push(
    field: &Field,
    quick: Quick,
    column: &mut Column,
    text: &str,
    rest: Range<usize>,
    delimiter: u8,
    separators: Separators,
) -> Option<usize> {
    let (bytes, Range { start, end }) = (text.as_bytes(), rest);
    let ends = |len: usize, next: u8| next == delimiter || start + len == end;
    if separators.has_decimal_point()
        && let Some(len) = field.push_short_number(quick, column, bytes.get(start..)?, ends)
    {
        return Some(start + len);
    }
    let (cell, after) = cell_at(bytes, start, end, delimiter)?;
    if quick == Quick::Text && !cell.is_empty() {
        column.push_prefix(text.get(cell.start..)?, cell.len());
    } else {
        field.push_cell(column, text.get(cell)?, separators).ok()?;
    }
    Some(after)
}

/// Its content and its end, unless it has to be trimmed. What follows a closing quote is the caller's to check.
#[inline(always)]
fn cell_at(bytes: &[u8], at: usize, end: usize, delimiter: u8) -> Option<(Range<usize>, usize)> {
    if bytes.get(at) == Some(&b'"') {
        let close = find(bytes, at + 1, end, b'"');
        return (close < end).then_some((at + 1..close, close + 1));
    }
    let stop = find(bytes, at, end, delimiter);
    let is_trimmed = |cell: &[u8]| match *cell {
        [first, .., last] if first.is_ascii_graphic() && last.is_ascii_graphic() => true,
        _ => str::from_utf8(cell).is_ok_and(|cell| cell.trim().len() == cell.len()),
    };
    is_trimmed(bytes.get(at..stop)?).then_some((at..stop, stop))
}

/// The position of the next such byte, or else `end`. Tests eight bytes at once.
#[inline(always)]
fn find(bytes: &[u8], mut at: usize, end: usize, wanted: u8) -> usize {
    const EACH: u64 = 0x0101_0101_0101_0101;
    while at < end {
        let Some(chunk) = bytes[at..].first_chunk() else { break };
        let word = u64::from_le_bytes(*chunk) ^ (EACH * u64::from(wanted));
        let found = word.wrapping_sub(EACH) & !word & (EACH * 0x80);
        if found != 0 {
            return end.min(at + found.trailing_zeros() as usize / 8);
        }
        at += 8;
    }
    (at..end).find(|&at| bytes[at] == wanted).unwrap_or(end)
}
